# Workers for extract, recognize and predict. Build it from the top of the checkout:
#   docker build --platform linux/amd64 -f docker/cpu.Dockerfile \
#       --build-arg PYTHON_VERSION=3.11 --build-arg BEAM_VERSION=2.79.0 -t IMAGE .
# Python's and Beam's versions must be those of the launcher.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.79.0
FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION} AS beam

FROM python:${PYTHON_VERSION}-slim
ARG BEAM_VERSION
COPY pyproject.toml setup.py README.md /src/
COPY motionbeam /src/motionbeam
RUN pip install --no-cache-dir "apache-beam==${BEAM_VERSION}" "/src[dataflow,s3]" && rm -r /src

COPY --from=beam /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

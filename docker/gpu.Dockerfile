# Workers for detect, --appearance and --people: the CPU image, with PyTorch and its CUDA libraries.
#   docker build --platform linux/amd64 -f docker/gpu.Dockerfile --build-arg CPU_IMAGE=IMAGE \
#       -t GPU_IMAGE .
ARG CPU_IMAGE=motionbeam-cpu
FROM ${CPU_IMAGE}
# torch.compile needs a C and C++ compiler.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -r /var/lib/apt/lists
# Up to 2.10, PyTorch's wheels bring CUDA 12, which needs driver 525. Later ones need driver 580.
ARG TORCH="torch>=2.6,<2.11"
RUN pip install --no-cache-dir "${TORCH}" torchvision "timm>=1.0.15" "transformers>=5"

# Dataflow mounts the driver here. The other two are for NVIDIA's container toolkit.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

"""Check a job against a runner: build its pipeline and translate it, but do not run it."""

import contextlib
import dataclasses
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import fsspec
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2

from motionbeam.execution.beam_options import parse_options, require_reachable, runner_name
from motionbeam.execution.runner import Runner
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.store.outputs import require_apart

_OFFLINE = "--experiments=disable_logging_submission_environment", "--dry_run=True", "--no_auth"
_STAGE = re.compile(r".*/([\w-]+)/Run")  # the step of RunTasks that does the work


@dataclass(frozen=True)
class CheckedStage:
    name: str
    image: str | None  # of its workers, if they run in containers
    accelerator: str | None


@dataclass(frozen=True)
class CheckedPipeline:
    stages: list[CheckedStage]
    graph: beam_runner_api_pb2.Pipeline = dataclasses.field(repr=False)


class _Translated(Exception):
    """Stops the job, which would go on to read its results."""


def dry_run(
    job: Callable[..., object],
    videos: Location,
    out: Location,
    *,
    runner: Runner | None = None,
    **options: Any,
) -> list[CheckedPipeline]:
    """Translate the one pipeline that `job(videos, out, ...)` would run.

    The inputs are listed and checked as usual. No video is opened, nothing is written to `out`,
    and no cluster is contacted.
    """
    require_apart(out, options)
    runner = runner or Runner()
    given = parse_options(runner.beam_args)
    require_reachable(given, [os.fspath(out)])
    cloud = given.view_as(GoogleCloudOptions)
    # Beam would ask gcloud for the one, and create a bucket for the other.
    if runner_name(given) == "dataflow" and (
        not cloud.region
        or PipelineOptionsValidator(given, None).validate_gcs_path(cloud, "temp_location")
    ):
        raise UsageError("a dry run on Dataflow needs --region and --temp_location=gs://BUCKET/tmp")
    checked: list[CheckedPipeline] = []

    def rehearse(pipeline: beam.Pipeline) -> None:
        checked.append(_describe(_translate(pipeline, given)))
        raise _Translated

    scratch = f"memory://dry-run-{uuid.uuid4().hex}"
    rehearsing = Runner(runner.workers, [*runner.beam_args, *_OFFLINE], rehearse=rehearse)
    try:
        with contextlib.suppress(_Translated):
            job(videos, scratch, runner=rehearsing, **options)
    finally:
        with contextlib.suppress(FileNotFoundError):
            fsspec.filesystem("memory").rm(scratch, recursive=True)
    return checked


def _translate(pipeline: beam.Pipeline, given: PipelineOptions) -> beam_runner_api_pb2.Pipeline:
    if runner_name(given) == "dataflow":  # the only runner that heeds --dry_run
        result: Any = pipeline.run()
        return result.job.proto_pipeline
    environment = pipeline.runner.default_environment(pipeline.options)
    return pipeline.to_runner_api(default_environment=environment)


def _describe(graph: beam_runner_api_pb2.Pipeline) -> CheckedPipeline:
    parts, stages = graph.components, []

    def visit(transform_id: str) -> None:
        step = parts.transforms[transform_id]
        if not (match := _STAGE.fullmatch(step.unique_name)):
            for part in step.subtransforms:
                visit(part)
            return
        environment, image = parts.environments.get(step.environment_id), None
        if environment and environment.urn == common_urns.environments.DOCKER.urn:
            payload = beam_runner_api_pb2.DockerPayload.FromString(environment.payload)
            image = payload.container_image
        hints = environment.resource_hints if environment else {}
        accelerator = hints.get(common_urns.resource_hints.ACCELERATOR.urn, b"").decode()
        stages.append(CheckedStage(match[1], image, accelerator or None))

    for root in graph.root_transform_ids:
        visit(root)
    return CheckedPipeline(stages, graph)

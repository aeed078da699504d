"""Check a job against a runner, without running it.

A job's later pipelines are planned from the results of its earlier ones. So the job itself is
run, on a run folder in memory, with each pipeline translated and its results made up.
"""

import contextlib
import dataclasses
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import fsspec
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2

from motionbeam.pipelines.beam_options import parse_options, require_reachable, runner_name
from motionbeam.pipelines.outputs import require_apart
from motionbeam.pipelines.runner import Runner
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Survey, VideoInfo
from motionbeam.schemas.tables import TUBES
from motionbeam.steps.summaries import add_summary
from motionbeam.steps.vectors import EncodeTask
from motionbeam.store import parquet
from motionbeam.store.job_log import Outcome
from motionbeam.store.keys import make_key
from motionbeam.transforms.stage import Item, Stage

# Every video is taken to be like this.
_SURVEY = Survey(VideoInfo(320, 240, 25.0, 200), 200)
_SUMMARY = {"num_frames": 200, "num_processed": 200, "num_trajectories": 1}
_OFFLINE = "--experiments=disable_logging_submission_environment", "--dry_run=True", "--no_auth"


@dataclass(frozen=True)
class CheckedStage:
    name: str
    image: str | None  # of its workers, if they run in containers
    accelerator: str | None


@dataclass(frozen=True)
class CheckedPipeline:
    stages: list[CheckedStage]
    graph: beam_runner_api_pb2.Pipeline = dataclasses.field(repr=False)


class _Finished(Exception):
    """The job has no further pipeline."""


def dry_run(
    job: Callable[..., object],
    videos: Location,
    out: Location,
    *,
    runner: Runner | None = None,
    **options: Any,
) -> list[CheckedPipeline]:
    """Translate each pipeline that `job(videos, out, ...)` would run on an empty run folder.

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

    def rehearse(pipeline: beam.Pipeline, stages: Sequence[Stage]) -> list[Outcome]:
        graph = _translate(pipeline, given)
        checked.append(CheckedPipeline([_describe(graph, stage.name) for stage in stages], graph))
        if not (stand_in := _STAND_INS.get(stages[-1].name)):
            raise _Finished
        return [Outcome(stand_in(item)) for item in stages[-1].items]

    scratch = f"memory://dry-run-{uuid.uuid4().hex}"
    rehearsing = Runner(runner.workers, [*runner.beam_args, *_OFFLINE], rehearse=rehearse)
    try:
        job(videos, scratch, runner=rehearsing, **options)
    except _Finished:
        pass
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


def _describe(graph: beam_runner_api_pb2.Pipeline, stage: str) -> CheckedStage:
    parts = graph.components
    [step] = [step for step in parts.transforms.values() if step.unique_name == f"{stage}/Run"]
    environment = parts.environments[step.environment_id]
    image = None
    if environment.urn == common_urns.environments.DOCKER.urn:
        image = beam_runner_api_pb2.DockerPayload.FromString(environment.payload).container_image
    accelerator = environment.resource_hints.get(common_urns.resource_hints.ACCELERATOR.urn)
    return CheckedStage(stage, image, accelerator.decode() if accelerator else None)


def _inspect(item: Item) -> dict[str, Any]:
    key = make_key(item.argument)
    return {"key": key, "stamp": "", "digest": key, "survey": _SURVEY.to_json()}


def _commit(*urls: str) -> None:
    for url in urls:
        with parquet.writing(url, TUBES) as writer:
            add_summary(writer, _SUMMARY)


def _commit_output(item: Item) -> str:
    _commit(item.argument.output)
    return "no device"


def _encode(item: Item) -> None:
    if not isinstance(item.argument, EncodeTask):  # `predict` ends with this stage
        raise _Finished
    _commit(*(vector.output for vector in item.argument.vectors))


# The stages whose results later pipelines are planned from. Any other ends its job.
_STAND_INS: dict[str, Callable[[Item], Any]] = {
    "inspect": _inspect,
    "device": lambda item: 0,
    "people-model": lambda item: "",
    **dict.fromkeys(("people", "detect", "extract", "sample"), _commit_output),
    "encode": _encode,
}

"""Beam's pipeline options for a job, and what they say about its workers."""

import argparse
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import apache_beam as beam
from apache_beam.options import pipeline_options as beam_options
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners import create_runner

from motionbeam.execution.runner import Runner
from motionbeam.execution.workers import Workers
from motionbeam.schemas.errors import UsageError
from motionbeam.store import files

# Beam's own runners, which run a pipeline's steps in the process that starts it.
_LOCAL_RUNNERS = re.compile("(Switching|BundleBased|Test)?Direct|FnApi|Prism|Interactive")
# What is known of each pipeline under construction, and how many stages it has so far.
_WORKERS: WeakKeyDictionary[beam.Pipeline, Workers] = WeakKeyDictionary()
_NUM_STAGES: WeakKeyDictionary[beam.Pipeline, int] = WeakKeyDictionary()


class ClusterOptions(PipelineOptions):
    """motionbeam's additions to Beam's options."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--shared_filesystem",
            action="store_true",
            help="The workers see the launcher's local paths, as with NFS.",
        )
        parser.add_argument(
            "--gpu_accelerator",
            help="The resource hint of GPU stages, such as type:nvidia-l4;count:1.",
        )


class _LocalOptions(PipelineOptions):
    """Beam asks for a view at each step, and would build an argument parser for each."""

    @functools.cache  # noqa: B019 (views are small, and share their values with the options)
    def view_as(self, cls: type[PipelineOptions]) -> Any:  # type: ignore[override]
        return super().view_as(cls)


def parse_options(beam_args: Sequence[str]) -> PipelineOptions:
    """Checked options, as the user gave them."""
    options = PipelineOptions(list(beam_args))
    if not beam_args:
        return options
    try:
        given = options.get_all_options(retain_unknown_options=True)
    except SystemExit:  # argparse has said which one
        raise UsageError("one of Beam's options has a bad value; see the line above") from None
    if is_local(options):
        # Beam passes unknown options on to a cluster, but here would just ignore a misspelt one.
        if unknown := sorted(given.keys() - PipelineOptions([]).get_all_options().keys()):
            raise UsageError(f"unknown option --{unknown[0]}; --help lists the options")
        return options
    try:
        create_runner(given["runner"])
    except (ValueError, ImportError, AttributeError) as error:
        raise UsageError(str(error)) from None
    service_options = given["dataflow_service_options"] or ()
    if given["gpu_accelerator"] and any("worker_accelerator" in one for one in service_options):
        raise UsageError("give --gpu_accelerator or the worker_accelerator option, not both")
    return options


def check_options(runner: Runner, reads: Iterable[str]) -> Workers:
    """A job's workers, if its options are sound and they can reach these files."""
    options = parse_options(runner.beam_args)
    if options.view_as(beam_options.TestOptions).dry_run and not runner.rehearse:
        raise UsageError("for a dry run, use --dry-run, or call motionbeam.dry_run(job, ...)")
    require_reachable(options, reads)
    return _describe_workers(options, is_local(options))


def make_options(runner: Runner, job_id: str) -> PipelineOptions:
    options = PipelineOptions(list(runner.beam_args), save_main_session=False)
    if is_local(options):
        # DirectRunner would download Prism, and the threaded mode listens on every interface.
        local = {"direct_running_mode": "in_memory", "direct_num_workers": 1}
        return _LocalOptions(list(runner.beam_args), runner="FnApiRunner", **local)
    names = options.view_as(beam_options.GoogleCloudOptions)
    names.job_name = f"{names.job_name or 'motionbeam'}-{job_id[:8]}"
    # Or else Flink and Spark start new workers for each step, which then load their kernels again.
    portable = options.view_as(beam_options.PortableOptions)
    portable.environment_cache_millis = portable.environment_cache_millis or 30_000
    flink = options.view_as(beam_options.FlinkRunnerOptions)
    if runner.workers and runner_name(options) != "dataflow" and flink.parallelism < 1:
        flink.parallelism = runner.workers
    return options


def set_workers(pipeline: beam.Pipeline, workers: Workers) -> None:
    _WORKERS[pipeline] = workers


def workers_of(pipeline: beam.Pipeline) -> Workers:
    """Those that its job has set or, in a user's own pipeline, those that its options describe."""
    if pipeline not in _WORKERS:
        is_here = bool(_LOCAL_RUNNERS.match(type(pipeline.runner).__name__))
        _WORKERS[pipeline] = _describe_workers(pipeline.options, is_here)
    return _WORKERS[pipeline]


def count_stage(pipeline: beam.Pipeline) -> int:
    """The number of a new stage, from 1."""
    _NUM_STAGES[pipeline] = _NUM_STAGES.get(pipeline, 0) + 1
    return _NUM_STAGES[pipeline]


def _describe_workers(options: PipelineOptions, is_here: bool) -> Workers:
    count = options.view_as(beam_options.FlinkRunnerOptions).parallelism
    if is_here:  # where Beam's default is 1, and ours is a child for each core
        count = options.view_as(beam_options.DirectOptions).direct_num_workers
    accelerator = options.view_as(ClusterOptions).gpu_accelerator
    service = options.view_as(beam_options.GoogleCloudOptions).dataflow_service_options or ()
    expects_gpu = bool(accelerator) or any("worker_accelerator" in one for one in service)
    return Workers(is_here, count if count > is_here else None, accelerator, expects_gpu)


def runner_name(options: PipelineOptions) -> str:
    """Such as "flink", however it was written."""
    runner = options.view_as(StandardOptions).runner or "direct"
    return runner.rpartition(".")[2].lower().removesuffix("runner")


def is_local(options: PipelineOptions) -> bool:
    return runner_name(options) in ("direct", "fnapi")


def require_reachable(options: PipelineOptions, urls: Iterable[str]) -> None:
    """Raise UsageError for a local path, unless the workers can see this machine's files."""
    if _works_in_launcher(options) or options.view_as(ClusterOptions).shared_filesystem:
        return
    for url in urls:
        if files.is_local(url):
            raise UsageError(
                f"{url} is a local path, which workers on other machines cannot reach; use a URL "
                "such as s3://... or gs://..., or add --shared_filesystem if they all see that path"
            )


def _works_in_launcher(options: PipelineOptions) -> bool:
    """Whether the workers are threads of this process. Embedded clusters default to that."""
    runner = runner_name(options)
    if is_local(options) or runner == "dataflow":
        return runner != "dataflow"
    if environment := options.view_as(beam_options.PortableOptions).environment_type:
        return environment.upper() == "LOOPBACK"
    master = {
        "flink": options.view_as(beam_options.FlinkRunnerOptions).flink_master,
        "spark": options.view_as(beam_options.SparkRunnerOptions).spark_master_url,
    }.get(runner, "")
    return runner == "prism" or bool(re.fullmatch(r"\[(auto|local)\]|local(\[.+\])?", master))

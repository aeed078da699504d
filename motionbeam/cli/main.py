"""The commands. Each is one call of the Python API, which loads only when it is needed."""

import atexit
import gc
import logging
import sys
import threading
from importlib import metadata
from typing import Annotated

import typer

import motionbeam
from motionbeam.cli import densetrack, detection, export, messages, query, viewing
from motionbeam.cli import events as event_commands
from motionbeam.cli import options as opt
from motionbeam.cli.jobs import TAKES_BEAM_OPTIONS, run_job
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.storage_errors import explaining_storage_errors

EXIT_FAILED, EXIT_USAGE = 1, 2

app = typer.Typer(
    help="Recognise and localise actions in video.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
beam_job = app.command(**TAKES_BEAM_OPTIONS)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"motionbeam {metadata.version('motionbeam')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(out: opt.Out = "demo-run", workers: opt.Workers = None) -> None:
    """Try everything out on generated clips."""
    from motionbeam.cli.progress import showing_progress
    from motionbeam.execution.extras import install_hint

    with showing_progress() as show:
        result = motionbeam.demo(out, runner=motionbeam.Runner(workers, on_progress=show))
    messages.say("\nWhat happens (dense trajectories)")
    messages.print_result(result.recognition)
    messages.say("\nWhen it happens (events in a long recording)")
    messages.print_result(result.events)
    messages.say("\nWhere and when (action tubes)")
    if result.detection:
        messages.print_result(result.detection)
    else:
        messages.say(f"This part needs PyTorch and timm; {install_hint('tubes')}")


@beam_job
def extract(
    context: typer.Context,
    videos: opt.Videos,
    out: opt.Out,
    splits: opt.Splits = None,
    method: opt.Method = None,
    preset: opt.Preset = None,
    appearance: opt.Appearance = False,
    boxes: opt.Boxes = None,
    people: opt.People = None,
    workers: opt.Workers = None,
    config: opt.Config = None,
    set_: opt.Set = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Compute dense trajectories into Parquet."""
    run_job(
        context,
        motionbeam.extract,
        videos,
        out,
        splits=splits,
        method=method and str(method),
        preset=preset,
        appearance=appearance,
        boxes=boxes,
    )


@beam_job
def recognize(
    context: typer.Context,
    videos: opt.Videos,
    out: opt.Out,
    splits: opt.Splits = None,
    events: opt.Events = None,
    regions: opt.Regions = None,
    group_by: opt.GroupBy = None,
    fold_per_group: opt.FoldPerGroup = False,
    method: opt.Method = None,
    preset: opt.Preset = None,
    appearance: opt.Appearance = False,
    boxes: opt.Boxes = None,
    people: opt.People = None,
    detector: opt.Detector = None,
    scores: opt.Scores = None,
    workers: opt.Workers = None,
    config: opt.Config = None,
    set_: opt.Set = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Learn from labelled clips or an event log, and measure the accuracy."""
    run_job(
        context,
        motionbeam.recognize,
        videos,
        out,
        events=events,
        regions=regions,
        splits=splits,
        method=method and str(method),
        preset=preset,
        appearance=appearance,
        boxes=boxes,
        detector=detector,
        scores=scores or (),
    )


@beam_job
def predict(
    context: typer.Context,
    videos: opt.Videos,
    model: opt.Model,
    out: opt.Out,
    events: opt.Events = None,
    regions: opt.Regions = None,
    boxes: opt.Boxes = None,
    people: opt.People = None,
    detector: opt.Detector = None,
    scores: opt.Scores = None,
    workers: opt.Workers = None,
    config: opt.Config = None,
    set_: opt.Set = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Label new videos, or find their events, with a model saved by recognize."""
    run_job(
        context,
        motionbeam.predict,
        videos,
        out,
        model=model,
        events=events,
        regions=regions,
        boxes=boxes,
        detector=detector,
        scores=scores or (),
    )


detection.register(app)
viewing.register(app)
query.register(app)
export.register(app)
event_commands.register(app)
densetrack.register(app)


@app.command()
def status(run: opt.Run) -> None:
    """Show what a job has done, is doing and has failed on."""
    messages.print_status(motionbeam.status(run))


@app.command()
def clean(run: opt.Run) -> None:
    """Delete the results that later jobs have superseded."""
    messages.say(f"Freed {motionbeam.clean(run) / 1e6:,.1f} MB")


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    """Beam's listening threads die when a job server goes, which the job itself reports."""
    if not failure.exc_type.__module__.startswith("grpc."):
        threading.__excepthook__(failure)


def _skip_last_collection() -> None:
    """Collecting all that Beam or Numba has loaded takes up to half a second."""
    if "torch" not in sys.modules:  # one of whose libraries would then report leaks
        gc.freeze()


def main() -> None:
    # Imports make many objects and no garbage, so collecting less often shortens start-up.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    # Beam warns on import about cloud libraries that a job may never use, and logs the stack
    # traces of failures that the job goes on to explain.
    logging.basicConfig(level=logging.CRITICAL)
    threading.excepthook = _report_thread_error
    try:
        with explaining_storage_errors():
            app()
    except MotionbeamError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILED)

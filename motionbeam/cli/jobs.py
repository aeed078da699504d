"""What the commands that run jobs share."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import typer

import motionbeam
from motionbeam.cli import messages
from motionbeam.schemas.errors import UsageError

if TYPE_CHECKING:
    from motionbeam.execution.dry_run import CheckedPipeline

EXIT_SOME_VIDEOS_FAILED = 3
TAKES_BEAM_OPTIONS: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "epilog": "Other options, such as --runner=FlinkRunner, go to Beam.",
}


def run_job(
    context: typer.Context,
    job: Callable[..., "motionbeam.JobResult"],
    *arguments: str,
    **options: Any,
) -> None:
    """Call a job with the settings and the runner that the command's shared options describe."""
    from motionbeam.cli.configuration import merge, read_changes, take_beam_args
    from motionbeam.cli.progress import showing_progress

    if context.args and not context.args[0].startswith("-"):
        raise UsageError(
            f"unexpected argument '{context.args[0]}'; give one file or folder, "
            "or put a glob in quotes"
        )
    changes = read_changes(context.params["config"] or (), context.params["set_"] or ())
    for option, section, name in (("group_by", "folds", "group_by"), ("people", "people", "model")):
        if value := context.params.get(option):
            merge(changes, {section: {name: value}})
    if context.params.get("fold_per_group"):
        merge(changes, {"folds": {"count": "groups"}})
    # Beam takes an option's last value, so the command line overrides the files.
    workers, beam_args = context.params["workers"], [*take_beam_args(changes), *context.args]
    if context.params.get("dry_run"):
        from motionbeam.datasets.listing import read_listing

        runner = motionbeam.Runner(workers, beam_args)
        checked = motionbeam.dry_run(job, *arguments, **options, settings=changes, runner=runner)
        for note in read_listing(arguments[0]).notes:  # the job is stopped before it gives its own
            messages.say(note)
        _print_checked(checked)
        return
    with showing_progress() as show:
        runner = motionbeam.Runner(workers, beam_args, show)
        result = job(*arguments, **options, settings=changes, runner=runner)
    messages.print_result(result)
    if len(result.errors):
        raise typer.Exit(EXIT_SOME_VIDEOS_FAILED)


def _print_checked(pipelines: Sequence["CheckedPipeline"]) -> None:
    for stage in (stage for pipeline in pipelines for stage in pipeline.stages):
        messages.say("  ".join(filter(None, (stage.name, stage.image, stage.accelerator))))
    messages.say("The pipeline translates. No video was decoded, and nothing was run or written.")

"""The commands that score and export events."""

import json
from enum import StrEnum
from typing import Annotated

from typer import Option, Typer

import motionbeam
from motionbeam.cli import messages
from motionbeam.cli import options as opt
from motionbeam.schemas.locations import redact


class FormatName(StrEnum):
    boris = "boris"
    elan = "elan"


def register(app: Typer) -> None:
    app.command()(evaluate_events)
    app.command()(export_events)


def evaluate_events(
    truth: Annotated[str, Option(metavar="PATH", help=opt.LOG_FORMATS)],
    events: Annotated[str, Option(metavar="PATH", help="Found events: a log, or a run folder.")],
    videos: Annotated[
        str | None, Option(metavar="PATH", help="The recordings, for their lengths and rates.")
    ] = None,
    set_: opt.Set = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure, as JSON.")] = False,
) -> None:
    """Score anyone's events: frames, order and bouts."""
    from motionbeam.cli.configuration import read_changes

    settings = read_changes((), set_ or ())
    figures = motionbeam.evaluate_events(truth, events, videos=videos, settings=settings)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    for warning in figures.get("warnings", ()):
        messages.say(warning)
    messages.print_event_scores(figures)


def export_events(
    run: opt.Run,
    out: Annotated[str, Option(metavar="FOLDER", help="Where the files go.")],
    format_: Annotated[FormatName, Option("--format", help="The program that is to open them.")],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files that differ, and any corrections in them.")
    ] = False,
) -> None:
    """Write a run's events for correcting in BORIS or ELAN."""
    export = motionbeam.export_events(run, out, format=format_.value, overwrite=overwrite)
    messages.say(
        f"Exported {messages.count(export.num_events, 'event')} of "
        f"{messages.count(export.num_recordings, 'recording')} to {redact(out)}\n"
        "Correct and save them, and then give that folder to `recognize` as --events."
    )

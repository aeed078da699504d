"""The command that writes tubes for an annotation tool."""

from typing import Annotated

from typer import Option, Typer

import motionbeam
from motionbeam.cli import messages
from motionbeam.cli import options as opt
from motionbeam.schemas.locations import redact


def register(app: Typer) -> None:
    app.command()(export_cvat)


def export_cvat(
    run: opt.Run,
    out: Annotated[
        str, Option(metavar="PATH", help="A folder or, for one video, a name that ends in .xml.")
    ],
    video: Annotated[
        list[str] | None, Option(metavar="VIDEO_ID", help="Only this video; repeatable.")
    ] = None,
    min_score: Annotated[
        float, Option(metavar="SCORE", help="Leave out tubes that score less.")
    ] = 0.3,
    tolerance: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="How far a box may stray between key frames, as a share of its size.",
        ),
    ] = 0.1,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files that differ, and any corrections in them.")
    ] = False,
) -> None:
    """Write a run's tubes for correcting in CVAT."""
    export = motionbeam.export_cvat(
        run, out, videos=video or (), min_score=min_score, tolerance=tolerance, overwrite=overwrite
    )
    messages.say(
        f"Exported {messages.count(export.num_tubes, 'tube')} scoring at least {min_score:g}, "
        f"for {messages.count(len(export.files), 'video')}, to {redact(out)}\n"
        "In CVAT, make a task of each video, and upload its file as annotations in 'CVAT 1.1'."
    )

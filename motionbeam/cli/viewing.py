"""The commands that show results."""

from typing import Annotated

from typer import Argument, Option, Typer

import motionbeam
from motionbeam.cli import messages
from motionbeam.cli import options as opt


def register(app: Typer) -> None:
    app.command()(draw)
    app.command()(report)


def draw(
    run: opt.Run,
    video_id: Annotated[
        str,
        Argument(
            metavar="VIDEO_ID",
            help="As in the run's tables, or the video's path. If it starts with a dash, give it "
            "last, after --.",
        ),
    ],
    out: Annotated[str, Option(metavar="FILE", help="An .mp4, a .gif, or a .png of one frame.")],
    first: Annotated[
        int | None,
        Option(metavar="FRAME", help="The first frame, from 0; a PNG's is by default the middle."),
    ] = None,
    last: Annotated[int | None, Option(metavar="FRAME", help="The last frame.")] = None,
    annotations: Annotated[str | None, opt.ANNOTATIONS] = None,
    min_score: Annotated[float, Option(metavar="SCORE", help="Leave out weaker tubes.")] = 0.3,
    trajectories: Annotated[
        bool | None,
        Option("--trajectories/--no-trajectories", help="Default: if the job tracked them."),
    ] = None,
    camera: Annotated[
        bool, Option("--camera", help="Add, in white, the tracks that iDT removes.")
    ] = False,
    size: Annotated[int | None, Option(metavar="PIXELS", help="The picture's short side.")] = None,
    video: Annotated[
        str | None, Option(metavar="PATH", help="Where the video is, if it has moved.")
    ] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Draw a video's trajectories, tubes and labels on it."""
    from motionbeam.cli.progress import showing_progress

    with showing_progress() as show:
        drawing = motionbeam.draw(
            run,
            video_id,
            out,
            first=first,
            last=last,
            annotations=annotations,
            min_score=min_score,
            trajectories=trajectories,
            camera=camera,
            size=size,
            video=video,
            overwrite=overwrite,
            on_progress=show,
        )
    for note in drawing.notes:
        messages.say(note)
    start, end = drawing.frames[0], drawing.frames[-1]
    frames = f"frame {start}" if start == end else f"frames {start} to {end}"
    messages.say(f"Drew {frames} in {drawing.file}")


def report(run: opt.Run, annotations: Annotated[str | None, opt.ANNOTATIONS] = None) -> None:
    """Remake a run's report.html."""
    messages.say(f"The report is {motionbeam.write_report(run, annotations=annotations)}")

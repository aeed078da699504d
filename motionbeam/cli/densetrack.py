"""Commands that stand in for the authors' DenseTrack and DenseTrackStab programs."""

import importlib
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option, Typer

import motionbeam
from motionbeam.cli.jobs import EXIT_SOME_VIDEOS_FAILED
from motionbeam.schemas.errors import DamageWarning, MotionbeamError, UsageError
from motionbeam.schemas.settings import TrajectorySettings as Defaults

EXIT_CLOSED_PIPE = 141  # as a shell reports SIGPIPE


def _flag(letter: str, name: str, meaning: str) -> Any:
    return Option(f"-{letter}", f"--{name}", metavar="N", help=meaning)


Video = Annotated[str, Argument(metavar="VIDEO", help="A path or an fsspec URL.")]
FirstFrame = Annotated[int, _flag("S", "first-frame", "Frames count from 0.")]
LastFrame = Annotated[int | None, _flag("E", "last-frame", "Inclusive. Default: the video's last.")]
TrackLength = Annotated[int, _flag("L", "track-length", "Steps in a track.")]
Stride = Annotated[int, _flag("W", "sampling-stride", "Pixels between new tracks.")]
PatchSize = Annotated[int, _flag("N", "patch-size", "Pixels a side of the described patch.")]
SpatialCells = Annotated[int, _flag("s", "spatial-cells", "Cells a side of the patch.")]
TemporalCells = Annotated[int, _flag("t", "temporal-cells", "Cells along a track.")]
MaxScales = Annotated[int, _flag("A", "max-scales", "The most pyramid levels.")]
Interval = Annotated[int, _flag("I", "sampling-interval", "Frames between samplings.")]
Boxes = Annotated[
    str | None, Option("-H", "--boxes", metavar="FILE", help="A .bb file, for densetrack-stab.")
]


def register(app: Typer) -> None:
    app.command("densetrack", help="Print dense trajectories as DenseTrack does.")(_command)
    app.command("densetrack-stab", help="Print improved ones as DenseTrackStab does.")(_command)


def _command(
    context: Context,
    video: Video,
    first_frame: FirstFrame = 0,
    last_frame: LastFrame = None,
    track_length: TrackLength = Defaults.track_length,
    sampling_stride: Stride = Defaults.sampling_stride,
    patch_size: PatchSize = Defaults.patch_size,
    spatial_cells: SpatialCells = Defaults.spatial_cells,
    temporal_cells: TemporalCells = Defaults.temporal_cells,
    max_scales: MaxScales = Defaults.max_scales,
    sampling_interval: Interval = Defaults.sampling_interval,
    boxes: Boxes = None,
) -> None:
    _end_on_interrupt()
    _load_numba_without_blas()
    if context.command.name == "densetrack-stab":
        _print(motionbeam.densetrack_stab, context.params)
    elif context.params.pop("boxes") is None:
        _print(motionbeam.densetrack, context.params)
    else:
        raise UsageError("densetrack takes no person boxes; drop -H, or use densetrack-stab")


def _end_on_interrupt() -> None:
    """Let Ctrl-C end the process as it ends a C program, so that a shell's loop stops too."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _load_numba_without_blas() -> None:
    """Numba imports scipy.linalg only to see if there is a BLAS. That is slow, and none is used."""
    blas = "scipy.linalg.cython_blas"
    if blas not in sys.modules:
        sys.modules[blas] = None  # type: ignore[assignment]  # makes its import fail at once
        importlib.import_module("numba.np.arraymath")
        del sys.modules[blas]


def _print(program: Callable[..., tuple[int, int]], arguments: dict[str, Any]) -> None:
    try:
        # Not sys.stdout, which would complain of a closed pipe again when Python exits.
        with (
            open(sys.stdout.fileno(), "wb", closefd=False) as out,
            warnings.catch_warnings(record=True, action="always", category=DamageWarning) as caught,
        ):
            num_frames, num_trajectories = program(out=out, **arguments)
    except BrokenPipeError:
        raise Exit(EXIT_CLOSED_PIPE) from None
    except OSError as error:
        raise MotionbeamError(f"cannot write the trajectories: {error}") from error
    if not num_trajectories:
        needed = arguments["track_length"] + 1
        reason = (
            f"a track needs {needed} frames, and there are {num_frames}"
            if num_frames < needed
            else "nothing that can be tracked moves in these frames"
        )
        print(f"warning: no trajectories: {reason}", file=sys.stderr)
    for warning in caught:
        if warning.category is DamageWarning:
            print(f"error: {warning.message}", file=sys.stderr)
            raise Exit(EXIT_SOME_VIDEOS_FAILED)

"""`draw`: one video of a run, with its results on it. This needs no Beam."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from motionbeam.annotations.video_lookup import RANGE_SUFFIX
from motionbeam.datasets.inspection import INSPECTIONS, InspectionCache
from motionbeam.execution.runner import Progress
from motionbeam.inputs import files as user_files
from motionbeam.inputs.names import NameIndex
from motionbeam.opencv import cv2
from motionbeam.report.lettering import FONT_HINT, can_write
from motionbeam.report.scene import Scene
from motionbeam.results.overlays import Overlays
from motionbeam.results.playback import Playback
from motionbeam.results.stored import no_such_video, read_videos
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.locations import Location, redact
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import ERRORS
from motionbeam.store import files
from motionbeam.store.outputs import require_free
from motionbeam.store.places import lineage
from motionbeam.store.run_folder import RunFolder

# The least and the greatest short side that each kind of picture has by default.
SHORT_SIDES = {".mp4": (480, 1080), ".gif": (360, 360), ".png": (480, 2160)}
SIZE_LIMITS = (64, 4320)


@dataclass(frozen=True)
class Drawing:
    file: str
    frames: range  # of the source
    notes: list[str]  # sentences for the user


@explaining_storage_errors()
def draw(
    run: Location,
    video_id: str,
    out: Location,
    *,
    first: int | None = None,
    last: int | None = None,
    annotations: Location | None = None,
    min_score: float = 0.3,
    trajectories: bool | None = None,
    camera: bool = False,
    size: int | None = None,
    video: Location | None = None,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Drawing:
    """Write frames first..last as an .mp4 or a .gif, or frame `first` (or the middle) as a .png.

    `trajectories` is by default on for the jobs on clips. `camera` adds, in white, those
    that iDT removes. `size` is the picture's short side, and `video` where the file has moved to.
    A file at `out` is replaced only with `overwrite`, and never if it is one of the run's videos.
    """
    folder, target = RunFolder(run), user_files.to_uri(os.fspath(out))
    folder.require()
    if (kind := user_files.extension(target)) not in SHORT_SIDES:
        raise UsageError(f"--out is {os.fspath(out)}, but must end in .mp4, .gif or .png")
    if size is not None and not SIZE_LIMITS[0] <= size <= SIZE_LIMITS[1]:
        raise UsageError("--size is {}, but must be from {} to {}".format(size, *SIZE_LIMITS))
    playback = _find_video(folder, video_id, video)
    require_free(target, overwrite, [playback.row["uri"], *_input_videos(folder, target)])
    frames = _choose_frames(playback, first, last, is_still=kind == ".png")
    overlays = Overlays(playback, frames)
    strips = overlays.strips()
    if trajectories is None:  # an event's picture is clearer without them
        trajectories = playback.row["num_trajectories"] is not None and not folder.names("bouts")
    tracks, uncompensated = overlays.tracks(camera) if trajectories or camera else (None, None)
    scene = Scene(
        playback.size,
        size or int(np.clip(min(playback.size), *SHORT_SIDES[kind])),
        playback.frames,
        crop=overlays.video_settings.crop if tracks else None,
        tracks=tracks,
        uncompensated=uncompensated,
        tubes=overlays.tubes(min_score),
        truth=overlays.truth(annotations),
        captions=overlays.captions() + ["white: removed as camera motion"] * camera,
        strips=strips,
    )
    notes = overlays.notes + [
        f"No font here has all the letters of '{text}'; {FONT_HINT}."
        for text in scene.texts
        if not can_write(text)
    ]
    done = 0

    def pictures() -> Iterator[np.ndarray]:
        nonlocal done
        for done, (number, frame) in enumerate(playback.read(frames), 1):
            yield scene.paint(frame, number)
            on_progress(Progress("Drawing", done, len(frames), done / len(frames)))

    try:
        with files.write_atomically(target) as path:
            _write(path, kind, pictures(), playback.fps, playback.times(frames))
    except VideoError as error:
        raise UsageError(
            f"cannot draw {playback.row['uri']}: {error}; give the right file as --video"
        ) from None
    if done < len(frames):
        notes.append(f"The video ended after {done:,} of the {len(frames):,} frames.")
    return Drawing(redact(target), frames[:done], notes)


def _find_video(run: RunFolder, name: str, moved: Location | None) -> Playback:
    videos, errors = read_videos(run), run.read_table("errors", ERRORS)
    video_ids, uris = videos["video_id"].to_pylist(), videos["uri"].to_pylist()
    video_id = NameIndex(video_ids).find(name, str(run))
    if video_id is None and name and uris.count(path := user_files.to_uri(name)) == 1:
        video_id = video_ids[uris.index(path)]
    if video_id is None:
        if failed := errors.filter(pc.field("video_id") == name).to_pylist():
            raise UsageError(f"'{name}' failed, so it has no results: {failed[0]['reason']}")
        raise no_such_video(run, name, video_ids)
    [row] = videos.slice(video_ids.index(video_id), 1).to_pylist()
    if moved is not None:
        row["uri"] = user_files.to_uri(os.fspath(moved))
    return Playback(run, row, InspectionCache(run.path(INSPECTIONS)), may_differ=moved is not None)


def _input_videos(run: RunFolder, target: str) -> list[str]:
    """The run's videos. A failed one has no URI, so its id is matched to `target`."""
    videos = read_videos(run)
    failed = set(run.read_table("errors", ERRORS)["video_id"].to_pylist())
    failed -= set(videos["video_id"].to_pylist())
    endings = tuple("/" + RANGE_SUFFIX.sub("", video_id).lstrip("./") for video_id in failed)
    suspects = [one for one in lineage(target) if one.endswith(endings) and files.exists(one)]
    return videos["uri"].to_pylist() + suspects


def _choose_frames(
    playback: Playback, first: int | None, last: int | None, is_still: bool
) -> range:
    own = playback.frames
    if not own:
        raise UsageError(f"'{playback.row['video_id']}' has no frames to draw")
    start = own[0] if first is None else first
    frames = range(start, own.stop if last is None else min(own.stop, last + 1))
    if start not in own or not frames:
        raise UsageError(
            f"'{playback.row['video_id']}' has frames {own[0]} to {own[-1]}; give a --first among "
            "them, and a --last that is not before it"
        )
    if is_still:
        return frames[len(frames) // 2 if first is None else 0 :][:1]
    return frames


def _write(
    path: str, kind: str, pictures: Iterator[np.ndarray], fps: float, times: Sequence[float]
) -> None:
    if kind == ".png":
        [picture] = pictures
        Path(path).write_bytes(
            cv2.imencode(kind, picture, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].data
        )
    else:
        from motionbeam.report import movies  # here, as only these need PyAV

        (movies.write_mp4 if kind == ".mp4" else movies.write_gif)(path, pictures, fps, times=times)

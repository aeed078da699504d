"""Read the person boxes that iDT leaves out of its camera estimate, from `.bb` files or tubes."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from motionbeam.annotations.cvat.exports import CVAT_EXTENSIONS
from motionbeam.annotations.reading import KEY_FRAMES
from motionbeam.annotations.stored_splits import is_pickle
from motionbeam.annotations.tube_boxes import read_tube_boxes
from motionbeam.inputs import files
from motionbeam.inputs.names import bare_name, plain_name
from motionbeam.inputs.user_tables import PARQUET_EXTENSIONS, TABLE_EXTENSIONS
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Video

MAX_BB_BYTES = 2**28
MAX_BB_LINES = 5_000_000

_LAYOUT = "write a frame number, then 'left top right bottom confidence' for each box"


def is_tubes_table(path: str) -> bool:
    """Whether `path` holds tubes, for `read_tubes`, rather than .bb files, for `find_bb_files`."""
    if is_pickle(path) or path.endswith(KEY_FRAMES):
        return True
    uri = files.to_uri(path)
    if not files.is_folder(uri):
        return files.extension(uri) in (*TABLE_EXTENSIONS, *CVAT_EXTENSIONS, ".mat")
    extensions = {files.extension(name) for name in files.walk(uri)}
    # A Parquet file among .bb files is something else, such as the videos' manifest.
    return ".bb" not in extensions and not extensions.isdisjoint(
        PARQUET_EXTENSIONS + CVAT_EXTENSIONS
    )


def read_person_boxes(
    uris: Sequence[str], first: int, last: int | None, min_score: float
) -> Callable[[int], NDArray[np.float32]]:
    """A function from a frame's number, in first..last, to its boxes as `read_bb` gives them.

    `uris` is one .bb file, or any number of Parquet files for `read_tube_boxes`, to which alone
    `min_score` applies. Boxes are not clipped. Asking for a frame past the end of a .bb file
    raises VideoError; it is not raised earlier, since the video may also end before `last`.
    """
    if all(files.extension(uri) in PARQUET_EXTENSIONS for uri in uris):
        tube_boxes = read_tube_boxes(uris, first, last, min_score)
        return lambda number: tube_boxes(number) - np.array([0, 0, 1, 1], np.float32)

    [uri] = uris
    frames = read_bb(uri)
    count = len(frames)
    kept = dict(enumerate(frames[first : None if last is None else last + 1], first))

    def boxes_at(number: int) -> NDArray[np.float32]:
        if number >= count:
            raise VideoError(
                f"the person boxes in {uri} cover {count} frames, but the video has more; "
                "give every frame a line"
            )
        return kept[number]

    return boxes_at


def read_bb(path: str) -> list[NDArray[np.float32]]:
    """For each frame from 0, an (n, 4) array of left, top, right, bottom: pixels, ends included.

    As in the authors' program, the n-th line is frame n and lines of words are skipped. That
    program ignores the frame numbers; here they must count up from 0 or 1, since a missing or
    repeated line would shift every later box.
    """
    uri = files.to_uri(path)
    frames: list[NDArray[np.float32]] = []
    first_number = 0
    text = files.read_text(uri, MAX_BB_LINES, MAX_BB_BYTES)
    for line_number, line in enumerate(text.split("\n"), 1):
        if not re.match(r"\s*[+-]?\d", line):
            continue
        where = f"{uri}, line {line_number}"
        number, boxes = _parse_line(line, where)
        if not frames and number == 1:
            first_number = 1
        if number != first_number + len(frames):
            raise UsageError(
                f"{where}: found frame {number:g} where {first_number + len(frames)} is due; "
                "give every frame one line, with only its number if it has no boxes"
            )
        frames.append(boxes)
    if not frames:
        raise UsageError(f"{uri} has no frames; on each line, {_LAYOUT}")
    corners = np.concatenate(frames)
    if corners.size and 0 < corners.max() < 2:
        raise UsageError(f"{uri}: the boxes look normalised (none reaches 2); give them in pixels")
    return frames


def _parse_line(line: str, where: str) -> tuple[float, NDArray[np.float32]]:
    try:
        values = np.array(line.split(), np.float64)
    except ValueError as error:
        raise UsageError(
            f"{where}: {str(error)[:100]}; {_LAYOUT}, with spaces and decimal points"
        ) from None
    if len(values) % 5 != 1:
        raise UsageError(f"{where}: a box is incomplete ({len(values)} numbers); {_LAYOUT}")
    boxes = values[1:].reshape(-1, 5)[:, :4]
    if not (np.abs(boxes) < 2**31).all():
        raise UsageError(f"{where}: a coordinate is NaN or far too large; remove that box")
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise UsageError(
            f"{where}: a box ends before it starts, so it may be x, y, width, height; {_LAYOUT}"
        )
    return values[0], boxes.astype(np.float32)


def find_bb_files(path: str, videos: Sequence[Video]) -> dict[str, str]:
    """The uri of the .bb file of each video_id that has one.

    `path` is one video's file, or a folder of name.bb or name.avi.bb files that is flat or
    mirrors the video folder. Ranges of one video file share its boxes.
    """
    uri = files.to_uri(path)
    video_files = {video.uri: video for video in videos}
    if not files.is_folder(uri):
        if len(video_files) != 1:
            raise UsageError(
                f"{path} is one box file, but there are {len(video_files)} videos; "
                "give a folder with a .bb file for each"
            )
        return {video.video_id: uri for video in videos}

    box_files = {
        plain_name(name[:-3]): files.join(uri, name)
        for name in files.walk(uri)
        if name.lower().endswith(".bb")
    }
    found = {}
    for file, video in video_files.items():
        if box_file := _find_box_file(video, box_files):
            found[file] = box_file
    for box_file, count in Counter(found.values()).most_common(1):
        if count > 1:
            one, other, *_ = (file for file, own in found.items() if own == box_file)
            raise UsageError(
                f"{box_file} could belong to {one} or {other}; mirror the video folder, "
                "and name each box file like clip.avi.bb"
            )
    if not found:
        example = bare_name(_relative_path(videos[0]))
        raise UsageError(f"{path} has no .bb file for any video; expected names like {example}.bb")
    return {video.video_id: found[video.uri] for video in videos if video.uri in found}


def _find_box_file(video: Video, box_files: dict[str, str]) -> str | None:
    mirrored = _relative_path(video)
    for name in (mirrored, posixpath.basename(mirrored)):
        matches = sorted({box_files[key] for key in (name, bare_name(name)) if key in box_files})
        if len(matches) > 1:
            raise UsageError(f"{matches[0]} and {matches[1]} both fit {mirrored}; remove one")
        if matches:
            return matches[0]
    return None


def _relative_path(video: Video) -> str:
    return plain_name(video.columns.get("path") or video.video_id)

"""Learn a video's identity, its frames and its health, so that work can be keyed and shared out."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from motionbeam.datasets.files import stamp_file
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Video
from motionbeam.store import files, parquet
from motionbeam.store.keys import make_key
from motionbeam.video.storage import content_digest

# The survey of a video this long is also kept by its digest, so a copy is not decoded again.
LONG_FRAMES = 2000

_CHANGED = "the file changed while the job was running; run the same command again"


def inspect_files(uris: Sequence[str], cache: str, surveys: str) -> Iterator[tuple[int, Any]]:
    """Yield each file's position, with its row or its error, and keep the rows in `cache`."""
    rows = []
    for position, uri in enumerate(uris):
        try:
            rows.append(inspect_file(uri, surveys))
            yield position, rows[-1]
        except Exception as error:
            yield position, error
    if rows:
        parquet.write_table(f"{cache}/{make_key(rows)}.parquet", pa.Table.from_pylist(rows))


def inspect_file(uri: str, surveys: str | None = None) -> dict[str, Any]:
    """The key of this version of the file, its stamp, its digest, and its Survey as JSON.

    `surveys` is the folder that keeps those of long videos.
    """
    # Here, to keep OpenCV out of the launcher.
    from motionbeam.video.decoding import VideoReader
    from motionbeam.video.survey import survey_video

    stamp = _stamp(uri)
    with VideoReader(uri) as reader:  # first, to refuse what is no video without reading it all
        may_be_long = not 0 < reader.info.num_frames_from_header < LONG_FRAMES
    digest = video_digest(uri)
    kept = f"{surveys}/{digest}-survey.json" if surveys and may_be_long else None
    is_known = kept and files.exists(kept)
    survey = files.read_bytes(kept).decode() if kept and is_known else survey_video(uri).to_json()
    if _stamp(uri) != stamp:
        raise VideoError(_CHANGED)
    if kept and not is_known:
        files.write_bytes(kept, survey.encode())
    return {"key": version_key(uri, stamp), "stamp": stamp, "digest": digest, "survey": survey}


def version_key(uri: str, stamp: str) -> str:
    return make_key(uri, stamp)


def video_digest(uri: str) -> str:
    return content_digest(uri)[:32]


def require_unchanged(video: Video, digest: str) -> None:
    """Call this after decoding and before committing, since a result is named for `digest`."""
    # A stamp also changes with a file's owner or mode, so only the content can condemn it.
    if not (video.stamp and _stamp(video.uri) == video.stamp) and video_digest(video.uri) != digest:
        raise VideoError(_CHANGED)


def _stamp(uri: str) -> str:
    try:
        return stamp_file(uri) or ""
    except UsageError:  # reading the file then says what is wrong
        return ""

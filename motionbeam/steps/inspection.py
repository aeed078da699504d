"""Learn a video's identity, its frames and its health, so that work can be keyed and shared out."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from motionbeam.datasets.files import stamp_file
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Video
from motionbeam.store import parquet
from motionbeam.store.keys import make_key
from motionbeam.video.storage import content_digest

_CHANGED = "the file changed while the job was running; run the same command again"


def inspect_files(
    uris: Sequence[str], cache: str, suspects: Collection[str]
) -> Iterator[tuple[int, Any]]:
    """Yield each file's position, with its row or its error, and keep the rows in `cache`."""
    rows = []
    for position, uri in enumerate(uris):
        try:
            rows.append(inspect_file(uri, suspects))
            yield position, rows[-1]
        except Exception as error:
            yield position, error
    if rows:
        parquet.write_table(f"{cache}/{make_key(rows)}.parquet", pa.Table.from_pylist(rows))


def inspect_file(uri: str, suspects: Collection[str] = ()) -> dict[str, Any]:
    """The key of this version of the file, its stamp, its digest, and its Survey as JSON.

    A file whose digest is among the `suspects` is decoded, to see whether it is damaged.
    """
    from motionbeam.video.survey import survey_video  # here, to keep PyAV out of the launcher

    stamp = _stamp(uri)
    survey = survey_video(uri)  # first, to refuse what is no video without reading it all
    if (digest := video_digest(uri)) in suspects:
        survey = survey_video(uri, decode_all=True)
    if _stamp(uri) != stamp:
        raise VideoError(_CHANGED)
    return {
        "key": version_key(uri, stamp),
        "stamp": stamp,
        "digest": digest,
        "survey": survey.to_json(),
    }


def version_key(uri: str, stamp: str) -> str:
    return make_key(uri, stamp)


def video_digest(uri: str) -> str:
    return content_digest(uri)[:32]


def require_unchanged(video: Video, digest: str) -> None:
    """Call this after decoding and before committing, since a result is named for `digest`."""
    # A stamp also changes with a file's owner or mode, so a new one calls for a new digest.
    if not (video.stamp and _stamp(video.uri) == video.stamp) and video_digest(video.uri) != digest:
        raise VideoError(_CHANGED)


def _stamp(uri: str) -> str:
    try:
        return stamp_file(uri) or ""
    except UsageError:  # reading the file then says what is wrong
        return ""

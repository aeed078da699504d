"""Learn a file's digest, its frames and its health, and remember them until it changes."""

import contextlib
import json
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from motionbeam.datasets.sources import make_source
from motionbeam.inputs.files import is_url, stamp_if_readable, stamped_size
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import FailedVideo, InspectedVideo, Inspection, Video
from motionbeam.store import files, parquet
from motionbeam.store.keys import KEY_LENGTH, make_key
from motionbeam.video.storage import content_digest, is_frame_folder, read_blocks

INSPECTIONS = "cache/inspections"  # in a run folder
_CHANGED = "the file changed while the job was running; run the same command again"
_LARGE_BYTES = 100 << 20

# The key of a file's version, its stamp, its digest, and its Inspection as JSON under "survey".
Row = dict[str, Any]


def inspect_file(uri: str, suspects: Collection[str] = (), decode_all: bool = False) -> Row:
    """A file whose digest is among the `suspects` is decoded, to find its damage again."""
    from motionbeam.video.inspection import inspect_video  # here, to keep PyAV out of the launcher

    stamp = stamp_if_readable(uri)
    with _local_copy(uri, stamp) as path:
        found = inspect_video(path, decode_all)  # first, to refuse what is no video unread
        digest = content_digest(path)
        if digest[:KEY_LENGTH] in suspects and not decode_all:
            found = inspect_video(path, decode_all=True)
    if stamp_if_readable(uri) != stamp:
        raise VideoError(_CHANGED)
    return {
        "key": version_key(uri, stamp),
        "stamp": stamp,
        "digest": digest,
        "survey": found.to_json(),
    }


@contextlib.contextmanager
def _local_copy(uri: str, stamp: str) -> Iterator[str]:
    """A remote file is fetched once for both its packets and its digest."""
    from motionbeam.video.decoding import VideoReader

    if not is_url(uri) or is_frame_folder(uri):
        yield uri
        return
    if (stamped_size(stamp) or 0) > _LARGE_BYTES:
        VideoReader(uri).close()  # which refuses what is no video
    with tempfile.TemporaryFile() as copy:  # it has no name, so not even a kill leaves it
        copy.writelines(read_blocks(uri))
        copy.flush()
        yield f"/dev/fd/{copy.fileno()}"


def with_inspection(
    video: Video, row: Row, fps: float | None = None
) -> InspectedVideo | FailedVideo:
    """`fps` serves a video for which neither its file nor its manifest states a rate."""
    if video.stamp != row["stamp"]:  # the file has changed since it was listed
        video = replace(video, stamp=row["stamp"])
    try:
        found = Inspection.from_json(row["survey"])
        return make_source(video, short_digest(row), found, fps)
    except VideoError as error:
        return FailedVideo(video.video_id, "inspect", str(error))


@dataclass
class InspectionCache:
    """A folder of rows, which is read once, when first needed."""

    folder: str

    def find(self, video: Video) -> Row | None:
        """Without a stamp, nothing shows that a file is unchanged."""
        row = self.rows.get(version_key(video.uri, video.stamp)) if video.stamp else None
        return row if row and is_current(row) else None

    def add(self, rows: Sequence[Row]) -> str | None:
        if not rows:
            return None
        url = f"{self.folder}/{make_key(rows)}.parquet"
        parquet.write_table(url, pa.Table.from_pylist(list(rows)))
        return url

    def merge(self) -> None:
        """Workers leave a file for each shard, which survives a kill. One is quicker to read."""
        if len(parts := self._files()) > 1:
            merged = self.add([self.rows[key] for key in sorted(self.rows)])
            files.in_parallel(files.remove, [url for url in parts if url != merged])

    @cached_property
    def rows(self) -> dict[str, Row]:
        tables = files.in_parallel(parquet.read_table, self._files())
        rows = (row for table in tables for row in table.to_pylist() if "survey" in row)
        return {row["key"]: row for row in sorted(rows, key=is_current)}

    @cached_property
    def suspects(self) -> frozenset[str]:
        """Results stored without their damage would pass for sound, unless it is found again."""
        damaged = (row for row in self.rows.values() if json.loads(row["survey"])["damage"])
        return frozenset(map(short_digest, damaged))

    def _files(self) -> list[str]:
        names = sorted(files.list_names(self.folder))
        return [f"{self.folder}/{name}" for name in names if name.endswith(".parquet")]


def is_current(row: Row) -> bool:
    """The rows of version 0.1.0 went by files' headers, and only their digests hold."""
    return '"departures"' in row["survey"]


def short_digest(row: Row) -> str:
    return row["digest"][:KEY_LENGTH]


def version_key(uri: str, stamp: str) -> str:
    return make_key(uri, stamp)


def video_digest(uri: str) -> str:
    return content_digest(uri)[:KEY_LENGTH]


def require_unchanged(video: Video, digest: str) -> None:
    """Call this after decoding and before committing, since a result is named for `digest`."""
    # A stamp also changes with a file's owner or mode, so a new one calls for a new digest.
    if (
        not (video.stamp and stamp_if_readable(video.uri) == video.stamp)
        and video_digest(video.uri) != digest
    ):
        raise VideoError(_CHANGED)

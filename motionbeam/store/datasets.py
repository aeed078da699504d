"""A run's tables as Arrow data sets, which read only the files and columns that are asked for."""

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from motionbeam.schemas.locations import locate
from motionbeam.schemas.tables import TABLES, VIDEOS
from motionbeam.store import files
from motionbeam.store.keys import KEY_LENGTH
from motionbeam.store.run_folder import RunFolder


def video_ids_by_key(run: RunFolder) -> dict[str, str]:
    videos = run.read_table("videos", VIDEOS)
    return dict(zip(videos["key"].to_pylist(), videos["video_id"].to_pylist(), strict=True))


def open_dataset(run: RunFolder, name: str, owners: dict[str, str] | None = None) -> ds.Dataset:
    """A table, which is empty if the run lacks it.

    Files named by a video's key are tagged with its video_id, so a filter on that opens no other.
    """
    names = sorted(run.names(name))
    owners = owners or (video_ids_by_key(run) if names else {})
    filesystem, folder = locate(run.path(name))
    return ds.FileSystemDataset.from_paths(
        [f"{folder}/{file}" for file in names],
        TABLES[name],
        # Reading ahead would hold many files' rows in memory at once.
        ds.ParquetFileFormat(pre_buffer=False),
        fs.LocalFileSystem()
        if files.is_local(run.url)
        else fs.PyFileSystem(fs.FSSpecHandler(filesystem)),
        partitions=[
            ds.field("video_id") == pa.scalar(owners[key]) if key in owners else ds.scalar(True)
            for key in (file[:KEY_LENGTH] for file in names)
        ],
    )

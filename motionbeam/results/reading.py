"""A finished run's results, as Arrow tables and NumPy arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from numpy.typing import NDArray

from motionbeam.results.stored import no_such_video
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import TABLES, to_matrix
from motionbeam.steps.extraction import trajectories_of
from motionbeam.store import files
from motionbeam.store.datasets import open_dataset
from motionbeam.store.run_folder import RunFolder

if TYPE_CHECKING:
    from motionbeam.trajectories.result import Trajectories


class Vectors(NamedTuple):
    """n videos, in order of video_id."""

    video_ids: list[str]
    labels: list[str | None]
    matrix: NDArray[np.float32]  # (n, the length of a vector)


class Run:
    """Nothing is read until it is asked for."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def __repr__(self) -> str:
        return f"Run({str(self._folder)!r})"

    @property
    def tables(self) -> list[str]:
        """The names of the tables that the run has."""
        with explaining_storage_errors():
            return [name for name in TABLES if self._folder.names(name)]

    @property
    def metrics(self) -> dict[str, Any] | None:
        url = self._folder.path("metrics.json")
        with explaining_storage_errors():
            return files.read_json(url) if files.exists(url) else None

    @property
    def settings(self) -> Settings | None:
        with explaining_storage_errors():
            return self._folder.read_settings()

    def dataset(self, name: str) -> ds.Dataset:
        """A table that is too large for memory, to filter or to read in batches."""
        if name not in TABLES:
            raise UsageError(f"there is no table '{name}'; choose from {', '.join(TABLES)}")
        with explaining_storage_errors():
            return open_dataset(self._folder, name)

    def table(
        self, name: str, video_id: str | None = None, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """A table's rows, or one video's."""
        dataset = self.dataset(name)
        known = dataset.schema.names
        if unknown := [column for column in columns or () if column not in known]:
            raise UsageError(f"{name} has no column '{unknown[0]}'; choose from {', '.join(known)}")
        wanted = None if video_id is None else ds.field("video_id") == video_id
        with explaining_storage_errors():
            rows = dataset.to_table(columns and list(columns), wanted)
        if video_id is not None and not len(rows):
            self._require_video(video_id)
        return rows

    def trajectories(self, video_id: str) -> "Trajectories":
        """One video's tracks, as `extract_trajectories` gives them."""
        with explaining_storage_errors():
            is_stored = self._folder.names("trajectories")
        if not is_stored:
            raise UsageError(f"{self._folder} has no trajectories; `extract` stores them")
        return trajectories_of(self.table("trajectories", video_id), self.settings or Settings())

    def vectors(self, split: int | None = None, role: str | None = None) -> Vectors:
        """The vectors of one split, or of its "train" or "test" side. `predict` has no split."""
        dataset = self.dataset("vectors")
        wanted = ds.field("split").is_null() if split is None else ds.field("split") == split
        if role is not None:
            wanted &= ds.field("role") == role
        with explaining_storage_errors():
            video_ids = sorted(dataset.to_table(["video_id"], wanted)["video_id"].to_pylist())
            if not video_ids:
                have = self.table("vectors", columns=["split", "role"]).to_pylist()
                choices = sorted({f"({row['split']}, {row['role']!r})" for row in have})
                raise UsageError(
                    f"there are no vectors of split {split} and role {role!r}; "
                    f"the run has {', '.join(choices) or 'none at all'}"
                )
            # Filled a file at a time, since Arrow's lists hold at most 2³¹ values together.
            places, matrix = {name: row for row, name in enumerate(video_ids)}, None
            for batch in filter(len, dataset.to_batches(["video_id", "vector"], wanted)):
                vectors = to_matrix(batch["vector"])
                if matrix is None:
                    matrix = np.empty((len(video_ids), vectors.shape[1]), np.float32)
                matrix[[places[name] for name in batch["video_id"].to_pylist()]] = vectors
        labels = {row["video_id"]: row["label"] for row in self.table("videos").to_pylist()}
        return Vectors(video_ids, [labels.get(name) for name in video_ids], np.asarray(matrix))

    def _require_video(self, video_id: str) -> None:
        known = [
            name
            for table in ("videos", "errors")
            for name in self.table(table, columns=["video_id"])["video_id"].to_pylist()
        ]
        if video_id not in known:
            raise no_such_video(self._folder, video_id, known)


def open_run(run: Location) -> Run:
    """The results in a run folder, on any fsspec URL."""
    folder = RunFolder(run)
    folder.require()
    return Run(folder)

"""Finished trajectories, as NumPy arrays or as rows of the `trajectories` table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Self

import numpy as np

from motionbeam.simd import Floats, Ints

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, repr=False)
class Trajectories:
    """n tracks of L steps, ordered by end frame, then scale, then age. Sizes are the defaults."""

    end_frame: Ints  # (n,) the frame of the last point
    scale: Floats  # (n,) the pyramid level's scale
    points: Floats  # (n, L + 1, 2) x, y
    shape: Floats  # (n, 30)
    hog: Floats  # (n, 96)
    hof: Floats  # (n, 108)
    mbh_x: Floats  # (n, 96)
    mbh_y: Floats  # (n, 96)

    def __len__(self) -> int:
        return len(self.end_frame)

    def __repr__(self) -> str:
        shapes = (f"{name}={array.shape}" for name, array in vars(self).items())
        return f"Trajectories({', '.join(shapes)})"

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(one, name) for one in batches]) for name in names))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def path_statistics(self) -> dict[str, Floats]:
        """Each track's mean_x, mean_y, std_x, std_y and length, in that order."""
        x, y = np.ascontiguousarray(self.points.transpose(2, 1, 0))  # each (L + 1, n)
        return {
            "mean_x": x.mean(0),
            "mean_y": y.mean(0),
            "std_x": x.std(0),
            "std_y": y.std(0),
            "length": np.sqrt(np.diff(x, axis=0) ** 2 + np.diff(y, axis=0) ** 2).sum(0),
        }

    def to_table(self, video_id: str, significant_bits: int = 24) -> "pa.Table":
        """Table rows. Descriptors are rounded, by at most 2 ** -significant_bits of their value."""
        import pyarrow as pa  # here, so that `densetrack` starts without it

        from motionbeam.schemas.tables import (
            DESCRIPTOR_COLUMNS,
            TRAJECTORIES,
            rounded,
            to_float_lists,
        )

        columns = {
            "video_id": pa.repeat(video_id, len(self)),
            "end_frame": self.end_frame,
            "scale": self.scale,
            **self.path_statistics(),
            "points": to_float_lists(self.points.reshape(len(self), 2 * self.points.shape[1])),
        }
        for name in DESCRIPTOR_COLUMNS:
            columns[name] = to_float_lists(rounded(getattr(self, name), significant_bits))
        return pa.table(columns, TRAJECTORIES)

"""Accepted tracks, from when they finish until their histograms are complete."""

from collections.abc import Iterator, Sequence

import numpy as np

from motionbeam.compiling import kernel
from motionbeam.flow.pyramid import Level
from motionbeam.schemas.settings import TrajectorySettings
from motionbeam.simd import Floats, Ints, load8, store
from motionbeam.trajectories.histograms import CELL_BINS, CELL_SIZE
from motionbeam.trajectories.result import Trajectories
from motionbeam.trajectories.tracking import DX, DY, X, Y


class Backlog:
    """A queue of tracks in output order. Steps count processed frames, from 0."""

    def __init__(self, levels: Sequence[Level], settings: TrajectorySettings) -> None:
        self._scales = np.array([level.scale for level in levels], np.float32)
        self._cell_steps = settings.track_length // settings.temporal_cells
        self._described_steps = self._cell_steps * settings.temporal_cells
        self._unit_length = settings.normalisation == "l2"
        self._count = 0
        self._tags = np.empty((0, 3), np.int32)  # first step, level, end frame
        self._paths = np.empty((0, settings.track_length + 1, 4), np.float32)
        cells = settings.temporal_cells, settings.spatial_cells**2, CELL_SIZE
        self._histograms = np.empty((0, *cells), np.float32)

    @property
    def totals(self) -> Floats:
        """The sums that `patches` points into: one row per track and temporal cell."""
        return self._histograms.reshape(-1, *self._histograms.shape[2:])

    def add(self, paths: Floats, first_step: int, level: int, end_frame: int) -> None:
        added = slice(self._count, self._count + len(paths))
        if added.stop > len(self._tags):
            self._tags, self._paths, self._histograms = (
                _with_room(array[: self._count], 2 * added.stop)
                for array in (self._tags, self._paths, self._histograms)
            )
        self._tags[added] = first_step, level, end_frame
        self._paths[added] = paths
        self._histograms[added] = 0
        self._count = added.stop

    def patches(self, step: int) -> Iterator[tuple[int, Floats, Ints]]:
        """For each level with tracks at `step`: its number, their points and `totals` rows."""
        first, stop = self.complete_before(step), self.complete_before(step + self._described_steps)
        cells = self._cell_steps, self._histograms.shape[1]
        for level in range(len(self._scales)):
            points, targets = _patches(self._tags, self._paths, first, stop, level, step, *cells)
            if len(points):
                yield level, points, targets

    def complete_before(self, step: int) -> int:
        """How many tracks, at the front, need no histograms from `step` on."""
        first_steps = self._tags[: self._count, 0]
        return int(np.searchsorted(first_steps, step - self._described_steps, "right"))

    def pop(self, count: int) -> Trajectories:
        """Remove the first tracks, and return them in full-size pixels."""
        scale = self._scales[self._tags[:count, 1]]
        steps = self._paths[:count, :-1, DX : DY + 1]
        travelled = np.hypot(steps[..., 0], steps[..., 1]).sum(1)
        histograms = {
            name: _mean_bins(self._histograms[:count], bins, self._cell_steps)
            for name, bins in CELL_BINS.items()
        }
        if self._unit_length:
            for cells in histograms.values():
                cells /= np.sqrt(np.square(cells).sum((1, 2, 3), keepdims=True))
        descriptors = {"shape": steps / travelled[:, None, None], **histograms}
        trajectories = Trajectories(
            self._tags[:count, 2].copy(),
            scale,
            self._paths[:count, :, X : Y + 1] * scale[:, None, None],
            **{
                name: array.reshape(count, np.prod(array.shape[1:]))
                for name, array in descriptors.items()
            },
        )
        for array in (self._tags, self._paths, self._histograms):
            array[: self._count - count] = array[count : self._count]
        self._count -= count
        return trajectories


def _with_room(rows: np.ndarray, capacity: int) -> np.ndarray:
    roomier = np.empty((capacity, *rows.shape[1:]), rows.dtype)
    roomier[: len(rows)] = rows
    return roomier


@kernel
def _patches(
    tags: Ints,
    paths: Floats,
    first: int,
    stop: int,
    level: int,
    step: int,
    cell_steps: int,
    num_cells: int,
) -> tuple[Floats, Ints]:
    """Where one level's tracks among first..stop are at `step`, and their temporal cells' rows."""
    points, targets = np.empty((stop - first, 2), np.float32), np.empty(stop - first, np.int32)
    count = 0
    for track in range(first, stop):
        if tags[track, 1] == level:
            age = np.uint32(step - tags[track, 0])
            points[count, 0], points[count, 1] = paths[track, age, X], paths[track, age, Y]
            targets[count] = track * num_cells + age // np.uint32(cell_steps)
            count += 1
    return points[:count], targets[:count]


@kernel
def _mean_bins(histograms: Floats, bins: np.ndarray, num_steps: int) -> Floats:
    """histograms[..., bins] / num_steps, for eight adjacent bins and perhaps a ninth."""
    means = np.empty((*histograms.shape[:3], len(bins)), np.float32)
    sums, rows = histograms.reshape(-1, CELL_SIZE), means.reshape(-1, len(bins))
    for row in range(len(rows)):
        store(rows, (row, 0), load8(sums, (row, bins[0])) / num_steps)
        rows[row, -1] = sums[row, bins[-1]] / np.float32(num_steps)
    return means

"""Where each feature source's channels lie in the vector of a video, or of a window of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motionbeam.schemas.settings import Settings, TrajectorySettings
from motionbeam.schemas.tables import DESCRIPTORS

Grid = tuple[int, int, int]  # cells across, down and in time
WHOLE_VIDEO: Grid = (1, 1, 1)
APPEARANCE = "appearance"
MAX_EMBEDDING = 8192
Window = tuple[int, int]  # first frame, and the frame after the last


class Encoded(NamedTuple):
    window: Window
    num_trajectories: int
    vector: np.ndarray  # in the order of `channels`
    num_straight: int = 0  # of its trajectories, those that hardly turn


@dataclass(frozen=True)
class Channel:
    """One kind of feature over one grid, whose cells run in time (slowest), down, across."""

    name: str
    grid: Grid
    start: int
    stop: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)


def sliding_windows(first: int, count: int, length: int, step: int) -> list[Window]:
    """Windows over `count` frames. The last is moved to end with them; a short video has one."""
    last_start = first + max(0, count - length)
    return [
        (start, start + min(length, count))
        for start in (*range(first, last_start, step), last_start)
    ]


def parse_grids(pyramid: tuple[str, ...]) -> list[Grid]:
    return [(int(x), int(y), int(t)) for x, y, t in (grid.split("x") for grid in pyramid)]


def reduced_size(size: int, pca_fraction: float) -> int:
    return max(1, int(size * pca_fraction))


def descriptor_sizes(method: TrajectorySettings) -> dict[str, int]:
    cells = method.spatial_cells**2 * method.temporal_cells
    return {"shape": 2 * method.track_length, "hog": 8 * cells, "hof": 9 * cells, "mbh": 16 * cells}


def channels(settings: Settings) -> list[Channel]:
    """The parts of a vector, in order: by feature source, by name, and then by grid.

    Only its network knows the size of appearance, so that comes last and may end before its `stop`.
    """
    looks = [(APPEARANCE, WHOLE_VIDEO, MAX_EMBEDDING)] if settings.appearance.model else []
    result, start = [], 0
    for name, grid, cell_size in (*_trajectory_channels(settings), *looks):
        result.append(Channel(name, grid, start, start := start + math.prod(grid) * cell_size))
    return result


def chosen_channels(settings: Settings) -> list[Channel]:
    """Those that the classifier uses."""
    left_out = DESCRIPTORS.keys() - settings.svm.descriptors
    return [channel for channel in channels(settings) if channel.name not in left_out]


def _trajectory_channels(settings: Settings) -> Iterator[tuple[str, Grid, int]]:
    encoding = settings.encoding
    for name, size in descriptor_sizes(settings.trajectories).items():
        fisher_size = 2 * encoding.num_components * reduced_size(size, encoding.pca_fraction)
        for grid in parse_grids(encoding.pyramid):
            yield name, grid, fisher_size if encoding.method == "fisher" else encoding.num_words

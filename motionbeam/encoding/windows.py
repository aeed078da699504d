"""Encode stretches of a video, with a spatio-temporal pyramid, in one pass over its trajectories.

Each trajectory is tallied once, into a running total. A stretch of time is the difference between
two such totals, so overlapping windows cost no more tallying than the whole video as one window.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from motionbeam.encoding.codebooks import Codebook
from motionbeam.encoding.layout import Encoded, Grid, Window
from motionbeam.simd import Floats


class WindowEncoder:
    """`add` trajectories in order of time, then `finish`. Both yield the windows they complete."""

    def __init__(
        self, codebooks: Mapping[str, Codebook], grids: Sequence[Grid], windows: Sequence[Window]
    ) -> None:
        self._codebooks, self._grids, self._windows = codebooks, grids, deque(windows)
        self._cuts = deque(
            sorted({cut for window in windows for grid in grids for cut in _cuts(window, grid[2])})
        )
        # All grids' lines together cut the frame into tiles, so each cell is a set of tiles.
        self._lines = [
            sorted({Fraction(cell, grid[axis]) for grid in grids for cell in range(grid[axis])})
            for axis in (0, 1)
        ]
        tiles = [(x, y) for y in self._lines[1] for x in self._lines[0]]
        self._cells = {
            grid: np.equal.outer(
                range(grid[0] * grid[1]),
                [int(y * grid[1]) * grid[0] + int(x * grid[0]) for x, y in tiles],
            ).astype(float)
            for grid in grids
        }
        self._count = 0
        self._totals = {
            name: np.zeros((len(tiles), book.tally_size)) for name, book in codebooks.items()
        }
        self._before: dict[float, tuple[int, dict[str, np.ndarray]]] = {}  # the totals at each cut

    def add(
        self, times: np.ndarray, places: Floats, descriptors: Mapping[str, Floats]
    ) -> Iterator[Encoded]:
        """`times` are rising frame numbers; `places` is (n, 2) x, y as fractions of the frame."""
        column, row = (
            np.searchsorted(np.array(lines[1:], float), places[:, axis], "right")
            for axis, lines in enumerate(self._lines)
        )
        tiles, start = row * len(self._lines[0]) + column, 0
        while self._cuts and start < len(times):
            stop = int(np.searchsorted(times, self._cuts[0]))
            if self._cuts[0] > self._windows[0][0]:  # or else these lie between windows
                self._tally(tiles, descriptors, start, stop)
            if (start := stop) < len(times):
                yield from self._pass_cut()

    def finish(self) -> Iterator[Encoded]:
        while self._cuts:
            yield from self._pass_cut()

    def _tally(
        self, tiles: np.ndarray, descriptors: Mapping[str, Floats], start: int, stop: int
    ) -> None:
        self._count += stop - start
        present = np.unique(tiles[start:stop])
        for tile in present:
            rows = (
                slice(start, stop)
                if len(present) == 1
                else start + np.flatnonzero(tiles[start:stop] == tile)
            )
            for name, codebook in self._codebooks.items():
                self._totals[name][tile] += codebook.tally(descriptors[name][rows])

    def _pass_cut(self) -> Iterator[Encoded]:
        cut = self._cuts.popleft()
        self._before[cut] = (
            self._count,
            {name: total.copy() for name, total in self._totals.items()},
        )
        while self._windows and self._windows[0][1] <= cut:
            yield self._encode(self._windows.popleft())
            while self._windows and self._before and min(self._before) < self._windows[0][0]:
                del self._before[min(self._before)]

    def _encode(self, window: Window) -> Encoded:
        parts = []
        for name, codebook in self._codebooks.items():
            for grid in self._grids:
                totals = [self._before[cut][1][name] for cut in _cuts(window, grid[2])]
                tallies = self._cells[grid] @ np.diff(totals, axis=0)
                parts.append(codebook.encode(tallies.reshape(-1, codebook.tally_size)))
        count = self._before[window[1]][0] - self._before[window[0]][0]
        return Encoded(window, count, np.concatenate(parts))


def _cuts(window: Window, cells: int) -> list[float]:
    return [window[0] + (window[1] - window[0]) * cell / cells for cell in range(cells + 1)]

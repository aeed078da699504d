"""Farnebäck's optical flow on all levels of a pyramid, in one coarse-to-fine pass."""

from collections.abc import Sequence
from itertools import pairwise

from motionbeam.flow.expansion import expand
from motionbeam.flow.median import median_3x3, median_5x5
from motionbeam.flow.pyramid import Level, Smoother, bilinear_taps, enlarge_flow
from motionbeam.flow.refinement import RING_ROWS, edge_weights, refine
from motionbeam.simd import Bytes, Floats, planes

ITERATIONS = 2

Expansion = list[Floats]  # per level, (height, 5, width) planes of polynomial coefficients
Flow = list[Floats]  # per level, (height, 2, width) planes of u and v, in that level's pixels


class Farneback:
    """Flow between frames of one size. Callers own the results' buffers, so they can reuse them."""

    def __init__(
        self, levels: Sequence[Level], median_size: int = 5, num_enlarged: int = 0
    ) -> None:
        """The first `num_enlarged` levels only enlarge the flow of the next coarser one."""
        self.levels, self._first = levels, num_enlarged
        self._median = {3: median_3x3, 5: median_5x5}[median_size]
        self._smoothers = [Smoother(levels[0], level) for level in levels]
        self._unfiltered = self.new_flow()
        self._lines = [planes(1, 5, level.width) for level in levels]
        self._rings = [planes(RING_ROWS, 5, level.width) for level in levels]
        self._weights = [(edge_weights(one.height), edge_weights(one.width)) for one in levels]
        self._enlargements = [
            (
                *bilinear_taps(coarse.height, fine.height),
                *bilinear_taps(coarse.width, fine.width),
                fine.width,
                coarse.scale / fine.scale,
            )
            for fine, coarse in pairwise(levels)
        ]

    def new_expansion(self) -> Expansion:
        return [planes(level.height, 5, level.width) for level in self.levels]

    def new_flow(self) -> Flow:
        return [planes(level.height, 2, level.width) for level in self.levels]

    def expand(self, grey: Bytes, expansion: Expansion) -> None:
        """Fill `expansion` for a full-size frame, given as (height, width) planes."""
        for index, level in enumerate(self.levels[self._first :], self._first):
            expand(self._smoothers[index](grey), level.width, expansion[index], self._lines[index])

    def estimate(self, earlier: Expansion, later: Expansion, flow: Flow) -> None:
        """Fill `flow` with the median-filtered motion from the earlier frame to the later."""
        for index in reversed(range(self._first, len(self.levels))):
            width, unfiltered = self.levels[index].width, self._unfiltered[index]
            if index == len(self.levels) - 1:
                unfiltered.fill(0)
            else:
                enlarge_flow(flow[index + 1], unfiltered, *self._enlargements[index])
            for _ in range(ITERATIONS):
                refine(
                    earlier[index],
                    later[index],
                    unfiltered,
                    width,
                    *self._weights[index],
                    self._lines[index],
                    self._rings[index],
                )
            self._median(unfiltered, width, flow[index])
        for index in reversed(range(self._first)):
            enlarge_flow(flow[index + 1], flow[index], *self._enlargements[index])

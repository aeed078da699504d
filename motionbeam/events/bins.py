"""Describe each short bin of time by its trajectories, with nothing that has to be learnt.

A track's descriptor, place and speed are mapped to random Fourier features (Rahimi and Recht,
2007), whose sums over two bins are alike when the bins hold like tracks. They take the place of a
codebook, which each fold would have to fit and apply for itself.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from motionbeam.schemas.tables import DESCRIPTORS
from motionbeam.vectors import unit

NUM_FREQUENCIES = 256  # for each type of descriptor
SUMS_SHAPE = (len(DESCRIPTORS), 2, NUM_FREQUENCIES)  # cosines, and then sines
# The frequencies' standard deviations: for a descriptor of length 1, for x and y as fractions of
# the frame, and for the logarithm of a track's length.
DESCRIPTOR_SPREAD, PLACE_SPREAD, SPEED_SPREAD = 2.5, 3.0, 0.6
_CHUNK_TRACKS = 512  # whose features stay in the cache


class Bins(NamedTuple):
    """Sums over the tracks of n bins. Those of one bin can be added."""

    totals: np.ndarray  # (n, 3): of 1, x and y
    sums: np.ndarray  # (n, prod(SUMS_SHAPE))


def sum_tracks(
    times: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    descriptors: Mapping[str, np.ndarray],
) -> tuple[np.ndarray, Bins]:
    """The numbers of the bins that some tracks fall in, and their sums.

    `times` count bins, and a track is shared between the two whose middles are nearest. `places`
    are (n, 2) fractions of the frame, and `lengths` are fractions of its short side.
    """
    earlier, share = np.divmod(times - 0.5, 1)
    numbers = np.union1d(earlier, earlier + 1)
    rows = np.asarray(np.searchsorted(numbers, earlier))
    where = np.column_stack([places, np.log(lengths.clip(1e-4))]).astype(np.float32)
    totals, sums = np.zeros((len(numbers), 3)), np.zeros((len(numbers), *SUMS_SHAPE), np.float32)
    for start in range(0, len(times), _CHUNK_TRACKS):
        part = slice(start, start + _CHUNK_TRACKS)
        own = slice(rows[part].min(), rows[part].max() + 2)
        distances = abs(np.arange(own.start, own.stop)[:, None] - rows[part] - share[part])
        members = (1 - distances).clip(0).astype(np.float32)
        totals[own] += members @ np.insert(places[part], 0, 1, axis=1)
        for kind, name in enumerate(DESCRIPTORS):
            values = descriptors[name][part]
            values = unit(values if name == "shape" else values - values.mean(1, keepdims=True))
            phases = np.hstack([where[part], values]) @ _frequencies(kind, values.shape[1])
            sums[own, kind, 0] += members @ np.cos(phases)
            sums[own, kind, 1] += members @ np.sin(phases)
    return numbers.astype(np.int32), Bins(totals, sums.reshape(len(numbers), -1))


def motion_features(bins: Bins, is_centred: bool) -> np.ndarray:
    """A row for each of some consecutive bins, from it and its two neighbours.

    If `is_centred`, places count from the middle of all their motion, wherever the camera points.
    """
    sums = bins.sums.copy()
    sums[1:] += bins.sums[:-1]
    sums[:-1] += bins.sums[1:]
    sums = sums.reshape(-1, *SUMS_SHAPE)
    if is_centred and (count := bins.totals[:, 0].sum()):
        # Moving all places by one step turns each pair of a cosine and a sine by one angle.
        middle = (bins.totals[:, 1:].sum(0) / count).astype(np.float32)
        angles = np.array([middle @ _frequencies(kind, 0)[:2] for kind in range(len(DESCRIPTORS))])
        cos, sin, real, imaginary = np.cos(angles), np.sin(angles), sums[:, :, 0], sums[:, :, 1]
        sums = np.stack([real * cos + imaginary * sin, imaginary * cos - real * sin], 2)
    roots = np.copysign(np.sqrt(abs(sums)), sums).reshape(len(sums), len(DESCRIPTORS), -1)
    return unit(roots).reshape(len(sums), -1)


@functools.cache
def _frequencies(kind: int, size: int) -> np.ndarray:
    """Rows for x, y, speed and then a descriptor's values. NumPy never changes this generator."""
    spreads = [PLACE_SPREAD, PLACE_SPREAD, SPEED_SPREAD, *[DESCRIPTOR_SPREAD] * size]
    draws = np.random.RandomState(kind).standard_normal((len(spreads), NUM_FREQUENCIES))
    return (draws * np.array(spreads)[:, None]).astype(np.float32)

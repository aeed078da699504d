"""Trajectories as fading trails, coloured by direction."""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from motionbeam.opencv import cv2
from motionbeam.report.lettering import INK, WHITE
from motionbeam.schemas.clock import Thinning

NUM_HUES = 36
# A trail is cut into this many bands of equal age. Their opacities, newest first:
_OPACITIES = (1.0, 0.8, 0.55, 0.35, 0.18)
_REMOVED_OPACITY = 0.8
_CELLS_PER_SIDE = 50
_SUBPIXEL_BITS = 4


class Tracks(NamedTuple):
    end_step: np.ndarray  # (n,), rising; steps count the frames that were tracked
    points: np.ndarray  # (n, steps + 1, 2) x, y in source pixels
    is_shown: np.ndarray  # (n,)

    def select(self, rows: slice | np.ndarray) -> "Tracks":
        return Tracks(*(column[rows] for column in self))

    def without(self, others: "Tracks") -> "Tracks":
        """Those that do not start at the same place and time as one of `others`."""
        own, other = (_keys(one.end_step, one.points[:, 0] * 8) for one in (self, others))
        return self.select(~np.isin(own, other))


class TrackWindow:
    """The tracks that pass through each frame in turn.

    All of them would hide the actors, so of those that share a place and time only one is shown.
    """

    def __init__(
        self,
        batches: Iterable[tuple[np.ndarray, np.ndarray]],
        steps: int,
        thinning: Thinning,
        short_side: int,
    ) -> None:
        """Batches hold end frames, in order, and points."""
        self.thinning, self._span, self._cell = thinning, steps, short_side / _CELLS_PER_SIDE
        self._batches = itertools.starmap(self._thinned, batches)
        self._held = self._thinned(np.empty(0, np.int32), np.empty((0, steps + 1, 2), np.float32))

    def at(self, frame: int) -> Tracks:
        """`frame` must not fall from one call to the next."""
        horizon = (step := self.thinning.step_at(frame)) + self._span
        while True:
            held = self._held.select(slice(np.searchsorted(self._held.end_step, step), None))
            is_enough = len(held.end_step) and held.end_step[-1] > horizon
            if is_enough or (batch := next(self._batches, None)) is None:
                break
            self._held = Tracks(*map(np.concatenate, zip(held, batch, strict=True)))
        return held.select(slice(np.searchsorted(held.end_step, horizon)))

    def _thinned(self, end_frame: np.ndarray, points: np.ndarray) -> Tracks:
        end_step = self.thinning.step_at(end_frame).astype(int)
        keys = _keys(end_step // self._span, points.mean(axis=1) / self._cell)
        # By a fraction of a pixel, which is as good as random. The earliest would all end together.
        shuffled = np.argsort(points[:, -1, 0] % 1, kind="stable")
        is_shown = np.zeros(len(keys), bool)
        is_shown[shuffled[np.unique(keys[shuffled], return_index=True)[1]]] = True
        return Tracks(end_step, points, is_shown)


def draw_trails(
    image: np.ndarray, tracks: Tracks, step: float, zoom: np.ndarray, removed: bool
) -> None:
    """Draw each track from its start up to `step`, in white if `removed`.

    `zoom` is the image's pixels per source pixel, as (x, y).
    """
    if not len((tracks := tracks.select(tracks.is_shown)).end_step):
        return
    steps = tracks.points.shape[1] - 1
    heads = steps - (tracks.end_step - step)  # between two points if frames are skipped
    points = (tracks.points + 0.5) * zoom - 0.5
    hues = np.zeros(len(heads), int) if removed else _hue(points[:, -1] - points[:, 0])
    thickness, band = max(1, round(min(image.shape[:2]) / 600)), steps / len(_OPACITIES)
    for age, opacity in reversed(list(enumerate(_OPACITIES))):
        rows = np.flatnonzero(heads > age * band)
        back = np.linspace(age * band, (age + 1) * band, int(np.ceil(band)) + 1)
        lines = _along(points[rows], (heads[rows, None] - back).clip(min=0))
        lines = np.rint(lines * 2**_SUBPIXEL_BITS).astype(np.int32)
        layer = image.copy()
        for hue in np.unique(hues[rows]):
            colour = WHITE if removed else _hue_colours()[hue].tolist()
            own = list(lines[hues[rows] == hue])
            cv2.polylines(layer, own, False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        opacity *= _REMOVED_OPACITY if removed else 1
        cv2.addWeighted(layer, opacity, image, 1 - opacity, 0, image)


def draw_direction_key(image: np.ndarray, size: int) -> None:
    """Spokes in the top right corner, each in the colour of tracks that go its way."""
    radius, unit = round(1.5 * size), 2**_SUBPIXEL_BITS
    centre = np.array([image.shape[1] - radius - size // 2, radius + size // 2])
    cv2.circle(image, centre.tolist(), radius, INK, cv2.FILLED, cv2.LINE_AA)
    for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        way = np.array([np.cos(angle), np.sin(angle)])
        ends = centre + radius * np.outer((0.35, 0.8), way)
        inner, outer = np.rint(ends * unit).astype(int).tolist()
        colour, thickness = _hue_colours()[_hue(way)].tolist(), max(1, size // 7)
        cv2.line(image, inner, outer, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _keys(times: np.ndarray, places: np.ndarray) -> np.ndarray:
    """One integer for each whole time and rounded x, y."""
    x, y = np.rint(places).astype(np.int64).T
    return (times.astype(np.int64) << 36) + (x << 18) + y


def _along(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(n, k, 2): each track's places at (n, k) fractional indices into its points."""
    before = positions.astype(int).clip(max=points.shape[1] - 2)
    rows, share = np.arange(len(points))[:, None], (positions - before)[..., None]
    return points[rows, before] * (1 - share) + points[rows, before + 1] * share


def _hue(moves: np.ndarray) -> np.ndarray:
    turns = np.arctan2(moves[..., 1], moves[..., 0]) / (2 * np.pi)
    return np.rint(turns * NUM_HUES).astype(int) % NUM_HUES


@functools.cache
def _hue_colours() -> np.ndarray:
    """(NUM_HUES, 3) BGR: red to the right, green downwards, cyan to the left, violet upwards."""
    hues = np.linspace(0, 180, NUM_HUES, endpoint=False)
    saturations = np.interp(hues, (95, 120, 160), (220, 140, 220))  # pure blue is too dark to see
    hsv = np.dstack([hues, saturations, np.full(NUM_HUES, 255)]).astype(np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0]

"""Trajectories as fading trails, coloured by direction."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from motionbeam.report.lettering import INK, WHITE

NUM_HUES = 36
# A trail is cut into this many bands of equal age. Their opacities, newest first:
_OPACITIES = (1.0, 0.8, 0.55, 0.35, 0.18)
_REMOVED_OPACITY = 0.55
_SUBPIXEL_BITS = 4


class Tracks(NamedTuple):
    end_frame: np.ndarray  # (n,), rising
    points: np.ndarray  # (n, steps + 1, 2) x, y in source pixels

    def select(self, rows: slice | np.ndarray) -> "Tracks":
        return Tracks(self.end_frame[rows], self.points[rows])

    def without(self, others: "Tracks") -> "Tracks":
        """Those that do not start at the same place and time as one of `others`."""

        def starts(tracks: Tracks) -> np.ndarray:
            x, y = np.rint(tracks.points[:, 0] * 16).astype(np.int64).T
            return (tracks.end_frame.astype(np.int64) << 36) + (x << 18) + y

        return self.select(~np.isin(starts(self), starts(others)))


class TrackWindow:
    """The tracks that pass through each frame in turn, from batches in order of end frame."""

    def __init__(self, batches: Iterable[Tracks], steps: int, stride: int) -> None:
        """A track takes `steps` steps, each of `stride` source frames."""
        self._batches, self.steps, self.stride = iter(batches), steps, stride
        self._held = Tracks(np.empty(0, np.int32), np.empty((0, steps + 1, 2), np.float32))

    def at(self, frame: int) -> Tracks:
        """`frame` must not fall from one call to the next."""
        horizon = frame + self.steps * self.stride
        while True:
            held = self._held.select(slice(np.searchsorted(self._held.end_frame, frame), None))
            is_enough = len(held.end_frame) and held.end_frame[-1] > horizon
            if is_enough or (batch := next(self._batches, None)) is None:
                break
            self._held = Tracks(*map(np.concatenate, zip(held, batch, strict=True)))
        return held.select(slice(np.searchsorted(held.end_frame, horizon)))


def draw_trails(
    image: np.ndarray, tracks: Tracks, frame: int, stride: int, zoom: np.ndarray, removed: bool
) -> None:
    """Draw each track from its start up to `frame`, in white if `removed`.

    `zoom` is the image's pixels per source pixel, as (x, y).
    """
    if not len(tracks.end_frame):
        return
    steps = tracks.points.shape[1] - 1
    heads = steps - (tracks.end_frame - frame) / stride  # between two points if frames are skipped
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
    hsv = np.array([[(180 * hue // NUM_HUES, 215, 255) for hue in range(NUM_HUES)]], np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0]

"""When a video's frames are shown, and which of them are kept at a lower rate."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

ASSUMED_FPS = 25.0  # of frames that carry no times, unless the user states a rate
ENDLESS = 2**31  # more frames than any video has

_RATE_TOLERANCE = 0.05
_STRIDE_TOLERANCE = 0.75  # above a half, so that jitter does not flip between two strides
_RATE_WINDOW = 9  # frames, over which the local rate is taken


@dataclass(frozen=True)
class Thinning:
    """The frames that are processed, which are counted from 0 in steps.

    The two tuples hold the corners of the line that relates them: where the stride changes, and
    the two ends.
    """

    frames: tuple[int, ...]
    steps: tuple[int, ...]

    @property
    def is_even(self) -> bool:
        return len(self.frames) == 2

    def step_at(self, frame: float | np.ndarray) -> np.ndarray:
        """A frame that is left out lies between two whole steps."""
        return np.asarray(np.interp(frame, self._corners[0], self._corners[1])).round(6)

    def frame_at(self, step: float | np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(step, self._corners[1], self._corners[0]))

    def keeps(self, frame: int) -> bool:
        return bool(self.step_at(frame) % 1 == 0)

    @cached_property
    def _corners(self) -> NDArray[np.float64]:
        return np.array([self.frames, self.steps], np.float64)


@dataclass(frozen=True)
class Clock:
    fps: float
    # When each frame starts and the last ends, in seconds. Empty if that is its number over fps.
    times: tuple[float, ...] = ()

    @classmethod
    def from_stamps(cls, stamps: np.ndarray, stated_fps: float) -> Self:
        """From each frame's time in seconds, or NaN. The stated rate holds if they bear it out."""
        gaps = np.diff(stamps)
        is_known = gaps > 0  # a stamp can be absent, or start again where two streams were joined
        if not is_known.any():
            return cls(stated_fps)
        known = gaps[is_known]
        fps = 1 / known[known < 4 * np.quantile(known, 0.9, method="lower")].mean()  # less pauses
        # Dropped frames lower the mean rate, but the others keep to the stated rate's times.
        beats = known * stated_fps
        is_on_beat = np.quantile(abs(beats - beats.round()), 0.9) < 0.15
        is_stated = is_on_beat and np.median(beats.round()) == 1
        fps = stated_fps if is_stated or abs(stated_fps / fps - 1) < _RATE_TOLERANCE else fps
        usual = np.median(known)
        times = np.cumsum([0, *np.where(is_known, gaps, usual), usual])
        is_even = abs(times * fps - np.arange(len(times)))[:-1].max() <= 0.5
        return cls(
            fps if fps == stated_fps else round(float(fps), 6),
            () if is_even else tuple(times.round(6).tolist()),
        )

    def seconds(self, frames: int | np.ndarray) -> NDArray[np.float64]:
        """When these frames start."""
        if not self.times:
            return np.divide(frames, self.fps)
        return np.asarray(self._times.take(np.asarray(frames, np.int64), mode="clip"))

    def boundary(self, seconds: float) -> int:
        """The number of frames whose middle has passed by then."""
        if not self.times:
            return math.floor(seconds * self.fps + 0.5)
        frames = range(len(self.times) - 1)
        return bisect.bisect(frames, seconds, key=lambda n: (self.times[n] + self.times[n + 1]) / 2)

    def stride(self, target_fps: float | None) -> int:
        """The whole n for which every n-th frame gives about the target rate.

        An uneven stride would put jolts in every track, and repeated frames would put halts.
        """
        return max(1, round(self.fps / target_fps)) if target_fps else 1

    def thinning(self, first: int, last: int | None, target_fps: float | None) -> Thinning:
        """Every n-th of frames first..last, with another n wherever the rate is another."""
        stride = self.stride(target_fps)
        times = np.array(
            self.times[first : None if last is None else last + 2] if target_fps else ()
        )
        frames, steps = [first], [0]
        if target_fps and len(times) > _RATE_WINDOW:
            pairs = np.pad((times[2:] - times[:-2]) / 2, _RATE_WINDOW // 2, "reflect")
            gaps = np.median(np.lib.stride_tricks.sliding_window_view(pairs, _RATE_WINDOW), axis=1)
            ideal = np.maximum(1, 1 / (gaps * target_fps))
            is_other = abs(ideal - stride) > _STRIDE_TOLERANCE
            strides = np.where(is_other, ideal.round(), stride).astype(int).tolist()
            frame, step = first, 0
            while frame - first < len(strides):
                if stride != (stride := strides[frame - first]):
                    frames.append(frame)
                    steps.append(step)
                frame, step = frame + stride, step + 1
        return Thinning((*frames, frames[-1] + stride * ENDLESS), (*steps, steps[-1] + ENDLESS))

    @cached_property
    def _times(self) -> NDArray[np.float64]:
        return np.array(self.times)

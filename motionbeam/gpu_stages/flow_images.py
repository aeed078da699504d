"""The flow stream's input: the optical flow of five successive frames, as bytes."""

from collections.abc import Callable

import numpy as np

from motionbeam.flow.farneback import Farneback
from motionbeam.flow.pyramid import pyramid_levels
from motionbeam.gpu_stages.streams import FLOW_STACK, STILL
from motionbeam.opencv import cv2
from motionbeam.simd import planes

# Motion of one whole side of the frame: 16 levels a pixel at 300 pixels, whatever the input's size.
_LEVELS_PER_SIDE = 16 * 300


def square_farneback(size: int) -> Farneback:
    return Farneback(pyramid_levels(size, size, max_levels=4, min_side=32, step=2))


class FlowStacker:
    """Serves one video's frames in rising order. Stacks that overlap share their flow."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._farneback = square_farneback(size)
        self._grey, self._flow = planes(size, size, dtype=np.uint8), self._farneback.new_flow()
        self._earlier, self._later = (self._farneback.new_expansion() for _ in range(2))
        self._later_number = -1
        self._recent: dict[int, np.ndarray] = {}  # from each frame to the next

    def stack(self, first: int, last: int, image_of: Callable[[int], np.ndarray]) -> np.ndarray:
        """(size, size, 10): u and v from frame `first` to the next, from that to the next, ...

        `last` is FLOW_STACK frames later or, if it ends sooner, the file's last. The last flow is
        then repeated, and the last frame itself is still. `image_of` gives (size, size, 3) BGR.
        """
        if first == last:
            return np.full((self._size, self._size, 2 * FLOW_STACK), STILL, np.uint8)
        wanted = [min(number, last - 1) for number in range(first, first + FLOW_STACK)]
        self._recent = {
            number: self._recent[number] if number in self._recent else self._from(number, image_of)
            for number in sorted(set(wanted))
        }
        return cv2.merge([self._recent[number] for number in wanted])

    def _from(self, number: int, image_of: Callable[[int], np.ndarray]) -> np.ndarray:
        for frame in (number, number + 1):
            if frame != self._later_number:
                self._earlier, self._later = self._later, self._earlier
                self._grey[:, : self._size] = cv2.cvtColor(image_of(frame), cv2.COLOR_BGR2GRAY)
                self._farneback.expand(self._grey, self._later)
                self._later_number = frame
        self._farneback.estimate(self._earlier, self._later, self._flow)
        levels = self._flow[0][..., : self._size] * (_LEVELS_PER_SIDE / self._size) + (STILL + 0.5)
        return cv2.merge(list(levels.clip(0, 255).astype(np.uint8).transpose(1, 0, 2)))

"""Decode a video that is kept as still images: a folder of numbered frames, or a TIFF stack."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from motionbeam.opencv import cv2
from motionbeam.schemas.clock import ASSUMED_FPS
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Faults, VideoInfo
from motionbeam.video.images import Image, Images

FULL_RANGE = 0.0, 65536.0  # the black level and the span of 16-bit values
_LEVEL_SAMPLES = 8  # frames


class ImageDecoder:
    """A missing or damaged frame repeats the one before it, so that the rest keep their numbers."""

    def __init__(self, images: Images) -> None:
        self.images, self.next_frame, self.faults = images, 0, Faults()
        first, self._numbers = self._stand_in(0)(), range(len(images.names))
        self.info = VideoInfo(first.shape[1], first.shape[0], ASSUMED_FPS, len(self._numbers))
        self.levels = FULL_RANGE
        if first.dtype != np.uint8:
            some = self._numbers[:: math.ceil(len(self._numbers) / _LEVEL_SAMPLES)]
            self.levels = _black_and_span(self._stand_in(number)() for number in some)

    def frames(self, first: int, last: int | None) -> Iterator[NDArray[np.uint8]]:
        numbers, shown = self._numbers[first : None if last is None else last + 1], None
        for number, image in zip(numbers, self.images.open_all(numbers), strict=True):
            if not image:
                self.faults.add(number, is_lost=True)
            shown, self.next_frame = image or shown or self._stand_in(number), number + 1
            if (pixels := shown()).dtype != np.uint8:
                levels = np.nan_to_num((pixels - self.levels[0]) * (256 / self.levels[1]))
                pixels = levels.clip(0, 255).astype(np.uint8)
            pixels = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
            size = self.info.width, self.info.height
            yield np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)

    def _stand_in(self, number: int) -> Image:
        """The frame if it is whole, or else the last whole one before it, or the first of all."""
        for other in itertools.chain(range(number, -1, -1), range(number, len(self.images.names))):
            if image := next(self.images.open_all([other])):
                return image
        raise VideoError("none of its frames is a whole JPEG, PNG, TIFF or BMP image")


def _black_and_span(samples: Iterable[np.ndarray]) -> tuple[float, float]:
    """Cameras store 10 or 12 bits in 16, and thermal ones a narrow band far from zero."""
    low, high = math.inf, -math.inf
    for pixels in samples:
        smooth = cv2.medianBlur(pixels.astype(np.float32), 3)  # which hides hot and dead pixels
        if len(values := smooth[np.isfinite(smooth)]):
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    if low >= high:
        return FULL_RANGE
    black = 0.0 if 0 <= low < high / 2 else low
    return black, 2.0 ** math.ceil(math.log2(high - black))

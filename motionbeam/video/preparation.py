"""Turn a source's frames into those that are processed: cropped and scaled."""

import numpy as np
from numpy.typing import NDArray

from motionbeam.opencv import cv2
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.settings import VideoSettings


class View:
    """The part of a source frame that is processed, at `width` × `height` pixels."""

    def __init__(self, source_width: int, source_height: int, settings: VideoSettings) -> None:
        left, top, right, bottom = settings.window(source_width, source_height)
        if right > source_width or bottom > source_height:
            raise VideoError(
                f"the crop {[left, top, right, bottom]} reaches outside the "
                f"{source_width}×{source_height} frame"
            )
        self._window = slice(top, bottom), slice(left, right)
        cropped = np.array([right - left, bottom - top])
        self.width, self.height = settings.prepared_size(source_width, source_height)
        # Source pixels per processed pixel, and where processed pixel 0 lies, as (x, y).
        self.zoom = (cropped / (self.width, self.height)).astype(np.float32)
        self.origin = (np.array([left, top]) + (self.zoom - 1) / 2).astype(np.float32)

    def prepare(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Crop and scale a (height, width, 3) BGR or (height, width) grey frame."""
        frame = frame[self._window]
        # Halving first is several times quicker than one area resize by an uneven factor.
        while frame.shape[1] >= 2 * self.width and not (frame.shape[0] % 2 or frame.shape[1] % 2):
            frame = _shrink(frame, frame.shape[1] // 2, frame.shape[0] // 2)
        if frame.shape[:2] != (self.height, self.width):
            frame = _shrink(frame, self.width, self.height)
        return frame

    def to_source(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """(..., 2) processed x, y as source pixels."""
        return points * self.zoom + self.origin

    def from_source(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """(..., 2) source x, y as processed pixels."""
        return (points - self.origin) / self.zoom


def _shrink(frame: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA), np.uint8)

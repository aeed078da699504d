"""The sizes of frames. This file needs no OpenCV, so that the launcher can plan with it."""

import math

from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.settings import VideoSettings

MAX_FRAME_PIXELS = 8192 * 8192


def require_within_limit(width: int, height: int, subject: str = "frames are") -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise VideoError(f"{subject} {width}×{height}; the limit is the area of 8192×8192")


def window(width: int, height: int, settings: VideoSettings) -> tuple[int, int, int, int]:
    """The x1, y1, x2, y2 of a source frame that are processed."""
    return settings.crop or (0, 0, width, height)


def prepared_size(width: int, height: int, settings: VideoSettings) -> tuple[int, int]:
    """The width and height of a source frame once it is cropped and scaled down."""
    left, top, right, bottom = window(width, height, settings)
    width, height = right - left, bottom - top
    shrink = max(1, min(width, height) / (settings.short_side or math.inf))
    return round(width / shrink), round(height / shrink)

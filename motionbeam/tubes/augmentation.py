"""SSD's random changes to training pairs, drawn here and applied to the pixels on the device.

Zooming out, cropping and mirroring amount to one window on the frame, and the colour changes to
one affine map of RGB. Both frames of a pair get the same.
"""

import numpy as np

from motionbeam.geometry import box_iou
from motionbeam.schemas.detector_settings import TrainingSettings
from motionbeam.tubes.pairs import BACKGROUND, UNBOXED

_CROP_TRIALS = 50
# A crop's least mean IoU with every micro-tube. No crop reaches the first, which means none.
_LEAST_OVERLAPS = (np.inf, 0, 0.1, 0.3, 0.5, 0.7, 0.9)
_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def draw_windows(
    boxes: np.ndarray, labels: np.ndarray, settings: TrainingSettings, random: np.random.Generator
) -> np.ndarray:
    """A window (n, 4) for each of the `Samples`: left, top, right and bottom of the new image.

    They are fractions of the frame and may lie outside it. A mirrored window has left > right.
    """
    count = len(boxes)
    zoom = _half_the_time(random, random.uniform(1, settings.max_zoom_out, count), 1)[:, None]
    origin = random.random((count, 2)) * (1 - zoom)
    canvas = np.concatenate([origin, origin + zoom], axis=-1)

    sides = random.uniform(settings.min_crop, 1, (_CROP_TRIALS, count, 2))
    corner = origin + random.random(sides.shape) * (1 - sides) * zoom
    crops = np.concatenate([corner, corner + sides * zoom], axis=-1)  # (trials, n, 4)
    present = labels > BACKGROUND
    overlap = box_iou(crops[:, :, None, None], boxes).mean(axis=-1)  # (trials, n, actors)
    least = random.choice(_LEAST_OVERLAPS, count)
    suits = np.where(present, overlap, 1).min(axis=-1) >= least
    suits &= sides.max(axis=-1) <= 2 * sides.min(axis=-1)
    suits &= (_is_centred_in(boxes, crops) & present).any(axis=-1) | ~present.any(axis=-1)
    first_suitable = crops[suits.argmax(axis=0), np.arange(count)]
    windows = np.where(suits.any(axis=0)[:, None], first_suitable, canvas)

    mirrored = (random.random(count) < 0.5) & settings.mirror
    return np.where(mirrored[:, None], windows[:, [2, 1, 0, 3]], windows).astype(np.float32)


def move_boxes(
    boxes: np.ndarray, labels: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and labels as seen through the windows. An actor whose centre leaves is dropped."""
    moved = _relative_to(boxes.reshape(*boxes.shape[:-1], 2, 2), windows[:, None, None, None])
    moved = np.sort(moved, axis=-2).reshape(boxes.shape).clip(0, 1)
    return moved, np.where(_is_centred_in(boxes, windows) | (labels == UNBOXED), labels, BACKGROUND)


def draw_colour_maps(count: int, random: np.random.Generator) -> np.ndarray:
    """Maps (n, 3, 4) from (R, G, B, 1) to RGB that vary brightness, contrast, saturation, hue."""
    brightness = _half_the_time(random, random.uniform(-32, 32, count), 0)
    contrast = _half_the_time(random, random.uniform(0.5, 1.5, count), 1)
    saturation = _half_the_time(random, random.uniform(0.5, 1.5, count), 1)
    hue = _half_the_time(random, np.radians(random.uniform(-18, 18, count)), 0)
    in_yiq = np.zeros((count, 3, 3))
    in_yiq[:, 0, 0] = 1
    in_yiq[:, 1, 1] = in_yiq[:, 2, 2] = saturation * np.cos(hue)
    in_yiq[:, 2, 1] = saturation * np.sin(hue)
    in_yiq[:, 1, 2] = -in_yiq[:, 2, 1]
    maps = np.empty((count, 3, 4), np.float32)
    maps[..., :3] = np.linalg.inv(_RGB_TO_YIQ) @ in_yiq @ _RGB_TO_YIQ
    maps[..., 3] = brightness[:, None]
    maps *= contrast[:, None, None]
    return maps


def _half_the_time(random: np.random.Generator, values: np.ndarray, otherwise: float) -> np.ndarray:
    return np.where(random.random(len(values)) < 0.5, values, otherwise)


def _relative_to(points: np.ndarray, windows: np.ndarray) -> np.ndarray:
    return (points - windows[..., :2]) / (windows[..., 2:] - windows[..., :2])


def _is_centred_in(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(..., n, actors): whether both of a micro-tube's centres lie in its window (..., n, 4)."""
    centres = _relative_to((boxes[..., :2] + boxes[..., 2:]) / 2, windows[..., None, None, :])
    return np.abs(centres - 0.5).max(axis=(-1, -2)) < 0.5

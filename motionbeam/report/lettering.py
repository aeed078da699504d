"""Text on frames, in whichever font has its letters."""

from __future__ import annotations  # which name a class that OpenCV 4 lacks

import functools
import os
import shutil
import subprocess

import numpy as np

from motionbeam.opencv import cv2

Colour = tuple[int, int, int]  # BGR

WHITE, INK = (255, 255, 255), (28, 22, 18)
MAX_LETTERS = 60
_WEIGHT = 500
_MACOS_FONT = "/System/Library/Fonts/Supplemental/Arial Unicode.ttf"
_HAS_FONTS = hasattr(cv2, "FontFace")  # OpenCV 4 has only strokes, for ASCII
FONT_HINT = "install one, such as Noto Sans" if _HAS_FONTS else "upgrade OpenCV to version 5"


def put_tag(
    image: np.ndarray, text: str, x: float, y: float, size: int, fill: Colour, above: bool = False
) -> int:
    """Write on a patch of colour, and return its height.

    Its top left corner, or with `above` its bottom left, is at x, y, unless it would not fit there.
    """
    patch = _tag(text, size, fill)[: image.shape[0], : image.shape[1]]
    height, width = patch.shape[:2]
    left = int(np.clip(round(x), 0, image.shape[1] - width))
    top = int(np.clip(round(y) - above * height, 0, image.shape[0] - height))
    image[top : top + height, left : left + width] = patch
    return height


def can_write(text: str) -> bool:
    """Whether a font on this machine has all the letters."""
    return not _missing(text, _font_for(text)) if _HAS_FONTS else text.isascii()


@functools.lru_cache(maxsize=256)
def _tag(text: str, size: int, fill: Colour) -> np.ndarray:
    text = " ".join(text.split())
    if len(text) > MAX_LETTERS:
        text = f"{text[: MAX_LETTERS - 12]}…{text[-11:]}"  # the end may be a score
    ink = INK if np.dot(fill, (0.11, 0.59, 0.3)) > 110 else WHITE
    margin = size // 3
    start = margin, round(size * 1.1)

    def patch(width: int) -> np.ndarray:
        return np.full((size * 3 // 2, width + 2 * margin, 3), fill, np.uint8)

    if _HAS_FONTS:
        font = _font_for(text)
        tag = patch(cv2.getTextSize((0, 0), text, (0, 0), font, size, _WEIGHT)[2])
        cv2.putText(tag, text, start, ink, font, size, _WEIGHT)
    else:
        text = text.replace("…", "...").encode("ascii", "replace").decode()
        strokes, scale, thickness = cv2.FONT_HERSHEY_SIMPLEX, size / 30, max(1, size // 12)
        tag = patch(cv2.getTextSize(text, strokes, scale, thickness)[0][0])
        cv2.putText(tag, text, start, strokes, scale, ink, thickness, cv2.LINE_AA)
    return tag


def _font_for(text: str) -> cv2.FontFace:
    return _font_with(_missing(text, _load("sans")))


@functools.cache
def _font_with(letters: str) -> cv2.FontFace:
    """OpenCV's own font has Latin, Cyrillic, Arabic and Hebrew. Other letters need the system's."""
    if letters and shutil.which("fc-match"):
        pattern = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in letters)
        found = subprocess.run(["fc-match", "--format=%{file}", pattern], capture_output=True)
        return _load(os.fsdecode(found.stdout) or "sans")
    return _load(_MACOS_FONT if letters and os.path.exists(_MACOS_FONT) else "sans")


@functools.cache
def _load(name: str) -> cv2.FontFace:
    return cv2.FontFace(name)


def _missing(text: str, font: cv2.FontFace) -> str:
    """OpenCV draws a question mark for a letter that it lacks."""
    unusual = sorted({letter for letter in text if not letter.isascii()})
    return "".join(letter for letter in unusual if _glyph(letter, font) == _glyph("?", font))


@functools.cache
def _glyph(letter: str, font: cv2.FontFace) -> bytes:
    canvas = np.zeros((32, 64), np.uint8)
    cv2.putText(canvas, letter, (32, 24), WHITE, font, 16)
    return canvas.tobytes()

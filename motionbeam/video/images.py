"""Still images as frames. Each is checked first, since OpenCV allocates whatever size it claims."""

import io
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from motionbeam.opencv import cv2
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import require_within_limit
from motionbeam.video.storage import TIFF_STARTS, FrameFiles

# Decodes a frame to (height, width, 3) BGR or (height, width, 1) grey. It may have over 8 bits.
Image = Callable[[], np.ndarray]

_PNG, _JPEG, _BMP = b"\x89PNG\r\n\x1a\n", b"\xff\xd8", b"BM"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not an escaped byte, a restart or padding
_END_OF_IMAGE = 0xD9
_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Images(Protocol):
    names: list[str | None]

    def open_all(self, numbers: Sequence[int]) -> Iterator[Image | None]:
        """None stands for a frame that is missing or damaged."""


class FolderImages(FrameFiles):
    def open_all(self, numbers: Sequence[int]) -> Iterator[Image | None]:
        return map(_open, (self.names[number] for number in numbers), self.read_all(numbers))


def _open(name: str | None, content: bytes) -> Image | None:
    if content.startswith(TIFF_STARTS):
        from motionbeam.video.tiff import open_single_page  # here, as tifffile is slow to load

        return open_single_page(io.BytesIO(content), str(name))
    if not (size := size_if_whole(content)):
        return None
    require_within_limit(*size, f"{name} is")

    def decode() -> np.ndarray:
        # This applies EXIF orientation, and turns grey and alpha into BGR.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        if (image := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is None:
            raise VideoError(f"{name} could not be decoded")
        return image

    return decode


def size_if_whole(content: bytes) -> tuple[int, int] | None:
    """The stored width and height, or None if the file is cut short, damaged or of another kind."""
    try:
        if content.startswith(_PNG):
            return _png_size(memoryview(content))
        if content.startswith(_BMP):
            length, width, height = struct.unpack_from("<I12xii", content, len(_BMP))
            return (width, abs(height)) if length <= len(content) else None
        return _jpeg_size(content) if content.startswith(_JPEG) else None
    except struct.error:  # it ends too soon
        return None


def _png_size(content: memoryview) -> tuple[int, int] | None:
    start, kind = len(_PNG), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, start)
        end = start + 8 + length
        if struct.unpack_from(">I", content, end)[0] != zlib.crc32(content[start + 4 : end]):
            return None
        start = end + 4
    kind, width, height = struct.unpack_from(">4sII", content, len(_PNG) + 4)
    return (width, height) if kind == b"IHDR" else None


def _jpeg_size(content: bytes) -> tuple[int, int] | None:
    start, size = len(_JPEG), None
    while marker := _MARKER.search(content, start):
        kind = marker[0][1]
        if kind == _END_OF_IMAGE:
            return size
        if kind < 0xC0 or (kind in _FRAME_HEADERS and size):
            return None
        if kind in _FRAME_HEADERS:
            height, width = struct.unpack_from(">HH", content, marker.end() + 3)
            size = width, height
        start = marker.end() + struct.unpack_from(">H", content, marker.end())[0]
    return None

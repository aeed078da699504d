"""Check a JPEG or PNG file without decoding it. OpenCV would allocate whatever size it claims."""

import re
import struct
import zlib

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not an escaped byte, a restart or padding
_END_OF_IMAGE = 0xD9
_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def size_if_whole(content: bytes) -> tuple[int, int] | None:
    """The stored width and height, or None if the file is cut short, damaged or of another kind."""
    try:
        if content.startswith(_PNG):
            return _png_size(memoryview(content))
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

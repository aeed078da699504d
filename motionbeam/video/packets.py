"""What a file's packets tell without being decoded: its frames, their times, and what is lost."""

import re
import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from motionbeam.video.containers import Container, hearing

WHOLE_SHARE = 0.95  # of a header's length, which is often an estimate
# In older codecs, a smaller packet may only say to go on showing a frame.
EMPTY_BYTES = 20

# A time or a position that is not known is NaN.
_COLUMNS = [(name, float) for name in ("pts", "dts", "pos", "size")]
_COLUMNS += [(name, bool) for name in ("is_key", "is_shown", "is_corrupt")]
_CUT = re.compile("partial file|File ended prematurely")
_SKIPPED = re.compile("first byte of an EBML|exceeds containing master|Packet mismatch|CRC mism")
# The pattern that ends where a header states the file's size in bytes, and that field's format.
_SIZE_FIELDS = {"flv": (rb"\x00\x08filesize\x00", ">d"), "asf": (rb"\xa1\xdc\xab\x8c.{36}", "<Q")}
_OGG_PAGE_BYTES, _OGG_LAST_PAGE = 65_307, 4


@dataclass(frozen=True)
class Packets:
    rows: np.ndarray  # of _COLUMNS, for the main stream's packets as they are stored
    is_cut: bool
    has_hole: bool

    @classmethod
    def read(cls, container: Container, limit: int | None) -> Self:
        rows, seconds = [], 0.0
        with hearing() as log:
            container.rewind()
            stream, is_vp8 = container.stream, container.stream.name == "vp8"
            for packet in container.packets(*container.input.streams):
                end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                seconds = max(seconds, end * float(packet.time_base or 0))
                if packet.stream_index == stream.index:
                    # VP8 marks a frame that serves only to predict others.
                    is_hidden = packet.is_discard or (is_vp8 and not memoryview(packet)[0] & 0x10)
                    flags = packet.is_keyframe, not is_hidden, packet.is_corrupt
                    rows.append((packet.pts, packet.dts, packet.pos, packet.size, *flags))
                if len(rows) == limit:
                    break
        heard, is_all = "\n".join(message for *_, message in log), len(rows) != limit
        # In a transport stream, the mark of a corrupt packet says nothing of the file's end.
        ends_early = _CUT.search(heard) or (rows[-1][-1] and container.format != "mpegts")
        has_length = "duration from bitrate" not in heard
        is_cut = is_all and (ends_early or (has_length and _lacks_its_end(container, seconds)))
        lacks_some = is_all and len(rows) < sum(entry.size > 0 for entry in stream.index_entries)
        has_hole = container.has_skipped or _SKIPPED.search(heard) or (lacks_some and not is_cut)
        return cls(np.array(rows, _COLUMNS), bool(is_cut), bool(has_hole))

    def are_regular(self, codec: str) -> bool:
        """Whether nothing suggests that a packet marked as shown will give no frame."""
        rows, is_modern = self.rows, codec in ("h264", "hevc", "libdav1d", "vp8", "vp9")
        return bool(
            not (self.is_cut or self.has_hole or rows["is_corrupt"].any())
            and rows["is_key"][0]
            and (is_modern or rows["size"].min() >= EMPTY_BYTES)
            and not (np.diff(rows["dts"]) < 0).any()
            and np.diff(np.sort(rows["pts"][rows["is_shown"]])).all()
        )


def _lacks_its_end(container: Container, seconds: float) -> bool:
    """`seconds` is the length of the longest stream, since sound may outlast the picture."""
    name, stream, stated = container.format, container.stream, container.seconds
    if name == "avi":  # whose duration FFmpeg scales to the bytes that are there
        stated = float(stream.frames * (stream.time_base or 0))
    # An index at the end may be lost at the cost of no frame.
    lacks_frames = not 0 < stated <= seconds + 0.5 / (stream.guessed_rate or 25)

    def read(offset: int, size: int) -> bytes:
        container.seek(max(0, offset))
        return container.read(size)

    if name == "avi":  # a long one has several parts; one that went down a pipe states no size
        end = 0
        while part := re.match(rb"RIFF(?!\xff{4})(.{4})", read(end + end % 2, 8), re.DOTALL):
            end += end % 2 + 8 + int.from_bytes(part[1], "little")
        return end > container.size and lacks_frames
    if name in _SIZE_FIELDS:
        before, field = _SIZE_FIELDS[name]
        found = re.search(before + b"(.{8})", read(0, 4096), re.DOTALL)
        return lacks_frames and bool(found and struct.unpack(field, found[1])[0] > container.size)
    if name == "ogg":
        flags = re.findall(rb"OggS\0(.)", read(container.size - _OGG_PAGE_BYTES, _OGG_PAGE_BYTES))
        return not (flags and flags[-1][0] & _OGG_LAST_PAGE)
    if name == "mov":  # whose length may count frames that are edited out
        return any(entry.pos + entry.size > container.size for entry in stream.index_entries)
    return name != "matroska" and seconds + 0.1 < WHOLE_SHARE * stated

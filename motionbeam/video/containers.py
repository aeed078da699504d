"""What a file's first bytes tell of its length. FFmpeg reads these, but OpenCV keeps them back."""

import re
import struct

START_BYTES = 4096

# The pattern that ends where a container states the file's size in bytes, and that field's format.
_SIZE_FIELDS = {
    rb"RIFF(?!\xff{4})": "<I",  # AVI
    rb"FLV.*?\x00\x08filesize\x00": ">d",
    rb"\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c.{36}": "<Q",  # ASF, as in WMV: its File Properties
}
# MPEG transport streams, with or without time codes, and MPEG program streams.
_WITHOUT_LENGTH = rb"(G.{187}){2}|(.{4}G.{187}){2}|\x00\x00\x01\xba"


def stated_size(start: bytes) -> float | None:
    """The file's size in bytes when it was written. One that went down a pipe has none."""
    for before, field in _SIZE_FIELDS.items():
        if found := re.match(before + b"(.{8})", start, re.DOTALL):
            return struct.unpack_from(field, found[1])[0] or None
    return None


def states_no_length(start: bytes) -> bool:
    """Whether FFmpeg takes the length from the file's last packets, which may be of sound."""
    return bool(re.match(_WITHOUT_LENGTH, start, re.DOTALL))


def is_mp4_or_matroska(start: bytes) -> bool:
    return start[4:8] == b"ftyp" or start.startswith(b"\x1a\x45\xdf\xa3")

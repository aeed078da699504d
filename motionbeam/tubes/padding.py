"""Transformed-UCF101-24's padding, which makes every actor jump about from frame to frame."""

import hashlib
import struct

from motionbeam.schemas.detector_settings import Padding


def padding_offset(video_id: str, frame: int, padding: Padding) -> tuple[int, int]:
    """How much of the padding goes left of a frame, and above it: random, but always the same."""
    digest = hashlib.blake2b(f"{video_id}:{frame}".encode(), digest_size=8).digest()
    across, down = struct.unpack("<II", digest)
    return across % (padding[0] + 1), down % (padding[1] + 1)

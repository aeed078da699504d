"""Decode a video file's packets into frames, as a player shows them."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from motionbeam.opencv import cv2
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Faults, Landmark, VideoInfo, require_within_limit
from motionbeam.video.containers import Container, hearing

_UPRIGHT = np.eye(2)
_MAX_DELAY = 32  # packets that a decoder may take before it gives a frame
_TRIAL_PACKETS = 4
# Healthy files draw errors from FFmpeg too. These come only of altered bytes, which it patches
# over without marking the frame.
_PATCHED = re.compile("^overread|^error (dc|count)|LZW decode failed|CRC mismatch |parsing OBU")


class _Decoded(NamedTuple):
    packet: int  # its number in the stream
    frame: av.VideoFrame | None  # None if it is lost
    is_sound: bool


class FileDecoder:
    """A frame that cannot be decoded repeats the one before, so the rest keep their numbers."""

    next_frame: int
    _decoded: Iterator[_Decoded]

    def __init__(self, container: Container) -> None:
        self.container, self.faults, self._converter = container, Faults(), VideoReformatter()
        if not (codec := (stream := container.stream).codec_context):
            raise VideoError("FFmpeg has no decoder for this kind of video")
        require_within_limit(codec.width, codec.height)
        self._start()
        self._decoded, ahead = itertools.tee(self._decoded)
        if not (first := next((one.frame for one in ahead if one.frame), None)):
            # FFmpeg forgets a size that is past the limit.
            cause = "" if codec.width else ": their size is unknown, or over 8192×8192 in area"
            raise VideoError(f"its frames cannot be decoded{cause}")
        self._shown, self._size, self._matrix = first, (first.width, first.height), _UPRIGHT
        if stored := first.side_data.get("DISPLAYMATRIX"):
            # A pixel's (x, y) times this is where it is shown. Its scale does not change pixels.
            matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2].astype(float)
            self._matrix = matrix / np.hypot(*matrix) if np.linalg.det(matrix) else _UPRIGHT
        is_sideways = abs(self._matrix[0, 0]) < 0.01
        width, height = self._size[:: -1 if is_sideways else 1]
        fps = float(stream.average_rate or stream.guessed_rate or 0)
        count = stream.frames or round(container.seconds * fps)
        # A file that was written to a pipe has a huge number in place of its count.
        self.info = VideoInfo(width, height, fps, count if 0 < count < 2**30 else 0)

    def frames(self, first: int, last: int | None) -> Iterator[NDArray[np.uint8]]:
        while (last is None or self.next_frame <= last) and self.advance() is not None:
            if self.next_frame > first:
                # Bicubic is FFmpeg's usual way to enlarge the colour planes.
                image = self._converter.reformat(
                    self._shown, *self._size, "bgr24", interpolation="BICUBIC", threads=1
                )
                yield np.ascontiguousarray(_as_shown(image.to_ndarray(), self._matrix))

    def advance(self) -> int | None:
        """Decode the next frame, if there is one, and return the number of its packet."""
        packet, frame, is_sound = next(self._decoded, (None, None, True))
        if packet is not None:
            if not is_sound:
                self.faults.add(self.next_frame, is_lost=not frame)
            self._shown, self.next_frame = frame or self._shown, self.next_frame + 1
        return packet

    def skip_to(self, landmark: Landmark) -> None:
        """Make the landmark the next frame or, if decoding cannot start there, the first."""
        codec = self.container.stream.codec_context
        codec.flush_buffers()
        decoded = _decode(codec, self._packets_from(landmark), landmark.packet)
        for one in itertools.islice(decoded, _MAX_DELAY):
            if one.packet == landmark.packet and one.frame and one.frame.key_frame:
                self._decoded, self.next_frame = itertools.chain([one], decoded), landmark.frame
                return
        self.restart()

    def restart(self) -> None:
        self.container.rewind()
        self._start()

    def starts_regularly(self) -> bool:
        """Whether each of the first packets gives one frame. Nothing can be read after this."""
        self.container.rewind()
        codec = self.container.stream.codec_context
        packets = list(itertools.islice(self.container.packets(), _TRIAL_PACKETS))
        # Anywhere in an interlaced stream of these codecs, each field may have its own packet.
        if self._shown.interlaced_frame and codec.name in ("h264", "hevc"):
            return False
        return len(list(_decode(codec, packets))) == sum(not one.is_discard for one in packets)

    def is_oddly_turned(self) -> bool:
        """Whether frames are mirrored, tilted, or turned by a note in the stream itself."""
        if np.allclose(self._matrix, _UPRIGHT):
            return False
        if np.abs(self._matrix).max() < 0.9998 or np.linalg.det(self._matrix) < 0:
            return True
        # A decoder that is told nothing of the container finds only the stream's own note.
        self.container.rewind()
        told = self.container.stream.codec_context
        untold = cast(av.VideoCodecContext, av.CodecContext.create(told.name, "r"))
        untold.extradata, untold.width, untold.height = told.extradata, told.width, told.height
        first = _decode(untold, itertools.islice(self.container.packets(), 1))
        return any(one.frame and one.frame.side_data.get("DISPLAYMATRIX") for one in first)

    def _start(self) -> None:
        self.next_frame = 0
        self._decoded = _decode(self.container.stream.codec_context, self.container.packets())

    def _packets_from(self, landmark: Landmark) -> Iterator[av.Packet]:
        """A seek may land anywhere near, so the packet is known by its place and size."""
        container = self.container
        for lead in (0, 1, 30) if landmark.timestamp is not None else ():  # seconds
            with contextlib.suppress(av.FFmpegError):
                ticks = int(lead / (container.stream.time_base or 1))
                container.input.seek((landmark.timestamp or 0) - ticks, stream=container.stream)
                for packet in (packets := container.packets()):
                    if (packet.pos, packet.size) == (landmark.position, landmark.size):
                        return itertools.chain([packet], packets)
                    if (packet.pos or 0) > landmark.position:
                        break
        container.rewind()
        return itertools.islice(container.packets(), landmark.packet, None)


def _decode(
    codec: av.VideoCodecContext, packets: Iterable[av.Packet], first: int = 0
) -> Iterator[_Decoded]:
    """The frames of packets that are numbered from `first`, in the order they are shown.

    A healthy file may have packets that give no frame, as before its first key frame. So one is
    taken for a lost frame only if it fails, or if it lies between a failure and a key frame.
    """
    awaited: set[int] = set()
    failed: set[int] = set()  # since the last key frame
    patched, has_started = set(), False

    def give_up(numbers: set[int]) -> list[_Decoded]:
        awaited.difference_update(numbers)
        since = min(failed, default=math.inf)
        return [_Decoded(number, None, False) for number in sorted(numbers) if number >= since]

    for number, packet in enumerate(itertools.chain(packets, [None]), first):
        if packet is not None:
            packet.pts = number  # the decoder copies this to the frame
            has_started |= packet.is_keyframe
            if has_started and not (packet.is_discard or packet.is_corrupt):
                awaited.add(number)
        try:
            with hearing() as log:
                frames = codec.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            frames = []
            failed |= awaited & {number}
        if any(_PATCHED.search(message) for *_, message in log):
            patched.add(number)
        for frame in frames:
            own = number if frame.pts is None else frame.pts
            if own in awaited or own not in failed:  # or else the frame before has replaced it
                awaited.discard(own)
                yield from give_up(
                    {n for n in awaited if n < own and (frame.key_frame or n in failed)}
                )
                failed = {n for n in failed if n > own or not frame.key_frame}
                yield _Decoded(own, frame, not (frame.is_corrupt or own in patched))
    yield from give_up(set(awaited))


def _as_shown(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As in FFmpeg, a turn that is not by right angles keeps the frame's size."""
    if abs(matrix[0, 0]) < 0.01:
        image, matrix = cv2.transpose(image), matrix[::-1]
    if abs(matrix[0, 1]) > 0.02:
        middle = (np.array(image.shape[1::-1]) - 1) / 2
        warp = np.column_stack([matrix.T, middle - middle @ matrix])
        return cv2.warpAffine(image, warp, image.shape[1::-1])
    for axis in (0, 1):
        image = cv2.flip(image, 1 - axis) if matrix[axis, axis] < 0 else image
    return image

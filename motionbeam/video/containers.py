"""Open a video file with PyAV, and read the packets of its main video stream."""

import contextlib
import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import av
import av.logging
from av.stream import Disposition

from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import MAX_FRAME_PIXELS

# FFmpeg gets one open file and no protocol, so a playlist posing as a video can open nothing else.
# It is not to invent times for packets, which would be out of order.
_OPTIONS = {"protocol_whitelist": "none", "fflags": "-genpts"}
_LIMIT = {"max_pixels": str(MAX_FRAME_PIXELS)}
_STILLS = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
_PACKETS_TO_COMPARE = 100

if av.logging.get_level() is None:  # `hearing` turns on a log that the user has not asked to see
    logging.getLogger("libav").propagate = False
    logging.getLogger("libav").addHandler(logging.NullHandler())


def hearing() -> av.logging.Capture:
    """Collect FFmpeg's warnings in this thread. It tells only its log of some damage."""
    av.logging.set_level(max(av.logging.WARNING, av.logging.get_level() or 0))
    av.logging.set_skip_repeated(False)
    return av.logging.Capture()


class Container:
    def __init__(self, file: BinaryIO, resources: contextlib.ExitStack) -> None:
        """`resources` closes what is opened."""
        self.file, self._resources, self._index = file, resources, 0
        self._failure: BaseException | None = None
        self.has_skipped = False  # bytes that could not be split into packets
        self.size = self.seek(0, os.SEEK_END)
        self.rewind()
        if len(streams := self.input.streams.video) > 1:
            self._index = streams.index(self._main_stream())
            self.rewind()

    def rewind(self) -> None:
        """Open the file anew, since not every format can seek to its start."""
        self.seek(0)
        try:
            self.input: av.container.InputContainer = av.open(
                cast(Any, self), "r", options=_LIMIT, container_options=_OPTIONS
            )
        except av.FFmpegError:
            cause = "not a video that FFmpeg can read, or its header is damaged or cut off"
            raise VideoError(cause if self.size else "the file is empty") from None
        finally:
            self._raise_if_failed()
        self._resources.push(self.input)
        if not self.input.streams.video:
            raise VideoError("not a video: the file has no picture")
        self.stream: av.VideoStream = self.input.streams.video[self._index]
        if codec := self.stream.codec_context:
            codec.thread_count, codec.options = 1, dict(_LIMIT)
        self.format = self.input.format.name.partition(",")[0]  # such as "mov", for MP4 too
        self.seconds = (self.input.duration or 0) / av.time_base

    def packets(self, *streams: av.stream.Stream) -> Iterator[av.Packet]:
        """The main stream's packets from here on, or those of `streams`. It goes on past damage."""
        reached = -1
        while reached < (reached := self.file.tell()):
            try:
                for packet in self.input.demux(*(streams or [self.stream])):
                    self._raise_if_failed()
                    heartbeat.beat()
                    if packet.size:  # an empty one repeats the frame before, or marks the end
                        yield packet
                break
            except av.FFmpegError:
                self.has_skipped = True
        self._raise_if_failed()

    def _main_stream(self) -> av.VideoStream:
        """FFmpeg's own choice, by size and the default flag, among the streams that move."""
        streams = self.input.streams.video
        first = itertools.islice(self.packets(*streams), _PACKETS_TO_COMPARE)
        counts = Counter(packet.stream_index for packet in first)

        def merit(stream: av.VideoStream) -> tuple[bool, bool, bool, int]:
            moves = counts[stream.index] > max(1, counts.total() / 20)
            area = codec.width * codec.height if (codec := stream.codec_context) else 0
            is_default = bool(stream.disposition & Disposition.default)
            return area > 0, not stream.disposition & _STILLS, moves, area + is_default * 5_000_000

        return max(streams, key=merit)

    # FFmpeg calls the next three. An exception cannot pass through it, so it is held until later.

    def read(self, size: int) -> bytes:
        try:
            return self.file.read(size)
        except BaseException as error:
            self._failure = error
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self.file.seek(offset, whence)
        except (OSError, ValueError):  # FFmpeg probes impossible offsets in damaged files
            return -1

    def tell(self) -> int:
        return self.file.tell()

    def _raise_if_failed(self) -> None:
        if isinstance(self._failure, Exception):
            raise VideoError(f"reading the file failed: {self._failure}") from self._failure
        if self._failure:
            raise self._failure

"""Decode a video file with OpenCV's FFmpeg."""

import contextlib
import io
import math
import os
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.locations import open_file
from motionbeam.schemas.records import Landmark, VideoInfo
from motionbeam.video import containers, ffmpeg_log
from motionbeam.video.sizes import require_within_limit
from motionbeam.video.storage import explained

_SEEK_LEADS = (200, 5000, 60_000)  # milliseconds before a landmark to try seeking to
# OpenCV reports a bad packet just as it does the end. More packets than this are seldom buffered,
# so after this many failures in which no more of the file is read, it is the end.
_MAX_IDLE_FAILURES = 1000
_FAILURES_AT_STATED_END = 16
_OPENING = threading.Lock()  # opening changes the process's environment for a moment

# OpenCV takes FFmpeg's options only from the environment.
_ENVIRONMENT = {
    # The decoder is handed an open stream and allowed no protocol, so a playlist posing as a video
    # cannot open other files or URLs.
    "OPENCV_FFMPEG_CAPTURE_OPTIONS": "protocol_whitelist;none",
    # With either of these, OpenCV takes the log over; at -8 it prints none of it.
    "OPENCV_FFMPEG_LOGLEVEL": None if ffmpeg_log.IS_AUDIBLE else "-8",
    "OPENCV_FFMPEG_DEBUG": None,
}
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


class FileDecoder:
    """Frames count as they are decoded: one that cannot be is passed over, and takes no number."""

    def __init__(self, uri: str) -> None:
        self.next_frame, self._is_grabbed, self._can_seek = 0, False, True
        self.follows_loss = False  # whether something undecodable came just before this frame
        with contextlib.ExitStack() as stack:
            with explained("cannot open the file"):
                file = stack.enter_context(open_file(uri))
                self.start = file.read(containers.START_BYTES)
                stated = containers.stated_size(self.start)
                self.lacks_bytes = file.seek(0, os.SEEK_END) < stated if stated else None
                file.seek(0)
            if not self.start:
                raise VideoError("the file is empty")
            self._stream = _Stream(file)
            self._capture = _open_capture(self._stream)
            stack.callback(lambda: self._capture.release())
            self._stream.raise_if_failed()
            if not self._capture.isOpened():
                raise VideoError(
                    "not a video that FFmpeg can read, or its header is damaged or cut off"
                )
            self.info = _read_header(self._capture)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def frames(self, first: int, last: int | None) -> Iterator[NDArray[np.uint8]]:
        while (last is None or self.next_frame <= last) and self.advance():
            if self.next_frame > first:
                yield self._retrieve()

    def advance(self) -> bool:
        """Decode the next frame, if there is one."""
        if not (self._is_grabbed or self._grab()):
            if self.next_frame == 0:
                raise VideoError("no frame could be decoded")
            return False
        self.next_frame, self._is_grabbed = self.next_frame + 1, False
        return True

    @property
    def milliseconds(self) -> float:
        """The time of the frame just decoded; 0 if it has none."""
        return self._capture.get(cv2.CAP_PROP_POS_MSEC)

    def checksum(self) -> int:
        return zlib.crc32(self._retrieve().data)

    def skip_to(self, landmark: Landmark) -> None:
        """Make the landmark the next frame or, if it cannot be found, go back to the start.

        OpenCV seeks by assuming a steady frame rate, so it is only trusted to land somewhere near.
        """
        if not self._can_seek:
            return
        for lead in _SEEK_LEADS:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, max(0, landmark.milliseconds - lead))
            while self._grab():
                if (now := self.milliseconds) >= landmark.milliseconds:
                    if now == landmark.milliseconds and self.checksum() == landmark.checksum:
                        self.next_frame, self._is_grabbed = landmark.frame, True
                        return
                    break
        self.next_frame, self._is_grabbed, self._can_seek = 0, False, False
        self._capture.release()
        self._stream.seek(0)
        self._capture = _open_capture(self._stream)

    def _grab(self) -> bool:
        idle, reached, self.follows_loss = 0, self._stream.position, False
        is_due = self.next_frame == self.info.num_frames_from_header > 0
        while idle < (_FAILURES_AT_STATED_END if is_due else _MAX_IDLE_FAILURES):
            is_decoded = self._capture.grab()
            self._stream.raise_if_failed()
            if is_decoded:
                heartbeat.beat()
                return True
            idle = 0 if self._stream.position > reached else idle + 1
            reached, self.follows_loss = max(reached, self._stream.position), True
        return False

    def _retrieve(self) -> NDArray[np.uint8]:
        converted, frame = self._capture.retrieve()
        if not converted:
            raise VideoError(f"frame {self.next_frame - 1} could not be decoded")
        return np.asarray(frame, np.uint8)


class _Stream(io.BufferedIOBase):
    """The file as OpenCV reads it. An exception must not cross into C++, so it is held here."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._failure: BaseException | None = None

    @property
    def position(self) -> int:
        return self._file.tell()

    def read(self, size: int | None = -1) -> bytes:
        try:
            return self._file.read(-1 if size is None else size)
        except BaseException as error:
            self._failure = error
            return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):  # FFmpeg probes impossible offsets in damaged files
            return -1

    def raise_if_failed(self) -> None:
        if isinstance(self._failure, Exception):
            raise VideoError(f"reading the file failed: {self._failure}") from self._failure
        if self._failure:
            raise self._failure


def _open_capture(stream: _Stream) -> cv2.VideoCapture:
    with _OPENING:
        previous = {name: os.environ.get(name) for name in _ENVIRONMENT}
        _set_environment(_ENVIRONMENT)
        try:
            return cv2.VideoCapture(cast(Any, stream), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        finally:
            _set_environment(previous)


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _read_header(capture: cv2.VideoCapture) -> VideoInfo:
    width = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
    height = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    if min(width, height) <= 0:
        raise VideoError("its header gives no frame size, or one that is far too large")
    require_within_limit(width, height)
    fps, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
    return VideoInfo(
        width, height, fps if 0 < fps < math.inf else 0.0, int(count) if 0 < count < 2**31 else 0
    )

"""Frames as the network takes them, decoded by threads that work ahead of it."""

import contextlib
import itertools
import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Generic, TypeVar

import numpy as np

from motionbeam.gpu_stages.streams import InputFormat
from motionbeam.opencv import cv2
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Video, VideoInfo
from motionbeam.tubes.events import VideoDone, VideoEnd, VideoFailed
from motionbeam.tubes.padding import padding_offset
from motionbeam.video.decoding import VideoReader

_BYTES_AHEAD = 64 << 20  # per thread; enough for the whole of a short clip

_Item = TypeVar("_Item")

cv2.setNumThreads(1)  # videos are decoded side by side; OpenCV's own threads only slow that


@dataclass(frozen=True, eq=False)
class Frame:
    video: Video
    info: VideoInfo
    number: int
    pixels: np.ndarray  # as an InputFormat describes them


def resize(image: np.ndarray, size: int) -> np.ndarray:
    # Bilinear sampling is much the faster, but skips pixels when it shrinks by more than half.
    method = cv2.INTER_AREA if max(image.shape[:2]) > 2 * size else cv2.INTER_LINEAR
    return cv2.resize(image, (size, size), interpolation=method)


class InputReader:
    """The network's inputs for rising frames of one video. It holds at most six frames."""

    def __init__(self, reader: VideoReader, video_id: str, wanted: InputFormat) -> None:
        self._reader, self._video_id, self._format = reader, video_id, wanted
        self._images: dict[int, np.ndarray] = {}  # as decoded
        self._squares: dict[int, np.ndarray] = {}  # of those images that have been needed
        self._last = -1  # the number of the last frame decoded
        if "flow" in wanted.streams:
            from motionbeam.gpu_stages.flow_images import FlowStacker  # compiles its kernels

            self._stacker = FlowStacker(wanted.size)

    def move_to(self, number: int) -> bool:
        """Make a later frame the current one or, if the video ends before it, stay."""
        first = max(number, self._last + 1)
        images = self._reader.frames(first, number + self._format.lookahead)
        for own, image in enumerate(images, first):
            self._images[own], self._last = image, own
        if number > self._last:
            return False
        for passed in [own for own in self._images if own < number]:
            del self._images[passed]
            self._squares.pop(passed, None)
        return True

    def pixels(self) -> np.ndarray:
        """The current frame's input. Flow looks ahead in the file, past the end of any range."""
        number = min(self._images)
        parts = [
            self._square(number)
            if stream == "rgb"
            else self._stacker.stack(number, self._last, self._square)
            for stream in self._format.streams
        ]
        return parts[0] if len(parts) == 1 else cv2.merge(parts)

    def _square(self, number: int) -> np.ndarray:
        if number not in self._squares:
            image, (across, down) = self._images[number], self._format.padding
            if across or down:
                left, top = padding_offset(self._video_id, number, self._format.padding)
                sides = top, down - top, left, across - left
                image = cv2.copyMakeBorder(image, *sides, cv2.BORDER_REFLECT)
            self._squares[number] = resize(image, self._format.size)
        return self._squares[number]


def every_nth(items: Iterable[_Item], interval: int) -> Iterator[_Item]:
    """The first item, every interval-th after it and the last, so that each lies between two."""
    count = 0
    for count, item in enumerate(items):
        if count % interval == 0:
            yield item
    if count % interval:
        yield item


def read_frames(video: Video, wanted: InputFormat, delta: int) -> Iterator[Frame | VideoEnd]:
    """Every delta-th frame and the last, then the video's end. A lone frame comes twice."""
    first, last = video.first_frame, video.last_frame
    try:
        with VideoReader(video.uri, video.landmark) as reader:
            inputs, frame = InputReader(reader, video.video_id, wanted), None
            numbers = itertools.count(first) if last is None else range(first, last + 1)
            for number in every_nth(takewhile(inputs.move_to, numbers), delta):
                yield (frame := Frame(video, reader.info, number, inputs.pixels()))
        if frame is None:
            raise VideoError(f"the video ends before frame {first}")
        if frame.number == first:
            yield frame
        yield VideoDone(video, frame.info, frame.number - first + 1, reader.faults)
    except VideoError as error:
        yield VideoFailed(video, str(error))


def read_ahead(
    videos: Iterable[Video], wanted: InputFormat, delta: int, threads: int
) -> Generator[Frame | VideoEnd]:
    """`read_frames` of each video in turn, while the next ones are being decoded."""
    capacity = _BYTES_AHEAD // (wanted.channels * wanted.size**2)
    return in_threads((read_frames(video, wanted, delta) for video in videos), capacity, threads)


def in_threads(videos: Iterable[Iterator[_Item]], capacity: int, threads: int) -> Generator[_Item]:
    """Each video's items in turn. A thread reads each, at most `capacity` items ahead."""
    waiting = (_Decoder(items, capacity) for items in videos)
    running = deque(islice(waiting, threads))
    try:
        while running:
            yield from running[0]
            running.popleft().stop()
            running.extend(islice(waiting, 1))
    finally:
        for decoder in running:
            decoder.stop()


class _Decoder(Generic[_Item]):
    def __init__(self, items: Iterator[_Item], capacity: int) -> None:
        # After the items comes None, or the exception that ended them.
        self._queue: queue.Queue[tuple[_Item] | BaseException | None] = queue.Queue(capacity)
        self._stopped = False
        self._thread = threading.Thread(target=self._fill, args=(items,), daemon=True)
        self._thread.start()

    def _fill(self, items: Iterator[_Item]) -> None:
        try:
            for item in items:
                self._queue.put((item,))
                if self._stopped:
                    return
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)

    def __iter__(self) -> Iterator[_Item]:
        while isinstance(entry := self._queue.get(), tuple):
            yield entry[0]
        if entry:
            raise entry

    def stop(self) -> None:
        self._stopped = True
        with contextlib.suppress(queue.Empty):
            self._queue.get_nowait()  # wakes a thread that is waiting for room
        self._thread.join()

"""Decode a folder of numbered JPEG or PNG frames."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Landmark, VideoInfo
from motionbeam.video.frame_names import FOLDER_FPS
from motionbeam.video.images import size_if_whole
from motionbeam.video.sizes import require_within_limit
from motionbeam.video.storage import FrameFiles


class FolderDecoder:
    """A missing or damaged frame repeats the one before it, so that the rest keep their numbers."""

    def __init__(self, uri: str) -> None:
        self._files, self.next_frame = FrameFiles(uri), 0
        height, width = self._decode(*self._stand_in(0)).shape[:2]
        self.info = VideoInfo(width, height, FOLDER_FPS, len(self._files.names))

    def close(self) -> None:
        """No file stays open."""

    def skip_to(self, landmark: Landmark) -> None:
        """Any frame can be read without those before it."""

    def frames(self, first: int, last: int | None) -> Iterator[NDArray[np.uint8]]:
        numbers = range(len(self._files.names))[first : None if last is None else last + 1]
        shown = None
        for number, content in zip(numbers, self._files.read_all(numbers), strict=True):
            if self._is_whole(number, content):
                shown = number, content
            shown = shown or self._stand_in(number)
            self.next_frame = number + 1
            yield self._decode(*shown)

    def lost_frames(self) -> dict[int, str | None]:
        """The frames that are damaged, with their names, or missing. This decodes none."""
        return {
            number: self._files.names[number]
            for number, content in enumerate(self._files.read_all())
            if not self._is_whole(number, content)
        }

    def _is_whole(self, number: int, content: bytes) -> bool:
        if size := size_if_whole(content):
            require_within_limit(*size, f"{self._files.names[number]} is")
        return size is not None

    def _stand_in(self, number: int) -> tuple[int, bytes]:
        """The last whole frame before this one, or else the first of all."""
        for other in itertools.chain(
            reversed(range(number)), range(number, len(self._files.names))
        ):
            if self._is_whole(other, content := self._files.read(other)):
                return other, content
        raise VideoError("none of the folder's frames is a whole JPEG or PNG image")

    def _decode(self, number: int, content: bytes) -> NDArray[np.uint8]:
        # This applies EXIF orientation, and turns grey, alpha and 16 bits into 8-bit BGR.
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise VideoError(f"{self._files.names[number]} could not be decoded")
        return np.asarray(image, np.uint8)

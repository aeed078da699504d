"""Read a video's frames in order, from a file or a folder of frames on any fsspec URL."""

from collections.abc import Iterator
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from motionbeam.schemas.records import Landmark
from motionbeam.video.file_decoder import FileDecoder
from motionbeam.video.folder_decoder import FolderDecoder
from motionbeam.video.sizes import require_within_limit
from motionbeam.video.storage import is_frame_folder


class VideoReader:
    """A context manager that decodes one video on one thread, or raises VideoError.

    It goes on past damage, as a player does. `survey_video` tells whether there is any.
    """

    def __init__(self, uri: str, landmark: Landmark | None = None) -> None:
        self._decoder = FolderDecoder(uri) if is_frame_folder(uri) else FileDecoder(uri)
        self._landmark, self.info = landmark, self._decoder.info

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._decoder.close()

    def frames(self, first: int = 0, last: int | None = None) -> Iterator[NDArray[np.uint8]]:
        """Yield frames first..last (from 0, inclusive) as BGR, all of `info`'s height and width.

        A file's earlier frames are decoded and skipped, from the landmark if there is one. A later
        call goes on from where the last one stopped, and cannot go back.
        """
        if first < self._decoder.next_frame:
            raise ValueError(f"frame {first} has been passed; open the video again")
        if self._landmark and self._landmark.frame <= first:
            self.skip_to(self._landmark)
        size = self.info.width, self.info.height
        for frame in self._decoder.frames(first, last):
            if frame.shape[1::-1] != size:
                require_within_limit(*frame.shape[1::-1])
                frame = np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA), np.uint8)
            yield frame

    def skip_to(self, landmark: Landmark | None) -> None:
        """Seek to a landmark that lies ahead. After one that is not found, frames are decoded."""
        if landmark and landmark.frame > self._decoder.next_frame:
            self._decoder.skip_to(landmark)

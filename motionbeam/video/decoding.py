"""Read a video's frames in order, from a file or a folder of frames on any fsspec URL."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motionbeam.schemas.locations import open_file
from motionbeam.schemas.records import Landmark
from motionbeam.video.containers import Container
from motionbeam.video.file_decoder import FileDecoder
from motionbeam.video.image_decoder import ImageDecoder
from motionbeam.video.images import FolderImages
from motionbeam.video.storage import TIFF_STARTS, explained, is_frame_folder

# A decoder seeks about, and s3fs would otherwise fetch 50 MB at each place.
_BUFFERING = {"cache_type": "blockcache", "block_size": 1 << 19}


class VideoReader:
    """A context manager that decodes one video on one thread, or raises VideoError.

    It goes on past damage, as a player does, and adds it to `faults`, whose breaks start as those
    that an inspection found.
    """

    def __init__(
        self, uri: str, landmark: Landmark | None = None, breaks: Iterable[int] = ()
    ) -> None:
        with contextlib.ExitStack() as resources:
            self.decoder = _open(uri, resources)
            self._resources = resources.pop_all()
        self._landmark, self.info, self.faults = landmark, self.decoder.info, self.decoder.faults
        self.faults.breaks.extend(breaks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def frames(self, first: int = 0, last: int | None = None) -> Iterator[NDArray[np.uint8]]:
        """Yield frames first..last (from 0, inclusive) as BGR, all of `info`'s height and width.

        A file's earlier frames are decoded and skipped, from the landmark if there is one. A later
        call goes on from where the last one stopped, and cannot go back.
        """
        if first < self.decoder.next_frame:
            raise ValueError(f"frame {first} has been passed; open the video again")
        if self._landmark and self._landmark.frame <= first:
            self.skip_to(self._landmark)
            self._landmark = None
        yield from self.decoder.frames(first, last)

    def skip_to(self, landmark: Landmark | None) -> None:
        """Seek to a landmark that lies ahead. Only files have them."""
        decoder = self.decoder
        if isinstance(decoder, FileDecoder) and landmark and landmark.frame > decoder.next_frame:
            decoder.skip_to(landmark)


def _open(uri: str, resources: contextlib.ExitStack) -> FileDecoder | ImageDecoder:
    if is_frame_folder(uri):
        return ImageDecoder(FolderImages(uri))
    with explained("cannot open the file"):
        file = resources.enter_context(open_file(uri, **_BUFFERING))
        start = file.read(4)
    if start not in TIFF_STARTS:  # of which FFmpeg would read only the first page
        return FileDecoder(Container(file, resources))
    from motionbeam.video.tiff import open_stack  # here, as tifffile is slow to load

    return ImageDecoder(open_stack(file))

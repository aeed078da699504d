"""The pages of a TIFF file as frames, read with tifffile."""

import contextlib
import functools
import logging
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import tifffile

from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import require_within_limit
from motionbeam.video.images import Image

# tifffile would print, over the progress bar, the damage that is reported here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Pages:
    def __init__(self, file: BinaryIO) -> None:
        with _explained():
            self._tiff = tiff = tifffile.TiffFile(file, name="", offset=0)
            self._first, count = tiff.pages.first, len(tiff.pages)
            tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
            count += tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
            series = tiff.series[0] if tiff.is_imagej or tiff.is_ome or tiff.is_shaped else None
        require_within_limit(self._first.imagewidth, self._first.imagelength)
        if series and _num_axes(series.shape) > _num_axes(self._first.shape) + 1:
            raise VideoError(
                f"the stack has the axes {series.axes}, so its pages are not one series in time; "
                "save one channel and one slice of it"
            )
        self._is_bare = (stated := _stated_pages(tiff)) > count
        count = min(stated, tiff.filehandle.size) if self._is_bare else count
        self.names: list[str | None] = [f"page {number + 1}" for number in range(count)]

    def open_all(self, numbers: Sequence[int]) -> Iterator[Image | None]:
        for number in numbers:
            heartbeat.beat()
            page, end = None, 0
            with _explained(), contextlib.suppress(IndexError, tifffile.TiffFileError):
                page = self._first if self._is_bare else self._tiff.pages[number].aspage()
                end = max(np.add(page.dataoffsets, page.databytecounts), default=0)
                end += number * page.nbytes * self._is_bare
            is_whole = page and 0 < end <= self._tiff.filehandle.size
            yield functools.partial(self._decode, page, end) if is_whole else None

    def _decode(self, page: Any, end: int) -> np.ndarray:
        require_within_limit(page.imagewidth, page.imagelength * page.imagedepth)
        with _explained():
            if self._is_bare:
                self._tiff.filehandle.seek(end - page.nbytes)
                kind = self._tiff.byteorder + page.dtype.char
                pixels = self._tiff.filehandle.read_array(kind, page.size)
            else:
                pixels = page.asarray(maxworkers=1)
            # A colour's samples are stored either in planes or side by side.
            pixels = np.concatenate(pixels.reshape(page.shaped)[:, 0], axis=-1)
            if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
                pixels = (page.colormap.T >> 8).astype(np.uint8)[pixels[..., 0]]
            elif page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "ub":
                pixels = ~pixels
        return pixels[..., 2::-1] if pixels.shape[2] > 2 else pixels[..., :1]


def _num_axes(shape: Sequence[int]) -> int:
    return sum(length > 1 for length in shape)


def _stated_pages(tiff: tifffile.TiffFile) -> int:
    """Some writers describe only the first page of a large stack, and the others follow it."""
    if tiff.is_shaped and tiff.series[0].is_truncated:
        return int(tiff.series[0].size // tiff.pages.first.size)
    return int((tiff.imagej_metadata or {}).get("images", 0))


def has_several_pages(file: BinaryIO) -> bool:
    """A picture's smaller copies are no pages, and a file that is no TIFF has none."""
    with contextlib.suppress(IndexError, ValueError, struct.error, tifffile.TiffFileError):
        tiff = tifffile.TiffFile(file, name="", offset=0)
        return _stated_pages(tiff) > 1 or tiff.pages[1].shape == tiff.pages.first.shape
    return False


def open_stack(file: BinaryIO) -> Pages:
    if len((pages := Pages(file)).names) == 1 or not has_several_pages(file):
        raise VideoError("the file is one image; for a video kept as frames, give their folder")
    return pages


def open_single_page(file: BinaryIO, name: str) -> Image | None:
    try:
        pages = Pages(file)
    except VideoError:
        return None
    if len(pages.names) > 1 and has_several_pages(file):
        raise VideoError(f"{name} is a stack of pages, not one frame; list it as a video")
    return next(pages.open_all([0]))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each of tifffile's codecs has its own
        cause = error if isinstance(error, OSError) else None  # storage's failures may pass
        raise VideoError(f"the TIFF file cannot be read: {error}") from cause

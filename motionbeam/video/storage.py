"""The bytes of a video, which is a file or a folder of frames on any fsspec URL."""

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.locations import locate, open_file
from motionbeam.video.frame_names import frame_files

TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_REQUESTS = 16  # for frames in remote storage, at once


def is_frame_folder(uri: str) -> bool:
    if uri.startswith(("http://", "https://")):  # web servers do not list their files
        return False
    if "://" not in uri:
        return os.path.isdir(locate(uri)[1])
    with explained("cannot open the file"):
        filesystem, path = locate(uri)
        return bool(filesystem.info(path)["type"] == "directory")


class FrameFiles:
    """A folder's frames, numbered from 0. `names` has None for one that is missing."""

    def __init__(self, uri: str) -> None:
        with explained("cannot list the folder"):
            self._filesystem, self._path = locate(uri)
            # fsspec would stat each local file.
            paths = (
                self._filesystem.ls(self._path, False) if "://" in uri else os.listdir(self._path)
            )
        self.names = frame_files(map(posixpath.basename, paths))

    def read(self, number: int) -> bytes:
        """A frame's file, which is empty if it is missing."""
        heartbeat.beat()
        if name := self.names[number]:
            with explained(f"reading {name} failed"), contextlib.suppress(FileNotFoundError):
                return bytes(self._filesystem.cat_file(posixpath.join(self._path, name)))
        return b""

    def read_all(self, numbers: Sequence[int] | None = None) -> Iterator[bytes]:
        numbers = range(len(self.names)) if numbers is None else numbers
        if not self._filesystem.async_impl:
            yield from map(self.read, numbers)
            return
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for start in range(0, len(numbers), _REQUESTS):
                yield from pool.map(self.read, numbers[start : start + _REQUESTS])


def content_digest(uri: str) -> str:
    """The SHA-256 of a file, or of a folder's frames in order, whatever their names."""
    content = hashlib.sha256()
    if is_frame_folder(uri):
        for frame in FrameFiles(uri).read_all():
            content.update(hashlib.sha256(frame).digest())
        return content.hexdigest()
    for block in read_blocks(uri):
        content.update(block)
    return content.hexdigest()


def digest_if_readable(uri: str) -> str | None:
    with contextlib.suppress(VideoError):  # whoever needs the file reports why it cannot be read
        return content_digest(uri)
    return None


def read_blocks(uri: str) -> Iterator[bytes]:
    with explained("reading the file failed"), open_file(uri, cache_type="none") as file:
        file.seek(0)  # on macOS, whoever opens a descriptor shares its position
        while block := file.read(1 << 23):
            yield block
            heartbeat.beat()


@contextlib.contextmanager
def explained(failure: str) -> Iterator[None]:
    """Storage's error stays the cause, from which a job tells whether to try again."""
    try:
        yield
    except OSError as error:
        raise VideoError(f"{failure}: {error.strerror or error}") from error

"""Files on any fsspec URL, written so that a reader sees all of one or none of it."""

import contextlib
import json
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from motionbeam.schemas.locations import locate
from motionbeam.schemas.storage_errors import retried
from motionbeam.store.keys import KEY_PATTERN, KEYED_NAME

PARTIAL_GLOB = f".{'[0-9a-f]' * 32}.partial"

_Result = TypeVar("_Result")


def is_local(url: str) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


def absolute(url: str) -> str:
    """`url` in a form that means the same in any process: an absolute path, or the URL itself."""
    return locate(url)[1] if is_local(url) else url.rstrip("/")


def in_parallel(
    function: Callable[..., _Result], urls: list[str], *others: Iterable[Any]
) -> list[_Result]:
    """`map`, with the requests overlapped if they go to remote storage."""
    return map_near(urls[0], function, urls, *others) if urls else []


def map_near(url: str, function: Callable[..., _Result], *items: Iterable[Any]) -> list[_Result]:
    """`map` of a function that reads or writes files in the same store as `url`."""
    if is_local(url):
        return list(map(function, *items))
    with ThreadPoolExecutor(32) as pool:  # an error or Ctrl-C cancels the calls not yet begun
        return list(pool.map(function, *items))


@contextlib.contextmanager
def write_atomically(url: str) -> Iterator[str]:
    """Yield a local path to write; on a clean exit its file appears, whole, at `url`.

    A local file is flushed and renamed. An object store gets one upload, which it publishes only
    when complete. Writing the same URL twice, even at once, is safe.
    """
    filesystem, path = locate(url)
    if not isinstance(filesystem, LocalFileSystem):
        with tempfile.TemporaryFile() as file:  # it has no name, so not even a kill leaves it
            yield (descriptor := f"/dev/fd/{file.fileno()}")

            def upload() -> None:
                file.seek(0)  # on macOS, whoever opens the descriptor shares its position
                filesystem.put_file(descriptor, path)

            retried(upload)
        return
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")  # table readers skip dot files
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield str(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and partial.name in str(error):  # a name that users have never seen
            raise OSError(error.errno, os.strerror(error.errno), path) from None
        raise
    finally:
        with contextlib.suppress(OSError):  # it was renamed, or could not be made
            partial.unlink()


def read_bytes(url: str) -> bytes:
    filesystem, path = locate(url)
    return retried(filesystem.cat_file, path)


def write_bytes(url: str, content: bytes) -> None:
    if is_local(url):
        with write_atomically(url) as path:
            Path(path).write_bytes(content)
    else:  # one request, which is atomic even in stores whose uploads of files are not
        filesystem, path = locate(url)
        retried(filesystem.pipe_file, path, content)


def read_json(url: str) -> Any:
    return json.loads(read_bytes(url))


def to_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, allow_nan=False).encode() + b"\n"


def write_json(url: str, value: Any) -> None:
    write_bytes(url, to_json(value))


def exists(url: str) -> bool:
    """Unlike fsspec's own, this does not take a failure to answer for a no."""
    filesystem, path = locate(url)
    try:
        retried(filesystem.info, path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def list_names(folder: str) -> set[str]:
    """The names in a folder, hidden ones aside, from one fresh listing. No folder has none."""
    filesystem, path = locate(folder)
    try:
        if isinstance(filesystem, LocalFileSystem):  # fsspec would stat each file
            names = os.listdir(path)
        else:
            # A store may list an empty folder's placeholder, which has the folder's own path.
            paths = set(retried(filesystem.ls, path, detail=False)) - {path, f"{path}/"}
            names = [posixpath.basename(one.rstrip("/")) for one in paths]
    except FileNotFoundError:
        return set()
    return {name for name in names if name and not name.startswith(".")}


def move(source: str, target: str) -> None:
    """Move any such file within its store. A kill may leave it in both places, never in none."""
    filesystem, source_path = locate(source)
    target_path = locate(target)[1]
    with contextlib.suppress(FileNotFoundError):
        if isinstance(filesystem, LocalFileSystem):
            os.makedirs(posixpath.dirname(target_path), exist_ok=True)
            os.replace(source_path, target_path)
        else:
            retried(filesystem.cp_file, source_path, target_path)
            remove(source)


def size(url: str) -> int:
    filesystem, path = locate(url)
    return retried(filesystem.size, path)


def remove(url: str) -> None:
    """Delete a file, if it is there."""
    filesystem, path = locate(url)
    with contextlib.suppress(FileNotFoundError):
        retried(filesystem.rm_file, path)


def remove_folder(folder: str) -> int:
    """Delete the keyed files and keyed folders below a folder, and return their size in bytes.

    Anything else there is the user's, and stays.
    """
    filesystem, path = locate(folder)
    sizes = {
        f"{folder}/{relative}": info["size"]
        for name, info in retried(filesystem.find, path, detail=True).items()
        if re.fullmatch(
            f"{KEY_PATTERN}/.+|(.+/)?{KEYED_NAME}", relative := name.removeprefix(f"{path}/")
        )
    }
    in_parallel(remove, list(sizes))
    if isinstance(filesystem, LocalFileSystem):
        for below, _, _ in os.walk(path, topdown=False):
            with contextlib.suppress(OSError):  # it is not empty
                os.rmdir(below)
    return sum(sizes.values())

"""Find and read users' files. A `uri` is an absolute path or a full fsspec URL."""

import contextlib
import io
import os
import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from motionbeam.inputs.frame_folders import folder_stamp
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import locate
from motionbeam.schemas.storage_errors import retried
from motionbeam.video.frame_names import numbered_series

MAX_FILE_BYTES = 2**30

# What operating systems and file servers leave beside people's files, besides dot files.
_JUNK_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
# The names that fsspec's stores give to a file's version, best first.
_VERSION_KEYS = ("ETag", "etag", "CRC", "mtime", "LastModified", "modify", "created")
# Past this many folders, one recursive listing takes fewer requests than one listing each.
_MAX_SEPARATE_LISTINGS = 200


def to_uri(path: str) -> str:
    """A user's path or URL in the form that means the same from any working folder."""
    if not path:
        raise UsageError("a path is empty; name a file or a folder")
    path = path.removeprefix("file://")
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


def is_url(path: str) -> bool:
    return "://" in path


def join(folder: str, relative: str) -> str:
    """The uri of `relative`, which may hold `..`, below `folder`."""
    if not is_url(folder):
        # The system resolves `..` after links, which normpath would not.
        joined = os.path.join(folder, relative)
        return os.path.realpath(joined) if ".." in relative.split("/") else os.path.normpath(joined)
    # In zip://clips::s3://bucket/all.zip, the path is that of the first URL.
    protocol, _, rest = folder.partition("://")
    path, chain, container = rest.partition("::")
    path = posixpath.normpath(posixpath.join(path, relative))
    return f"{protocol}://{'' if path == '.' else path}{chain}{container}"


def base_name(uri: str) -> str:
    return posixpath.basename(_path_part(uri).rstrip("/"))


def parent(uri: str) -> str:
    return join(uri, "..") if is_url(uri) else os.path.dirname(uri)


def extension(uri: str) -> str:
    """In lower case, with its dot."""
    return posixpath.splitext(base_name(uri))[1].lower()


def exists(uri: str) -> bool:
    with explained(uri):
        filesystem, path = locate(uri)
        return bool(retried(filesystem.exists, path))


def is_folder(uri: str) -> bool:
    """Whether the uri is a folder or a file; UsageError if it is neither."""
    with explained(uri):
        filesystem, path = locate(uri)
        return bool(retried(filesystem.info, path)["type"] == "directory")


def read_bytes(uri: str, limit: int = MAX_FILE_BYTES) -> bytes:
    with explained(uri):
        filesystem, path = locate(uri)
        info = retried(filesystem.info, path)
        if info["type"] in ("directory", "other"):
            raise UsageError(f"{uri} is a folder, pipe or device; give an ordinary file")
        if (info["size"] or 0) > limit:
            raise UsageError(f"{uri} is over the limit of {limit >> 20} MiB for a file of its kind")
        return bytes(retried(filesystem.cat_file, path))


def read_text(uri: str, max_lines: int, max_bytes: int = MAX_FILE_BYTES) -> str:
    """A UTF-8 file's text, with every line end as a line feed."""
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(uri, max_bytes)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{uri}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')"
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(f"{uri}, line {line}: has a zero byte; save the file as UTF-8 text")
    if text.count("\n") > max_lines:
        raise UsageError(f"{uri} is over the limit of {max_lines:,} lines")
    return text


def walk(folder: str, enter: Callable[[str], bool] = lambda _: True) -> dict[str, str]:
    """The stamp of each visible file below `folder`, by its relative path with forward slashes.

    `enter` may say of a relative folder that nothing in it is wanted, which saves time locally.
    """
    with explained(folder):
        if not is_url(folder):
            return dict(_walk_local(folder, enter))
        filesystem, root = locate(folder)
        stamps = {
            name.removeprefix(root).lstrip("/"): _remote_stamp(info)
            for name, info in retried(filesystem.find, root, detail=True).items()
        }
    return {
        name: stamp for name, stamp in stamps.items() if not any(map(_is_junk, name.split("/")))
    }


def list_stamps(uris: Iterable[str]) -> dict[str, str]:
    """The stamps that listing the folders of these remote files gives; stamp_file has the rest."""
    # Web servers do not list their files' versions.
    urls = {url for url in uris if is_url(url) and not _is_web(url)}
    folders_by_bucket = defaultdict(set)
    for url in urls:
        bucket = url.partition("://")[0], _path_part(url).split("/")[0], url.partition("::")[2]
        folders_by_bucket[bucket].add(parent(url))
    stamps: dict[str, str] = {}
    for folders in folders_by_bucket.values():
        # Permission to read files need not include permission to list them.
        with contextlib.suppress(UsageError), explained(min(folders)):
            if len(folders) > _MAX_SEPARATE_LISTINGS:
                some = min(folders)
                common = posixpath.commonpath([_path_part(folder) for folder in folders])
                top = join(some, posixpath.relpath(common, _path_part(some)))
                stamps |= {join(top, name): stamp for name, stamp in walk(top).items()}
                continue
            for folder in folders:
                stamps |= {join(folder, name): one for name, one in _files_in(folder).items()}
    # The rest are likely to be folders of frames, each of which takes a listing of its own.
    rest = sorted(urls - stamps.keys())
    with ThreadPoolExecutor(32) as pool:
        found = zip(rest, pool.map(stamp_file, rest), strict=True)
        return stamps | {url: stamp for url, stamp in found if stamp is not None}


def stamp_file(uri: str) -> str | None:
    """Text that changes when a file or a folder of frames does, and starts with its size.

    It is empty if the store cannot tell, and None if there is no such file or folder.
    """
    if not is_url(uri) and not os.path.isdir(uri):
        return _local_stamp(os.stat(uri)) if os.path.isfile(uri) else None
    with explained(uri):
        filesystem, path = locate(uri)
        try:
            info = retried(filesystem.info, path)
        except FileNotFoundError:
            return None
        if info["type"] != "directory":
            return _remote_stamp(info)
        inside = _files_in(uri)
    return folder_stamp(inside) if numbered_series(inside) else None


def stamp_if_readable(uri: str) -> str:
    with contextlib.suppress(UsageError):  # reading the file then says what is wrong
        return stamp_file(uri) or ""
    return ""


def stamped_size(stamp: str) -> int | None:
    """The bytes of the file or the folder of frames, if its stamp tells them."""
    return int(size) if (size := stamp.partition(":")[0]).isdecimal() else None


def _files_in(folder: str) -> dict[str, str]:
    """The stamp of each visible file directly in a folder, by its name."""
    if not is_url(folder):
        return dict(_walk_local(folder, lambda _: False))
    filesystem, path = locate(folder)
    return {
        name: _remote_stamp(info)
        for info in retried(filesystem.ls, path, detail=True)
        if info["type"] == "file" and not _is_junk(name := posixpath.basename(info["name"]))
    }


def _walk_local(root: str, enter: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    # Each real folder is read once. Links wait until last, so a folder keeps its own name.
    waiting = deque([(root, "")])
    seen = {str(above) for above in Path(root).resolve().parents}
    while waiting:
        folder, prefix = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            name = prefix + entry.name
            if _is_junk(entry.name):
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):
                yield name, ""  # kept, so that the job reports the broken link
            elif entry.is_file():
                yield name, _local_stamp(entry.stat())
            elif entry.is_dir() and enter(name):
                add = waiting.append if entry.is_symlink() else waiting.appendleft
                add((entry.path, f"{name}/"))


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name in _JUNK_FOLDERS


def _local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _remote_stamp(info: dict[str, Any]) -> str:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
    return f"{info['size']}:{version}" if version else ""


def _is_web(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def _path_part(uri: str) -> str:
    if not is_url(uri):
        return uri.replace(os.sep, "/")
    return uri.partition("://")[2].partition("?" if _is_web(uri) else "::")[0]


@contextlib.contextmanager
def explained(uri: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UsageError(f"{uri} does not exist; check the path") from None
    except OSError as error:
        where = error.filename or uri
        raise UsageError(f"cannot read {where}: {error.strerror or error}") from None
    except UsageError:
        raise
    except Exception as error:  # each store has its own errors, as for missing credentials
        raise UsageError(f"cannot read {uri}: {error}") from None

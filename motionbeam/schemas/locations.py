"""Paths and fsspec URLs."""

import os
import re
from typing import Any, BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix

Location = str | os.PathLike[str]  # a path or a URL, as the Python API takes it

# A user, or a user and a password, which may hold slashes. Azure's container@account is neither.
_USER = re.compile(r"(?<=://)(?<!abfs://)(?<!abfss://)([^/\s]*@|[^/\s:]+:(?!:|\d+/)[^\s@]{1,512}@)")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*|(://[^\s?]*)\?[\w.-]+=[^\s'\"]*")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """A file system and the path in it. In a plain path, `::` is text and chains nothing.

    The file system remembers no listing, since other processes write to the same folders.
    """
    if "://" not in url:
        return LocalFileSystem(), make_path_posix(url)
    # These stores would take the keys for part of the bucket's name, and quote them in errors.
    if any(re.match(r"(s3a?|gc?s)://", part) and _USER.search(part) for part in url.split("::")):
        raise ValueError(
            "keys do not belong in a bucket's URL; give them in the environment, as "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3"
        )
    filesystem, path = fsspec.url_to_fs(url)
    filesystem.invalidate_cache()
    if filesystem.async_impl:  # shared by threads, one of which may be listing now
        filesystem.dircache.use_listings_cache = False
    return filesystem, path


def open_file(url: str, **buffering: Any) -> BinaryIO:
    """Open for reading. Unlike `fsspec.open`, this never takes the name for a glob.

    `buffering` holds fsspec's options for a file that is fetched over a network.
    """
    filesystem, path = locate(url)
    return filesystem.open(path, "rb", **(buffering if filesystem.async_impl else {}))


def redact(text: str) -> str:
    """Text without the user names, passwords and query strings of any URLs in it."""
    return _QUERY.sub(r"\1\2", _USER.sub("", text))

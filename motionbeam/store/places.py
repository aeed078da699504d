"""Compare files and folders, however their paths or URLs are spelled. No store is contacted."""

import os
import posixpath
import re
from collections.abc import Hashable
from pathlib import PurePosixPath

from fsspec.implementations.local import make_path_posix
from fsspec.registry import known_implementations

from motionbeam.schemas.locations import redact


def identity(url: str) -> Hashable:
    """A value that all names of one file or folder share, and no other has."""
    protocol, path = _split(url)
    if protocol:  # by its class, since s3a is s3, and gcs is gs
        return known_implementations.get(protocol, {}).get("class", protocol), path
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def lineage(url: str) -> list[str]:
    """The place itself and every folder above it, both as spelled and with links followed."""
    protocol, path = _split(url)
    if protocol:
        below = PurePosixPath(path)
        return [f"{protocol}://{one}" for one in (below, *below.parents[:-1])]
    paths = map(PurePosixPath, (os.path.normpath(path), os.path.realpath(path)))
    return list(dict.fromkeys(str(one) for below in paths for one in (below, *below.parents)))


def _split(url: str) -> tuple[str, str]:
    """The protocol, which is empty on this machine's disks, and the path."""
    if "://" not in url:
        return "", make_path_posix(url)
    # A cache, as in simplecache::s3://bucket, is the store behind it.
    protocol, _, path = re.sub(r"^(\w+::)+", "", url).partition("://")
    if protocol in ("file", "local"):
        return "", make_path_posix(path)
    return protocol, posixpath.normpath(redact(f"://{path}")[3:].lstrip("/"))

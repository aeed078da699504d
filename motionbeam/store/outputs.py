"""Refuse an --out that would cost the user a file, or a result that the command itself reads."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.store import files
from motionbeam.store.places import identity, lineage
from motionbeam.store.run_folder import RESERVED, RunFolder, require_outside_runs

# The jobs' arguments that may name another job's results.
_MODELS = ("model", "flow_model", "start_from", "detector")
_TABLES = ("annotations", "boxes", "scores", "events", "regions")


def run_for(job: str, out: Location, **inputs: Any) -> RunFolder:
    """The run folder of the command `job`, which reads these models and tables."""
    require_apart(out, inputs)
    return RunFolder(out, job)


def require_apart(out: Location, inputs: Mapping[str, Any]) -> None:
    """A job sets aside what it finds in its run folder, and `clean` then deletes that."""
    folder = os.fspath(out)
    own_parts = {identity(posixpath.join(folder, name)) for name in RESERVED}
    for name in (*_MODELS, *_TABLES):
        given = inputs.get(name) or ()
        locations: Iterable[Location] = [given] if isinstance(given, str | os.PathLike) else given
        for url in (os.fspath(location) for location in locations):
            # Files of boxes may lie beside a run's own, but a run's tubes would be replaced.
            is_same_run = identity(url) == identity(folder) and (
                name in _MODELS or RunFolder(out).names("events" if name == "events" else "tubes")
            )
            if is_same_run or own_parts.intersection(map(identity, lineage(url))):
                raise UsageError(
                    f"{folder} holds what --{name.replace('_', '-')} names, and this job would "
                    "replace the results there; give another --out"
                )


def require_free(url: str, overwrite: bool, videos: Iterable[str] = ()) -> None:
    """Check a file that a command is to write. Not even `overwrite` gives up a video or a run."""
    require_outside_runs(url)
    # A new picture would spoil a folder of frames too.
    if {identity(url), identity(posixpath.dirname(url))} & set(map(identity, set(videos))):
        raise UsageError(f"writing {url} would spoil one of the run's videos; give another --out")
    if os.path.isdir(url):
        raise UsageError(f"{url} is a folder; give --out a file")
    if not overwrite and files.exists(url):
        raise UsageError(f"{url} exists; give another --out, or add --overwrite")

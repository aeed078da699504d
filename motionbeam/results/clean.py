"""`clean`: delete what a run has set aside."""

import posixpath
import re

from motionbeam.schemas.locations import Location
from motionbeam.store import files
from motionbeam.store.keys import KEY_PATTERN
from motionbeam.store.run_folder import DETECTOR_FOLDER, SUPERSEDED, RunFolder
from motionbeam.tubes.model import MODEL_FILE, WEIGHTS_FILE, read_model


def clean(run: Location) -> int:
    """Delete a run's superseded files, and return how many bytes that freed."""
    folder = RunFolder(run)
    folder.require()
    with folder.claim():
        older = _older_weights(folder)
        freed = sum(files.size(url) for url in older)
        for url in older:  # its description first, so that a kill leaves no model without weights
            files.remove(posixpath.join(posixpath.dirname(url), MODEL_FILE))
            files.remove(url)
        return freed + files.remove_folder(folder.path(SUPERSEDED))


def _older_weights(run: RunFolder) -> list[str]:
    """Those of finished detectors other than the current one. An unfinished one may yet resume."""
    folder = run.path(DETECTOR_FOLDER)
    if not files.exists(f"{folder}/{MODEL_FILE}"):
        return []
    return [
        f"{folder}/{key}/{WEIGHTS_FILE}"
        for key in files.list_names(folder) - {read_model(folder).key}
        if re.fullmatch(KEY_PATTERN, key)
        and {MODEL_FILE, WEIGHTS_FILE} <= files.list_names(f"{folder}/{key}")
    ]

"""Hand a run's events to people, to correct in BORIS or ELAN."""

import os
from collections import defaultdict
from dataclasses import dataclass

from motionbeam.annotations.events.boris import boris_project
from motionbeam.annotations.events.elan import elan_document
from motionbeam.inputs import files as user_files
from motionbeam.results.export import file_names, write_exports
from motionbeam.results.playback import playbacks_of
from motionbeam.results.stored import require_events
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import BOUTS, EVENTS
from motionbeam.store import files
from motionbeam.store.run_folder import RunFolder, require_outside_runs

# Both formats need a date. A fixed one lets a second export see that nothing has changed.
_DATE = "2000-01-01T00:00:00"


@dataclass(frozen=True)
class EventExport:
    files: list[str]
    num_recordings: int
    num_events: int


@explaining_storage_errors()
def export_events(
    run: Location, out: Location, *, format: str, overwrite: bool = False
) -> EventExport:
    """Write into the folder `out` one "boris" project, or an "elan" file for each recording.

    Unless `overwrite` is set, nothing is written if a file is there already with other content.
    """
    if format not in ("boris", "elan"):
        raise UsageError(f"the format is '{format}', but must be boris or elan")
    folder, target = RunFolder(run), user_files.to_uri(os.fspath(out))
    require_events(folder)
    require_outside_runs(target)
    if files.exists(target) and not user_files.is_folder(target):
        raise UsageError(f"{target} is a file; give --out a folder")
    events, by_video = folder.read_table("events", EVENTS).to_pylist(), defaultdict(list)
    for row in events:
        by_video[row["video_id"]].append(row)
    bouts = folder.read_table("bouts", BOUTS)
    labelled = set(bouts["video_id"].to_pylist())
    recordings = [
        {
            "name": one.row["video_id"],
            "uri": one.row["uri"],
            "fps": one.fps,
            "seconds": round(
                float(one.source.clock.seconds(one.source.num_frames or one.frames.stop)), 3
            ),
            "events": by_video[one.row["video_id"]],
        }
        for one in playbacks_of(folder)
        if one.row["video_id"] in labelled
    ]
    if format == "boris":
        classes = sorted(bouts["label"].unique().to_pylist())
        contents = {"events.boris": boris_project(recordings, classes, _DATE)}
    else:
        names = file_names([one["name"] for one in recordings], ".eaf")
        documents = (elan_document(one["uri"], one["events"], f"{_DATE}Z") for one in recordings)
        contents = dict(zip(names, documents, strict=True))
    urls = {user_files.join(target, name): content for name, content in contents.items()}
    write_exports(urls, overwrite)
    return EventExport(list(urls), len(recordings), len(events))

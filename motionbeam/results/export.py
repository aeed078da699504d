"""Hand a run's tubes to people, to correct in CVAT."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.annotations.cvat.writer import cvat_document, cvat_labels
from motionbeam.annotations.reading import rows_by_video, rows_of
from motionbeam.annotations.tube_checks import TUBE_ORDER
from motionbeam.inputs import files as user_files
from motionbeam.inputs.names import NameIndex, plain_name
from motionbeam.results.stored import no_such_video, read_videos, require_tubes
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import TUBES
from motionbeam.store import files
from motionbeam.store.run_folder import RunFolder, require_outside_runs


@dataclass(frozen=True)
class Export:
    files: list[str]  # one for each video
    num_tubes: int


def export_cvat(
    run: Location,
    out: Location,
    *,
    videos: Sequence[str] = (),
    min_score: float = 0.3,
    tolerance: float = 0.1,
    overwrite: bool = False,
) -> Export:
    """Write the tubes of some video_ids, or of all, as CVAT's XML.

    `out` is a folder, which also gets labels.json, or for one video an .xml file. Between key
    frames, an edge strays by at most `tolerance` times the box's size. Unless `overwrite` is set,
    nothing is written if a file is there already with other content.
    """
    if not (0 <= min_score <= 1 and 0 <= tolerance <= 1):
        raise UsageError(
            f"the least score is {min_score} and the tolerance {tolerance}, but each must be "
            "from 0 to 1"
        )
    folder, target = RunFolder(run), user_files.to_uri(os.fspath(out))
    folder.require()
    with explaining_storage_errors():
        rows = _chosen_videos(folder, [videos] if isinstance(videos, str) else videos)
        require_tubes(folder)
        tubes = folder.read_table("tubes", TUBES)
        video_ids = [row["video_id"] for row in rows]
        urls = _destinations(target, video_ids)
        for place in {target, *map(user_files.parent, urls)}:
            require_outside_runs(place)
        is_good = pc.field("score") >= pa.scalar(min_score, pa.float32())
        kept = rows_of(tubes, video_ids).filter(is_good)
        by_video = rows_by_video(kept.sort_by(TUBE_ORDER))
        contents = {
            url: _document(row, by_video.get(row["video_id"], kept[:0]), tolerance)
            for url, row in zip(urls, rows, strict=True)
        }
        if urls != [target]:
            classes = sorted(tubes["label"].unique().to_pylist())
            contents[user_files.join(target, "labels.json")] = cvat_labels(classes)
        write_exports(contents, overwrite)
    return Export(urls, len(kept.group_by(["video_id", "tube_id"]).aggregate([])))


def _chosen_videos(run: RunFolder, names: Sequence[str]) -> list[dict[str, Any]]:
    rows = {row["video_id"]: row for row in read_videos(run).to_pylist()}
    if not rows:
        raise UsageError(f"every video of {run} failed; see its errors table")
    index, chosen = NameIndex(rows), {}
    for name in names:
        if not (video_id := index.find(name, "--video")):
            raise no_such_video(run, name, rows)
        chosen[video_id] = rows[video_id]
    return list((chosen or rows).values())


def _destinations(target: str, video_ids: Sequence[str]) -> list[str]:
    if user_files.extension(target) == ".zip":
        raise UsageError("CVAT takes one XML file for each video; give --out a folder")
    if user_files.extension(target) == ".xml":
        if len(video_ids) > 1:
            raise UsageError(
                f"an XML file holds one video, but there are {len(video_ids)}; give --out a "
                "folder, or choose one with --video"
            )
        return [target]
    if files.exists(target) and not user_files.is_folder(target):
        raise UsageError(f"{target} is a file; give --out a folder, or a name that ends in .xml")
    return [user_files.join(target, name) for name in file_names(video_ids, ".xml")]


def file_names(video_ids: Sequence[str], extension: str) -> list[str]:
    # A manifest's id may be any text, such as a URL or ../clip.mp4, and must stay below the folder.
    names = [
        re.sub(r'(^|(?<=/))\.+|[:*?"<>|]', "_", plain_name(video_id).strip("/")) + extension
        for video_id in video_ids
    ]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise UsageError(f"two videos would be written to {name}; export them with --video, apart")
    return names


def _document(row: Mapping[str, Any], tubes: pa.Table, tolerance: float) -> bytes:
    first = row.get("first_frame") or 0
    # Stand-ins for a folder's lost frames have boxes, but are not in the count.
    stop = max(first + row["num_frames"], (pc.max(tubes["frame"]).as_py() or first) + 1)
    source, size = user_files.base_name(row["uri"]), (row["width"], row["height"])
    return cvat_document(tubes, row["video_id"], source, size, range(first, stop), tolerance)


def write_exports(contents: Mapping[str, bytes], overwrite: bool) -> None:
    def earlier(url: str) -> bytes | None:
        return files.read_bytes(url) if files.exists(url) else None

    before = dict(zip(contents, files.in_parallel(earlier, list(contents)), strict=True))
    due = [url for url in contents if before[url] != contents[url]]
    if not overwrite and (changed := [url for url in due if before[url] is not None]):
        others = f" (like {len(changed) - 1:,} more)" * (len(changed) > 1)
        raise UsageError(
            f"{changed[0]}{others} is there already with other content, and may hold someone's "
            "corrections; give another --out, or --overwrite"
        )
    files.in_parallel(files.write_bytes, due, [contents[url] for url in due])

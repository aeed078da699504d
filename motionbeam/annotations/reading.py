"""Read action tubes, true or detected, from any supported format, and match them to videos."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.annotations.act import act_tubes, is_act
from motionbeam.annotations.cvat.exports import CVAT_EXTENSIONS
from motionbeam.annotations.cvat.reading import read_cvat
from motionbeam.annotations.daly import daly_tubes, is_daly
from motionbeam.annotations.native_tubes import read_native_tubes
from motionbeam.annotations.stored_splits import without_choice
from motionbeam.annotations.tube_checks import TUBE_ORDER
from motionbeam.annotations.ucf24 import pyannot_tubes, read_final_annots
from motionbeam.annotations.video_lookup import RANGE_SUFFIX, VideoLookup, file_names, is_cut
from motionbeam.inputs import files
from motionbeam.inputs.names import NameIndex, is_video_name, plain_name
from motionbeam.inputs.safe_pickle import PICKLE_EXTENSIONS, load_pickle
from motionbeam.inputs.user_tables import PARQUET_EXTENSIONS, TABLE_EXTENSIONS
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Video

KEY_FRAMES = "#keyframes"  # after a path, leaves out the boxes that CVAT interpolated


def read_annotations(
    path: Location,
    videos: Sequence[Video],
    others: Sequence[Video] = (),
    keep_unmatched: bool = False,
) -> pa.Table:
    """The rows of these videos, and of the files of their ranges, ready for `truth_of`.

    `others` are the rest of the user's videos, whose rows could otherwise pass to a namesake.
    """
    known = [*videos, *others]
    tubes = read_tubes(os.fspath(path), videos, others)
    tubes = align_video_ids(tubes, [video.video_id for video in known])
    matched = rows_of(tubes, annotated_names(tubes, videos).values())
    if videos and not len(matched):
        found = f", only others such as '{tubes['video_id'][0]}'" if len(tubes) else ""
        raise UsageError(
            f"{os.fspath(path)} annotates none of the videos{found}; it must name one of them, "
            f"such as '{videos[0].video_id}'"
        )
    return tubes if keep_unmatched else matched


def read_tubes(path: str, videos: Sequence[Video] = (), others: Sequence[Video] = ()) -> pa.Table:
    """The tubes of a file, a folder of files or a run folder, in ANNOTATIONS' schema.

    CVAT's and DALY's files are matched to `videos`, whose headers are read. DALY's needs them.
    """
    uri = files.to_uri(without_choice(path).removesuffix(KEY_FRAMES))
    is_folder = files.is_folder(uri)
    if is_folder and (parquet_files := _parquet_files(uri)):
        return read_native_tubes(parquet_files)
    extension = files.extension(uri)
    if is_folder or extension in CVAT_EXTENSIONS:
        return read_cvat(
            uri, VideoLookup(videos, others), key_frames_only=path.endswith(KEY_FRAMES)
        )
    if extension in (*TABLE_EXTENSIONS, ".txt"):
        return read_native_tubes([uri])
    if extension in PICKLE_EXTENSIONS:
        if is_daly(content := load_pickle(uri)):
            return daly_tubes(uri, content, VideoLookup(videos, others))
        return (act_tubes if is_act(content) else pyannot_tubes)(uri, content)
    if extension == ".mat":
        return read_final_annots(uri)
    raise UsageError(
        f"{path} is not a known kind of annotation; give a .csv or .parquet file of tubes, a run "
        "folder, CVAT's .xml or .zip, or a data set's .pkl or .mat"
    )


def align_video_ids(tubes: pa.Table, video_ids: Sequence[str]) -> pa.Table:
    """Rename the table's videos to those `video_ids` that differ only in extension or separators.

    Other rows are kept as they are, and the result is sorted again.
    """
    index = NameIndex(video_ids)
    names = pc.unique(tubes["video_id"])
    names_by_id = defaultdict(list)
    for name in names.to_pylist():
        if video_id := index.find(name, "the annotations"):
            names_by_id[video_id].append(name)
    renamed = {}
    for video_id, candidates in names_by_id.items():
        if video_id in candidates:
            # Beside rows for clip.mp4 itself, those for clip.avi are about another file.
            own = plain_name(video_id)
            candidates = [n for n in candidates if plain_name(n) == own or not is_video_name(n)]
        if len(candidates) > 1:
            raise UsageError(
                f"the annotations name both '{candidates[0]}' and '{candidates[1]}', and either "
                f"could be the video '{video_id}'; use one spelling"
            )
        renamed[candidates[0]] = video_id
    new_names = pa.array([renamed.get(name, name) for name in names.to_pylist()], pa.string())
    column = new_names.take(pc.index_in(tubes["video_id"], names))
    position = tubes.column_names.index("video_id")
    return tubes.set_column(position, "video_id", column).sort_by(TUBE_ORDER)


def rows_of(tubes: pa.Table, video_ids: Iterable[str]) -> pa.Table:
    return tubes.filter(pc.is_in(tubes["video_id"], pa.array(list(video_ids), pa.string())))


def video_named(video_id: str) -> Video:
    """A video of which only the id is known, with any range of frames that the id states."""
    suffix = RANGE_SUFFIX.search(video_id)
    first, last = suffix.groups() if suffix else (None, None)
    return Video(video_id, "", (), int(first or 0), int(last) if last else None)


def annotated_names(tubes: pa.Table, videos: Sequence[Video]) -> dict[str, str]:
    """For each annotated video, the name that its rows have: its own, or for a range its file's."""
    names = set(tubes["video_id"].unique().to_pylist())
    index, found = NameIndex(sorted(names)), {}
    for video in videos:
        if video.video_id in names:
            found[video.video_id] = video.video_id
            continue
        matches = (index.find(name, "the annotations") for name in file_names(video))
        if name := next(filter(None, matches), None):
            found[video.video_id] = name
    return found


def truth_of(tubes: pa.Table, videos: Sequence[Video], keep_gaps: bool = False) -> pa.Table:
    """The videos' rows of sorted `tubes`, under their video_ids and cut to their ranges of frames.

    A range that no tube enters gets the row that marks a video as action-free. A tube that enters
    it with no box there is dropped or, with `keep_gaps`, keeps one box from outside.
    """
    names, rows_by_name = annotated_names(tubes, videos), rows_by_video(tubes)
    parts = [
        _cut(rows_by_name[names[video.video_id]], video, keep_gaps)
        for video in sorted(videos, key=lambda video: video.video_id)
        if video.video_id in names
    ]
    return pa.concat_tables([tubes.slice(0, 0), *parts]).combine_chunks()


def rows_by_video(tubes: pa.Table) -> dict[str, pa.Table]:
    """The slices of a table that is sorted by video_id."""
    slices, start = {}, 0
    for entry in tubes["video_id"].value_counts().to_pylist():  # in order of appearance
        slices[entry["values"]] = tubes.slice(start, entry["counts"])
        start += entry["counts"]
    return slices


def _cut(rows: pa.Table, video: Video, keep_gaps: bool) -> pa.Table:
    changes = {}
    if is_cut(video):
        first, last = video.first_frame, np.inf if video.last_frame is None else video.last_frame
        rows = rows.filter(rows["tube_id"].is_valid())
        tube, frame, start, end = (
            rows[name].to_numpy() for name in ("tube_id", "frame", "start_frame", "end_frame")
        )
        kept = (first <= frame) & (frame <= last)
        if keep_gaps:
            in_gap = (start <= last) & (first <= end) & ~np.isin(tube, tube[kept])
            kept |= in_gap & (np.diff(tube, prepend=-1) != 0)
        if not kept.any():
            return pa.Table.from_pylist([{"video_id": video.video_id}], rows.schema)
        rows = rows.filter(kept)
        changes = {
            "start_frame": pa.array(start[kept].clip(first, last).astype(np.int32)),
            "end_frame": pa.array(end[kept].clip(first, last).astype(np.int32)),
        }
    changes["video_id"] = pa.repeat(video.video_id, len(rows))
    return pa.table(
        [changes.get(name, rows[name]) for name in rows.column_names], schema=rows.schema
    )


def _parquet_files(folder: str) -> list[str]:
    """The table files in a folder or in its tubes/. Only a folder of CVAT's may have none."""
    if files.exists(table := files.join(folder, "tubes")):
        folder = table
    names = sorted(files.walk(folder))
    if not any(name.lower().endswith(PARQUET_EXTENSIONS + CVAT_EXTENSIONS) for name in names):
        raise UsageError(
            f"{folder} has no Parquet files, and no .xml or .zip of CVAT's; give an annotation "
            "file, or a folder written by detect"
        )
    return [files.join(folder, name) for name in names if name.lower().endswith(PARQUET_EXTENSIONS)]

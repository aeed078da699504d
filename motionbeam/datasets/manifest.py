"""Read a manifest: a CSV or Parquet table with a row for each video, or each video and split."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from motionbeam.annotations.video_lookup import measure
from motionbeam.datasets.clip_sources import filled_down, is_source_column
from motionbeam.datasets.manifest_ranges import read_ranges
from motionbeam.inputs import files
from motionbeam.inputs.crops import Crop, crop_suffix, read_crops
from motionbeam.inputs.names import composed, require_utf8_names
from motionbeam.inputs.ranges import Range, range_suffix
from motionbeam.inputs.user_tables import UserTable, read_user_table
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import redact
from motionbeam.schemas.records import Video

# Validation videos are neither fitted nor scored.
_ROLES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation", "dev", "unused"), ""
)


def read_manifest(uri: str) -> tuple[list[Video], list[str]]:
    """Its videos, each once, with their files checked and stamped, and notes on its columns."""
    table = read_user_table(uri, required=["path"])
    columns = {name: table.text(name).to_pylist() for name in table.cells.column_names}
    if "label" in columns:
        columns["label"] = table.labels().to_pylist()
    for name in filter(is_source_column, columns):
        columns[name] = filled_down(columns[name])
    table.refuse([path is None for path in columns["path"]], "path", "is blank")
    labels, roles = _read_labels(table), _read_roles(table)
    crops, crop_columns = read_crops(table)
    folder = files.parent(uri)
    measure_once = functools.cache(lambda path: measure(_locate(path.replace("\\", "/"), folder)))
    ranges, notes = read_ranges(table, ["path", *crop_columns], measure_once)
    if crop_columns:
        notes.append(f"Crops were read from the manifest's {', '.join(crop_columns)}.")
    paths = [path.replace("\\", "/") for path in columns["path"]]
    default_ids = _default_ids(paths, ranges, crops)

    videos: dict[str, Video] = {}
    first_rows: dict[str, int] = {}
    rows_by_use: dict[tuple[str, int], int] = {}
    for row, values in enumerate(zip(*columns.values(), strict=True)):
        cells = dict(zip(columns, values, strict=True))
        video = Video(
            cells.get("id") or default_ids[row],
            _locate(paths[row], folder),
            labels[row],
            columns=cells,
            crop=crops[row],
            **ranges[row]._asdict(),
        )
        video_id, (split, role) = video.video_id, roles[row]
        if (other := rows_by_use.setdefault((video_id, split), row)) != row:
            raise UsageError(
                f"{table.where(row)}: '{video_id}' is also on {table.place(other)}; "
                "list a video once per split, and give each sample its own id"
            )
        known = videos.get(video_id, video)
        first_row = first_rows.setdefault(video_id, row)
        if known != video:
            raise UsageError(
                f"{table.where(row)}: '{video_id}' has another path, label, range or crop on "
                f"{table.place(first_row)}; make them agree, or give each its own id"
            )
        videos[video_id] = dataclasses.replace(
            known, roles=(*known.roles, (split, role)) if role else known.roles
        )

    stamps = files.list_stamps([video.uri for video in videos.values()])
    stamped = [
        _with_file(video, stamps, table.where(first_rows[video_id]))
        for video_id, video in videos.items()
    ]
    return stamped, notes


def _with_file(video: Video, stamps: dict[str, str], where: str) -> Video:
    """The video with its file's stamp. `stamps` holds those known so far, and gains this one."""
    # Linux and object stores tell apart the two spellings of an accent, though people cannot.
    respelled = (unicodedata.normalize(form, video.uri) for form in ("NFC", "NFD"))
    for uri in dict.fromkeys([video.uri, *respelled]):
        stamp = stamps[uri] if uri in stamps else files.stamp_file(uri)
        if stamp is not None:
            stamps[uri] = stamp
            return dataclasses.replace(video, uri=uri, stamp=stamp)
    require_utf8_names(video.uri)
    raise UsageError(
        f"{where}: there is no file {video.uri}; a relative path starts at the manifest's folder"
    )


def _locate(path: str, folder: str) -> str:
    is_absolute = files.is_url(path) or re.match(r"/|~/|[A-Za-z]:/", path)
    return files.to_uri(path) if is_absolute else files.join(folder, path)


def _default_ids(
    paths: Sequence[str], ranges: Sequence[Range], crops: Sequence[Crop | None]
) -> list[str]:
    """The path and the range, with the crop between them where they alone would not differ."""
    parts = list(zip(paths, ranges, strict=True))
    last_crops = dict(zip(parts, crops, strict=True))
    varied = {part for part, crop in zip(parts, crops, strict=True) if crop != last_crops[part]}
    return [
        redact(path) + crop_suffix(crop) * ((path, part) in varied) + range_suffix(part)
        for (path, part), crop in zip(parts, crops, strict=True)
    ]


def _read_labels(table: UserTable) -> list[tuple[str, ...]]:
    """Each row's classes, from its `label` or its `labels`."""
    single, texts = table.labels().to_pylist(), table.text("labels").to_pylist()
    is_twice = [bool(label and text) for label, text in zip(single, texts, strict=True)]
    table.refuse(is_twice, "labels", "is given beside a label; keep one of the two columns")
    if any(texts) and isinstance(table.cells["labels"].type, pa.ListType | pa.LargeListType):
        cells = [cell or [] for cell in table.cells["labels"].to_pylist()]
    else:
        texts = [text or "" for text in texts]
        is_code = [text.startswith(("[", "{", "('")) for text in texts]
        table.refuse(is_code, "labels", "has brackets; write the classes like walk;talk")
        # One separator serves the whole column, so a class may have a comma in its name.
        separator = next((mark for mark in ";|" if any(mark in text for text in texts)), ",")
        cells = [text.split(separator) for text in texts]
    return [
        tuple(sorted({composed(str(n).strip()) for n in (label, *names) if n is not None} - {""}))
        for label, names in zip(single, cells, strict=True)
    ]


def _read_roles(table: UserTable) -> list[tuple[int, str]]:
    """Each row's split number, and "train", "test" or "" for neither."""
    role_column, numbers = "role", np.ones(len(table.cells))
    splits = [(cell or "").lower() for cell in table.text("split").to_pylist()]
    if "role" not in table.cells.column_names and not _ROLES.keys().isdisjoint(splits):
        role_column = "split"  # as many public data sets name it
    elif any(splits):
        numbers = table.whole_numbers("split")
    words = [(cell or "unused").lower() for cell in table.text(role_column).to_pylist()]
    table.refuse([word not in _ROLES for word in words], role_column, "is not train, test or val")
    roles = [_ROLES[word] for word in words]
    is_used = np.array([bool(role) for role in roles], bool)
    table.refuse(is_used & ~(numbers >= 1), "split", "must be a number from 1")
    return list(zip(np.nan_to_num(numbers).astype(int).tolist(), roles, strict=True))

"""The `videos` and `errors` tables, which say how each video ended."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from motionbeam.schemas.locations import redact
from motionbeam.schemas.records import FailedVideo, InspectedVideo, Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import CROP_COLUMNS, ERRORS, VIDEOS
from motionbeam.store.keys import KEY_LENGTH
from motionbeam.store.run_folder import RunFolder

OUTDATED_BY_VIDEOS = ("videos", "errors", "predictions", "events")
_LEARNT_FROM = ["key", "label"]  # a video may move without changing what was learnt from it

Row = dict[str, Any]


def video_row(source: InspectedVideo, key: str, num_frames: int) -> Row:
    """A row of `videos`, for one of which `num_frames` were processed, stand-ins included."""
    return {
        "video_id": source.video_id,
        "uri": redact(source.video.uri),
        "label": source.video.label,
        "width": source.info.width,
        "height": source.info.height,
        "fps": source.info.fps,
        "num_frames": num_frames - source.num_repeated,
        "num_frames_from_header": source.header_frames,
        "status": "damaged" if source.damage else "ok",
        "key": key,
        "first_frame": source.video.first_frame,
        "last_frame": source.video.last_frame,
        **dict(zip(CROP_COLUMNS, source.video.crop or (), strict=False)),
    }


def video_of(row: Mapping[str, Any]) -> Video:
    """The sample behind a row of `videos`, without its labels. An older run has fewer columns."""
    crop: Any = tuple(map(row.get, CROP_COLUMNS))
    frames = row.get("first_frame", 0), row.get("last_frame")
    return Video(row["video_id"], row["uri"], (), *frames, crop=None if None in crop else crop)


def errors_table(errors: Iterable[FailedVideo]) -> pa.Table:
    """A damaged video that went on to fail keeps only the row of its failure."""
    ordered = sorted(errors, key=lambda error: (error.video_id, error.stage != "decode"))
    return pa.Table.from_pylist(list({one.video_id: vars(one) for one in ordered}.values()), ERRORS)


def write_video_tables(
    run: RunFolder, rows: Iterable[Row], errors: Iterable[FailedVideo], settings: Settings
) -> None:
    """Make the tables hold exactly these. If the videos change, what was learnt is set aside."""
    videos = pa.Table.from_pylist(sorted(rows, key=lambda row: row["video_id"]), VIDEOS)
    if not videos.select(_LEARNT_FROM).equals(
        run.read_table("videos", VIDEOS).select(_LEARNT_FROM)
    ):
        run.withdraw("predictions", "events")
    if not run.has_answers():  # which keep the settings that made them
        run.write_settings(settings)
    run.write_table("errors", errors_table(errors))
    run.write_table("videos", videos)  # last, since it shows that the tables are complete


def update_video_tables(
    run: RunFolder,
    rows: Sequence[Row],
    errors: Sequence[FailedVideo],
    settings: Settings,
    table: str,
) -> None:
    """Add these videos to those that the run has, and set aside their older files in `table`."""
    video_ids = {row["video_id"] for row in rows} | {error.video_id for error in errors}
    new, kept, replaced = {row["key"]: row for row in rows}, [], set()
    for row in run.read_table("videos", VIDEOS).to_pylist():
        if row["video_id"] in video_ids and row["key"] not in new:
            replaced.add(row["key"])
        elif not new.get(row["key"], {}).get("label"):  # a bare URI takes no label away
            new.pop(row["key"], None)
            kept.append(row)
    earlier = [FailedVideo(**row) for row in run.read_table("errors", ERRORS).to_pylist()]
    others = [error for error in earlier if error.video_id not in video_ids]
    run.set_aside(run.path(table, one) for one in run.names(table) if one[:KEY_LENGTH] in replaced)
    write_video_tables(run, [*kept, *new.values()], [*others, *errors], settings)


@dataclass
class EarlierCounts:
    """What the last job counted, which saves opening each video's files again."""

    run: RunFolder

    def of(self, key: str | None) -> tuple[int, int, str | None]:
        """A sound video's frames, trajectories and status. The status is None if it is unknown."""
        return self._by_key.get(key, (0, 0, None))

    @cached_property
    def _by_key(self) -> dict[str | None, Any]:
        damaged = set(self.run.read_table("errors", ERRORS)["video_id"].to_pylist())
        columns = "video_id", "key", "num_frames", "num_trajectories", "status"
        table = self.run.read_table("videos", VIDEOS).select(columns)
        rows = zip(*table.to_pydict().values(), strict=True)
        return {row[1]: row[2:] for row in rows if row[0] not in damaged and row[4] != "damaged"}

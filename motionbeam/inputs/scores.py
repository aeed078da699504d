"""Read another model's class scores, to fuse with ours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motionbeam.inputs import files
from motionbeam.inputs.labels import class_spellings, label_key
from motionbeam.inputs.names import NameIndex
from motionbeam.inputs.user_tables import UserTable, column_name, read_user_table
from motionbeam.schemas.errors import UsageError


@dataclass(frozen=True)
class ScoreTable:
    uri: str
    classes: Sequence[str]
    rows: dict[tuple[int | None, str], np.ndarray]  # by split, or None for any, and video_id

    def scores_of(self, video_id: str, split: int | None) -> list[float]:
        """A score for every class, or UsageError."""
        row = self.rows.get((split, video_id), self.rows.get((None, video_id)))
        if row is None or np.isnan(row).any():
            what = (
                "scores"
                if row is None
                else f"score for class '{self.classes[np.isnan(row).argmax()]}'"
            )
            where = "" if split is None else f" in split {split}"
            raise UsageError(
                f"{self.uri} has no {what} of '{video_id}'{where}; score every class of "
                "every video, spelt as here"
            )
        return row.tolist()


def read_scores(path: str, video_ids: Sequence[str], classes: Sequence[str]) -> ScoreTable:
    """A CSV or Parquet table of video_id and either label and score, or a column for each class.

    It may have a split column. Rows of other videos, and other classes, are ignored.
    """
    table = read_user_table(files.to_uri(path), ["video_id"])
    if {"label", "score"} <= set(table.cells.column_names):
        labels = table.labels().to_pylist()
        meant = class_spellings(set(labels) - {None}, classes)
        number_of = {label: classes.index(name) for label, name in meant.items()}
        columns = np.array([[number_of.get(label, -1)] for label in labels], int)
        values = table.numbers("score")[:, None]
    else:
        columns = np.broadcast_to(np.arange(len(classes)), (len(table.cells), len(classes)))
        values = np.column_stack([table.numbers(name) for name in _class_columns(table, classes)])

    index, names = NameIndex(video_ids), table.text("video_id").to_pylist()
    found = {name: index.find(name, table.uri) for name in set(names) - {None}}
    rows: dict[tuple[int | None, str], np.ndarray] = {}
    for row, split in enumerate(table.whole_numbers("split")):
        if (video_id := found.get(names[row])) is None or columns[row, 0] < 0:
            continue
        scores = rows.setdefault(
            (None if np.isnan(split) else int(split), video_id), np.full(len(classes), np.nan)
        )
        if np.isinf(values[row]).any():
            raise UsageError(f"{table.where(row)}: a score is infinite; give finite ones")
        if not np.isnan(scores[columns[row]]).all():
            raise UsageError(
                f"{table.where(row)}: '{video_id}' is scored twice; remove one row, "
                "or add a split column"
            )
        scores[columns[row]] = values[row]
    return ScoreTable(table.uri, classes, rows)


def _class_columns(table: UserTable, classes: Sequence[str]) -> list[str]:
    present = {label_key(name): name for name in table.cells.column_names}
    names = [present.get(label_key(column_name(label))) for label in classes]
    for label, name in zip(classes, names, strict=True):
        if name is None or names.count(name) > 1 or name in ("video_id", "split"):
            raise UsageError(
                f"{table.uri} has no column of its own for class '{label}'; give one for each "
                "class, or the columns video_id, label and score"
            )
    return list(map(str, names))

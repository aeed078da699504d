"""What the report shows of long recordings: their bouts, and their events under the truth."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from motionbeam.metrics.bout_summaries import TITLES, recording_name, summarise_bouts
from motionbeam.metrics.event_scores import OVERLAPS, best_overlaps
from motionbeam.report.mistakes import MAX_MISTAKES, Mistake
from motionbeam.schemas.events import Bout

_PAGE_EVENTS, _LEAST_EVENTS = 150_000, 50  # the first is shared out among the strips

Key = tuple[str, str | None]  # a video_id and a region


class EventSummary:
    def __init__(self, events: pa.Table, truth: pa.Table, bouts: pa.Table) -> None:
        self.classes = sorted(bouts["label"].unique().to_pylist())
        self._found, self._true = _by_recording(events), _by_recording(truth)
        self._summaries = summarise_bouts(bouts)
        self._recordings = {
            (row["video_id"], row["region"]): row for row in self._summaries.get("recording", ())
        }
        self.num_events = len(events)

    def chart_data(self, index: Mapping[str | None, int]) -> dict[str, Any]:
        """Tables of a name, a class, and each statistic found and true; and the strips."""
        limit = max(_LEAST_EVENTS, _PAGE_EVENTS // max(1, 2 * len(self._recordings)))

        def strip(rows: list[dict[str, Any]]) -> list[list[Any]]:
            longest = sorted(rows, key=lambda row: row["start_frame"] - row["end_frame"])[:limit]
            return [
                [
                    *map(_rounded, (row["start_seconds"], row["end_seconds"])),
                    index[row["label"]],
                    _rounded(row["score"]),
                ]
                for row in sorted(longest, key=lambda row: row["start_frame"])
            ]

        return {
            "statistics": list(TITLES.values()),
            "tables": {
                kind: [
                    [row["name"], index[row["label"]]]
                    + [_rounded(row[side + name]) for name in TITLES for side in ("", "true_")]
                    for row in rows
                ]
                for kind, rows in self._summaries.items()
            },
            "recordings": [
                {
                    "name": recording_name(row),
                    "span": [_rounded(row["start_seconds"]), _rounded(row["end_seconds"])],
                    "found": strip(self._found[key]),
                    "truth": None if row["true_num_bouts"] is None else strip(self._true[key]),
                    "isCut": max(len(self._found[key]), len(self._true[key])) > limit,
                }
                for key, row in self._recordings.items()
            ],
        }

    def mistakes(self) -> list[Mistake]:
        """The surest events that match no true one, with those that hardly touch one first."""
        ranked = []
        for key, recording in self._recordings.items():
            if recording["true_num_bouts"] is None:
                continue
            rows, truth = self._found[key], list(map(Bout.of_row, self._true[key]))
            overlaps = (
                overlap for overlap, _ in best_overlaps(truth, list(map(Bout.of_row, rows)))
            )
            ranked += [
                (overlap >= OVERLAPS[0], -row["score"], overlap, row, truth)
                for row, overlap in zip(rows, overlaps, strict=True)
                if overlap < OVERLAPS[-1]
            ]
        ranked.sort(key=lambda one: one[:2])
        return [_mistake(*one[2:]) for one in ranked[:MAX_MISTAKES]]


def _mistake(overlap: float, row: dict[str, Any], truth: list[Bout]) -> Mistake:
    bout = Bout.of_row(row)
    middle = (bout.start + bout.stop) // 2
    true = " and ".join(one.label for one in truth if one.start <= middle < one.stop)
    verdict = f"{true or 'Background'}, taken for {bout.label}"
    if overlap >= OVERLAPS[0]:
        verdict = f"{bout.label}, which overlaps the truth by only {overlap:.2f}"
    place = f" in {row['region']}" if row["region"] else ""
    detail = f"{bout.score:.0%} sure, from {row['start_seconds']:.1f} to {row['end_seconds']:.1f} s"
    return Mistake(
        row["video_id"], verdict, detail + place, event=(bout.start, bout.stop, row["region"])
    )


def _by_recording(events: pa.Table) -> dict[Key, list[dict[str, Any]]]:
    rows = defaultdict(list)
    for row in events.to_pylist():
        rows[row["video_id"], row["region"]].append(row)
    return rows


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)

"""The data that the page's script draws: its charts, and the tables that it shows a page of.

A class is given as its position in `classes`. templates/page.js reads what is made here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from motionbeam.report.figures import tube_scores
from motionbeam.report.results import Results
from motionbeam.report.spans import Span
from motionbeam.schemas.locations import redact
from motionbeam.tubes.anchors import anchor_levels
from motionbeam.tubes.model import DetectorModel
from motionbeam.tubes.transitions import cell_pairs

_STATUS_NOTES = {"ok": "", "still": "nothing moves"}


def chart_data(results: Results) -> dict[str, Any]:
    classes = _classes(results)
    # A video that got no label is in the confusion matrix's extra column.
    index: dict[str | None, int] = {name: place for place, name in enumerate([*classes, None])}
    confusion = results.predictions.confusion() if results.predictions else {}
    return {
        "classes": classes,
        "confusion": [[index[true], index[given], n] for (true, given), n in confusion.items()],
        "perClass": _per_class(results, index),
        "curves": _curves(results, index),
        "videos": _videos(results, index),
        "errors": [
            [row["video_id"], row["stage"], redact(row["reason"])]
            for row in results.errors.to_pylist()
        ],
        "events": results.events and results.events.chart_data(index),
        **(_training(results.detector) if results.detector else {}),
    }


def _classes(results: Results) -> list[str]:
    names = set(results.predictions.names if results.predictions else ())
    names.update(results.events.classes if results.events else ())
    names.update((tube_scores(results.metrics) or {}).get("per_class", ()))
    if timelines := results.timelines:
        spans = (*timelines.found.values(), *timelines.true.values())
        names.update(span.label for own in spans for span in own)
        names.update(*timelines.curves.values())
    return sorted(names)


def _per_class(results: Results, index: Mapping[str | None, int]) -> dict[str, Any] | None:
    """Columns by name, of which those in `percent` are drawn as bars."""
    rows: dict[str, dict[str, float]] = {}
    if scores := tube_scores(results.metrics):
        for label, own in scores["per_class"].items():
            rows[label] = {"True tubes": own["num_true_tubes"]}
            rows[label] |= {f"AP @{name}": own["video_ap"][name] for name in ("0.2", "0.5", "0.75")}
            rows[label]["Frame AP"] = own["frame_ap"]
    elif "frame_accuracy" in results.metrics:
        for label, own in results.metrics["per_class"].items():
            rows[label] = {"True bouts": own["num_true_bouts"], "Frame F1": own["frame_f1"]}
            rows[label] |= {"F1@0.5": own["segment_f1"], "AP@0.5": own["ap"] or 0}
    elif predictions := results.predictions:
        if "accuracy" in results.metrics:
            sizes = Counter(label for row in predictions.rows for label in row["labels"])
            for label, own in results.metrics["per_class"].items():
                rows[label] = {"Tested": sizes[label], "Accuracy": own["accuracy"], "AP": own["ap"]}
        else:
            given = Counter(row["predicted"] for row in predictions.rows if row["predicted"])
            for label, count in given.most_common():
                rows[label] = {"Predicted": count, "Share": 100 * count / len(predictions.rows)}
    if not rows:
        return None
    return {
        "columns": list(next(iter(rows.values()))),  # a count, and then percentages
        "rows": [
            [index[label], *(round(value, 1) for value in own.values())]
            for label, own in rows.items()
        ],
    }


def _curves(results: Results, index: Mapping[str | None, int]) -> list[dict[str, Any]]:
    """Sets of curves. Each is a class, its average precision, and precisions at even recalls."""
    sets: dict[str, Mapping[str, tuple[float, Any]]] = {}
    if results.job == "recognize" and results.predictions:
        per_class, curves = results.metrics["per_class"], results.predictions.curves()
        sets[""] = {label: (per_class[label]["ap"], own) for label, own in curves.items()}
    elif results.timelines:
        sets = {f"Overlap {name}": own for name, own in results.timelines.curves.items()}
    return [
        {
            "name": name,
            "curves": [
                [index[label], round(ap, 2), np.rint(curve).astype(int).tolist()]
                for label, (ap, curve) in curves.items()
            ],
        }
        for name, curves in sets.items()
    ]


def _videos(results: Results, index: Mapping[str | None, int]) -> dict[str, list[Any]]:
    """Columns by name. One that has nothing to say is left out."""

    def packed(spans: Iterable[Span]) -> list[list[Any]]:
        return [[index[span.label], *span[1:]] for span in spans]

    rows, predictions, timelines = results.video_rows, results.predictions, results.timelines
    ids = [row["video_id"] for row in rows]
    columns: dict[str, list[Any]] = {
        "label": [row["label"] for row in rows],
        "first": [row.get("first_frame") or 0 for row in rows],
        "trajectories": [row["num_trajectories"] for row in rows],
        "note": [_note(row) for row in rows],
    }
    if predictions:
        own = defaultdict(list)
        for row in predictions.rows:
            own[row["video_id"]].append(row)
        tests = [own[video_id] for video_id in ids]
        columns["predicted"] = [
            [[index[row["predicted"]], int(predictions.is_wrong(row))] for row in some]
            for some in tests
        ]
        columns["cells"] = [
            [
                [index[true], index[given]]
                for row in some
                for true, given in predictions.cells_of(row)
            ]
            for some in tests
        ]
        # Of a video's tests, the least confident is shown.
        least: list[dict[str, Any]] = [
            min(some, key=lambda row: row["confidence"] or 0, default={}) for some in tests
        ]
        columns["confidence"] = [_rounded(row.get("confidence")) for row in least]
        columns["runnerUp"] = [row.get("runner_up") for row in least]
        if not any(columns["confidence"]):  # as in older runs, and after fusion
            columns["lead"] = [row.get("lead") for row in least]
        columns["note"] = [
            ", ".join(filter(None, [note, "unfamiliar" if row.get("is_unfamiliar") else ""]))
            for note, row in zip(columns["note"], least, strict=True)
        ]
    if timelines:
        columns["found"] = [packed(timelines.found.get(video_id, ())) for video_id in ids]
        columns["truth"] = [packed(timelines.true.get(video_id, ())) for video_id in ids]
        columns["count"] = [timelines.counts.get(video_id, 0) for video_id in ids]
    if results.detector and results.job == "train-detector":
        held_out = set(results.detector.validated_on)
        columns["role"] = ["held out" if video_id in held_out else "training" for video_id in ids]
    return {"id": ids, "frames": [row["num_frames"] for row in rows]} | {
        name: values for name, values in columns.items() if any(values)
    }


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)


def _note(row: Mapping[str, Any]) -> str:
    return _STATUS_NOTES.get(row["status"], row["status"].replace("_", " "))


def _training(model: DetectorModel) -> dict[str, Any]:
    levels, matrices = anchor_levels(model.settings.detector.input_size), []
    for level, counts in zip(levels, model.transitions, strict=True):
        anchors = set(map(tuple, cell_pairs(counts, level, model.settings.transitions).tolist()))
        entries = [[*entry, int(tuple(entry[:2]) in anchors)] for entry in counts.tolist()]
        matrices.append({"grid": level.grid, "counts": entries})
    return {
        "losses": [[step, round(loss, 4)] for step, loss in model.losses],
        "transitions": matrices,
    }

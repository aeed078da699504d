"""Classification figures, in percent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from motionbeam.metrics.average_precision import average_precision, best_first


def score_predictions(
    rows: Sequence[Mapping[str, Any]],
    labels: Mapping[str, Sequence[str]],
    classes: Sequence[str],
    is_pooled: bool = False,
) -> dict[str, Any]:
    """Means over splits, with each split's and each class's figures, from `predictions` rows.

    A prediction is right if it is any of its video_id's `labels`. A video with none counts as
    wrong, and is never retrieved for average precision.

    With `is_pooled`, the classes are scored over all the rows together. That is for folds that lack
    classes: in a fold of one class, any ranking would be perfect.
    """
    by_split = defaultdict(list)
    for row in rows:
        by_split[row["split"]].append(row)
    splits = [{"split": one, **score_rows(by_split[one], labels, classes)} for one in by_split]
    parts = [score_rows(rows, labels, classes)] if is_pooled else splits
    per_class = defaultdict(list)
    for part in parts:
        for label, figures in part["per_class"].items():
            per_class[label].append(figures)
    return {
        **_means(splits, ["accuracy"]),
        **_means(parts, ["class_mean_accuracy", "map"]),
        **calibration_error(rows, labels),
        **({"pooled": True} if is_pooled else {}),
        "classes": list(classes),
        "per_class": {
            label: _means(per_class[label], ("accuracy", "ap")) for label in sorted(per_class)
        },
        "splits": splits,
    }


def score_rows(
    rows: Sequence[Mapping[str, Any]], labels: Mapping[str, Sequence[str]], classes: Sequence[str]
) -> dict[str, Any]:
    """The figures of one set of test videos."""
    rows = [{**row, "labels": labels[row["video_id"]]} for row in rows]
    sizes = Counter(label for row in rows for label in row["labels"])
    correct = Counter(row["predicted"] for row in rows if row["predicted"] in row["labels"])
    scored = [row for row in rows if row["scores"] is not None]
    scores = np.array([row["scores"] for row in scored]).reshape(len(scored), len(classes))
    per_class = {}
    for label in sorted(sizes):
        is_member = np.array([label in row["labels"] for row in scored], bool)
        hits = is_member[best_first(scores[:, classes.index(label)])]
        per_class[label] = {
            "accuracy": 100 * correct[label] / sizes[label],
            "ap": 100 * average_precision(hits, sizes[label]),
        }
    return {
        "accuracy": 100 * correct.total() / len(rows),
        "class_mean_accuracy": fmean(figures["accuracy"] for figures in per_class.values()),
        "map": fmean(figures["ap"] for figures in per_class.values()),
        "num_test": len(rows),
        "num_correct": correct.total(),
        "num_without_label": sum(row["predicted"] is None for row in rows),
        "per_class": per_class,
    }


def calibration_error(
    rows: Sequence[Mapping[str, Any]], labels: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """The mean gap between confidence and accuracy, in ten equal bins of confidence."""
    gaps: dict[int, float] = defaultdict(float)
    rated = [row for row in rows if row.get("confidence") is not None]
    for row in rated:
        is_right = row["predicted"] in labels[row["video_id"]]
        gaps[min(9, int(10 * row["confidence"]))] += row["confidence"] - is_right
    return {"calibration_error": 100 * sum(map(abs, gaps.values())) / len(rated)} if rated else {}


def _means(figures: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, float]:
    return {name: fmean(one[name] for one in figures) for name in names}

"""Video-mAP, frame-mAP and video accuracy of action tubes. See docs/tube-evaluation.md."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from motionbeam.metrics.average_precision import Integration, average_precision, best_first
from motionbeam.metrics.tube_overlap import Overlaps, box_overlaps, in_gaps, tube_overlaps
from motionbeam.metrics.tube_sets import TubeSet, cut_to_spans, tube_sets, without_gaps
from motionbeam.schemas.errors import UsageError

Protocol = Literal["voc", "act"]

FRAME_THRESHOLD = 0.5
# Each video figure is the mean AP over its overlap thresholds.
VIDEO_THRESHOLDS = {
    "0.2": [0.2],
    "0.5": [0.5],
    "0.75": [0.75],
    "0.5:0.95": [percent / 100 for percent in range(50, 100, 5)],
}


@dataclass(frozen=True)
class _Rules:
    integration: Integration
    frame_plus_one: bool  # tube overlap has inclusive corners under both protocols
    tube_nms: float | None


_PROTOCOLS = {
    "voc": _Rules("envelope", frame_plus_one=False, tube_nms=None),
    "act": _Rules("trapezoid", frame_plus_one=True, tube_nms=0.3),
}


def evaluate_tubes(
    truth: pa.Table, tubes: pa.Table, protocol: Protocol = "voc", trimmed: bool = False
) -> dict[str, Any]:
    """Score detected `tubes` (TUBES or ANNOTATIONS) against `truth` (ANNOTATIONS), in percent.

    Every video of either table is scored: a tube in a video without truth is a false alarm. The
    result holds only plain values, ready for JSON. With `trimmed`, detections are first cut to the
    true tubes' spans, as if the videos had been trimmed to their actions.
    """
    if protocol not in _PROTOCOLS:
        raise UsageError(f"protocol is {protocol!r}, but must be {' or '.join(_PROTOCOLS)}")
    all_ids = pa.chunked_array(truth["video_id"].chunks + tubes["video_id"].chunks, pa.string())
    video_ids = all_ids.unique().sort()
    true_sets = tube_sets(truth, video_ids, need_scores=False)
    found_sets = tube_sets(tubes, video_ids, need_scores=True)
    if not true_sets:
        raise UsageError(
            "the truth has no tube in the videos being scored, so mAP is undefined; "
            "include a video with an annotated action"
        )
    if trimmed:
        cut = (cut_to_spans(found, true_sets.values()) for found in found_sets.values())
        found_sets = {label: own for label, own in zip(found_sets, cut, strict=True) if own}
    per_class = {
        label: _class_figures(true_sets[label], found_sets.get(label), _PROTOCOLS[protocol])
        for label in sorted(true_sets)
    }
    classes = per_class.values()
    return {
        "video_map": {
            name: fmean(figures["video_ap"][name] for figures in classes)
            for name in VIDEO_THRESHOLDS
        },
        "frame_map": fmean(figures["frame_ap"] for figures in classes),
        "video_accuracy": _video_accuracy(true_sets, found_sets, len(video_ids)),
        "per_class": per_class,
        "protocol": protocol,
        **({"trimmed": True} if trimmed else {}),
        "num_videos": len(video_ids),
        "num_true_tubes": sum(len(each.video) for each in true_sets.values()),
        "num_detected_tubes": sum(len(each.video) for each in found_sets.values()),
        "skipped_classes": sorted(found_sets.keys() - true_sets.keys()),
    }


def _class_figures(truth: TubeSet, found: TubeSet | None, rules: _Rules) -> dict[str, Any]:
    video_ap, frame_ap = dict.fromkeys(VIDEO_THRESHOLDS, 0.0), 0.0
    if found is not None:
        found = without_gaps(found)
        video_ap, frame_ap = _video_ap(truth, found, rules), _frame_ap(truth, found, rules)
    return {
        "video_ap": video_ap,
        "frame_ap": frame_ap,
        "num_true_tubes": len(truth.video),
        "num_detected_tubes": 0 if found is None else len(found.video),
    }


def _video_ap(truth: TubeSet, found: TubeSet, rules: _Rules) -> dict[str, float]:
    ranking = best_first(found.score)
    if rules.tube_nms is not None:
        ranking = _suppress(ranking, tube_overlaps(found, found, plus_one=True), rules.tube_nms)
    overlaps = tube_overlaps(found, truth, plus_one=True)

    def percent_at(threshold: float) -> float:
        hits = match_ranked(ranking, len(found.score), overlaps, threshold)
        return 100 * average_precision(hits, len(truth.video), rules.integration)

    return {name: fmean(map(percent_at, values)) for name, values in VIDEO_THRESHOLDS.items()}


def _frame_ap(truth: TubeSet, found: TubeSet, rules: _Rules) -> float:
    ranking = best_first(found.frame_score)
    overlaps = box_overlaps(found, truth, rules.frame_plus_one)
    hits = match_ranked(ranking, len(ranking), overlaps, FRAME_THRESHOLD)
    # Where the action goes on but nobody drew its box, a detection cannot be called false.
    counted = hits | ~in_gaps(found, truth)[ranking]
    return 100 * average_precision(hits[counted], len(truth.frame), rules.integration)


def match_ranked(
    ranking: np.ndarray, count: int, overlaps: Overlaps, threshold: float
) -> np.ndarray:
    """Whether each of `ranking`, a selection of `count` detections, finds a truth.

    In turn, each takes the most overlapping truth still free, if it reaches the threshold.
    """
    ranks = np.full(count, -1)
    ranks[ranking] = np.arange(len(ranking))
    usable = (overlaps.overlap >= threshold) & (ranks[overlaps.a] >= 0)
    ranks, truths = ranks[overlaps.a[usable]], overlaps.b[usable]
    order = np.lexsort((truths, -overlaps.overlap[usable], ranks))
    hits, taken = np.zeros(len(ranking), bool), set()
    for rank, truth in zip(ranks[order].tolist(), truths[order].tolist(), strict=True):
        if truth not in taken and not hits[rank]:
            hits[rank] = True
            taken.add(truth)
    return hits


def _suppress(ranking: np.ndarray, overlaps: Overlaps, threshold: float) -> np.ndarray:
    """`ranking` without the tubes that overlap a better, kept one by more than the threshold."""
    pairs = np.stack([overlaps.a, overlaps.b], axis=1)[overlaps.overlap > threshold]
    kept = np.ones(len(ranking), bool)
    for better, worse in sorted(np.sort(np.argsort(ranking)[pairs], axis=1).tolist()):
        if kept[better]:
            kept[worse] = False
    return ranking[kept]


def _video_accuracy(truth: dict[str, TubeSet], found: dict[str, TubeSet], num_videos: int) -> float:
    """Of the videos with an action, the percentage whose best tube has one of their classes."""
    best_scores, correct = np.full(num_videos, -np.inf), np.zeros(num_videos, bool)
    for label in sorted(found):
        scores = np.full(num_videos, -np.inf)
        np.maximum.at(scores, found[label].video, found[label].score)
        leading = np.flatnonzero(scores > best_scores)
        best_scores[leading] = scores[leading]
        correct[leading] = np.isin(leading, truth[label].video) if label in truth else False
    with_action = np.unique(np.concatenate([tubes.video for tubes in truth.values()]))
    return 100 * float(correct[with_action].mean())

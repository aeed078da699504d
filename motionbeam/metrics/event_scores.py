"""The measures of temporal action segmentation, in percent. docs/events.md defines them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from motionbeam.metrics.average_precision import average_precision, best_first
from motionbeam.schemas.events import Bout

OVERLAPS = (0.1, 0.25, 0.5)  # the last is also that of event_map


class Comparison(NamedTuple):
    """The `joined` bouts of one recording, or of one region of it, which lie within `frames`."""

    truth: Sequence[Bout]
    found: Sequence[Bout]
    frames: range


def score_events(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """Frames and bouts are counted over all recordings together, and `edit` is a mean over them."""
    num_right, frames = _count_frames(comparisons)
    frame_f1 = {label: _f1(*counts) for label, counts in frames.items() if counts.any()}
    num_true = Counter(bout.label for one in comparisons for bout in one.truth)
    scores, hits = defaultdict(list), defaultdict(list)
    for one in comparisons:
        for bout, own in zip(one.found, _hits(one), strict=True):
            scores[bout.label].append(bout.score)
            hits[bout.label].append(own)
    per_class, num_hits = {}, np.zeros(len(OVERLAPS))
    for label in sorted(num_true.keys() | scores.keys()):
        ranked = np.reshape(hits[label], (-1, len(OVERLAPS)))[best_first(np.array(scores[label]))]
        num_hits += ranked.sum(0)
        is_hit, count = ranked[:, -1].astype(bool), num_true[label]
        per_class[label] = {
            "num_true_bouts": count,
            "num_bouts": len(is_hit),
            "frame_f1": frame_f1[label],
            "segment_f1": _f1(is_hit.sum(), count, len(is_hit)),
            "ap": 100 * average_precision(is_hit, count) if count else None,
        }
    num_found = sum(len(one.found) for one in comparisons)
    precisions = [own["ap"] for own in per_class.values() if own["ap"] is not None]
    return {
        "frame_accuracy": 100 * num_right / max(1, sum(len(one.frames) for one in comparisons)),
        "frame_f1": _mean(frame_f1.values()),
        "edit": _mean(map(_edit_score, comparisons)),
        "segment_f1": {
            str(overlap): _f1(count, num_true.total(), num_found)
            for overlap, count in zip(OVERLAPS, num_hits, strict=True)
        },
        "event_map": _mean(precisions),
        "num_recordings": len(comparisons),
        "num_true_bouts": num_true.total(),
        "num_bouts": num_found,
        "per_class": per_class,
    }


def best_overlaps(truth: Sequence[Bout], found: Sequence[Bout]) -> list[tuple[float, Bout | None]]:
    """For each found bout, the true one of its label that it overlaps most, with their IoU."""
    by_label = defaultdict(list)
    for bout in truth:
        by_label[bout.label].append(bout)
    ends = {label: np.array([one[:2] for one in own]).T for label, own in by_label.items()}
    result: list[tuple[float, Bout | None]] = []
    for start, stop, label, _ in found:
        best, match = 0.0, None
        if label in ends:
            starts, stops = ends[label]
            for one in by_label[label][stops.searchsorted(start) : starts.searchsorted(stop)]:
                shared = min(stop, one.stop) - max(start, one.start)
                if (overlap := shared / (max(stop, one.stop) - min(start, one.start))) > best:
                    best, match = overlap, one
        result.append((best, match))
    return result


def _hits(one: Comparison) -> Iterable[list[bool]]:
    """For each found bout and each of OVERLAPS, whether it is the first to match its true one."""
    reached: dict[Bout | None, float] = defaultdict(float)
    for overlap, match in best_overlaps(one.truth, one.found):
        yield [reached[match] < least <= overlap for least in OVERLAPS]
        reached[match] = max(reached[match], overlap)


def _count_frames(comparisons: Sequence[Comparison]) -> tuple[int, dict[str | None, np.ndarray]]:
    """The frames whose labels are all right and, by label, the shared, true and found ones.

    Background is the label None.
    """
    num_right = 0
    counts: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(3, int))
    for truth, found, frames in comparisons:
        bouts = (*truth, *found)
        cuts = np.unique([frames.start, frames.stop, *(end for one in bouts for end in one[:2])])
        rows = {label: row for row, label in enumerate({None, *(one.label for one in bouts)})}
        true, given = is_active = np.zeros((2, len(rows), len(cuts) - 1), bool)
        for own, side in zip((truth, found), is_active, strict=True):
            for bout in own:
                side[rows[bout.label], slice(*cuts.searchsorted(bout[:2]))] = True
            side[rows[None]] = ~side.any(0)
        lengths = np.diff(cuts)
        num_right += int((true == given).all(0) @ lengths)
        for label, row in rows.items():
            counts[label] += np.array([true[row] & given[row], true[row], given[row]]) @ lengths
    return num_right, counts


def _edit_score(one: Comparison) -> float:
    """From the Levenshtein distance between the two sequences of labels."""
    codes = {bout.label: code for code, bout in enumerate(one.truth)}
    true = np.array([codes[bout.label] for bout in one.truth], int)
    distances = steps = np.arange(len(true) + 1)
    for bout in one.found:
        changed = np.minimum(
            distances[:-1] + (true != codes.get(bout.label, -1)), distances[1:] + 1
        )
        distances = np.minimum.accumulate(np.append(distances[0] + 1, changed) - steps) + steps
    return float(100 * (1 - distances[-1] / max(1, len(true), len(one.found))))


def _f1(num_shared: float, num_true: float, num_found: float) -> float:
    return float(200 * num_shared / max(1, num_true + num_found))


def _mean(values: Iterable[float]) -> float:
    """Summed in order of size, so that the order of a set cannot change the last digit."""
    ordered = sorted(values)
    return sum(ordered) / max(1, len(ordered))

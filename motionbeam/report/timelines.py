"""What the report shows of the tables that have a file for each video: `tubes` and `timeline`.

Files are read a few at a time, and only a bounded summary of them is kept.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from motionbeam.annotations.reading import rows_of
from motionbeam.metrics.average_precision import average_precision, best_first
from motionbeam.metrics.tube_map import match_ranked
from motionbeam.metrics.tube_overlap import tube_overlaps
from motionbeam.metrics.tube_sets import TubeSet, tube_sets, without_gaps
from motionbeam.report.curves import precision_curve
from motionbeam.report.mistakes import MAX_MISTAKES, FalseTube, Mistake
from motionbeam.report.spans import WINDOW_COLUMNS, Span, window_spans
from motionbeam.store import files, parquet

THRESHOLDS = (0.2, 0.5, 0.75)  # of overlap, for the curves
HIT_THRESHOLD = 0.5  # at which a timeline or a mistake calls a tube false
MIN_SHOWN_SCORE, MIN_MISTAKE_SCORE = 0.1, 0.3
_PAGE_SPANS, _VIDEO_SPANS = 150_000, (10, 500)  # the first is shared out within the second
_CHUNK = 64  # files


@dataclass
class Timelines:
    """Plain values, so that they can be cached as JSON."""

    found: dict[str, list[Span]] = field(default_factory=dict)  # by video_id
    true: dict[str, list[Span]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # of all spans found, shown or not
    # By overlap threshold and class: the average precision, and the curve.
    curves: dict[str, dict[str, tuple[float, list[float]]]] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> Self:
        for name in ("found", "true"):
            plain[name] = {key: [Span(*one) for one in own] for key, own in plain[name].items()}
        plain["mistakes"] = [
            Mistake(**one | {"tube": FalseTube(**one["tube"])}) for one in plain["mistakes"]
        ]
        return cls(**plain)


def summarise_windows(urls: Sequence[str]) -> Timelines:
    timelines, limit = Timelines(), _limit(len(urls))
    for chunk in _chunks(urls, WINDOW_COLUMNS):
        for rows in chunk.values():
            spans, video_id = window_spans(rows), rows["video_id"][0].as_py()
            timelines.counts[video_id] = len(spans)
            timelines.found[video_id] = sorted(spans, key=lambda one: one.first - one.last)[:limit]
    return timelines


def summarise_tubes(urls: Sequence[str], truth: pa.Table) -> Timelines:
    """`truth` has the ANNOTATIONS schema. Videos that it lacks are not scored."""
    timelines, limit = Timelines(), _limit(len(urls))
    annotated, num_true = truth["video_id"].unique(), Counter[str]()
    annotated_ids = annotated.to_pylist()
    for label, tubes in tube_sets(truth, annotated, need_scores=False).items():
        num_true[label] = len(tubes.video)
        for video, first, last in np.column_stack([tubes.video, tubes.start, tubes.end]).tolist():
            spans = timelines.true.setdefault(annotated_ids[video], [])
            spans += [Span(label, first, last)] * (len(spans) < limit)

    is_scored = set(annotated_ids).__contains__
    ranked = defaultdict(list)  # by class: each tube's video_id, score and hits
    false: dict[str, tuple[float, Mistake]] = {}  # each video's best false tube
    for chunk in _chunks(urls, None):
        file_of = {rows["video_id"][0].as_py(): name for name, rows in chunk.items()}
        video_ids, by_video = list(file_of), defaultdict(list)
        true_sets = tube_sets(rows_of(truth, video_ids), pa.array(video_ids), need_scores=False)
        found_sets = tube_sets(pa.concat_tables(chunk.values()), pa.array(video_ids), True)
        for label, tubes in found_sets.items():
            columns = tubes.video, tubes.start, tubes.end, tubes.score
            outcomes = _match(tubes, true_sets.get(label))
            for video, first, last, score, hits, overlap in zip(
                *(column.tolist() for column in (*columns, *outcomes)), strict=True
            ):
                video_id, is_hit = video_ids[video], None
                if is_scored(video_id):
                    ranked[label].append((video_id, score, hits))
                    is_hit = hits[THRESHOLDS.index(HIT_THRESHOLD)]
                by_video[video_id].append(Span(label, first, last, round(score, 2), is_hit))
                if is_hit is False and score >= false.get(video_id, [MIN_MISTAKE_SCORE])[0]:
                    tube = FalseTube(file_of[video_id], label, first, last, score)
                    false[video_id] = (score, _mistake(video_id, tube, overlap))
        for video_id, spans in by_video.items():
            best, *others = sorted(spans, key=lambda span: -(span.score or 0))
            shown = [best]
            shown += [one for one in others if one.is_hit or (one.score or 0) >= MIN_SHOWN_SCORE]
            shown.sort(key=lambda span: not span.is_hit)
            timelines.found[video_id], timelines.counts[video_id] = shown[:limit], len(spans)

    for label in sorted(num_true):
        rows = sorted(ranked[label], key=lambda row: row[0])  # ties fall as they do in the metrics
        hits = np.array([row[2] for row in rows], bool).reshape(-1, len(THRESHOLDS))
        hits = hits[best_first(np.array([row[1] for row in rows]))]
        for threshold, own in zip(THRESHOLDS, hits.T, strict=True):
            timelines.curves.setdefault(str(threshold), {})[label] = (
                100 * average_precision(own, num_true[label]),
                precision_curve(own, num_true[label]).round(1).tolist(),
            )
    worst = sorted(false.values(), key=lambda one: (-one[0], one[1].video_id))
    timelines.mistakes = [mistake for _, mistake in worst[:MAX_MISTAKES]]
    return timelines


def _match(found: TubeSet, truth: TubeSet | None) -> tuple[np.ndarray, np.ndarray]:
    """Whether each tube is a hit at each of THRESHOLDS, and its best overlap with a true one."""
    count = len(found.score)
    hits, best = np.zeros((count, len(THRESHOLDS)), bool), np.zeros(count)
    if truth is not None:
        overlaps = tube_overlaps(without_gaps(found), truth, plus_one=True)
        np.maximum.at(best, overlaps.a, overlaps.overlap)
        ranking = best_first(found.score)
        for column, threshold in enumerate(THRESHOLDS):
            hits[ranking, column] = match_ranked(ranking, count, overlaps, threshold)
    return hits, best


def _mistake(video_id: str, tube: FalseTube, overlap: float) -> Mistake:
    if overlap >= HIT_THRESHOLD:
        cause = "a better tube took the same truth"
    elif overlap:
        cause = f"overlaps the truth by only {overlap:.2f}"
    else:
        cause = "overlaps no true box of its class"
    verdict = f"{tube.label}, scored {tube.score:.2f}"
    return Mistake(video_id, verdict, f"Frames {tube.first}–{tube.last}; {cause}", tube)


def _limit(num_videos: int) -> int:
    return int(np.clip(_PAGE_SPANS // max(1, num_videos), *_VIDEO_SPANS))


def _chunks(urls: Sequence[str], columns: Sequence[str] | None) -> Iterator[dict[str, pa.Table]]:
    """The files that have rows, by name."""
    for start in range(0, len(urls), _CHUNK):
        some = list(urls[start : start + _CHUNK])
        tables = files.in_parallel(partial(parquet.read_table, columns=columns), some)
        pairs = zip(map(posixpath.basename, some), tables, strict=True)
        if chunk := {name: rows for name, rows in pairs if len(rows)}:
            yield chunk

"""Labelled stretches of a video, as timelines show them."""

import itertools
from typing import NamedTuple

import pyarrow as pa

WINDOW_COLUMNS = ("video_id", "start_frame", "end_frame", "predicted")


class Span(NamedTuple):
    label: str
    first: int
    last: int  # inclusive
    score: float | None = None
    is_hit: bool | None = None  # whether a tube matches a true one; None if there is no truth


class Strip(NamedTuple):
    """One band of a drawing's timeline."""

    title: str
    spans: list[Span]
    crop: tuple[int, ...] | None = None  # of its region


def window_spans(windows: pa.Table) -> list[Span]:
    """One video's rows of `timeline`, with each frame labelled by the window centred nearest."""
    starts, ends, labels = (windows[name].to_pylist() for name in WINDOW_COLUMNS[1:])
    if not starts:
        return []
    centres = [(start + end) / 2 for start, end in zip(starts, ends, strict=True)]
    edges = [starts[0], *(int((a + b) / 2) + 1 for a, b in itertools.pairwise(centres))]
    edges.append(ends[-1] + 1)
    spans = []
    for label, run in itertools.groupby(range(len(labels)), labels.__getitem__):
        rows = list(run)
        if label is not None:
            spans.append(Span(label, edges[rows[0]], edges[rows[-1] + 1] - 1))
    return spans

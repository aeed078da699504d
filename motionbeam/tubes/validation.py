"""Holding out groups of training videos, and scoring a detector on them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam.datasets.leaks import Content, content_of, sharing_frames
from motionbeam.metrics.tube_map import evaluate_tubes
from motionbeam.schemas.records import InspectedVideo
from motionbeam.schemas.tables import TUBES
from motionbeam.tubes.events import VideoEnd, VideoStep, VideoTubes, link_videos
from motionbeam.tubes.model import DetectorModel
from motionbeam.tubes.tracks import AnnotatedVideo

USUAL_TRIM_RATIO = 0.3  # for a model with nothing held out
_TRIM_RATIOS = (USUAL_TRIM_RATIO, 0.2, 0.5)


def hold_out(
    clips: Sequence[AnnotatedVideo], groups: Mapping[str, str], share: float, seed: int
) -> set[str]:
    """The video_ids of whole groups that hold about `share` of each class's videos.

    Every class keeps most of its videos for training, so a small set may hold out none.
    """
    members = defaultdict(list)
    labels: dict[str, Counter[int]] = defaultdict(Counter)
    for clip in clips:
        group = groups[clip.video.video_id]
        members[group].append(clip.video.video_id)
        labels[group].update({track.label for track in clip.tracks} or {0})
    total: Counter[int] = sum(labels.values(), Counter())
    held: Counter[int] = Counter()
    chosen = []
    names = sorted(members)
    for group in (names[index] for index in np.random.default_rng(seed).permutation(len(names))):
        after = held + labels[group]
        is_wanted = any(held[label] < share * total[label] for label in labels[group])
        if is_wanted and all(2 * after[label] <= total[label] for label in labels[group]):
            held = after
            chosen += members[group]
    return set(chosen) if held.keys() - {0} else set()


def unseen_groups(
    held_out: set[str],
    sources: Sequence[InspectedVideo],
    groups: Mapping[str, str],
    inherited: Sequence[Content],
) -> set[str]:
    """`held_out` without the groups that share a frame with training or with `inherited`."""
    while True:
        trained = [content_of(one) for one in sources if one.video.video_id not in held_out]
        seen = held_out & sharing_frames([*trained, *inherited], sources)
        if not seen:
            return held_out
        spoilt = {groups[video_id] for video_id in seen}
        held_out = {video_id for video_id in held_out if groups[video_id] not in spoilt}


def score_events(truth: pa.Table, events: Iterable[VideoTubes | VideoEnd]) -> dict[str, Any]:
    tables = [event.table for event in events if isinstance(event, VideoTubes)]
    return evaluate_tubes(truth, pa.concat_tables([TUBES.empty_table(), *tables]))


def choose_trimming(
    model: DetectorModel, truth: pa.Table, steps: Sequence[VideoStep | VideoEnd]
) -> DetectorModel:
    """The model with its best trim_ratio, and with trimming on if that raises its mean figure."""

    def score(candidate: DetectorModel, trim: bool) -> dict[str, Any]:
        linking = candidate.linking(model.settings.linking)
        return score_events(truth, link_videos(steps, model.classes, linking, trim))

    # A model that was trained without a ratio goes on trimming as it always has.
    ratios = _TRIM_RATIOS if model.trim_ratio else [None]
    candidates = [replace(model, trim_ratio=ratio) for ratio in ratios]
    best, trimmed = max(
        ((candidate, score(candidate, True)) for candidate in candidates),
        key=lambda scored: _mean_map(scored[1]),
    )
    untrimmed = score(model, False)
    return replace(
        best,
        validation={"trimmed": trimmed, "untrimmed": untrimmed},
        trim=_mean_map(trimmed) > _mean_map(untrimmed),
    )


def _mean_map(figures: dict[str, Any]) -> float:
    return fmean([*figures["video_map"].values(), figures["frame_map"]])

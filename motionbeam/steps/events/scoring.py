"""End a job on long recordings: score its events, and sum up its bouts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam.datasets.clip_sources import is_source_column
from motionbeam.datasets.leaks import Content, sharing_frames
from motionbeam.inputs.user_tables import column_name
from motionbeam.metrics.event_scores import Comparison, score_events
from motionbeam.schemas.events import Bout, require_within
from motionbeam.schemas.records import InspectedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import BOUTS, CROP_COLUMNS, FORMAT_VERSION
from motionbeam.steps.events.finding import SegmentedVideo, bouts_in, events_table
from motionbeam.steps.events.recordings import Folds, with_folds
from motionbeam.steps.events.training import labels_of
from motionbeam.store import files, parquet
from motionbeam.store.run_folder import RunFolder

_MAX_RATE_RATIO = 1.6  # whole strides leave up to 1.5 between a rate and its target

Found = Mapping[str, Mapping[str | None, list[Bout]]]  # by video_id and region


@dataclass(frozen=True)
class EventScorer:
    settings: Settings
    classes: Sequence[str]
    # For `predict`, what its model has learnt from. None for `recognize`, which makes folds.
    trained_on: Sequence[Content] | None = field(default=None, repr=False)

    def divide(self, sources: Sequence[InspectedVideo]) -> tuple[Sequence[InspectedVideo], Folds]:
        """Check the logs against the recordings, and give those any roles."""
        for one in sources:
            if one.num_frames and not one.damage:
                require_within(one.video.events or (), one.clock, one.num_frames, one.video_id)
        if self.trained_on is None and sources:
            return with_folds(sources, self.settings)
        return sources, Folds(
            tested=[one.video_id for one in sources if one.video.events is not None]
        )

    def write_scores(
        self, run: RunFolder, divisions: Sequence[Folds], videos: Sequence[SegmentedVideo]
    ) -> list[str]:
        """Write `bouts`, and any `true_events` and metrics.json. Return notes for the user."""
        [folds] = divisions
        videos = sorted(videos, key=lambda video: video.video_id)
        sources = [video.source for video in videos]
        tables = files.in_parallel(parquet.read_table, [video.file for video in videos])
        found = dict(zip((one.video_id for one in videos), map(bouts_in, tables), strict=True))
        groups = {one.video_id: self._group(one, folds) for one in sources}
        logged = [source for source in sources if source.video.events is not None]
        seen = sharing_frames(self.trained_on or (), logged)
        reasons = {
            "Not scored, as the model was trained on them": seen,
            "Not scored, as they could not be tracked": set(folds.tested) - found.keys(),
            "Far from the frame rate that the model has learnt": self._at_other_rates(sources),
        }
        warnings = list(folds.warnings) + [
            f"{reason}: {len(some):,} of the recordings, such as {min(some)}."
            for reason, some in reasons.items()
            if some
        ]
        metrics: dict[str, Any] | None = None
        if scored := [source for source in logged if source.video_id not in seen]:
            metrics = {"format_version": FORMAT_VERSION, "classes": self.classes}
            metrics |= _score(scored, found) | ({"warnings": warnings} if warnings else {})
            if folds.description:
                metrics["grouping"] = folds.description
                metrics["folds"] = list(_fold_scores(scored, found, groups))
        run.withdraw("predictions")
        run.write_settings(self.settings)
        if logged:
            truths = (events_table(one, one.true_bouts, has_scores=False) for one in logged)
            run.write_table("true_events", pa.concat_tables(truths))
        rows = [
            row | {"group": groups[one.video_id]}
            for one in sources
            for row in self._bout_rows(one, found[one.video_id])
        ]
        run.write_table("bouts", pa.Table.from_pylist(rows, BOUTS))
        run.write_document("metrics.json", files.to_json(metrics) if metrics else None)
        return warnings

    def _at_other_rates(self, sources: Sequence[InspectedVideo]) -> set[str]:
        if self.trained_on is None or not (rate := self.settings.video.fps):
            return set()
        ratios = {one.video_id: one.info.fps / one.clock.stride(rate) / rate for one in sources}
        return {name for name, ratio in ratios.items() if max(ratio, 1 / ratio) > _MAX_RATE_RATIO}

    def _group(self, source: InspectedVideo, folds: Folds) -> str | None:
        columns, chosen = source.video.columns, column_name(self.settings.folds.group_by or "group")
        cells = map(columns.get, [chosen, *filter(is_source_column, columns)])
        return next(filter(None, cells), folds.groups.get(source.video_id))

    def _bout_rows(
        self, source: InspectedVideo, found: Mapping[str | None, list[Bout]]
    ) -> Iterator[dict[str, Any]]:
        is_logged = source.video.events is not None
        labels = sorted({*self.classes, *labels_of(source)})
        start, end = source.clock.seconds(np.array([source.frames.start, source.frames.stop]))
        own = {"video_id": source.video_id, "start_seconds": start, "end_seconds": end}
        crops: dict[str | None, Sequence[int]] = dict(source.video.regions)
        for region, truth in source.true_bouts.items():
            for label in labels:
                row = own | {"region": region, "label": label}
                row |= dict(zip(CROP_COLUMNS, crops.get(region, ()), strict=False))
                true = _statistics(truth, label, source) if is_logged else {}
                row |= {f"true_{name}": value for name, value in true.items()}
                yield row | _statistics(found[region], label, source)


def _score(sources: Sequence[InspectedVideo], found: Found) -> dict[str, Any]:
    return score_events(
        [
            Comparison(truth, found[one.video_id][region], one.frames)
            for one in sources
            for region, truth in one.true_bouts.items()
        ]
    )


def _fold_scores(
    sources: Sequence[InspectedVideo], found: Found, groups: Mapping[str, str | None]
) -> Iterator[dict[str, Any]]:
    for split in sorted(filter(None, set(map(_test_split, sources)))):
        own = [one for one in sources if _test_split(one) == split]
        figures = {name: value for name, value in _score(own, found).items() if name != "per_class"}
        names = sorted({groups[one.video_id] or one.video_id for one in own})
        yield {"fold": split, "groups": names, **figures}


def _test_split(source: InspectedVideo) -> int | None:
    return next((split for split, role in source.video.roles if role == "test"), None)


def _statistics(bouts: Sequence[Bout], label: str, source: InspectedVideo) -> dict[str, Any]:
    clock = source.clock
    times = [clock.seconds(np.array(bout[:2])).tolist() for bout in bouts if bout.label == label]
    total = sum(stop - start for start, stop in times)
    return {
        "num_bouts": len(times),
        "total_seconds": total,
        "mean_seconds": total / len(times) if times else None,
        "latency_seconds": times[0][0] - clock.seconds(source.frames.start) if times else None,
    }

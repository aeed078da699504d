"""The report's headline figures and small tables."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow.compute as pc

from motionbeam.report.results import Results
from motionbeam.schemas.locations import redact
from motionbeam.schemas.measures import BREAKDOWNS, MEASURES, event_measures
from motionbeam.schemas.settings import Settings


class Figure(NamedTuple):
    name: str
    value: str
    unit: str = ""


class Breakdown(NamedTuple):
    heading: str
    measures: list[str]
    rows: list[tuple[str, list[float]]]  # a name, and its measures


def tube_scores(metrics: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Those of `detect`, or of `train-detector` on its held-out videos."""
    return metrics if "video_map" in metrics else metrics.get("validation")


def headline(results: Results) -> tuple[list[Figure], str]:
    """The scores, the first of them foremost, and a sentence on what they were measured on."""
    metrics = results.metrics
    if "accuracy" in metrics:
        order = sorted(MEASURES, key=lambda key: key != metrics.get("measure"))
        figures = [Figure(MEASURES[key], f"{metrics[key]:.1f}", "%") for key in order]
        basis = (
            f"Means over {metrics['grouping']}."
            if results.job == "recognize"
            else f"On the new videos with a known class: {metrics['num_test']:,}."
        )
        return figures, " ".join([basis, *metrics.get("warnings", ())])
    if "frame_accuracy" in metrics:
        basis = f"held out in {metrics['grouping']}" if "grouping" in metrics else "scored"
        recordings, bouts = metrics["num_recordings"], metrics["num_true_bouts"]
        basis = f"On {recordings:,} recordings {basis}, with {bouts:,} true bouts."
        figures = [Figure(name, f"{one:.1f}", "%") for name, one in event_measures(metrics).items()]
        return figures, " ".join([basis, *metrics.get("warnings", ())])
    if scores := tube_scores(metrics):
        named = {f"Video-mAP @{name}": value for name, value in scores["video_map"].items()}
        named |= {"Frame-mAP": scores["frame_map"], "Video accuracy": scores["video_accuracy"]}
        which = "annotated" if scores is metrics else "held-out training"
        return (
            [Figure(name, f"{value:.1f}", "%") for name, value in named.items()],
            f"On {scores['num_videos']:,} {which} videos, with {scores['num_true_tubes']:,} true "
            "tubes.",
        )
    return [], ""


def counts(results: Results) -> Iterator[Figure]:
    videos = results.videos
    yield Figure("Videos", f"{len(results.video_rows):,}")
    yield Figure("Frames", f"{pc.sum(videos['num_frames']).as_py() or 0:,}")
    if (total := pc.sum(videos["num_trajectories"]).as_py()) is not None:
        yield Figure("Trajectories", f"{total:,}")
    if results.events:
        yield Figure("Events", f"{results.events.num_events:,}")
    if results.job == "detect" and results.timelines:
        yield Figure("Tubes", f"{sum(results.timelines.counts.values()):,}")
    if results.detector and results.job == "train-detector":
        yield Figure("Held out", f"{len(results.detector.validated_on):,}")
    if results.num_damaged:
        yield Figure("Damaged", f"{results.num_damaged:,}")
    yield Figure("Failed", f"{results.num_failed:,}")


def breakdowns(metrics: Mapping[str, Any]) -> Iterator[Breakdown]:
    splits = metrics.get("splits", [])
    by_split = {f"{one['split']} ({one['num_test']:,} videos)": one for one in splits}
    parts = {"Split": by_split} | {name: metrics.get(key) for key, name in BREAKDOWNS.items()}
    for heading, rows in parts.items():
        if rows and len(rows) > 1:
            values = [(name, [own[key] for key in MEASURES]) for name, own in rows.items()]
            yield Breakdown(heading, list(MEASURES.values()), values)
    if folds := metrics.get("folds"):
        titles = ["Frame accuracy", "Edit", "F1@0.5"]
        named = ((", ".join(one["groups"])[:80], event_measures(one)) for one in folds)
        yield Breakdown(
            "Left out", titles, [(name, [own[one] for one in titles]) for name, own in named]
        )


def changed_settings(settings: Settings) -> dict[str, str]:
    """The settings that differ from the defaults, by dotted name."""

    def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            is_group = isinstance(value, Mapping)
            yield from flat(value, f"{prefix}{name}.") if is_group else [(prefix + name, value)]

    defaults = dict(flat(Settings().to_dict()))
    return {
        name: redact(_shown(value))
        for name, value in flat(settings.to_dict())
        if value != defaults.get(name)
    }


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"

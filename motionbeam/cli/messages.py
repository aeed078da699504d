"""What commands print when they end. Names and labels are printed as plain text."""

import datetime
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from motionbeam.schemas.measures import BREAKDOWNS, MEASURES, event_measures

if TYPE_CHECKING:
    import pyarrow as pa

    from motionbeam.results.job_result import JobResult
    from motionbeam.results.status import RunStatus

MAX_LISTED = 10
_NO_TRAJECTORIES = {
    "still": "nothing moves in it, or only the camera",
    "too_short": "it is shorter than a track",
    "too_small": "its frames are smaller than a patch",
}


def say(text: str = "") -> None:
    """Print, with control characters in users' names made harmless to a terminal."""
    print(
        "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    )


def print_result(result: "JobResult") -> None:
    videos = result.videos.to_pylist()
    counts = [
        count(len(videos), "video"),
        count(sum(row["num_frames"] for row in videos), "frame"),
    ]
    if any(row["num_trajectories"] is not None for row in videos):
        counts.append(f"{sum(row['num_trajectories'] for row in videos):,} trajectories")
    reused = f" ({result.num_reused:,} already done)" if result.num_reused else ""
    say(f"{counts[0]}{reused}, {', '.join(counts[1:])}")
    _print_list(
        "No trajectories",
        "videos",
        [
            f"{row['video_id']}: {_NO_TRAJECTORIES[row['status']]}"
            for row in videos
            if row["status"] in _NO_TRAJECTORIES
        ],
    )
    errors = result.errors.to_pylist()
    for heading, is_damage in (
        ("Damaged, and used as far as they can be read", True),
        ("Failed", False),
    ):
        chosen = [row for row in errors if (row["stage"] == "decode") == is_damage]
        _print_list(heading, "errors", [f"{row['video_id']}: {row['reason']}" for row in chosen])
    for note in result.notes:
        say(note)
    metrics = result.metrics or {}
    if result.bouts is not None:
        _print_bouts(result.bouts)
        if metrics:
            print_event_scores(metrics)
    elif "splits" in metrics:
        _print_accuracy(metrics)
    elif "video_map" in metrics:
        print_tube_scores(metrics)
    elif metrics.get("validation"):
        trimming = "on" if metrics["trimming"] else "off"
        say(f"On the held-out videos ({metrics['grouping']}), with trimming {trimming}:")
        print_tube_scores(metrics["validation"])
    elif result.predictions is not None:
        _print_list("Labels", "predictions", list(map(_label, result.predictions.to_pylist())), 50)
        if metrics:
            basis = f"{_count_right(metrics)}, among the new videos with a known class"
            _print_measures(metrics, f" ({basis})")
    say(f"Results are in {result.run}")
    if result.report:
        say(f"To see them, open {result.report}")


def _label(row: Mapping[str, Any]) -> str:
    label = row["predicted"] or ("(unfamiliar)" if row["scores"] else "(no label)")
    sure = "" if row["confidence"] is None else f" ({row['confidence']:.0%})"
    return f"{row['video_id']}: {label}{sure}"


def print_event_scores(figures: Mapping[str, Any]) -> None:
    basis = f"held out in {figures['grouping']}" if "grouping" in figures else "scored"
    say(
        f"{count(figures['num_bouts'], 'bout')} found and {figures['num_true_bouts']:,} true, in "
        f"{count(figures['num_recordings'], 'recording')} {basis}"
    )
    say("  ".join(f"{name} {value:.1f}" for name, value in event_measures(figures).items()))


def _print_bouts(bouts: "pa.Table") -> None:
    from motionbeam.metrics.bout_summaries import TITLES, summarise_bouts

    def cell(row: Mapping[str, Any], name: str) -> str:
        values = [row[name], row[f"true_{name}"]][: 1 + (row["true_num_bouts"] is not None)]
        form = "," if name == "num_bouts" else ",.1f"
        return " / ".join("-" if value is None else format(value, form) for value in values)

    sides = ", found / true" * (bouts["true_num_bouts"].null_count < len(bouts))
    for kind, rows in summarise_bouts(bouts).items():
        shown = rows[: 5 * MAX_LISTED if kind == "class" else 2 * MAX_LISTED]
        lines = [["", "", *TITLES.values()]]
        lines += [[row["name"], row["label"], *(cell(row, one) for one in TITLES)] for row in shown]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        say(f"By {kind}{sides}:")
        for line in lines:
            names, numbers = map(str.ljust, line[:2], widths), map(str.rjust, line[2:], widths[2:])
            say("  ".join(["", *filter(None, names), *numbers]))
        if len(rows) > len(shown):
            say(f"  and {len(rows) - len(shown):,} more, in the report")


def print_tube_scores(figures: Mapping[str, Any]) -> None:
    at_thresholds = "  ".join(
        f"@{name} {value:.1f}" for name, value in figures["video_map"].items()
    )
    say(f"Video-mAP  {at_thresholds}")
    say(f"Frame-mAP  {figures['frame_map']:.1f}")
    say(f"Video accuracy {figures['video_accuracy']:.1f}% of {figures['num_videos']:,}")
    if unscored := figures.get("unannotated_videos"):
        say(f"Not annotated, so not scored: {count(len(unscored), 'video')}, such as {unscored[0]}")
    for key, verdict in (
        ("missed_videos", "Annotated but with no detection, so counted as missed"),
        ("false_alarm_videos", "Not in the truth, so counted as false alarms"),
    ):
        if names := figures.get(key):
            say(f"{verdict}: {count(len(names), 'video')}, such as {', '.join(names[:3])}")
    if figures["skipped_classes"]:
        say(f"Classes with no true tube, left out: {', '.join(figures['skipped_classes'])}")


def print_status(status: "RunStatus") -> None:
    unfinished = any(stage.done < stage.total for stage in status.stages)
    idle = (
        "The last job stopped early; run it again to resume."
        if unfinished
        else "No job is running."
    )
    say("A job is running." if status.is_running else idle)
    for stage in status.stages:
        parts = [f"{stage.title}: {stage.done - len(stage.failed):,} of {stage.total:,} done"]
        if stage.failed:
            parts.append(f"{len(stage.failed):,} failed")
        if stage.per_second:
            parts.append(f"{60 * stage.per_second:,.1f} a minute")
        if stage.seconds_left is not None:
            parts.append(f"{datetime.timedelta(seconds=round(stage.seconds_left))} left")
        say(", ".join(parts))
        for name in sorted(stage.running)[: 5 * MAX_LISTED]:
            say(f"  running: {name}")
        for name, reason in sorted(stage.failed.items())[: 5 * MAX_LISTED]:
            say(f"  failed: {name}: {reason}")


def _print_accuracy(metrics: Mapping[str, Any]) -> None:
    measure = metrics["measure"]
    for split in metrics["splits"]:
        say(f"Split {split['split']}: {split[measure]:.1f}% ({_count_right(split)})")
    _print_measures(metrics, f", the mean over {metrics['grouping']}")
    for section, heading in BREAKDOWNS.items():
        if parts := metrics.get(section):
            figures = (f"{name} {one[measure]:.1f}" for name, one in parts.items())
            say(f"{heading}: {', '.join(figures)}")


def _print_measures(metrics: Mapping[str, Any], basis: str) -> None:
    figures = {key: f"{name}: {metrics[key]:.1f}%" for key, name in MEASURES.items()}
    say(figures.pop(metrics["measure"]) + basis)
    say("  ".join(figures.values()))


def _count_right(figures: Mapping[str, Any]) -> str:
    counts = f"{figures['num_correct']} of {figures['num_test']} right"
    if figures["num_without_label"]:
        counts += f", {figures['num_without_label']} without a label"
    return counts


def _print_list(heading: str, table: str, lines: Sequence[str], limit: int = MAX_LISTED) -> None:
    if lines:
        say(f"{heading} ({len(lines):,}):")
    for line in lines[:limit]:
        say(f"  {line}")
    if len(lines) > limit:
        say(f"  and {len(lines) - limit:,} more, in the {table} table")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

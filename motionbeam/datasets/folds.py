"""Cross-validation folds that keep the clips of one source together."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from motionbeam.datasets.clip_sources import Sources, column_sources, find_sources, source_key
from motionbeam.datasets.splits import check_classes, require_labels
from motionbeam.inputs.user_tables import column_name
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Split, Video
from motionbeam.schemas.settings import MAX_FOLDS

USUAL_FOLDS = 5
MAX_NAMED = 10  # classes in notes, and folds in each


@dataclass(frozen=True)
class Grouping:
    """Which videos must stay on one side of a split."""

    groups: dict[str, str]  # video_id to the first video_id of its group
    description: str  # such as "25 groups by _gNN_ in the names"
    notes: Sequence[str] = ()


def group_videos(
    videos: Sequence[Video],
    group_by: str | None = None,
    same_content: Mapping[str, str] | None = None,
) -> Grouping:
    """Group by a manifest column or a regex on video_ids; by default, by what the input shows.

    Ranges of one file always share a group, as do videos with one digest in `same_content`.
    """
    sources, rule, notes = _chosen_sources(videos, group_by) if group_by else find_sources(videos)
    leaders = {video.video_id: video.video_id for video in videos}
    _merge(leaders, sources)
    if _merge(leaders, {video.video_id: video.uri for video in videos}) and sources:
        rule += ", with each file's ranges together"
    if _merge(
        leaders, {key: value for key, value in (same_content or {}).items() if key in leaders}
    ):
        rule += ", with identical files together"
    groups = {video_id: _leader(leaders, video_id) for video_id in leaders}
    count = len(set(groups.values()))
    return Grouping(groups, f"{count} group{'' if count == 1 else 's'} by {rule}", notes)


def make_folds(
    videos: Sequence[Video], grouping: Grouping, count: int | Literal["groups"] | None, seed: int
) -> list[Split]:
    """Stratified folds that test each video once, and at most one for each group."""
    labels = {video.video_id: video.labels for video in videos}
    require_labels(labels)
    class_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for video_id, classes in sorted(labels.items()):
        class_counts[grouping.groups[video_id]].update(classes)
    num_groups = Counter(label for counts in class_counts.values() for label in counts)
    rarest, fewest = num_groups.most_common()[-1]
    if fewest < 2:
        raise UsageError(
            f"all videos of class '{rarest}' are in one group ({grouping.description}), so it "
            "cannot be both trained and tested; add videos from another source, or change "
            "--group-by"
        )
    # By default, there are no more folds than some class can be tested in.
    wanted = len(class_counts) if count == "groups" else count
    num_folds = min(wanted or min(USUAL_FOLDS, max(num_groups.values())), len(class_counts))
    if num_folds > MAX_FOLDS:
        raise UsageError(
            f"a fold for each of {grouping.description} is over the limit of {MAX_FOLDS:,}; "
            "set folds.count to a number, or change --group-by"
        )
    folds = assign_folds(class_counts, num_folds, seed)
    fold_of = {video_id: folds[grouping.groups[video_id]] for video_id in sorted(labels)}
    splits = [
        Split(
            fold + 1,
            train=tuple(video_id for video_id, own in fold_of.items() if own != fold),
            test=tuple(video_id for video_id, own in fold_of.items() if own == fold),
        )
        for fold in range(num_folds)
    ]
    check_classes(splits, videos)
    return splits


def untested_classes(folds: Sequence[Split], videos: Sequence[Video]) -> list[str]:
    """Notes that say which folds have no test video of which class."""
    labels = {video.video_id: video.labels for video in videos}
    tested = {fold.number: {one for name in fold.test for one in labels[name]} for fold in folds}
    notes = []
    for label in sorted(set().union(*tested.values())):
        if lacking := [str(number) for number, classes in tested.items() if label not in classes]:
            notes.append(
                f"Class '{label}' is in too few groups to be tested in every fold: it has no test "
                f"video in fold{'s' * (len(lacking) > 1)} {', '.join(lacking[:MAX_NAMED])}"
                f"{f' and {len(lacking) - MAX_NAMED} more' * (len(lacking) > MAX_NAMED)}."
            )
    if len(notes) > MAX_NAMED:
        notes[MAX_NAMED:] = [f"The same holds for {len(notes) - MAX_NAMED:,} more of the classes."]
    return notes


def assign_folds(
    class_counts: dict[str, Counter[str]], num_folds: int, seed: int
) -> dict[str, int]:
    """Give each group, largest first, to the fold with the least of its classes.

    scikit-learn's StratifiedGroupKFold is similar, but may put all of a rare class in one fold.
    """
    class_sizes: Counter[str] = Counter()
    for counts in class_counts.values():
        class_sizes.update(counts)
    groups = list(class_counts)
    np.random.default_rng(seed).shuffle(groups)
    groups.sort(key=lambda group: -class_counts[group].total())
    held: list[Counter[str]] = [Counter() for _ in range(num_folds)]
    sizes = [0] * num_folds
    folds = {}
    for group in groups:
        counts = class_counts[group]
        costs = [
            (
                sum(fold[label] + count == class_sizes[label] for label, count in counts.items()),
                sum(
                    fold[label] * count / class_sizes[label] ** 2 for label, count in counts.items()
                ),
                size,
            )
            for fold, size in zip(held, sizes, strict=True)
        ]
        folds[group] = best = costs.index(min(costs))
        held[best].update(counts)
        sizes[best] += counts.total()
    return folds


def _chosen_sources(videos: Sequence[Video], group_by: str) -> Sources:
    columns = list(videos[0].columns)
    if (name := column_name(group_by)) in columns:
        sources, rule = column_sources(videos, name), f"the manifest's {name} column"
        problem, fix = "is blank for", "fill in that column"
    else:
        sources, rule = _search(videos, group_by), f"'{group_by}' in the names"
        problem = "does not match"
        fix = r"give a regular expression that finds the source in every name, such as 'cam(\d+)'"
        fix += f", or a column: {', '.join(columns)}" if columns else ""
    for video in videos:
        if video.video_id not in sources:
            raise UsageError(f"--group-by '{group_by}' {problem} '{video.video_id}'; {fix}")
    return Sources(sources, rule)


def _search(videos: Sequence[Video], pattern: str) -> dict[str, str]:
    """What the pattern's groups, or else all of it, match in each video_id."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"--group-by '{pattern}' is not a manifest column or a regular expression ({error}); "
            r"write one like 'cam(\d+)'"
        ) from None
    matches = {video.video_id: regex.search(video.video_id) for video in videos}
    return {
        key: source_key("/".join(match.groups("")) or match[0])
        for key, match in matches.items()
        if match
    }


def _merge(leaders: dict[str, str], keys: Mapping[str, str]) -> bool:
    """Join the groups of videos that share a key (union-find), and say whether any were apart."""
    first_with_key: dict[str, str] = {}
    joined = False
    for video_id, key in keys.items():
        other = first_with_key.setdefault(key, video_id)
        first, second = sorted((_leader(leaders, video_id), _leader(leaders, other)))
        leaders[second] = first
        joined |= first != second
    return joined


def _leader(leaders: dict[str, str], video_id: str) -> str:
    while leaders[video_id] != video_id:
        leaders[video_id] = leaders[leaders[video_id]]
        video_id = leaders[video_id]
    return video_id

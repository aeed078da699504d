"""Cross-validate inside a training set, for what its SVMs cannot learn from their own margins.

The result's arrays are named `moving.NAME`, and with appearance also `still.NAME` for the SVMs that
judge still videos by looks. Each has its `scale` of the appearance channel and, if any videos
could be held out, its `sharpness`. A model's also has the fields of a Familiarity.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from motionbeam.classify import held_out
from motionbeam.classify.familiarity import fit_familiarity
from motionbeam.classify.kernels import chi_squared_rates, combine, compare
from motionbeam.classify.svm import membership
from motionbeam.datasets.folds import USUAL_FOLDS, assign_folds
from motionbeam.encoding.layout import APPEARANCE, Channel, channels, chosen_channels
from motionbeam.execution.tasks import Task
from motionbeam.schemas.settings import Settings
from motionbeam.steps.learning.vectors import BLOCK_VALUES, EncodedVideo, read_vectors
from motionbeam.store.arrays import write_arrays
from motionbeam.store.keys import make_key

MOVING, STILL = "moving", "still"
MAX_VIDEOS = 2000  # in the sample of a large set, which also takes no more memory than two blocks
MIN_PER_CLASS = 5
LOOKS_SCALE = 4.0  # of appearance alone, which is then as long as the four descriptors together

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class CalibrationTask(Task):
    vectors: Sequence[str]
    rows: Mapping[str, slice]  # that each kind of SVM learns from
    classes_of: Sequence[Sequence[int]]
    num_classes: int
    groups: Sequence[str]
    is_model: bool


def sample_for_calibration(
    videos: Sequence[EncodedVideo], settings: Settings
) -> list[EncodedVideo]:
    """All of them or, if there are too many, the same share of each class. The order stays."""
    most = min(MAX_VIDEOS, 2 * BLOCK_VALUES / channels(settings)[-1].stop)
    if (share := most / len(videos)) >= 1:
        return list(videos)
    by_class = defaultdict(list)
    for video in sorted(videos, key=lambda video: make_key(video.video_id, settings.seed)):
        by_class[video.source.video.labels[0], not video.num_trajectories].append(video.video_id)
    sizes = ((own, max(MIN_PER_CLASS, round(share * len(own)))) for own in by_class.values())
    kept = {video_id for own, size in sizes for video_id in own[:size]}
    return [video for video in videos if video.video_id in kept]


def rows_by_kind(learnt: Sequence[EncodedVideo], settings: Settings) -> dict[str, slice]:
    """The videos that each kind of SVM learns from, given the moving ones and then the still.

    A kind whose own videos are too few learns from all, so that it can at least give scores.
    """
    count = sum(bool(video.num_trajectories) for video in learnt)
    rows = {MOVING: slice(0, count or len(learnt))}
    if settings.appearance.model:
        classes = {label for video in learnt[count:] for label in video.source.video.labels}
        rows[STILL] = slice(count if len(classes) > 1 else 0, len(learnt))
    return rows


def calibrate(task: CalibrationTask, settings: Settings) -> None:
    vectors, members = read_vectors(task.vectors), membership(task.classes_of, task.num_classes)
    class_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for group, own in zip(task.groups, task.classes_of, strict=True):
        class_counts[group].update(map(str, own))
    fold_of = assign_folds(class_counts, USUAL_FOLDS, settings.seed)
    folds, chosen = np.array([fold_of[group] for group in task.groups]), chosen_channels(settings)
    arrays: Arrays = {}
    for kind, rows in task.rows.items():
        used = chosen if kind == MOVING else chosen[-1:]
        sample = _Sample(vectors[rows], used, members[rows], folds[rows], settings)
        found = sample.calibrate(task.is_model)
        arrays |= {f"{kind}.{name}": array for name, array in found.items()}
    write_arrays(task.outputs[0], arrays)


def part_for(kind: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    start = f"{kind}."
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def with_unit_channels(vectors: np.ndarray, settings: Settings) -> np.ndarray:
    """A Fisher vector's channels have length 1, and so have the roots of a bag's histograms."""
    if settings.encoding.method == "bag":
        vectors = vectors.copy()
        for one in chosen_channels(settings):
            vectors[:, one.columns] **= 1 if one.name == APPEARANCE else 0.5
    return vectors


class _Sample:
    """The videos that one kind of SVM learns from, with the kernels of the `used` channels."""

    def __init__(
        self,
        vectors: np.ndarray,
        used: Sequence[Channel],
        members: np.ndarray,
        folds: np.ndarray,
        settings: Settings,
    ) -> None:
        self._vectors, self._members, self._folds = vectors, members, folds
        self._settings, self._motion = settings, [one for one in used if one.name != APPEARANCE]
        self._has_looks = used[-1].name == APPEARANCE
        self._looks = vectors[:, used[-1].columns if self._has_looks else slice(0)]
        self._alike = (self._looks @ self._looks.T).astype(float)

    def calibrate(self, is_model: bool) -> Arrays:
        kernel, unit = self._motion_kernel(), LOOKS_SCALE
        if np.ptp(kernel):
            unit = held_out.variance(kernel) / held_out.variance(self._alike)
        is_weighed = self._motion and self._has_looks
        weights = held_out.WEIGHTS if is_weighed else [float(self._has_looks)]
        margins = {one: self._margins(kernel + one * unit * self._alike) for one in weights}
        results = {one: held_out.is_right(own, self._members) for one, own in margins.items()}
        weight = held_out.choose_weight(results)
        arrays = {"weight": np.array([weight]), "scale": np.array([weight * unit])}
        if len(results[weight]) < 2:
            return arrays
        arrays["sharpness"] = np.array([held_out.fit_sharpness(margins[weight], self._members)])
        if not is_model:
            return arrays
        by_looks = self._has_looks
        if is_weighed:
            alone = held_out.is_right(self._margins(LOOKS_SCALE * self._alike), self._members)
            by_looks = not held_out.is_clearly_worse(alone, results[0])
        found = fit_familiarity(
            with_unit_channels(self._vectors, self._settings),
            [one.columns for one in self._motion],
            self._looks,
            self._members,
            self._folds,
            None if by_looks else margins[weight],
        )
        return arrays | found._asdict()

    def _margins(self, kernel: np.ndarray) -> np.ndarray:
        return held_out.held_out_margins(kernel, self._members, self._folds, self._settings.svm.c)

    def _motion_kernel(self) -> np.ndarray:
        if not (motion := self._motion):
            return np.zeros_like(self._alike)
        is_linear, vectors = self._settings.encoding.method == "fisher", self._vectors
        comparisons = compare(vectors, vectors, [one.columns for one in motion], is_linear)
        sums, names = comparisons.sum((1, 2), dtype=float), [one.name for one in motion]
        rates = None if is_linear else chi_squared_rates(sums, len(vectors), names)
        return combine(comparisons, rates)

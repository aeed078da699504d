"""Which pairs of frames a detector may learn from, and drawing them at random."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from motionbeam.schemas.detector_settings import TrainingSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video
from motionbeam.tubes.tracks import AnnotatedVideo, Track

BACKGROUND = 0  # labels count from 1
UNBOXED = -1  # an actor who is in a pair without a box, somewhere in the region given for one


@dataclass(frozen=True, eq=False)
class PairSet:
    """The usable pairs (n, 2) of one clip that show one class, or no action."""

    clip: AnnotatedVideo
    label: int
    pairs: np.ndarray


@dataclass(frozen=True, eq=False)
class Samples:
    """Pairs of frames with their truth. Empty actor slots have the label BACKGROUND."""

    videos: list[Video]
    frames: np.ndarray  # (n, 2)
    boxes: np.ndarray  # (n, actors, 2, 4) in fractions of the image
    labels: np.ndarray  # (n, actors)


def pair_sets(clip: AnnotatedVideo, deltas: Sequence[int]) -> list[PairSet]:
    """The pairs that a clip teaches. A gap inside a tube is never taken for background."""
    clip = replace(clip, tracks=[track.widened(max(1, *deltas)) for track in clip.tracks])
    pairs = _known_pairs(clip, deltas)
    pairs = np.concatenate([pairs, _key_frame_pairs(clip, np.unique(pairs), any(deltas))])
    shows = {BACKGROUND: np.ones(len(pairs), bool)}
    near = _finder(pairs)
    for track in clip.tracks:
        rows = near(track)
        boxed = rows[track.has_boxes(pairs[rows])]
        shows[BACKGROUND][boxed] = False
        if track.label not in shows:
            shows[track.label] = np.zeros(len(pairs), bool)
        shows[track.label][boxed] = True
    return [PairSet(clip, label, pairs[shown]) for label, shown in shows.items() if shown.any()]


def _known_pairs(clip: AnnotatedVideo, deltas: Sequence[int]) -> np.ndarray:
    """Pairs of frames, `deltas` apart, on which each tube has both boxes or is wholly absent."""
    firsts = [np.arange(clip.video.first_frame, clip.last_frame - delta + 1) for delta in deltas]
    pairs = np.concatenate(
        [first[:, None] + (0, delta) for first, delta in zip(firsts, deltas, strict=True)]
    )
    known, near = np.ones(len(pairs), bool), _finder(pairs)
    for track in clip.tracks:
        rows = near(track)
        known[rows] &= track.has_boxes(pairs[rows])
    return pairs[known]


def _key_frame_pairs(clip: AnnotatedVideo, used: np.ndarray, successive: bool) -> np.ndarray:
    """Each boxed frame that is not among the sorted `used`, with itself and with its tube's next.

    There are none unless one such box stands alone, as the ends of dense tubes are no key frames.
    """
    pairs, is_sparse = [np.empty((0, 2), int)], False
    for track in clip.tracks:
        near = used[slice(*np.searchsorted(used, (track.start_frame, track.end_frame + 1)))]
        keys = np.setdiff1d(track.frames, near)
        keys = keys[(clip.video.first_frame <= keys) & (keys <= clip.last_frame)]
        is_sparse |= not np.isin(keys, np.r_[track.frames - 1, track.frames + 1]).all()
        pairs.append(np.column_stack([keys, keys]))
        if successive:
            pairs.append(np.column_stack([keys[:-1], keys[1:]]))
    return np.unique(np.concatenate(pairs), axis=0) if is_sparse else pairs[0]


def _finder(pairs: np.ndarray) -> Callable[[Track], np.ndarray]:
    """Finds the rising indices of the pairs that touch a track's span, without a pass over all."""
    order = np.argsort(pairs[:, 0])
    firsts, reach = pairs[order, 0], np.diff(pairs).max(initial=0)

    def near(track: Track) -> np.ndarray:
        start, stop = np.searchsorted(firsts, (track.start_frame - reach, track.end_frame + 1))
        rows = np.sort(order[start:stop])
        return rows[pairs[rows, 1] >= track.start_frame]

    return near


class PairSampler:
    """Draws classes equally often, and within a class each of its videos equally often."""

    def __init__(
        self,
        clips: Sequence[AnnotatedVideo],
        classes: Sequence[str],
        settings: TrainingSettings,
        single_frames: bool = False,
    ) -> None:
        deltas = (0,) if single_frames else settings.deltas
        self._settings = settings
        self.clips = {clip.video: clip for clip in clips}
        self._sets = [found for clip in clips for found in pair_sets(clip, deltas)]
        videos_of = Counter(found.label for found in self._sets)
        if missing := [name for label, name in enumerate(classes, 1) if not videos_of[label]]:
            raise UsageError(
                f"no training video has a tube of {', '.join(missing)} with boxes on two frames "
                f"that are {' or '.join(map(str, deltas))} apart, or on a key frame; lower "
                "training.deltas, and check that the boxes lie in the video"
            )
        labels = np.array([found.label for found in self._sets])
        sizes = np.array([len(found.pairs) for found in self._sets])
        idle = labels == BACKGROUND
        weights = (1 - settings.background_share) / len(classes) / np.bincount(labels)[labels]
        weights[idle] = settings.background_share * sizes[idle] / sizes[idle].sum()
        self._chances = weights / weights.sum()

    def microtubes(self) -> np.ndarray:
        """Every true micro-tube (n, 2, 4) that can be drawn."""
        boxes = []
        for found in self._sets:
            near = _finder(found.pairs)
            for track in found.clip.tracks:
                if track.label == found.label:
                    pairs = found.pairs[near(track)]
                    boxes.append(track.microtubes(pairs[track.has_boxes(pairs)]))
        return np.concatenate(boxes)

    def draw(self, count: int, random: np.random.Generator) -> Samples:
        """`count` pairs in random order, from few enough videos that decoding them is cheap."""
        per_visit = self._settings.pairs_per_visit
        visits = random.choice(len(self._sets), -(-count // per_visit), p=self._chances)
        slots = defaultdict(list)
        for slot, index in enumerate(random.permutation(visits.repeat(per_visit)[:count])):
            slots[index].append(slot)
        videos: dict[int, Video] = {}
        frames = np.empty((count, 2), np.int64)
        actors = []
        for index, own in slots.items():
            found = self._sets[index]
            videos |= dict.fromkeys(own, found.clip.video)
            frames[own] = random.choice(found.pairs, len(own))
            drawn = frames[own]
            for track in found.clip.tracks:
                inside = ((track.start_frame <= drawn) & (drawn <= track.end_frame)).any(axis=1)
                if inside.any():
                    actors.append((track, np.array(own)[inside]))
        return Samples([videos[slot] for slot in range(count)], frames, *_truth(frames, actors))


def _truth(
    frames: np.ndarray, actors: list[tuple[Track, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Padded boxes and labels of pairs `frames`, given the pairs that each track appears in."""
    most = max(Counter(slot for _, slots in actors for slot in slots).values(), default=1)
    boxes = np.zeros((len(frames), most, 2, 4), np.float32)
    labels = np.full(boxes.shape[:2], BACKGROUND)
    filled = np.zeros(len(frames), int)
    for track, slots in actors:
        boxes[slots, filled[slots]] = track.microtubes(frames[slots])
        labels[slots, filled[slots]] = np.where(
            track.has_boxes(frames[slots]), track.label, UNBOXED
        )
        filled[slots] += 1
    return boxes, labels

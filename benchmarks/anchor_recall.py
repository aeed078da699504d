"""The share of UCF101-24's test micro-tubes that some anchor micro-tube overlaps by at least 0.5.

Transitions are counted on the training videos of split 1, with SSD300's anchors. No video is read.
"""

import argparse
import re

import numpy as np

from motionbeam.annotations.reading import read_tubes, rows_by_video
from motionbeam.geometry import box_iou
from motionbeam.schemas.detector_settings import TransitionSettings
from motionbeam.tubes.anchors import anchor_boxes, anchor_levels
from motionbeam.tubes.tracks import Track, read_tracks
from motionbeam.tubes.transitions import anchor_pairs, cell_pairs, count_transitions

WIDTH, HEIGHT = 320, 240
LAST_TEST_GROUP = 7  # of split 1
DELTAS = (1, 5, 21)
SETS = {
    "Cuboids": TransitionSettings(cuboids=True),
    "Learnt": TransitionSettings(keep_diagonal=False),
    "+ diagonal": TransitionSettings(),
    "+ neighbours": TransitionSettings(neighbours=True),
    "+ offsets": TransitionSettings(offsets=True),
}


def read_sides(path: str) -> tuple[list[Track], list[Track]]:
    tubes, train, test = read_tubes(path), [], []
    classes = tubes["label"].drop_null().unique().to_pylist()
    for video_id, own in rows_by_video(tubes).items():
        is_test = int(re.search(r"_g(\d+)_", video_id)[1]) <= LAST_TEST_GROUP
        (test if is_test else train).extend(read_tracks(own, classes, WIDTH, HEIGHT))
    return train, test


def microtubes(tracks: list[Track], delta: int) -> np.ndarray:
    pairs = (track.frames[:, None] + (0, delta) for track in tracks)
    return np.concatenate(
        [
            track.microtubes(own[track.has_boxes(own)])
            for track, own in zip(tracks, pairs, strict=True)
        ]
    )


def recalls(truth: np.ndarray, anchors: np.ndarray, sets: list[np.ndarray]) -> np.ndarray:
    """For each set of pairs (n, 2) of `anchors`, the share of `truth` (m, 2, 4) that it finds."""
    found = np.zeros(len(sets))
    for microtube in truth:
        first, last = box_iou(microtube[:, None], anchors)
        found += [(first[pairs[:, 0]] + last[pairs[:, 1]]).max() / 2 >= 0.5 for pairs in sets]
    return found / len(truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", help="pyannot.pkl or finalAnnots.mat")
    parser.add_argument("--samples", type=int, default=5000, help="test micro-tubes for each Δ")
    options = parser.parse_args()
    train, test = read_sides(options.annotations)
    levels = anchor_levels(300)
    print(f"{len(train)} training and {len(test)} test tubes")
    print(f"| Δ | Learnt pairs | Off-diagonal | {' | '.join(SETS)} |")
    for delta in DELTAS:
        counts = count_transitions(microtubes(train, delta), levels)
        learnt = np.concatenate(
            [cell_pairs(*own, SETS["Learnt"]) for own in zip(counts, levels, strict=True)]
        )
        truth = np.random.default_rng(0).permutation(microtubes(test, delta))[: options.samples]
        sets = [anchor_pairs(counts, levels, settings) for settings in SETS.values()]
        cells = [
            f"{100 * recall:.1f} ({len(pairs):,})"
            for recall, pairs in zip(recalls(truth, anchor_boxes(levels), sets), sets, strict=True)
        ]
        moving = np.count_nonzero(np.diff(learnt))
        print(f"| {delta} | {len(learnt):,} | {moving:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

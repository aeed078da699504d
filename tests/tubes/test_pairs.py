from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from motionbeam.schemas.detector_settings import TrainingSettings
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.tables import ANNOTATIONS
from motionbeam.tubes.pairs import BACKGROUND, UNBOXED, PairSampler, pair_sets
from motionbeam.tubes.tracks import AnnotatedVideo, Track, read_tracks
from motionbeam.tubes.validation import hold_out, unseen_groups


def track(label, frames):
    """Its boxes spell out the frame and the label."""
    frames = np.array(frames)
    boxes = np.column_stack([frames, frames * 0, frames + 1, frames * 0 + label]).astype("float32")
    return Track(label, frames[0], frames[-1], frames, boxes)


def clip(name, last_frame, *tracks, first_frame=0):
    return AnnotatedVideo(Video(name, name, first_frame=first_frame), last_frame, list(tracks))


def first_frames(clip, delta):
    return {found.label: found.pairs[:, 0].tolist() for found in pair_sets(clip, [delta])}


def test_gaps_and_the_ends_of_tubes_are_neither_action_nor_background():
    gapped = clip("a", 11, track(1, [3, 4, 8, 9]))
    assert first_frames(gapped, 1) == {BACKGROUND: [0, 1, 10], 1: [3, 8]}
    assert first_frames(gapped, 4) == {1: [4]}
    assert first_frames(gapped, 11) == {}


def test_one_actor_s_gap_spoils_the_pair_for_the_others():
    both = clip("a", 5, track(1, range(6)), track(2, [0, 1, 4, 5]))
    assert first_frames(both, 1) == {1: [0, 4], 2: [0, 4]}


def test_pairs_stay_within_the_decodable_range():
    assert first_frames(clip("a", 5, track(1, range(9)), first_frame=2), 2) == {1: [2, 3]}


def pairs_by_label(clip, deltas=(1, 4)):
    return {found.label: found.pairs.tolist() for found in pair_sets(clip, deltas)}


def test_key_frames_pair_with_themselves_and_the_next():
    spanned = replace(track(1, [10, 30, 45]), start_frame=2, end_frame=57)
    assert pairs_by_label(clip("a", 59, spanned)) == {
        BACKGROUND: [[0, 1], [58, 59]],
        1: [[10, 10], [10, 30], [30, 30], [30, 45], [45, 45]],
    }
    assert pairs_by_label(clip("a", 59, spanned), [0])[1] == [[10, 10], [30, 30], [45, 45]]
    assert pairs_by_label(clip("a", 40, spanned, first_frame=20)) == {1: [[30, 30]]}


def test_an_action_may_outlast_its_key_frames_unless_its_span_is_given():
    idle = first_frames(clip("a", 99, track(1, [40, 50, 70])), 1)[BACKGROUND]
    assert idle == [*range(29), *range(91, 99)]
    assert pairs_by_label(clip("a", 99, track(1, [40]))) == {1: [[40, 40]]}


@pytest.mark.parametrize("seed", range(20))
def test_no_actor_in_a_drawn_pair_goes_unmentioned(seed):
    random = np.random.default_rng(seed)
    tracks = [track(1, range(20, 60))]
    for label in (2, 3):
        keys = np.sort(random.choice(np.arange(5, 95, 2), random.integers(1, 6), replace=False))
        tracks.append(replace(track(label, keys), start_frame=keys[0] - 3, end_frame=keys[-1] + 3))
    sampler = PairSampler([clip("a", 99, *tracks)], "abc", TrainingSettings(pairs_per_visit=1))
    samples = sampler.draw(100, random)
    for pair, labels, boxes in zip(samples.frames, samples.labels, samples.boxes, strict=True):
        there = [t for t in tracks if any(t.start_frame <= f <= t.end_frame for f in pair)]
        wanted = [t.label if set(pair) <= set(t.frames) else UNBOXED for t in there]
        assert labels[labels != BACKGROUND].tolist() == wanted
        for own, box in zip(there, boxes, strict=False):
            x = pair.clip(own.frames[0], own.frames[-1])  # where steady motion puts it
            assert (box[:, 0] <= x).all() and (x + 1 <= box[:, 2]).all()
    assert set(samples.labels.ravel()) >= {1, 2, 3}


def test_a_copy_of_a_seen_video_takes_its_group_out_of_validation():
    digests = {"a": "1", "b": "1", "c": "2", "d": "2", "e": "3", "f": "4"}
    sources = [
        InspectedVideo(Video(name, ""), digest, None, 10) for name, digest in digests.items()
    ]
    groups = {name: name for name in digests} | {"c": "b"}
    assert unseen_groups(set("bcdef"), sources, groups, []) == set("ef")
    assert unseen_groups(set("ef"), sources, groups, [("3", 9, 9)]) == {"f"}


def test_tracks_are_clipped_and_an_empty_row_means_no_action():
    tube = {"tube_id": 7, "label": "b", "start_frame": 0, "end_frame": 1, "y1": 10, "y2": 60}
    rows = [tube | {"frame": 0, "x1": -5, "x2": 50}, tube | {"frame": 1, "x1": 120, "x2": 130}]
    (found,) = read_tracks(pa.Table.from_pylist(rows, ANNOTATIONS), ["a", "b"], 100, 50)
    assert (found.label, found.frames.tolist(), found.end_frame) == (2, [0], 1)
    np.testing.assert_allclose(found.boxes, [[0, 0.2, 0.5, 1]])
    assert read_tracks(pa.Table.from_pylist([{"video_id": "a"}], ANNOTATIONS), [], 9, 9) == []


def test_classes_are_balanced_and_every_actor_comes_with_its_pair():
    clips = [clip("rare", 9, track(1, range(10))), clip("idle", 50)]
    clips += [clip(f"{n}", 99, track(2, range(100)), track(2, range(100))) for n in range(5)]
    settings = TrainingSettings(deltas=(1, 3), background_share=0.2, pairs_per_visit=2)
    samples = PairSampler(clips, ["a", "b"], settings).draw(8001, np.random.default_rng(0))
    assert np.bincount(samples.labels[:, 0]) / 8001 == pytest.approx([0.2, 0.4, 0.4], abs=0.03)
    assert set(np.diff(samples.frames).ravel()) == {1, 3}
    wanted = {"rare": [1, 0], "idle": [0, 0]}
    assert samples.labels.tolist() == [wanted.get(v.video_id, [2, 2]) for v in samples.videos]
    pair, actor = np.nonzero(samples.labels)
    np.testing.assert_array_equal(samples.boxes[pair, actor, :, 0], samples.frames[pair])


def test_whole_groups_are_held_out_but_never_a_class_s_only_one():
    clips = [clip(f"{n // 2}-{n}", 9, track(1 + (n >= 20), range(10))) for n in range(22)]
    groups = {each.video.video_id: each.video.video_id.split("-")[0] for each in clips}
    for seed in range(5):
        held = hold_out(clips, groups, 0.2, seed)
        assert len(held) == 4
        assert len({groups[name] for name in held} - {"10"}) == 2
    assert hold_out(clips, groups, 0, 0) == set()

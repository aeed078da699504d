import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

from motionbeam.geometry import box_iou
from motionbeam.schemas.tables import TUBES
from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.steps.detection import Clock, Linker
from motionbeam.tubes import linking
from motionbeam.tubes.linking import link_tubes
from motionbeam.tubes.microtubes import MicroTubes

CLASSES = ["run", "jump"]


def step(first, last, *candidates):
    """Each candidate is a 10 × 10 box: (x on the first frame, x on the last, score, class)."""
    values = np.array(candidates, np.float32).reshape(-1, 4)
    boxes = values[:, :2, None] * np.float32([1, 0, 1, 0]) + np.float32([0, 0, 10, 10])
    return MicroTubes(first, last, boxes, values[:, 2], values[:, 3].astype(int))


def standing(scores):
    """Steps of one box that stays put; a score of 0 is a miss."""
    for frame, score in enumerate(scores):
        yield step(frame, frame + 1, *([(0, 0, score, 0)] if score else []))


def link(steps, trim=False, **settings):
    """The tubes in order of tube_id, each as its columns."""
    tubes = defaultdict(lambda: defaultdict(list))
    for table in link_tubes(steps, "a.mp4", CLASSES, 25.0, LinkingSettings(**settings), trim):
        assert table.schema.equals(TUBES, check_metadata=True)
        assert table["tube_id"][0].as_py() == len(tubes)
        for row in table.to_pylist():
            for name, value in row.items():
                tubes[row["tube_id"]][name].append(value)
    assert list(tubes) == list(range(len(tubes)))
    return list(tubes.values())


def spans(tubes):
    return sorted((tube["frame"][0], tube["frame"][-1]) for tube in tubes)


def plain_linking(steps, settings):
    """Linking and interpolation with lists: (first frame, label, boxes, frame scores) per path."""
    live, ended = [], []
    for each in steps:
        free = list(range(len(each.scores)))
        for path in sorted(live, key=lambda path: -np.mean(sorted(path["scores"])[-4:])):
            path["misses"] += 1
            last_box = path["boxes"][max(path["boxes"])][-1]
            overlaps = box_iou(last_box, each.boxes[:, 0])
            fitting = (overlaps >= settings.link_iou) & (each.classes == path["label"])
            if options := [index for index in free if fitting[index]]:
                chosen = max(options, key=lambda index: each.scores[index])
                free.remove(chosen)
                add(path, each, chosen)
        for index in free:
            live.append({"label": each.classes[index], "scores": []})
            live[-1] |= {"boxes": defaultdict(list), "frame_scores": defaultdict(list)}
            add(live[-1], each, index)
        ended += [path for path in live if path["misses"] == settings.max_misses]
        live = [path for path in live if path["misses"] < settings.max_misses]
    for path in ended + live:
        keys = sorted(path["boxes"])
        frames = np.arange(keys[0], keys[-1] + 1)
        corners = np.array([np.mean(path["boxes"][frame], axis=0) for frame in keys]).T
        boxes = np.array([np.interp(frames, keys, corner) for corner in corners])
        scored = sorted(path["frame_scores"])
        scores = np.interp(frames, scored, [np.mean(path["frame_scores"][f]) for f in scored])
        yield keys[0], CLASSES[path["label"]], boxes, scores


def add(path, each, index):
    path["misses"] = 0
    path["scores"].append(each.scores[index])
    path["boxes"][each.first_frame].append(each.boxes[index, 0])
    path["boxes"][each.last_frame].append(each.boxes[index, 1])
    for frame in range(each.first_frame, each.last_frame + 1):
        path["frame_scores"][frame].append(each.scores[index])


@pytest.mark.parametrize("seed", range(12))
def test_random_steps_link_as_the_plain_algorithm_does(seed, monkeypatch):
    monkeypatch.setattr(linking, "_BATCH_STEPS", 7)
    rng, delta = np.random.default_rng(seed), 1 + seed % 4
    steps = []
    for first in range(seed, seed + 80 * delta, delta):
        count = rng.integers(0, 7)
        corners = rng.uniform(0, 25, (count, 2, 2))
        boxes = np.concatenate([corners, corners + rng.uniform(5, 25, corners.shape)], axis=2)
        scores, classes = rng.random(count, np.float32), rng.integers(0, 2, count)
        steps.append(MicroTubes(first, first + delta, boxes.astype(np.float32), scores, classes))
    settings = {"weak_score": 0, "faint_ratio": 0, "best_frames": 5, "min_frames": 4}
    settings |= {"max_misses": 1 + seed % 3, "min_score": 0.3}

    expected = [
        (first, label, boxes, scores, np.sort(scores)[-5:].mean())
        for first, label, boxes, scores in plain_linking(steps, LinkingSettings(**settings))
        if len(scores) >= 4 and np.sort(scores)[-5:].mean() >= 0.3
    ]
    expected.sort(key=lambda path: (path[0], path[2][0, 0]))
    tubes = sorted(link(steps, **settings), key=lambda tube: (tube["frame"][0], tube["x1"][0]))
    assert len(tubes) > 5
    for tube, (first, label, boxes, scores, score) in zip(tubes, expected, strict=True):
        assert tube["frame"] == list(range(first, first + len(scores)))
        assert set(tube["label"]) == {label}
        np.testing.assert_allclose([tube[c] for c in ("x1", "y1", "x2", "y2")], boxes, atol=1e-4)
        np.testing.assert_allclose(tube["frame_score"], scores, atol=1e-6)
        np.testing.assert_allclose(tube["score"], score, atol=1e-6)


def test_shared_frames_are_averaged_and_gaps_filled():
    steps = [step(50, 52, (0, 2, 0.8, 1)), step(52, 54, (4, 5, 0.4, 1)), step(54, 56)]
    [tube] = link([*steps, step(56, 58, (7, 9, 0.6, 1))], min_frames=1, best_frames=3)
    assert tube["x1"] == [0, 1.5, 3, 4, 5, 6, 7, 8, 9]
    assert tube["frame_score"] == pytest.approx([0.8, 0.8, 0.6, 0.4, 0.4, 0.5, 0.6, 0.6, 0.6])
    assert tube["score"][0] == pytest.approx((0.8 + 0.8 + 0.6) / 3)
    assert (tube["video_id"][0], tube["label"][0], tube["time_seconds"][0]) == ("a.mp4", "jump", 2)


def test_an_overlapping_last_step_continues_a_fast_action():
    steps = [step(first, first + 10, (5 * first, 5 * first + 50, 0.9, 0)) for first in (0, 10, 13)]
    [tube] = link(steps)
    assert tube["x1"] == pytest.approx(5 * np.arange(24))


def test_videos_shorter_than_the_least_length_still_get_tubes():
    assert spans(link([step(0, 0, (0, 0, 0.9, 0))])) == [(0, 0)]
    assert spans(link(standing([0.9] * 5))) == [(0, 5)]
    assert link(standing([0.9] * 5 + [0] * 20)) == []


def test_no_steps_or_no_candidates_give_no_tubes():
    assert link([]) == []
    assert link(standing([0] * 20)) == []


@pytest.mark.parametrize(("delta", "count"), [(10, 1), (15, 2)])
def test_long_steps_allow_fewer_misses(delta, count):
    found = [[(0, 0, 0.9, 0)], [], [], [(0, 0, 0.9, 0)]]
    assert len(link(step(i * delta, (i + 1) * delta, *c) for i, c in enumerate(found))) == count


def test_trimming_keeps_the_confident_runs_and_scores_each_alone():
    scores = np.repeat([0.3, 0.9, 0.2, 0.8, 0.3], 30)
    assert spans(link(standing(scores))) == [(0, 150)]
    tubes = link(standing(scores), trim=True, best_frames=10)
    np.testing.assert_allclose(spans(tubes), [(30, 60), (90, 120)], atol=1)
    assert [tube["score"][0] for tube in tubes] == pytest.approx([0.9, 0.8])


@pytest.mark.parametrize("trim", [False, True])
@pytest.mark.parametrize(("junk", "wait"), [(0.03, 100), (0.03, 2000), (0.15, 2000)])
def test_junk_in_the_same_place_does_not_swallow_actions(junk, wait, trim):
    scores = np.repeat([junk, 0.9, junk, 0.9, junk], [wait, 50, wait, 50, wait])
    confident = [tube for tube in link(standing(scores), trim) if tube["score"][0] > 0.2]
    expected = [(wait, wait + 50), (2 * wait + 50, 2 * wait + 100)]
    np.testing.assert_allclose(spans(confident), expected, atol=1)


@pytest.mark.parametrize("peak", [0.15, 0.9])
def test_relative_trimming_cuts_weak_and_strong_paths_alike(peak):
    scores = peak * np.repeat([0.1, 1, 0.1], [40, 30, 40])
    assert spans(link(standing(scores), trim=True, trim_ratio=0.3)) == [(40, 70)]
    assert len(link(standing(scores), trim=True)) == (peak > 0.5)


def test_tubes_take_the_frames_own_times_if_the_rate_varies():
    times = np.arange(21) ** 2 / 100
    linker = Linker(CLASSES, LinkingSettings(), trim=False)
    [table] = linker.link(standing([0] * 5 + [1] * 14), "a.mp4", Clock(25, tuple(times)))
    assert table.schema == TUBES and table["time_seconds"].to_pylist() == times[5:20].tolist()


def test_a_short_dip_or_a_short_weak_action_is_kept_whole():
    assert spans(link(standing(np.repeat([0.9, 0.02, 0.9], 25)))) == [(0, 75)]
    assert spans(link(standing([0.03] * 200))) == [(0, 200)]


def test_endless_junk_costs_bounded_memory_and_output():
    junk = step(0, 1, *[(20 * place, 20 * place, 0.05, place % 2) for place in range(40)])

    def peak_bytes(length):
        steps = (MicroTubes(f, f + 1, junk.boxes, junk.scores, junk.classes) for f in range(length))
        tracemalloc.start()
        try:
            tables = link_tubes(steps, "a.mp4", CLASSES, 25.0, LinkingSettings(), trim=False)
            assert sum(map(len, tables)) == 20 * 301
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    link([junk])  # compile first
    assert peak_bytes(12_000) < 1.2 * peak_bytes(2_000)


def test_only_the_best_weak_tubes_are_kept_but_every_other_one():
    levels = [0.02, 0.07, 0.5, 0.03, 0.2, 0.09, 0.3, 0.04]
    scores = np.concatenate([[level] * 20 + [0] * 200 for level in levels])
    tubes = link(standing(scores), max_weak_tubes=2)
    assert [tube["score"][0] for tube in tubes] == pytest.approx([0.5, 0.2, 0.3, 0.07, 0.09])


def test_tubes_are_yielded_before_the_video_ends():
    steps = standing([0.9] * 20 + [0] * 5000)
    table = next(link_tubes(steps, "a.mp4", CLASSES, 25.0, LinkingSettings(), trim=False))
    assert table.num_rows == 21
    assert next(steps).first_frame < 1000


def test_steps_that_break_the_contract_are_refused():
    with pytest.raises(ValueError, match="later frame"):
        link([step(2, 4), step(0, 2)])
    with pytest.raises(ValueError, match="classes must be 0 to 1"):
        link([step(0, 1, (0, 0, 0.9, 2))])
    with pytest.raises(ValueError, match=r"\(n, 2, 4\)"):
        MicroTubes(0, 1, np.zeros((1, 8)), np.zeros(1), np.zeros(1, int))

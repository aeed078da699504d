import json
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from motionbeam.geometry import box_iou
from motionbeam.metrics.tube_map import evaluate_tubes
from motionbeam.metrics.tube_overlap import tube_overlaps
from motionbeam.metrics.tube_sets import tube_sets, without_gaps
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.tables import ANNOTATIONS, TUBES

CORNERS = ("x1", "y1", "x2", "y2")


def tube(frames=range(10), x=0, score=None, label="run", video="a", boxes=None, **columns):
    """One tube's rows. By default its boxes are 100 inclusive pixels wide, starting at x."""
    if boxes is None:
        boxes = [(left, 0, left + 99, 99) for left in np.broadcast_to(x, len(frames)).tolist()]
    shared = {"video_id": video, "label": label, "score": score}
    shared |= {"start_frame": frames[0], "end_frame": frames[-1]}
    return [
        shared
        | dict(zip(CORNERS, box, strict=True), frame=frame)
        | {name: np.broadcast_to(v, len(frames))[index].item() for name, v in columns.items()}
        for index, (frame, box) in enumerate(zip(frames, boxes, strict=True))
    ]


def table(*tubes, schema=ANNOTATIONS):
    rows = [{"tube_id": index} | row for index, rows in enumerate(tubes) for row in rows]
    return pa.Table.from_pylist(rows, schema)


@pytest.mark.parametrize(("protocol", "name"), [("voc", "voc_envelope"), ("act", "act")])
def test_public_evaluators_are_reproduced(shared_data, protocol, name):
    data = json.loads((shared_data / "reference-output" / "tube-evaluation.json").read_text())

    def convert(item):
        frames = range(item["start_frame"] - 1, item["start_frame"] - 1 + len(item["boxes"]))
        scores = {"frame_score": item["frame_scores"]} if "score" in item else {}
        label = data["classes"][item["label"]]
        return tube(frames, 0, item.get("score"), label, item["video"], item["boxes"], **scores)

    found = table(*map(convert, data["detections"]), schema=TUBES)
    found = found.take(np.random.default_rng(0).permutation(len(found)))
    result = evaluate_tubes(table(*map(convert, data["ground_truth"])), found, protocol)

    expected = data["expected"][name]
    assert result["video_map"] == pytest.approx(expected["video_map"], abs=0.001)
    assert result["frame_map"] == pytest.approx(expected["frame_map"]["0.5"], abs=0.001)
    for index, label in enumerate(data["classes"]):
        figures = result["per_class"][label]
        frame_ap = expected["frame_ap_per_class"]["0.50"][index]
        assert figures["frame_ap"] == pytest.approx(frame_ap, abs=0.001)
        for threshold in (0.2, 0.5, 0.75):
            video_ap = expected["video_ap_per_class"][f"{threshold:.2f}"][index]
            assert figures["video_ap"][str(threshold)] == pytest.approx(video_ap, abs=0.001)


def plain_overlap(found, true):
    """Frame by frame, for two tubes' rows."""
    spans = [set(range(t[0]["start_frame"], t[0]["end_frame"] + 1)) for t in (found, true)]
    frames, margin = [row["frame"] for row in found], np.array([0, 0, 1, 1])
    ious = [
        box_iou(
            margin + [np.interp(row["frame"], frames, [r[c] for r in found]) for c in CORNERS],
            margin + [row[c] for c in CORNERS],
        )
        for row in true
        if row["frame"] in spans[0]
    ]
    if not ious or found[0]["video_id"] != true[0]["video_id"]:
        return 0
    return len(spans[0] & spans[1]) / len(spans[0] | spans[1]) * np.mean(ious)


@pytest.mark.parametrize("seed", range(5))
def test_overlap_of_random_tubes_with_gaps_equals_the_definition(seed):
    rng = np.random.default_rng(seed)

    def random_tube(video):
        start, length = rng.integers(0, 12), rng.integers(1, 12)
        frames = start + np.unique(rng.integers(0, length, rng.integers(1, 15)))
        x = rng.integers(0, 120, len(frames))
        span = {"start_frame": start, "end_frame": start + length - 1}
        return tube(frames.tolist(), x, 0.5, video=video, **span)

    found, truth = ([random_tube(video) for video in "ab" for _ in range(12)] for _ in range(2))
    sets = [tube_sets(table(*each), pa.array(["a", "b"]), True)["run"] for each in (found, truth)]
    a, b, overlap = tube_overlaps(without_gaps(sets[0]), sets[1], plus_one=True)
    matrix = np.zeros((24, 24))
    np.add.at(matrix, (a, b), overlap)
    expected = [plain_overlap(*pair) for pair in product(found, truth)]
    assert np.count_nonzero(expected) > 50
    np.testing.assert_allclose(matrix.ravel(), expected, atol=1e-9)


def test_an_overlap_equal_to_the_threshold_matches():
    result = evaluate_tubes(table(tube()), table(tube(range(5), score=0.9)))
    assert result["video_map"] == {"0.2": 100, "0.5": 100, "0.75": 0, "0.5:0.95": 10}
    assert result["frame_map"] == 50


def test_a_second_detection_of_one_action_is_false_unless_suppressed():
    truth = table(tube(), tube(x=500))
    found = table(tube(score=0.9), tube(x=5, score=0.8), tube(x=500, score=0.7))
    assert evaluate_tubes(truth, found)["video_map"]["0.5"] == pytest.approx(100 * (1 + 2 / 3) / 2)
    assert evaluate_tubes(truth, found, "act")["video_map"]["0.5"] == 100


def test_a_detection_takes_the_most_overlapping_truth_that_is_free():
    truth = table(tube(x=0), tube(x=20))
    next_best = table(tube(x=0, score=0.9), tube(x=5, score=0.8))
    assert evaluate_tubes(truth, next_best)["video_map"]["0.5"] == 100
    # The first takes x=20, the only truth that the second overlaps enough.
    greedy = table(tube(x=15, score=0.9), tube(x=45, score=0.8))
    assert evaluate_tubes(truth, greedy)["video_map"]["0.5"] == 50


def test_a_suppressed_tube_suppresses_no_other():
    found = table(tube(x=0, score=0.9), tube(x=40, score=0.8), tube(x=80, score=0.7))
    assert evaluate_tubes(table(tube(x=0), tube(x=80)), found, "act")["video_map"]["0.75"] == 100


def test_false_alarms_count_on_frames_and_in_videos_without_action():
    truth = table(tube(), [{"video_id": "still", "tube_id": None}])
    for alarm in (tube(range(20, 30), score=0.9), tube(score=0.9, video="still")):
        result = evaluate_tubes(truth, table(tube(score=0.5), alarm))
        assert (result["video_map"]["0.5"], result["frame_map"]) == (50, 50)
        assert (result["video_accuracy"], result["num_videos"]) == (100, 2)


def test_key_frame_truth_is_judged_on_its_key_frames_and_its_whole_span():
    truth = table(tube([5, 15], start_frame=0, end_frame=19))
    right_on_keys = [0 if frame in (5, 15) else 300 for frame in range(20)]
    result = evaluate_tubes(truth, table(tube(range(20), right_on_keys, 0.9)))
    assert (result["video_map"]["0.5:0.95"], result["frame_map"]) == (100, 100)
    result = evaluate_tubes(truth, table(tube(range(5, 16), score=0.9)))
    assert (result["video_map"]["0.5"], result["video_map"]["0.75"]) == (100, 0)


def test_trimmed_scoring_cuts_a_path_into_a_piece_for_each_stretch_of_action():
    truth = table(tube(range(10, 20)), tube(range(50, 70)), tube(range(52, 70), x=500))
    found = table(
        tube(range(100), score=0.5),
        tube(range(52, 100), x=500, score=0.4),
        tube(range(20, 50), score=0.9),
        tube(range(80, 90), score=0.9, label="jump"),
    )
    assert evaluate_tubes(truth, found)["video_map"]["0.5"] == 0
    figures = evaluate_tubes(truth, found, trimmed=True)
    assert figures["num_detected_tubes"] == 3
    assert [figures["video_map"]["0.5:0.95"], figures["video_accuracy"]] == pytest.approx([100] * 2)


def test_gaps_in_detections_are_interpolated():
    truth = table(tube(range(11), x=50 * np.arange(11)))
    result = evaluate_tubes(truth, table(tube([0, 10], x=[0, 500], score=0.9)))
    assert (result["video_map"]["0.5:0.95"], result["frame_map"]) == (100, 100)


def test_video_accuracy_and_classes_that_one_side_lacks():
    truth = table(*(tube(video=video) for video in "abc"), tube(video="d", label="jump"))
    found = table(
        tube(x=900, score=0.9),  # the right class, though in the wrong place
        tube(score=0.8, label="wave"),
        tube(score=0.5, video="b"),
        tube(score=0.6, video="b", label="wave"),
        tube(score=0.6, video="d"),
    )
    result = json.loads(json.dumps(evaluate_tubes(truth, found), allow_nan=False))
    assert result["video_accuracy"] == 25
    assert result["skipped_classes"] == ["wave"]
    assert result["per_class"]["jump"]["video_ap"]["0.2"] == 0
    assert result["video_map"]["0.2"] == pytest.approx((100 / 9 + 0) / 2)
    assert (result["num_true_tubes"], result["num_detected_tubes"]) == (4, 5)


def test_no_detections_score_zero():
    for nothing in (TUBES.empty_table(), pa.Table.from_batches([], TUBES)):
        result = evaluate_tubes(table(tube()), nothing)
        assert result["video_map"]["0.2"] == result["frame_map"] == result["video_accuracy"] == 0


def test_a_missing_tube_score_is_the_mean_frame_score():
    found = table(tube(frame_score=[0.9] + [0.1] * 9), tube(x=500, frame_score=0.3))
    assert evaluate_tubes(table(tube()), found)["video_map"]["0.5"] == 50


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (tube(), r"tube 0 \(run\) of video 'a' has no score"),
        (tube([0, 3, 3], score=1), "two boxes on frame 3"),
        (tube([0, 1], x=[0, np.nan], score=1), "corner on frame 1"),
        (tube([0, 2_000_000_000], score=1), "runs from 0 to 2000000000"),
    ],
)
def test_bad_detections_are_explained(found, message):
    with pytest.raises(UsageError, match=message):
        evaluate_tubes(table(tube()), table(found))


def test_empty_truth_and_unknown_protocols_are_explained():
    with pytest.raises(UsageError, match="no tube"):
        evaluate_tubes(table([{"video_id": "a", "tube_id": None}]), table(tube(score=1)))
    with pytest.raises(UsageError, match="voc or act"):
        evaluate_tubes(table(tube()), table(tube(score=1)), "coco")

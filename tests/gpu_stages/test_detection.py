import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

pytest.importorskip("torch", reason="needs the [tubes] extra")

import torch

from benchmarks.detect_literal import LiteralDetector
from motionbeam.annotations.reading import truth_of
from motionbeam.geometry import box_iou
from motionbeam.gpu_stages import frames
from motionbeam.gpu_stages.detection import as_step, detect_steps, detect_tubes, load_detector
from motionbeam.gpu_stages.streams import InputFormat
from motionbeam.gpu_stages.suppression import best_microtubes, suppress
from motionbeam.schemas.detector_settings import DetectionSettings
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.records import Video, VideoInfo
from motionbeam.tubes.events import VideoDone, VideoFailed, VideoStep, VideoTubes
from motionbeam.tubes.model import write_model
from motionbeam.tubes.padding import padding_offset
from motionbeam.tubes.validation import score_events


@pytest.fixture
def load(trained, tiny_settings):
    return lambda **detection: load_detector(
        trained.folder, tiny_settings.updated({"detection": detection})
    )


def microtubes(events):
    return [event.microtubes for event in events if isinstance(event, VideoStep)]


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_batches_across_videos_give_the_literal_form_s_result(load, figures, batch_size):
    detector, videos = load(batch_size=batch_size, delta=3, min_score=0.1), figures.videos[6:10]
    found = microtubes(detect_steps(detector, videos))
    wanted = microtubes(LiteralDetector(detector).steps(videos))
    assert sum(len(step.scores) for step in wanted) > 30
    for step, literal in zip(found, wanted, strict=True):
        assert (step.first_frame, step.last_frame) == (literal.first_frame, literal.last_frame)
        np.testing.assert_array_equal(step.classes, literal.classes)
        np.testing.assert_allclose(step.scores, literal.scores, atol=1e-4)
        np.testing.assert_allclose(step.boxes, literal.boxes, atol=0.01)


@pytest.mark.parametrize(
    ("first", "last", "delta", "steps"),
    [
        (10, 18, 4, [(10, 14), (14, 18)]),
        (20, None, 4, [(20, 24), (24, 28), (28, 29)]),
        (0, 999, 50, [(0, 29)]),
        (7, 7, 1, [(7, 7)]),
    ],
)
def test_steps_cover_the_frame_range(load, figures, first, last, delta, steps):
    video = replace(figures.videos[0], first_frame=first, last_frame=last)
    events = list(detect_steps(load(delta=delta), [video]))
    assert [(step.first_frame, step.last_frame) for step in microtubes(events)] == steps
    assert events[-1].num_frames == steps[-1][1] - first + 1


def test_failed_videos_end_in_their_turn_and_the_others_go_on(load, figures):
    good, late = figures.videos[0], replace(figures.videos[1], first_frame=500)
    videos = [Video("absent", "/no/such/file.avi"), good, late, late, good]
    events = list(detect_tubes(load(trimming="off"), videos))
    ends = [event for event in events if not isinstance(event, VideoTubes)]
    assert [end.video for end in ends] == videos
    assert list(map(type, ends)) == [VideoFailed, VideoDone, VideoFailed, VideoFailed, VideoDone]
    assert ends[2].reason == "the video ends before frame 500"
    first, again = (
        pa.concat_tables(event.table for event in part if isinstance(event, VideoTubes))
        for part in (events[: events.index(ends[1])], events[events.index(ends[3]) :])
    )
    best = [table.sort_by([("score", "descending")]).to_pylist()[0] for table in (first, again)]
    assert best[0]["video_id"] == good.video_id
    assert best[0] == pytest.approx(best[1], abs=1e-3)
    assert list(detect_tubes(load(), [])) == []


def test_running_out_of_memory_lowers_the_batch_size(load, figures, monkeypatch):
    wanted = microtubes(detect_steps(load(batch_size=3), figures.videos[:2]))
    detector, room = load(batch_size=16), 5
    forward = detector.networks[0].forward

    def cramped(images):
        if len(images) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(images)

    monkeypatch.setattr(detector.networks[0], "forward", cramped)
    found = microtubes(detect_steps(detector, figures.videos[:2]))
    assert detector.batch.size == 4
    for step, expected in zip(found, wanted, strict=True):
        np.testing.assert_allclose(step.scores, expected.scores, atol=1e-4)
    room = 0
    with pytest.raises(MotionbeamError, match="even one frame"):
        list(detect_steps(detector, figures.videos[:1]))


def test_padded_frames_give_boxes_in_source_pixels(load, figures):
    videos = figures.videos
    found = detect_tubes(load(padding=(12, 10), trimming="on"), videos)
    assert score_events(truth_of(figures.annotations, videos), found)["frame_map"] > 80
    frame = frames.Frame(videos[0], VideoInfo(160, 120, 25, 30), 7, None)
    left, top = padding_offset(videos[0].video_id, 7, (40, 80))
    box = (np.array([10, 20, 30, 40]) + [left, top] * 2) / 200
    step = as_step(frame, frame, np.array([[[*box, *box, 0.5]]]), (40, 80))
    np.testing.assert_allclose(step.microtubes.boxes, [[[10, 20, 30, 40]] * 2])
    offsets = np.array([padding_offset("a", number, (32, 20)) for number in range(500)])
    assert [len(np.unique(side)) for side in offsets.T] == [33, 21]


def test_fusion_averages_the_scores_and_keeps_the_first_stream_s_boxes():
    rgb, flow = torch.randn(2, 1, 1, 11, generator=torch.Generator().manual_seed(0))[:, None, 0]
    anchors, settings = torch.tensor([[[0.3, 0.3, 0.6, 0.6]] * 2]), DetectionSettings(keep=1)
    first, second, fused = (
        best_microtubes(streams, anchors, settings) for streams in ([rgb], [flow], [rgb, flow])
    )
    assert torch.equal(fused[..., :8], first[..., :8]) and (first != second).all()
    torch.testing.assert_close(fused[..., 8], (first[..., 8] + second[..., 8]) / 2)


def test_trimming_follows_validation_unless_it_is_set(load, trained):
    trims = [load(trimming=choice).trim for choice in ("auto", "on", "off")]
    assert trims == [trained.summary.model.trim, True, False]


def test_decoding_stays_a_bounded_way_ahead_and_stops_when_closed(figures, monkeypatch):
    resized, threads = [], threading.active_count()
    monkeypatch.setattr(frames, "_BYTES_AHEAD", 4 * 3 * 64 * 64)
    monkeypatch.setattr(frames, "resize", lambda image, size: resized.append(size))
    items = frames.read_ahead(figures.videos, InputFormat(64), 1, threads=2)
    next(items)
    time.sleep(0.2)
    items.close()
    assert len(resized) <= 1 + 2 * (4 + 1)
    assert threading.active_count() == threads


def test_transitions_are_replaceable_without_training(trained, tiny_settings, tmp_path):
    folder, model = str(shutil.copytree(trained.folder, tmp_path / "copy")), trained.summary.model
    cuboids = tiny_settings.updated({"transitions": {"threshold": 1}})
    transitions = [np.array([[0, 1, 1], [0, 2, 1]]), *[np.empty((0, 3), int)] * 5]
    write_model(folder, replace(model, transitions=transitions))
    sizes = [len(load_detector(folder, each).anchors.boxes) for each in (tiny_settings, cuboids)]
    assert sizes[0] - sizes[1] == 2 * 4  # two pairs of cells, with four shapes each


def test_damaged_weights_are_explained(trained, tiny_settings, tmp_path):
    folder = str(shutil.copytree(trained.folder, tmp_path / "copy"))
    Path(trained.summary.model.weights_url(folder)).write_bytes(b"cut short")
    with pytest.raises(UsageError, match="missing or damaged"):
        load_detector(folder, tiny_settings)


def test_suppression_equals_a_greedy_loop():
    generator = torch.Generator().manual_seed(0)
    corners = torch.rand(3, 2, 20, 2, 2, generator=generator) / 2
    boxes = torch.cat([corners, corners + 0.5], dim=-1)
    scores = torch.rand(3, 2, 20, generator=generator)
    kept_scores, kept = suppress(boxes, scores, max_iou=0.3, keep=12)
    for place in np.ndindex(3, 2):
        wanted = []
        for index in scores[place].argsort(descending=True).tolist():
            if (box_iou(boxes[place][wanted], boxes[place][index]).mean(dim=-1) <= 0.3).all():
                wanted.append(index)
        assert 1 < len(wanted) < 12
        assert kept[place][kept_scores[place] > 0].tolist() == wanted

import importlib
import shutil
from dataclasses import replace

import numpy as np
import pytest

import motionbeam
from motionbeam.datasets.inspection import video_digest
from motionbeam.datasets.synthetic import write_video
from motionbeam.pipelines.demo import TINY_DETECTOR
from motionbeam.schemas import heartbeat
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.steps.saved_detector import SavedDetector

pytest.importorskip("timm", reason="needs the `tubes` extra")

from motionbeam.gpu_stages import loader
from motionbeam.gpu_stages.streams import InputFormat
from motionbeam.gpu_stages.training_videos import inspect_for_training
from motionbeam.steps import inspection
from motionbeam.tubes.tracks import AnnotatedVideo

SETTINGS = TINY_DETECTOR | {"training": {"steps": 1, "batch_size": 2, "validation_share": 0}}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """A long recording, annotated as a whole, and a detector trained on its first second."""
    folder = tmp_path_factory.mktemp("day")
    write_video(
        folder / "day.avi", np.random.default_rng(0).integers(0, 255, (1100, 32, 32, 3), np.uint8)
    )
    rows = "".join(f"day.avi,0,wave,{frame},4,4,20,28\n" for frame in range(10, 60))
    (folder / "truth.csv").write_text("video_id,tube_id,label,frame,x1,y1,x2,y2\n" + rows)
    (folder / "list.csv").write_text(
        "path,id,role,start_seconds,end_seconds\n"
        "day.avi,a,train,0,1\nday.avi,b,test,1,2\nday.avi,c,test,3,4\n"
    )
    result = train(folder, folder / "model")
    assert result.videos.select(["num_frames", "last_frame"]).to_pylist() == [
        {"num_frames": 25, "last_frame": 24}
    ]
    return folder


def train(folder, out, **options):
    options = {"annotations": folder / "truth.csv", "settings": SETTINGS} | options
    return motionbeam.train_detector(folder / "list.csv", out, **options)


def test_training_frames_are_known_by_content(day):
    digest = video_digest(str(day / "day.avi"))
    ranges = {"whole": (0, None), "touching": (24, 30), "after": (25, None)}
    sources = [
        InspectedVideo(Video(name, "", (), *ends), digest, None) for name, ends in ranges.items()
    ]
    sources.append(InspectedVideo(Video("other", ""), "0" * 32, None))
    assert SavedDetector.load(day / "model").seen_content(sources) == {"whole", "touching"}


def test_ranges_are_scored_alike_by_detect_and_afterwards(day, tmp_path):
    truth = day / "truth.csv"
    metrics = motionbeam.detect(
        day / "list.csv", tmp_path, model=day / "model", annotations=truth
    ).metrics
    assert (metrics["num_videos"], metrics["num_true_tubes"]) == (2, 1)
    assert motionbeam.evaluate_tubes(truth, tmp_path) | {"format_version": 1} == metrics
    shutil.rmtree(tmp_path / "videos")
    with pytest.raises(motionbeam.UsageError, match="still running or stopped early"):
        motionbeam.evaluate_tubes(truth, tmp_path)
    with pytest.raises(motionbeam.UsageError, match="no tubes table"):
        motionbeam.evaluate_tubes(truth, day / "model")


def test_a_file_is_read_once_and_then_by_landmarks(day, tmp_path):
    videos = [Video(str(k), str(day / "day.avi"), (), k, k + 99) for k in range(0, 1100, 100)]
    before = heartbeat.beats
    source = inspect_for_training(videos, str(tmp_path), 1, max).sources["1000"]
    # Its packets are read once to count them, and once to decode them.
    assert 2200 <= heartbeat.beats - before < 2220 and source.video.landmark.frame == 1000

    def visit(clip):
        places = {frame: [np.empty((32, 32, 3), np.uint8)] for frame in (3, 510, 1010)}
        before = heartbeat.beats
        loader._decode_into(clip, places, InputFormat(32))
        return heartbeat.beats - before, np.array(list(places.values()))

    plain = AnnotatedVideo(source.video, 1099, [])
    slow, expected = visit(plain)
    quick, sought = visit(replace(plain, landmark_for=source.landmark_for))
    lost = replace(
        plain, landmark_for=lambda f: f > 250 and replace(source.landmark_for(f), size=0)
    )
    assert quick < slow / 10
    np.testing.assert_array_equal([sought, visit(lost)[1]], [expected] * 2)


def test_a_decoder_that_crashes_is_blamed_on_its_video(day, tmp_path, monkeypatch):
    monkeypatch.setattr("motionbeam.execution.supervision.RETRY_PAUSES", ())
    (tmp_path / "crashing.py").write_text("import os\ndef crash(task): os._exit(9)\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(inspection, "inspect_whole_file", importlib.import_module("crashing").crash)
    with pytest.raises(motionbeam.MotionbeamError, match="a: the worker exited with status 9"):
        train(day, tmp_path / "run")

"""Two streams, single frames and fine-tuning as jobs, with models too little trained to score."""

import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import motionbeam
from motionbeam.cli.main import app
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.synthetic import draw_clip, write_video
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.records import InspectedVideo
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.video.storage import content_digest

pytest.importorskip("timm", reason="needs the `tubes` extra")

from motionbeam.gpu_stages.detection import detect_tubes, load_detector

NETWORK = {"backbone": "test_resnet", "weights": "none", "input_size": 64, "single_frames": True}
TRAINING = {"steps": 2, "batch_size": 2, "validation_share": 0}


def train(video_set, out, pattern="*/*_00.avi", stream="rgb", **options):
    settings = {"detector": NETWORK | {"stream": stream}, "training": TRAINING}
    options = {"annotations": video_set / "tubes.csv", "settings": settings} | options
    return motionbeam.train_detector(video_set / "videos" / pattern, out, **options)


@pytest.fixture(scope="module")
def runs(video_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    train(video_set, folder / "rgb")
    train(video_set, folder / "flow", "*/*_01.avi", "flow")
    return folder


@pytest.mark.long
def test_fused_single_frames_give_the_same_tubes_whole_and_in_segments(runs, tmp_path):
    frames = [frame for frame, _ in draw_clip("wave", 100, np.random.default_rng(0))]
    write_video(tmp_path / "long.avi", np.array(frames))

    detection = {"delta": 3, "precision": "float32", "keep": 2, "batch_size": 1}
    settings = {"detection": detection, "job": {"segment_frames": 50}}
    job = partial(
        motionbeam.detect,
        tmp_path / "long.avi",
        tmp_path / "run",
        model=runs / "rgb",
        settings=settings,
    )
    assert job(flow_model=runs / "flow").videos["num_frames"].to_pylist() == [100]
    assert len(list((tmp_path / "run/cache/microtubes").iterdir())) == 2
    fused = pq.read_table(tmp_path / "run/tubes")

    rgb, flow = SavedDetector.load(runs / "rgb", runs / "flow").folders
    detector = load_detector(
        rgb, TubeSettings().updated({"detection": detection}), flow_folder=flow
    )
    *events, _ = detect_tubes(detector, list_videos(str(tmp_path / "long.avi")))
    assert len(fused) > 100 and fused == pa.concat_tables(event.table for event in events)
    assert job().num_reused == 0 and pq.read_table(tmp_path / "run/tubes") != fused


def test_what_either_stream_or_a_forebear_saw_counts_as_seen(runs, video_set, tmp_path):
    command = ["train-detector", f"{video_set}/videos/*/*_02.avi", "--out", str(tmp_path)]
    command += ["--annotations", f"{video_set}/tubes.csv", "--start-from", str(runs / "rgb")]
    result = CliRunner().invoke(app, [*command, "--set", "training.steps=1"])
    assert result.exit_code == 0, result.output
    tuned = SavedDetector.load(tmp_path, runs / "flow")
    assert tuned.model.settings.detector.backbone == "test_resnet"
    videos = list_videos(str(video_set / "videos/wave"))
    wanted = {f"wave_0{number}.avi" for number in range(3)}
    assert tuned.seen_among(videos) == wanted
    sources = [InspectedVideo(video, content_digest(video.uri)[:32], None) for video in videos]
    assert tuned.seen_content(sources) == wanted


def test_models_that_do_not_go_together_are_refused(runs, video_set, tmp_path):
    with pytest.raises(motionbeam.UsageError, match="must be rgb and flow"):
        SavedDetector.load(runs / "flow", runs / "rgb")
    with pytest.raises(motionbeam.UsageError, match=r"detector\.stream is 'flow'"):
        train(video_set, tmp_path / "run", stream="flow", start_from=runs / "rgb")
    with pytest.raises(motionbeam.UsageError, match="holds what --start-from names"):
        train(video_set, runs / "rgb", start_from=runs / "rgb")
    assert not (tmp_path / "run").exists()


def test_a_split_is_checked_for_untaught_classes_and_for_copies(video_set, tmp_path):
    for name in ("a", "b"):
        shutil.copy(video_set / "videos/wave/wave_00.avi", tmp_path / f"{name}.avi")
    (tmp_path / "list.csv").write_text("path,role\na.avi,train\nb.avi,test\n")

    def train_with(test_label):
        rows = f"a.avi,0,wave,5,20,20,60,90\nb.avi,0,{test_label},5,20,20,60,90\n"
        (tmp_path / "boxes.csv").write_text("video_id,tube_id,label,frame,x1,y1,x2,y2\n" + rows)
        return train(
            video_set, tmp_path / "run", tmp_path / "list.csv", annotations=tmp_path / "boxes.csv"
        )

    with pytest.raises(motionbeam.UsageError, match=r"'wve' has tubes in test videos.*'b\.avi'"):
        train_with("wve")
    assert not (tmp_path / "run").exists()
    assert "such as b.avi of a.avi" in train_with("wave").notes[0]

import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam.datasets.synthetic import draw_clip, write_video
from motionbeam.pipelines.demo import TINY_DETECTOR
from motionbeam.schemas.errors import UsageError
from tests.annotations import cvat_samples as cvat

pytest.importorskip("timm", reason="needs the `tubes` extra")

SMALL = {"encoding": {"num_components": 4, "num_samples": 1000}, "job": {"save_model": False}}


@pytest.fixture(scope="module")
def model(video_set, tmp_path_factory):
    run = tmp_path_factory.mktemp("detector")
    settings = TINY_DETECTOR | {
        "training": TINY_DETECTOR["training"] | {"steps": 150, "validation_share": 0}
    }
    result = motionbeam.train_detector(
        video_set / "videos",
        run,
        annotations=video_set / "tubes.csv",
        splits=video_set / "splits",
        settings=settings,
    )
    assert len(result.videos) == 12
    return run


def test_detect_scores_the_test_list_and_resumes(model, video_set, tmp_path):
    videos, run = shutil.copytree(video_set / "videos", tmp_path / "videos"), tmp_path / "run"
    (videos / "wave/wave_00.avi").write_bytes(b"broken")
    options = {
        "model": model,
        "annotations": video_set / "tubes.csv",
        "splits": video_set / "splits",
    }
    result = motionbeam.detect(videos, run, **options)
    assert result.errors["video_id"].to_pylist() == ["wave/wave_00.avi"]
    assert "ran on " in result.notes[0]
    assert result.metrics["num_videos"] == 8 and 30 < result.metrics["video_map"]["0.2"] <= 87.5
    tubes = pq.read_table(run / "tubes").to_pandas()
    assert set(tubes.video_id) == set(result.videos["video_id"].to_pylist())
    assert tubes.x1.min() >= 0 and tubes.x2.max() <= 160 and tubes.frame.max() == 29
    np.testing.assert_allclose(tubes.time_seconds, tubes.frame / 25)

    again = motionbeam.detect(videos, run, **options)
    assert (again.num_reused, again.notes, again.metrics) == (7, [], result.metrics)

    command = [sys.executable, "-m", "motionbeam", "evaluate-tubes", "--json"]
    printed = subprocess.check_output(
        [*command, "--truth", video_set / "tubes.csv", "--tubes", run]
    )
    assert json.loads(printed) | {"format_version": 1} == json.loads(
        (run / "metrics.json").read_text()
    )


def test_a_training_videos_export_is_not_its_namesakes_truth(model, video_set, tmp_path):
    for day, role in (("day1", "train"), ("day2", "test")):
        (tmp_path / "videos" / day).mkdir(parents=True)
        shutil.copy(video_set / "videos/wave/wave_00.avi", tmp_path / "videos" / day / "clip.avi")
        (tmp_path / f"{role}list01.txt").write_text(f"{day}/clip.avi\n")
    (tmp_path / "cvat/day1").mkdir(parents=True)
    export = cvat.document(cvat.track(0, 1), meta=cvat.task("clip.avi", pixels=(160, 120)))
    (tmp_path / "cvat/day1/task.xml").write_text(export)
    options = {"model": model, "annotations": tmp_path / "cvat", "splits": tmp_path}
    with pytest.raises(UsageError, match=r"annotates none of the videos.*day2/clip\.avi"):
        motionbeam.detect(tmp_path / "videos", tmp_path / "run", **options)


@pytest.mark.long
def test_tubes_are_linked_across_segments(model, tmp_path):
    frames = [frame for frame, _ in draw_clip("wave", 200, np.random.default_rng(0))]
    write_video(tmp_path / "long.avi", np.array(frames))
    detection = {"delta": 3, "precision": "float32", "min_score": 0.1}
    tables = []
    for length in (1500, 50):
        settings = {"detection": detection, "job": {"segment_frames": length}}
        result = motionbeam.detect(
            tmp_path / "long.avi", tmp_path / "run", model=model, settings=settings
        )
        assert result.videos["num_frames"].to_pylist() == [200] and result.num_reused == 0
        tables.append(pq.read_table(tmp_path / "run/tubes").to_pandas())
        shutil.rmtree(tmp_path / "run/tubes")
    assert len(list((tmp_path / "run/cache/microtubes").iterdir())) == 4
    spans = tables[1].groupby("tube_id").frame.agg(["min", "max"])
    assert all(((spans["min"] < join) & (spans["max"] > join)).any() for join in (51, 102, 153))
    np.testing.assert_allclose(*(table.select_dtypes("number") for table in tables), atol=0.01)


def test_clean_deletes_only_superseded_weights(model, video_set, tmp_path):
    run = shutil.copytree(model, tmp_path / "run")
    [old] = run.rglob("weights.safetensors")
    settings = TINY_DETECTOR | {"training": {"steps": 1, "validation_share": 0}}
    motionbeam.train_detector(
        video_set / "videos", run, annotations=video_set / "tubes.csv", settings=settings
    )
    assert old.stat().st_size < motionbeam.clean(run)
    assert not old.exists() and len(list(run.rglob("weights.safetensors"))) == 1


def test_cuda_without_a_gpu_is_an_error(model, video_set, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(motionbeam.UsageError, match="finds no CUDA GPU"):
        motionbeam.detect(
            video_set / "videos/wave",
            tmp_path,
            model=model,
            settings={"detection": {"device": "cuda"}},
        )


@pytest.mark.long
def test_recognize_masks_the_detectors_tubes_and_fuses_its_scores(model, video_set, tmp_path):
    videos, run = video_set / "videos", tmp_path / "run"
    result = motionbeam.recognize(
        videos, run, splits=video_set / "splits", detector=model, settings=SMALL
    )
    assert list(result.metrics["per_source"]) == ["svm", "detector"]
    assert result.metrics["per_source"]["detector"]["accuracy"] > 25
    assert len(set(pq.read_table(run / "tubes")["video_id"].to_pylist())) == 20

    def points(name, **options):
        motionbeam.extract(videos / "cart*/*_02.avi", tmp_path / name, **options)
        return pq.read_table(tmp_path / name / "trajectories")["shape"].to_pylist()

    masked = pq.read_table(
        run / "trajectories", filters=[("video_id", "=", "cartwheel/cartwheel_02.avi")]
    )
    assert points("plain") != masked["shape"].to_pylist() == points("from the table", boxes=run)


def test_a_detector_that_saw_test_videos_is_refused(model, video_set, tmp_path):
    with pytest.raises(motionbeam.UsageError, match=r"trained on \d+ test videos of split"):
        motionbeam.recognize(video_set / "videos", tmp_path / "run", detector=model)
    assert not (tmp_path / "run").exists()

    videos = shutil.copytree(video_set / "videos", tmp_path / "videos")
    shutil.copy(videos / "wave/wave_04.avi", videos / "wave/wave_00.avi")
    with pytest.raises(motionbeam.UsageError, match=r"such as 'wave/wave_00\.avi'"):
        motionbeam.recognize(videos, tmp_path / "run", splits=video_set / "splits", detector=model)

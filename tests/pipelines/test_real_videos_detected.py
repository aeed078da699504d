"""The files that people really have, through the detector's jobs."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam.pipelines.demo import TINY_DETECTOR
from tests.video.clips import LOSSLESS, cut_short, encode, moving, overwrite, packets, write_frames

pytest.importorskip("timm", reason="needs the `tubes` extra")

FOLDER_RATE = {"dataset": {"folder_fps": 10}}
TRAINING = {"training": {"steps": 1, "batch_size": 2, "validation_share": 0}}
TIMES = [number * (number + 10) for number in range(30)]  # milliseconds


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    videos = write_frames(folder / "videos/frames", moving()).parent
    encode(videos / "plain.mp4", moving(), **LOSSLESS)
    encode(videos / "phone.mov", np.rot90(moving(), -1, (1, 2)), turn=90, **LOSSLESS)
    encode(videos / "uneven.mkv", moving(), times=TIMES, **LOSSLESS)
    cut, hole = (
        encode(videos / name, moving(), "mjpeg", "yuvj420p") for name in ("cut.avi", "hole.avi")
    )
    start, size = packets(cut)[20]
    cut_short(cut, start - 8)
    overwrite(hole, start, bytes(size))
    rows = [
        f"{path.name},0,a,{frame},40,20,90,100" for path in videos.iterdir() for frame in range(18)
    ]
    (folder / "truth.csv").write_text(
        "\n".join(["video_id,tube_id,label,frame,x1,y1,x2,y2", *rows])
    )
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    settings = TINY_DETECTOR | TRAINING | FOLDER_RATE
    return motionbeam.train_detector(
        folder / "videos", folder / "model", annotations=folder / "truth.csv", settings=settings
    )


@pytest.fixture(scope="module")
def detected(folder, trained):
    return motionbeam.detect(
        folder / "videos",
        folder / "run",
        model=trained.run,
        settings=FOLDER_RATE,
        runner=motionbeam.Runner(1),
    )


def tubes(result, video_id):
    return pq.read_table(f"{result.run}/tubes", filters=[("video_id", "=", video_id)])


def test_both_jobs_say_what_they_read(trained, detected):
    for result, past_the_hole in ((trained, 0), (detected, 9)):
        rows = {row["video_id"]: row for row in result.videos.to_pylist()}
        assert {name: (row["status"], row["num_frames"]) for name, row in rows.items()} == {
            "cut.avi": ("damaged", 20),
            "hole.avi": ("damaged", 20 + past_the_hole),
            **dict.fromkeys(("frames", "phone.mov", "plain.mp4", "uneven.mkv"), ("ok", 30)),
        }
        assert result.errors["video_id"].to_pylist() == ["cut.avi", "hole.avi"]
        assert rows["frames"]["fps"] == 10


@pytest.mark.parametrize("name", ["frames", "phone.mov", "uneven.mkv"])
def test_the_same_pictures_give_the_same_boxes(detected, name):
    found, expected = (
        np.array(tubes(detected, one).select(["frame", "x1", "y1", "x2", "y2"]).columns)
        for one in (name, "plain.mp4")
    )
    assert expected.size
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_times_are_the_players(detected):
    for name, times in (("uneven.mkv", np.array(TIMES) / 1000), ("frames", np.arange(30) / 10)):
        rows = tubes(detected, name)
        np.testing.assert_allclose(rows["time_seconds"], times[rows["frame"]])

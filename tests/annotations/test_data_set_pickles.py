import collections
import pickle

import cv2
import numpy as np
import pytest

from motionbeam.annotations.reading import read_tubes, video_named
from motionbeam.annotations.stored_splits import stored_test_videos
from motionbeam.datasets.detector_splits import list_sides
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.protocols import load_dataset
from motionbeam.datasets.splits import read_splits
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Split, Video
from motionbeam.schemas.settings import DatasetSettings

NAMES = ["run/a#1", "run/b", "wave/c", "wave/d!"]
TUBE = np.array([[1, 0, 10, 50, 90], [2, 1, 11, 51, 91]], np.float32)


def rows(table, *names):
    return [tuple(row.values()) for row in table.select(names).to_pylist()]


def act(**changes):
    tubes = collections.defaultdict(list, {1: [TUBE], 0: [TUBE[1:]]})
    content = {
        "labels": ["run", "wave"],
        "gttubes": collections.OrderedDict({"run/a#1": tubes, "run/b": {}}),
        "train_videos": [NAMES[::2], NAMES[1::2]],
        "test_videos": [NAMES[1::2], NAMES[::2]],
    }
    return pickle.dumps(content | changes, protocol=2)


def daly(duration=3.0):
    def instance(begin, end, *times, **flags):
        box = np.array([[0.25, 0.5, 0.5, 1]], np.float32)
        return {
            "beginTime": begin,
            "endTime": end,
            "flags": {"isReflection": False, "isAmbiguous": False, "isSmall": True} | flags,
            "keyframes": [{"time": time, "frameNumber": 1, "boundingBox": box} for time in times],
        }

    annot = {
        "Drinking": [instance(0.5, 3.0, 0.7, 0.71, 2.0), instance(0, 1, 0.5, isReflection=True)],
        "Ironing": [instance(0, 1, 0.5, isAmbiguous=True)],
    }
    names = ["-aB_c.mp4", "xyz.mp4"]
    content = {
        "annot": {name: {"annot": annot} for name in names},
        "metadata": {name: {"duration": duration, "nbframes_ffmpeg": 90} for name in names},
        "splits": [["xyz.mp4"]],
    }
    return pickle.dumps(content, protocol=0)


def test_act_frames_count_from_one(write):
    assert rows(read_tubes(write("X-GT.pkl", act())), "video_id", "label", "frame", "x1", "y2") == [
        ("run/a#1", "run", 1, 1, 91),
        ("run/a#1", "wave", 0, 0, 90),
        ("run/a#1", "wave", 1, 1, 91),
        ("run/b", None, None, None, None),
    ]
    with pytest.raises(UsageError, match="video 'v': tube 0 has a box on frame -1"):
        read_tubes(write("X-GT.pkl", act(gttubes={"v": {0: [TUBE - 1]}})))


def test_act_splits_name_folders_of_frames(write, tmp_path):
    image = cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes()
    for name in NAMES:
        for number in range(1, 21):
            write(f"Frames/{name}/{number:05}.png", image)
    path, frames = write("X-GT.pkl", act()), str(tmp_path / "Frames")
    first = Split(1, tuple(NAMES[::2]), tuple(NAMES[1::2]))
    second = Split(2, first.test, first.train)
    assert load_dataset(frames, path, DatasetSettings()).splits == [first, second]
    assert load_dataset(frames, f"{path}#2", DatasetSettings()).splits == [second]
    assert [video.video_id for video in list_sides(frames, f"{path}#2", "test")[0]] == NAMES[::2]
    assert stored_test_videos(f"{path}#2", list_videos(frames)) == set(NAMES[::2])
    assert read_tubes(f"{path}#2") == read_tubes(path)
    for call in (lambda: list_sides(frames, path, "train"), lambda: stored_test_videos(path, [])):
        with pytest.raises(UsageError, match=r"2 splits.*GT.pkl#1"):
            call()


@pytest.mark.parametrize(
    ("content", "choice", "message"),
    [
        (act(), "#3", "no split 3; choose from 1 to 2"),
        (act(test_videos=[["run/gone", "x"], []]), "", r"'run/gone' is not among .*1 more"),
        (act(test_videos=[NAMES, []]), "#1", "in both test .* and training"),
        (act(test_videos=[]), "", "not laid out like"),
        (pickle.dumps({}), "", "holds no splits"),
    ],
    ids=range(5),
)
def test_bad_splits(write, content, choice, message):
    videos = [Video(f"{name}.avi", f"/{name}.avi") for name in NAMES]
    with pytest.raises(UsageError, match=message):
        read_splits(write("X-GT.pkl", content) + choice, videos)


def test_daly_takes_its_scale_from_the_videos(write, write_clip, tmp_path):
    write_clip("videos/Drinking/-aB_c.mp4")
    write("videos/Drinking/xyz.webm", "a failed download")
    videos, path = list_videos(str(tmp_path / "videos")), write("daly1.1.0.pkl", daly())
    tubes = read_tubes(path, videos)
    assert rows(tubes, "video_id", "label", "frame", "start_frame", "end_frame") == [
        ("Drinking/-aB_c.mp4", "Drinking", 7, 5, 29),
        ("Drinking/-aB_c.mp4", "Drinking", 20, 5, 29),
        ("Drinking/xyz.webm", "Drinking", 21, 15, 89),
        ("Drinking/xyz.webm", "Drinking", 60, 15, 89),
    ]
    assert rows(tubes, "x1", "y1", "x2", "y2")[0] == (16, 24, 32, 48)
    assert read_splits(path, videos) == [Split(1, ("Drinking/-aB_c.mp4",), ("Drinking/xyz.webm",))]

    with pytest.raises(UsageError, match=r"lasts 60.0 s, but .* lasts 3.0 s"):
        read_tubes(write("longer.pkl", daly(60.0)), videos)
    with pytest.raises(UsageError, match="needs the videos themselves"):
        read_tubes(path, [video_named("xyz.mp4")])
    (tmp_path / "videos/Drinking/xyz.webm").unlink()
    with pytest.raises(UsageError, match=r"xyz.webm is gone"):
        read_tubes(path, videos)

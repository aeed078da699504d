"""Other tools' annotations, as the jobs read them."""

import pickle

import pyarrow as pa
import pyarrow.csv
import pytest

import motionbeam
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.synthetic import write_video_set
from motionbeam.schemas.tables import TUBES, VIDEOS
from motionbeam.store.run_folder import RunFolder
from motionbeam.video.decoding import VideoReader
from tests.datasets import cvat_samples as cvat


@pytest.fixture
def run(tmp_path):
    """It found one tube in each of two videos, which lie in their classes' folders."""
    write_video_set(tmp_path, per_class=2, num_frames=10)
    videos = list_videos(str(tmp_path / "videos"))[:2]
    with VideoReader(videos[0].uri) as reader:
        size = {"width": reader.info.width, "height": reader.info.height}
    box = {"x1": 0, "y1": 0, "x2": size["width"] / 2, "y2": size["height"] / 2}
    tube = {"tube_id": 0, "label": "walk", "score": 1} | box
    tubes = [tube | {"video_id": v.video_id, "frame": n} for v in videos for n in range(10)]
    rows = [{"video_id": v.video_id, "uri": v.uri, "first_frame": 0} | size for v in videos]
    with (folder := RunFolder(tmp_path / "run")).claim():
        folder.write_table("tubes", pa.Table.from_pylist(tubes, TUBES))
        folder.write_table("videos", pa.Table.from_pylist(rows, VIDEOS))
    pyarrow.csv.write_csv(pa.Table.from_pylist(tubes), tmp_path / "found.csv")
    names = [video.video_id.rpartition("/")[2] for video in videos]
    return folder.url, names, tuple(size.values()), tuple(box.values())


def test_cvat_tasks_find_their_videos(run, tmp_path):
    url, names, size, corners = run
    track = cvat.track(*(cvat.box(frame, corners) for frame in range(10)))
    (truth := tmp_path / "a.xml").write_text(
        cvat.document(track, meta=cvat.task(names[0], 10, pixels=size))
    )
    assert motionbeam.evaluate_tubes(truth, url)["video_map"]["0.75"] == 100
    assert motionbeam.evaluate_tubes(truth, tmp_path / "found.csv")["missed_videos"] == []


def test_daly_is_scored_on_its_own_split(run, tmp_path):
    url, names, *_ = run
    keys = [{"time": 0.2, "boundingBox": [[0, 0, 0.5, 0.5]]}]
    flags = {"isReflection": False, "isAmbiguous": False}
    instance = {"beginTime": 0, "endTime": 0.4, "flags": flags, "keyframes": keys}
    content = {
        "annot": {name: {"annot": {"walk": [instance]}} for name in names},
        "metadata": {name: {"duration": 0.4} for name in names},
        "splits": [names[:1]],
    }
    (truth := tmp_path / "daly1.1.0.pkl").write_bytes(pickle.dumps(content))
    figures = motionbeam.evaluate_tubes(truth, url, splits=truth)
    assert (figures["num_videos"], figures["video_map"]["0.75"]) == (1, 100)

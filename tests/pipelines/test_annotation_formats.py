"""Other tools' annotations, as the jobs read them."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import motionbeam
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.synthetic import write_video, write_video_set
from motionbeam.schemas.tables import TUBES, VIDEOS
from motionbeam.store import parquet
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import RunFolder
from motionbeam.video.decoding import VideoReader
from tests.annotations import cvat_samples as cvat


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


@pytest.fixture
def days(tmp_path):
    """A run that found a tube in both day1/clip.avi and day2/clip.avi, and a way to annotate it."""
    tube = {"tube_id": 0, "label": "walk", "x1": 10, "y1": 20, "x2": 30, "y2": 40}
    rows, tubes = [], {}
    for day, score in (("day1", 0.5), ("day2", 0.9)):
        (tmp_path / day).mkdir()
        write_video(clip := tmp_path / day / "clip.avi", np.zeros((30, 48, 64, 3), np.uint8))
        video = {"video_id": f"{day}/clip.avi", "score": score}
        size = {"width": 64, "height": 48, "num_frames": 30, "first_frame": 0, "fps": 25}
        rows.append(video | size | {"uri": str(clip), "key": make_key(day), "status": "ok"})
        tubes[day] = [
            tube | video | {"frame": n, "frame_score": score, "start_frame": 0, "end_frame": 29}
            for n in range(30)
        ]
    with (folder := RunFolder(tmp_path / "run")).claim():
        for day, own in tubes.items():
            table = pa.Table.from_pylist(own, TUBES)
            parquet.write_table(folder.path("tubes", f"{make_key(day)}.parquet"), table)
        folder.write_table("videos", pa.Table.from_pylist(rows, VIDEOS))

    def project(*tasks, tracks=()):
        """The first task has the tracks."""
        described = [cvat.task("clip.avi", id=n, name=name) for n, name in enumerate(tasks)]
        (path := tmp_path / "all.xml").write_text(cvat.document(*tracks, project=described))
        return path

    return folder.url, project


def test_a_deleted_false_alarm_counts_against_the_detector(days):
    run, project = days
    tracks = [cvat.track(*range(30), task_id=0)]
    figures = motionbeam.evaluate_tubes(project("day1/clip", tracks=tracks), run)
    assert (figures["frame_map"], figures["unannotated_videos"]) == (100, ["day2/clip.avi"])
    figures = motionbeam.evaluate_tubes(project("day1/clip", "day2/clip", tracks=tracks), run)
    assert (figures["frame_map"], figures["unannotated_videos"]) == (50, [])


def test_an_emptied_task_alone_is_an_annotation(days, tmp_path):
    run, project = days
    emptied = project("day2/clip")
    assert "day2/clip.avi" in Path(motionbeam.write_report(run, annotations=emptied)).read_text()
    drawing = motionbeam.draw(run, "day2/clip.avi", tmp_path / "a.png", annotations=emptied)
    assert len(drawing.frames) == 1
    assert motionbeam.dry_run(motionbeam.extract, tmp_path / "day2", tmp_path / "b", boxes=emptied)
    with pytest.raises(motionbeam.UsageError, match="mAP is undefined"):
        motionbeam.evaluate_tubes(emptied, run)


@pytest.mark.parametrize(("name", "message"), [("day1/clip", "none of"), ("clip", "could be")])
def test_draw_knows_the_runs_other_videos(days, tmp_path, name, message):
    run, project = days
    truth = project(name, tracks=[cvat.track(0, 1)])
    with pytest.raises(motionbeam.UsageError, match=message):
        motionbeam.draw(run, "day2/clip.avi", tmp_path / "a.png", annotations=truth)

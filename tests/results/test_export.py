import json
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import motionbeam
from motionbeam.annotations.cvat.writer import choose_key_frames
from motionbeam.annotations.reading import read_tubes
from motionbeam.cli.main import app
from motionbeam.schemas.tables import TUBES, VIDEOS
from motionbeam.store.run_folder import RunFolder

COLUMNS = ["video_id", "label", "frame", "x1", "y1", "x2", "y2"]
TURN = "park/é & <b>.mp4"


def tube(video_id, tube_id, score, frames):
    """It goes right until frame 20, and then down."""
    return [
        {"video_id": video_id, "tube_id": tube_id, "label": '"007" & <b>', "score": score}
        | {"frame": n, "x1": min(n, 20) * 2.25, "y1": max(n, 20) * 3}
        | {"x2": min(n, 20) * 2.25 + 30, "y2": max(n, 20) * 3 + 40}
        for n in frames
    ]


def make_run(path, ranges, rows):
    videos = [
        {"video_id": name, "uri": f"/clips/{name.partition('#')[0]}", "width": 320, "height": 240}
        | {"first_frame": frames[0], "num_frames": len(frames)}
        for name, frames in ranges.items()
    ]
    with (run := RunFolder(path)).claim():
        run.write_table("tubes", pa.Table.from_pylist(rows, TUBES))
        run.write_table("videos", pa.Table.from_pylist(videos, VIDEOS))
    return path


KEPT = tube("day.avi#10-29", 0, 0.3, range(25, 30)) + tube(TURN, 1, 0.9, range(5, 40))


@pytest.fixture
def run(tmp_path):
    ranges = {TURN: range(50), "day.avi#10-29": range(10, 30), "still.mp4": range(9)}
    return make_run(tmp_path / "run", ranges, tube(TURN, 0, 0.29, range(9)) + KEPT)


def test_exports_read_back_as_the_same_tubes(run, tmp_path):
    result = CliRunner().invoke(app, ["export-cvat", str(run), "--out", str(tmp_path / "cvat")])
    assert "2 tubes scoring at least 0.3, for 3 videos" in result.output
    expected = pa.Table.from_pylist([*KEPT, {"video_id": "still.mp4"}], TUBES)
    assert read_tubes(str(tmp_path / "cvat")).select(COLUMNS) == expected.select(COLUMNS)
    [label] = json.loads((tmp_path / "cvat/labels.json").read_bytes())
    assert label["name"] == KEPT[0]["label"]


def test_cvat_is_left_with_few_key_frames_inside_the_task(run, tmp_path):
    def imported(video):
        export = motionbeam.export_cvat(run, tmp_path / "a.xml", videos=[video], overwrite=True)
        assert export.num_tubes == 1
        [path] = export.files
        boxes = ElementTree.parse(path).findall("track/box[@keyframe='1']")
        return [(int(box.get("frame")), box.get("outside")) for box in boxes]

    assert imported(TURN) == [(5, "0"), (20, "0"), (39, "0"), (40, "1")]
    assert imported("day.avi#10-29") == [(25, "0"), (29, "0")]


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_stays_within_the_tolerance(seed):
    random = np.random.default_rng(seed)
    corners = random.normal(0, 1, (300, 4)).cumsum(axis=0) + np.array([0, 0, 100, 200])
    frames = np.arange(300) + 17
    is_key = choose_key_frames(frames, corners, 0.1)
    shown = np.column_stack([np.interp(frames, frames[is_key], edge) for edge in corners[is_key].T])
    assert (abs(shown - corners) <= 0.1 * np.tile(corners[:, 2:] - corners[:, :2], 2)).all()
    assert 2 < is_key.sum() < 30


def test_corrections_are_not_overwritten_unasked(run, tmp_path):
    out = tmp_path / "cvat"
    assert motionbeam.export_cvat(run, out) == motionbeam.export_cvat(run, out)
    (out / "still.mp4.xml").write_text("corrected")
    (out / "labels.json").unlink()
    with pytest.raises(motionbeam.UsageError, match=r"still.mp4.xml is there already.*--overwrite"):
        motionbeam.export_cvat(run, out)
    assert (out / "still.mp4.xml").read_text() == "corrected"
    assert not (out / "labels.json").exists()
    motionbeam.export_cvat(run, out, overwrite=True)
    assert len(read_tubes(str(out / "still.mp4.xml"))) == 1


def test_any_id_stays_below_the_folder(tmp_path):
    names = ["../../up.mp4", "/root.mp4", "s3://bucket/a.mp4", "x/.hidden.mp4"]
    run = make_run(tmp_path / "run", dict.fromkeys(names, range(9)), [])
    paths = motionbeam.export_cvat(run, tmp_path / "out").files
    assert sorted(paths) == sorted(map(str, (tmp_path / "out").rglob("*.xml")))
    assert read_tubes(str(tmp_path / "out"))["video_id"].to_pylist() == names


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a.xml", {}, "holds one video, but there are 3"),
        ("a.zip", {}, "give --out a folder"),
        ("out", {"videos": ["other"]}, "no video 'other'"),
        ("out", {"min_score": 30}, "from 0 to 1"),
    ],
)
def test_bad_requests(run, tmp_path, out, options, message):
    with pytest.raises(motionbeam.UsageError, match=message):
        motionbeam.export_cvat(run, tmp_path / out, **options)

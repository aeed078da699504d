import shutil

import duckdb
import numpy as np
import pandas
import polars
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam.datasets.synthetic import draw_clip, write_video
from motionbeam.schemas.tables import to_matrix


def frames_of(num_frames):
    return np.array([frame for frame, _ in draw_clip("jump", num_frames, np.random.default_rng(0))])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    (videos := folder / "videos").mkdir()
    frames = frames_of(30)
    write_video(videos / "moving.avi", frames)
    write_video(videos / "still.avi", frames[[0] * 30])
    write_video(videos / "short.avi", frames[:15])
    write_video(videos / "tiny.avi", frames[:, :24].copy())
    (videos / "broken.mp4").write_bytes(b"\0" * 999)
    return videos, folder / "run", motionbeam.extract(videos, folder / "run")


def test_every_video_is_accounted_for(mixed):
    _, run, _ = mixed
    videos = pq.read_table(run / "videos").to_pylist()
    assert {row["video_id"]: (row["status"], row["num_frames"]) for row in videos} == {
        "moving.avi": ("ok", 30),
        "short.avi": ("too_short", 15),
        "still.avi": ("still", 30),
        "tiny.avi": ("too_small", 30),
    }
    assert (videos[0]["width"], videos[0]["height"], videos[0]["fps"]) == (160, 120, 25)
    [error] = pq.read_table(run / "errors").to_pylist()
    assert error["video_id"] == "broken.mp4" and "not a video" in error["reason"]


def test_duckdb_polars_and_pandas_read_plain_float_lists(mixed):
    videos, run, _ = mixed
    expected = motionbeam.extract_trajectories(videos / "moving.avi")
    assert len(expected) > 50
    pattern = str(run / "trajectories/**/*.parquet")
    for column, values in (("hof", expected.hof), ("points", expected.points.reshape(-1, 32))):
        for rows in (
            [row[0] for row in duckdb.read_parquet(pattern).select(column).fetchall()],
            polars.read_parquet(pattern)[column].to_list(),
            pandas.read_parquet(run / "trajectories")[column].tolist(),
        ):
            np.testing.assert_allclose(rows, values, rtol=1 / 256 if column == "hof" else 0)


def test_a_rerun_does_only_what_is_missing(video_set, tmp_path):
    videos, run = (
        shutil.copytree(video_set / "videos" / "wave", tmp_path / "videos"),
        tmp_path / "run",
    )

    def written():
        return {file.name: file.stat().st_mtime_ns for file in (run / "trajectories").iterdir()}

    assert motionbeam.extract(videos, run).num_reused == 0
    before = written()
    (run / "trajectories" / min(before)).unlink()
    moved = shutil.copytree(videos, tmp_path / "elsewhere", copy_function=shutil.copy)
    result = motionbeam.extract(moved, run)
    assert result.num_reused == 4 and len(written().items() & before.items()) == 4
    assert sum(result.videos["num_trajectories"].to_pylist()) == len(
        pq.read_table(run / "trajectories")
    )


def test_a_manifests_ranges_keep_the_files_frame_numbers(tmp_path):
    write_video(tmp_path / "long.avi", frames_of(60))
    (tmp_path / "list.csv").write_text(
        "path,first_frame,last_frame\nlong.avi,20,44\nlong.avi,70,90\n"
    )
    result = motionbeam.extract(tmp_path / "list.csv", tmp_path / "run", method="dt")
    ends = pq.read_table(tmp_path / "run/trajectories")["end_frame"].to_numpy()
    assert (ends.min(), ends.max()) == (35, 44)
    assert result.videos.select(["video_id", "num_frames"]).to_pylist() == [
        {"video_id": "long.avi#20-44", "num_frames": 25}
    ]
    assert "after the file's last" in result.errors["reason"][0].as_py()


def test_segments_join_without_gaps_or_doubles_whatever_the_workers(tmp_path):
    write_video(tmp_path / "long.avi", frames_of(400))
    whole = motionbeam.extract_trajectories(tmp_path / "long.avi", "dt")
    tables = []
    for workers in (1, 3):
        run, settings = tmp_path / str(workers), {"job": {"segment_frames": 100}}
        result = motionbeam.extract(
            tmp_path / "long.avi",
            run,
            method="dt",
            settings=settings,
            runner=motionbeam.Runner(workers),
        )
        assert result.videos["num_frames"].to_pylist() == [400]
        assert len(list((run / "trajectories").iterdir())) == 4
        tables.append(pq.read_table(run / "trajectories"))
    assert tables[0].equals(tables[1])
    assert len(tables[0]) == pytest.approx(len(whole), rel=0.02)
    assert set(tables[0]["end_frame"].to_numpy()) == set(whole.end_frame)
    assert len(np.unique(to_matrix(tables[0]["points"]), axis=0)) == len(tables[0])


def test_boxes_are_checked_before_any_work(mixed, tmp_path):
    videos, _, _ = mixed
    (tmp_path / "moving.bb").write_text("0 10 10 50\n")
    with pytest.raises(motionbeam.UsageError, match="line 1"):
        motionbeam.extract(videos, tmp_path / "run", boxes=tmp_path)
    with pytest.raises(motionbeam.UsageError, match="only iDT"):
        motionbeam.extract(videos, tmp_path / "run", boxes=tmp_path, method="dt")
    assert not (tmp_path / "run").exists()


def test_a_range_is_masked_by_the_tubes_of_its_file(video_set, tmp_path):
    name = "cartwheel/cartwheel_00.avi"
    shutil.copytree(video_set / "videos", tmp_path, dirs_exist_ok=True)
    (manifest := tmp_path / "ranges.csv").write_text(f"path,first_frame,last_frame\n{name},4,25\n")
    plain = motionbeam.extract(manifest, tmp_path / "plain")
    masked = motionbeam.extract(manifest, tmp_path / "masked", boxes=video_set / "tubes.csv")
    assert not any("No person boxes" in note for note in masked.notes)
    shapes = [
        motionbeam.query(run.run, "SELECT shape FROM trajectories") for run in (plain, masked)
    ]
    assert shapes[0] != shapes[1]

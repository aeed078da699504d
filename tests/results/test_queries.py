import csv
import shutil
import subprocess
import sys

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam import UsageError
from motionbeam.datasets.listing import list_videos
from motionbeam.inputs.scores import read_scores
from motionbeam.inputs.user_tables import read_user_table

SMALL = {"encoding": {"num_components": 4, "num_samples": 2000}}
ODD_NAMES = ("it's; DROP TABLE videos.avi", "=1+1.avi", "-dash.avi")


@pytest.fixture(scope="module")
def videos(video_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for label, source in zip(
        ("007", "=2*3"), sorted((video_set / "videos").iterdir()), strict=False
    ):
        (folder / label).mkdir()
        for name, clip in zip(ODD_NAMES, sorted(source.iterdir()), strict=False):
            shutil.copy(clip, folder / label / name)
    return folder


@pytest.fixture(scope="module")
def run(videos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("queries") / "it's [a] run*"
    motionbeam.recognize(videos, folder, method="dt", settings=SMALL)
    return folder


def command(*arguments):
    line = [sys.executable, "-m", "motionbeam", "query", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True)


def test_every_table_is_a_view_and_an_absent_one_is_empty(run):
    counts = motionbeam.query(
        run,
        "SELECT (SELECT count(*) FROM trajectories), (SELECT sum(num_trajectories) FROM videos), "
        "(SELECT count(*) FROM predictions), (SELECT count(x1) FROM tubes)",
    )
    tracks, stated, predictions, boxes = (column[0].as_py() for column in counts.columns)
    assert tracks == stated > 0
    assert (predictions, boxes) == (6, 0)


def test_a_filter_on_a_video_opens_no_other_videos_file(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    wanted, *_ = motionbeam.open_run(copy).table("videos").to_pylist()
    for file in (copy / "trajectories").iterdir():
        if not file.name.startswith(wanted["key"]):
            file.write_bytes(b"unreadable")
    quoted = wanted["video_id"].replace("'", "''")
    for condition, parameters in (
        (f"= '{quoted}'", ()),
        (f"IN ('{quoted}', 'absent')", ()),
        ("= ?", [wanted["video_id"]]),
    ):
        sql = f"SELECT hog FROM trajectories WHERE video_id {condition}"
        assert len(motionbeam.query(copy, sql, parameters)) == wanted["num_trajectories"]
    tracks = motionbeam.open_run(copy).trajectories(wanted["video_id"])
    assert len(tracks) == wanted["num_trajectories"]
    with pytest.raises(motionbeam.MotionbeamError, match=r"\.parquet"):
        motionbeam.query(copy, "SELECT hog FROM trajectories")


def test_the_command_prints_and_explains(run):
    printed = command(run, "SELECT DISTINCT label FROM videos")
    assert printed.returncode == 0
    assert "007" in printed.stdout
    wrong = command(run, "SELECT lable FROM videos")
    assert wrong.returncode == 2
    assert '"label"' in wrong.stderr
    assert "Traceback" not in wrong.stderr


def test_csv_keeps_text_as_text_and_parquet_keeps_it_exactly(run, tmp_path):
    sql = "SELECT label, -1 AS number, scores FROM predictions ORDER BY label"
    assert command(run, sql, "--out", tmp_path / "out.csv").returncode == 0
    text = (tmp_path / "out.csv").read_text(encoding="utf-8-sig")
    assert '"007",-1,' in text
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["label"] for row in rows] == ["007"] * 3 + ["'=2*3"] * 3
    assert len(rows[0]["scores"].split(",")) == 2

    assert motionbeam.write_query(run, sql, tmp_path / "out.parquet") == 6
    assert pq.read_table(tmp_path / "out.parquet")["label"][-1].as_py() == "=2*3"


def test_an_exported_csv_reads_back_as_the_same_text(run, videos, tmp_path):
    out, listed = tmp_path / "out.csv", list_videos(str(videos))
    motionbeam.write_query(run, "SELECT uri AS path, video_id AS id, label FROM videos", out)
    again = list_videos(str(out))
    assert [(one.video_id, one.labels) for one in again] == [
        (one.video_id, one.labels) for one in listed
    ]

    sql = "PIVOT videos ON label USING count(*) GROUP BY video_id"
    motionbeam.write_query(run, sql, out, overwrite=True)
    assert out.read_text().startswith('"video_id","007","\'=2*3"')
    scores = read_scores(str(out), [one.video_id for one in listed], ["007", "=2*3"])
    assert scores.scores_of("=2*3/-dash.avi", None) == [0, 1]

    names = ["-clip.avi", "'-clip.avi", "''@a", "'tis", "a'-"]
    quoted = ", ".join(f"$${name}$$" for name in names)
    motionbeam.write_query(run, f"SELECT unnest([{quoted}]) AS path", out, overwrite=True)
    assert read_user_table(str(out), ["path"]).text("path").to_pylist() == names


def test_a_length_of_time_is_text_in_csv_and_explained_in_parquet(run, tmp_path):
    motionbeam.write_query(run, sql := "SELECT to_seconds(61) AS time", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == '"time"\n"00:01:01"\n'
    with pytest.raises(UsageError, match="cast that column"):
        motionbeam.write_query(run, sql, tmp_path / "out.parquet")


def test_a_failed_or_misplaced_export_changes_nothing(run, tmp_path):
    (out := tmp_path / "out.csv").write_text("mine")
    with pytest.raises(UsageError, match="convert"):
        motionbeam.write_query(run, "SELECT video_id::INTEGER FROM videos", out, overwrite=True)
    with pytest.raises(UsageError, match="--overwrite"):
        motionbeam.write_query(run, "FROM videos", out)
    assert out.read_text() == "mine"
    with pytest.raises(UsageError, match="part of the run"):
        motionbeam.write_query(run, "FROM videos", run / "videos" / "more.parquet")
    with pytest.raises(UsageError, match=r"\.csv or \.parquet"):
        motionbeam.write_query(run, "FROM videos", tmp_path / "out.xlsx")


def test_an_export_that_cannot_be_written_is_named(run, tmp_path):
    (folder := tmp_path / "out.csv").mkdir()
    for out in (str(folder), "nowhere://out.csv"):
        with pytest.raises(motionbeam.MotionbeamError, match=r"out\.|nowhere") as caught:
            motionbeam.write_query(run, "FROM videos", out, overwrite=True)
        assert ".partial" not in str(caught.value)
    assert list(tmp_path.iterdir()) == [folder]


def test_arrays_are_those_that_were_computed(run, videos):
    opened, video_id = motionbeam.open_run(run), f"007/{ODD_NAMES[0]}"
    stored = opened.trajectories(video_id)
    computed = motionbeam.extract_trajectories(videos / video_id, "dt")
    np.testing.assert_array_equal(stored.points, computed.points)
    np.testing.assert_allclose(stored.hof, computed.hof, rtol=2**-8)

    video_ids, labels, matrix = opened.vectors(1, "train")
    assert labels == [name.partition("/")[0] for name in video_ids]
    own = opened.table("vectors", video_ids[-1]).to_pylist()
    assert [row["vector"] for row in own if row["split"] == 1] == [matrix[-1].tolist()]
    assert opened.settings.trajectories.method == "dt"
    assert opened.metrics["classes"] == ["007", "=2*3"]
    assert "tubes" not in opened.tables


def test_mistakes_name_what_there_is(run):
    opened = motionbeam.open_run(run)
    with pytest.raises(UsageError, match=r"did you mean '007/-dash\.avi'"):
        opened.trajectories("007/-dash")
    with pytest.raises(UsageError, match=r"\(1, 'train'\)"):
        opened.vectors()
    with pytest.raises(UsageError, match="choose from videos"):
        opened.table("video")


def test_a_run_on_a_url(run):
    memory = fsspec.filesystem("memory")
    for file in run.rglob("*.*"):
        memory.pipe_file(f"/queries/{file.relative_to(run)}", file.read_bytes())
    sql = "SELECT video_id, sum(length) FROM trajectories GROUP BY ALL ORDER BY ALL"
    assert motionbeam.query("memory://queries", sql) == motionbeam.query(run, sql)

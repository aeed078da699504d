"""Long recordings, from a log to events and back."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import motionbeam
from motionbeam.datasets.synthetic import HEIGHT, WIDTH, write_video
from motionbeam.datasets.synthetic_recordings import write_recordings
from motionbeam.opencv import cv2
from motionbeam.video.decoding import VideoReader
from tests.networks import save_network
from tests.report.browser import chromium, open_page, table_rows

CLUSTER = motionbeam.Runner(
    1, ["--runner=tests.runners.stand_in.StandInRunner", "--shared_filesystem"]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    write_recordings(folder, 2, 70, pause_seconds=1.5)
    write_video(folder / "videos/unlogged.avi", np.zeros((20, 48, 64, 3), np.uint8))
    return folder


@pytest.fixture(scope="module")
def learnt(folder):
    return motionbeam.recognize(folder / "videos", folder / "run", events=folder / "events.csv")


@pytest.fixture(scope="module")
def cages(tmp_path_factory):
    """Two new recordings side by side in one, with their regions and their log."""
    folder = tmp_path_factory.mktemp("cages")
    write_recordings(folder, 2, 40, pause_seconds=1.5, seed=5)
    names = {"recording_1.avi": "left", "recording_2.avi": "right"}
    with (
        VideoReader(str(folder / "videos/recording_1.avi")) as left,
        VideoReader(str(folder / "videos/recording_2.avi")) as right,
    ):
        pairs = zip(left.frames(), right.frames(), strict=True)
        write_video(folder / "both.avi", map(np.hstack, pairs))
    rows = list(csv.reader((folder / "events.csv").read_text().splitlines()))[1:]
    lines = [",".join([names[name], *rest]) for name, *rest in rows]
    (folder / "both.csv").write_text("\n".join(["region,label,start_frame,end_frame", *lines]))
    (folder / "regions.csv").write_text(
        f"name,x1,y1,x2,y2\nleft,0,0,{WIDTH},{HEIGHT}\nright,{WIDTH},0,{2 * WIDTH},{HEIGHT}"
    )
    return folder


def test_held_out_events_are_found_scored_and_summed_up(learnt, folder):
    metrics, events = learnt.metrics, learnt.events.to_pylist()
    assert metrics["segment_f1"]["0.5"] >= 85 and len(metrics["folds"]) == 2
    assert "does not name them: 1" in learnt.notes[0] and len(learnt.videos) == 2
    jumps, waves = ([row for row in events if row["label"] == one] for one in ("jump", "wave"))
    assert any(
        jump["video_id"] == wave["video_id"]
        and wave["start_frame"] < jump["end_frame"] - 10 < wave["end_frame"]
        for jump in jumps
        for wave in waves
    )
    assert all(row["end_seconds"] == (row["end_frame"] + 1) / 25 for row in events)
    bouts = learnt.bouts.to_pylist()
    assert sum(row["num_bouts"] for row in bouts) == len(events) == metrics["num_bouts"]
    first = next(csv.DictReader((folder / "events.csv").read_text().splitlines()))
    [row] = [one for one in bouts[:3] if one["label"] == first["label"]]
    assert row["true_latency_seconds"] == int(first["start_frame"]) / 25

    scored = motionbeam.evaluate_events(folder / "events.csv", learnt.run)
    assert scored == {name: metrics[name] for name in scored}
    again = motionbeam.recognize(folder / "videos", learnt.run, events=folder / "events.csv")
    assert again.events == learnt.events and not motionbeam.status(learnt.run).stages


def test_a_fold_learns_nothing_from_the_log_that_it_is_tested_on(learnt, folder, tmp_path):
    def models():
        return {path.name for path in Path(tmp_path, "run/cache/event-models").iterdir()}

    subprocess.run(["cp", "-a", learnt.run, tmp_path / "run"], check=True)
    before, lines = models(), (folder / "events.csv").read_text().splitlines()
    (tmp_path / "log.csv").write_text("\n".join(lines[:-3]))
    settings = {"job": {"save_model": False}}
    result = motionbeam.recognize(
        folder / "videos", tmp_path / "run", events=tmp_path / "log.csv", settings=settings
    )
    assert len(models() & before) == 1 and result.num_reused == 2
    sql = "FROM events WHERE video_id = 'recording_2.avi'"
    assert motionbeam.query(result.run, sql) == motionbeam.query(learnt.run, sql)


def test_one_model_serves_each_region_and_its_events_can_be_corrected(learnt, cages, tmp_path):
    result = motionbeam.predict(
        cages / "both.avi",
        tmp_path / "labels",
        model=learnt.run,
        regions=cages / "regions.csv",
        events=cages / "both.csv",
        settings={"job": {"segment_frames": 300}},
        runner=CLUSTER,
    )
    assert result.metrics["segment_f1"]["0.5"] >= 85 and result.predictions is None
    assert set(result.events["region"].to_pylist()) == {"left", "right"}
    assert result.videos["num_frames"].to_pylist() == [1000]
    motionbeam.draw(result.run, "both.avi", tmp_path / "a.png", size=HEIGHT, first=0)
    assert (cv2.imread(str(tmp_path / "a.png"))[HEIGHT // 2, WIDTH - 1 : WIDTH + 1] == 255).all()
    for format in ("boris", "elan"):
        motionbeam.export_events(result.run, tmp_path / format, format=format)
        figures = motionbeam.evaluate_events(tmp_path / format, result.run)
        assert (figures["frame_accuracy"], figures["num_recordings"]) == (100, 2)
    (tmp_path / "elan/both.avi.eaf").write_text("corrected")
    with pytest.raises(motionbeam.UsageError, match="someone's corrections"):
        motionbeam.export_events(result.run, tmp_path / "elan", format="elan")


def test_predict_prints_bouts_and_does_not_score_what_it_has_learnt(learnt, folder, tmp_path):
    video, log = folder / "videos/recording_1.avi", folder / "events.csv"
    arguments = video, f"--model={learnt.run}", f"--events={log}", f"--out={tmp_path}"
    command = [sys.executable, "-m", "motionbeam", "predict", *arguments]
    printed = subprocess.check_output(command, text=True)
    assert "Not scored, as the model was trained on them: 1" in printed
    assert "By recording, found / true" in printed and "Labels" not in printed
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.long
def test_one_recording_is_tested_in_blocks_of_time_with_its_looks(cages, tmp_path):
    settings = {"appearance": {"model": save_network(tmp_path / "network")}}
    settings |= {"folds": {"count": 2}, "job": {"save_model": False, "segment_frames": 400}}
    result = motionbeam.recognize(
        cages / "both.avi",
        tmp_path / "run",
        events=cages / "both.csv",
        regions=cages / "regions.csv",
        settings=settings,
    )
    assert result.metrics["grouping"] == "2 blocks of time in one recording"
    assert result.metrics["frame_accuracy"] >= 80
    counts = motionbeam.query(result.run, "SELECT region, count(*) n FROM embeddings GROUP BY ALL")
    assert sorted(zip(*counts.to_pydict().values(), strict=True)) == [("left", 80), ("right", 80)]


def test_a_log_that_outlasts_its_recording_and_options_for_clips_are_refused(folder, write):
    log = write("log.csv", "video_id,label,start_seconds,end_seconds\nrecording_1,kick,900,950")
    out = Path(log).with_name("run")
    with pytest.raises(motionbeam.UsageError, match=r"'kick' at 900\.0 s.*lasts 70\.0 s"):
        motionbeam.recognize(folder / "videos", out, events=log)
    with pytest.raises(motionbeam.UsageError, match="--splits is for clips"):
        motionbeam.recognize(folder / "videos", out, events=log, splits=folder)
    with pytest.raises(motionbeam.UsageError, match="--regions needs --events"):
        motionbeam.recognize(folder / "videos", out, regions=log)


def test_draw_has_a_strip_of_the_truth_and_one_of_what_was_found(learnt, tmp_path):
    motionbeam.draw(learnt.run, "recording_1.avi", tmp_path / "a.png", first=0)
    columns = cv2.imread(str(tmp_path / "a.png"))[-3:].max((0, 2)) > 150
    rows = motionbeam.query(learnt.run, "FROM events WHERE video_id = 'recording_1.avi'")
    assert len(rows) > 10 and 0.02 < columns.mean() < 0.8


def test_the_report_has_strips_on_an_axis_and_bouts_beside_the_truth(learnt):
    with chromium() as browser:
        open_page(browser, Path(learnt.report))
        strips = browser.find_elements("css selector", ".strips")
        assert strips[0].text.split("\n")[:5] == ["recording_1.avi", "True", "Found", "0 s", "20 s"]
        assert [row[0] for row in table_rows(browser, "bouts-by-class")] == ["jump", "kick", "wave"]
        row = learnt.bouts.to_pylist()[0]
        counts = f"{row['num_bouts']}{row['true_num_bouts']}"
        assert table_rows(browser, "bouts-by-recording")[0][:3] == [row["video_id"], "jump", counts]

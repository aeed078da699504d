import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import motionbeam
from benchmarks import made_up_runs
from motionbeam.report.recognition import PredictionSummary
from motionbeam.results.job_result import with_report
from motionbeam.schemas.tables import ANNOTATIONS, ERRORS, PREDICTIONS, VIDEOS
from motionbeam.store import files
from motionbeam.store.run_folder import TRUTH

CLASSES = ["jump", "kick", "wave"]


@pytest.fixture
def run(tmp_path, clip):
    return made_up_runs.recognition_run(str(tmp_path / "run"), clip, CLASSES, 45)


def page_of(run):
    return files.read_bytes(motionbeam.write_report(run.url)).decode()


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def test_the_matrix_and_curves_agree_with_the_metrics(tmp_path, clip):
    run = made_up_runs.recognition_run(str(tmp_path / "run"), clip, CLASSES, 450)
    data, metrics = data_of(page_of(run)), files.read_json(run.path("metrics.json"))
    right = sum(count for true, given, count in data["confusion"] if true == given)
    assert sum(cell[2] for cell in data["confusion"]) == 450
    assert 100 * right / 450 == pytest.approx(metrics["accuracy"])
    for index, _, curve in data["curves"][0]["curves"]:
        assert np.mean(curve[1:]) == pytest.approx(
            metrics["per_class"][CLASSES[index]]["ap"], abs=0.3
        )


def test_mistakes_are_ranked_by_their_lead_and_any_of_several_labels_is_right():
    rows = [
        ("both", "a; b", "b", [0, 3, 0], 9),
        ("close", "a", "b", [0.9, 1, 0], 9),
        ("still", "a", "c", [-1, -1, 1], 0),
        ("sure", "a; b", "c", [0, 0, 1], 9),
        ("sure", "a; b", "c", [0, 0, 0.5], 9),
        ("failed", "c", None, None, None),
    ]
    names = "video_id", "label", "predicted", "scores", "num_trajectories"
    table = pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows], PREDICTIONS)
    verdicts = PredictionSummary(table, ["a", "b", "c"])
    assert [one.video_id for one in verdicts.mistakes()] == ["sure", "close", "still"]
    assert verdicts.confusion() == {
        ("b", "b"): 1,
        ("a", "b"): 1,
        ("a", "c"): 3,
        ("b", "c"): 2,
        ("c", None): 1,
    }
    in_folders = table.set_column(2, "label", pa.repeat("monday", len(table)))
    assert not PredictionSummary(in_folders, None).mistakes()


def test_tube_curves_have_the_metrics_ap_and_need_the_truth(tmp_path, clip):
    run = made_up_runs.detection_run(str(tmp_path / "run"), clip, CLASSES, 70)
    page, per_class = page_of(run), files.read_json(run.path("metrics.json"))["per_class"]
    curves = data_of(page)["curves"]
    for own, threshold in zip(curves, ("0.2", "0.5", "0.75"), strict=True):
        expected = [per_class[label]["video_ap"][threshold] for label in CLASSES]
        assert [ap for _, ap, _ in own["curves"]] == pytest.approx(expected, abs=0.006)
    assert page.count("<video") == 6

    shutil.move(run.path(TRUTH), truth := tmp_path / "truth")
    page = page_of(run)
    assert "--annotations" in page and "<video" not in page and not data_of(page)["curves"]
    assert len(run.names("cache/report")) == 1
    page = Path(motionbeam.write_report(run.url, annotations=truth)).read_text()
    assert data_of(page)["curves"] == curves


def test_remaking_loads_no_decoder_and_reads_no_video_or_tube(tmp_path, clip):
    run = made_up_runs.detection_run(str(tmp_path / "run"), clip, CLASSES, 9)
    page = page_of(run)
    for path in (Path(clip), *Path(run.path("tubes")).iterdir()):
        path.write_bytes(b"spoilt")
    files.write_bytes(run.path("trajectories", f"{'0' * 32}-00000.parquet"), b"spoilt")
    command = [sys.executable, "-X", "importtime", "-m", "motionbeam", "report", run.url]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"The report is {run.path('report.html')}\n"
    assert not re.findall(r"\| +(av|cv2|numba|apache_beam|torch|duckdb)$", done.stderr, re.M)
    assert "<video" in page and Path(run.path("report.html")).read_text() == page


def test_a_moved_video_costs_only_its_clip(run, clip):
    os.remove(clip)
    page = page_of(run)
    assert "<video" not in page and f"No clip: {clip}: cannot open the file" in page


def test_a_job_keeps_its_truth_and_survives_a_report_that_fails(run):
    result = motionbeam.JobResult(str(run), VIDEOS.empty_table(), ERRORS.empty_table())
    truth = pa.Table.from_pylist([{"video_id": "a"}], ANNOTATIONS)
    with run.claim():
        assert with_report(run, result, truth).report == run.path("report.html")
        assert run.read_table(TRUTH, ANNOTATIONS) == truth
        run.withdraw()
        assert not run.names(TRUTH)
        run.write_document("metrics.json", b"{")
        assert "could not be made" in with_report(run, result).notes[0]
    assert not files.exists(run.path("report.html"))


@pytest.mark.parametrize(
    "change",
    [
        lambda run: run.withdraw(),
        lambda run: run.write_table("errors", ERRORS.empty_table()),
        lambda run: run.arrange("videos"),
        lambda run: run.write_settings(motionbeam.Settings(seed=1)),
    ],
)
def test_the_report_goes_when_results_change_and_only_then(run, change):
    with run.claim():
        report = Path(run.write_report("old"))
        run.write_table("videos", run.read_table("videos", VIDEOS))
        run.write_settings(motionbeam.Settings())
        run.arrange("cache/boxes", [f"{'0' * 32}.parquet"])
        assert report.exists()
        change(run)
    assert not report.exists()


def test_a_users_own_report_is_left_alone(run):
    (own := Path(run.path("report.html"))).write_text("<!doctype html>mine")
    assert Path(made := motionbeam.write_report(run.url)) == own.with_name("motionbeam-report.html")
    with run.claim():
        run.withdraw()
    assert own.read_text() == "<!doctype html>mine" and not os.path.exists(made)


def test_a_run_on_another_store_and_an_unfinished_one(tmp_path, clip):
    run = made_up_runs.recognition_run(f"memory://{tmp_path.name}", clip, CLASSES, 45)
    assert "<video" in page_of(run)
    with run.claim():
        run.arrange("videos")
    assert not files.exists(run.path("report.html"))
    with pytest.raises(motionbeam.UsageError, match="still running or stopped early"):
        motionbeam.write_report(run.url)

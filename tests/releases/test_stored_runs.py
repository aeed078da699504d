"""What each release stored opens whole in this one, and its finished work is used again."""

import importlib.util
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pyarrow.dataset as ds
import pytest

import motionbeam

# A commit for each format version that has been released.
RELEASES = {1: "1101790"}
SMALL = {"encoding": {"num_components": 4, "num_samples": 2000}, "trajectories": {"method": "dt"}}
TINY = {
    "detector": {"backbone": "test_resnet", "weights": "none", "input_size": 64},
    "training": {"steps": 4, "batch_size": 2, "pool_pairs": 8, "validation_share": 0},
    "detection": {"delta": 8},
}
HAS_TORCH = bool(importlib.util.find_spec("timm"))
JOBS = {
    "recognition": f"recognize('videos', 'recognition', splits='splits', settings={SMALL})",
    "labels": "predict('videos/w*/*', 'labels', model='recognition')",
    "detector": "train_detector('videos', 'detector', annotations='tubes.csv', splits='splits', "
    f"settings={TINY})",
    "tubes": "detect('videos/w*/*', 'tubes', model='detector', annotations='tubes.csv')",
}


def run_jobs(folder, names, source):
    program = f"import motionbeam\nassert motionbeam.__file__.startswith({str(source)!r})\n"
    program += "".join(f"motionbeam.{JOBS[name]}\n" for name in names)
    environment = os.environ | {"PYTHONPATH": str(source)}
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module", params=RELEASES.values())
def stored(request, video_set, tmp_path_factory):
    archive = subprocess.run(
        ["git", "archive", request.param, "motionbeam"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"needs a git checkout that has commit {request.param}")
    source, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as unpacked:
        unpacked.extractall(source, filter="data")
    shutil.copytree(video_set, folder, dirs_exist_ok=True)
    run_jobs(folder, list(JOBS)[: 4 if HAS_TORCH else 2], source)
    return folder


@pytest.fixture(params=JOBS)
def name(request, stored):
    if not (stored / request.param).exists():
        pytest.skip("needs the tubes extra")
    return request.param


def test_tables_open_whole(stored, name):
    run = motionbeam.open_run(stored / name)
    assert run.settings is not None
    assert "videos" in run.tables
    for table in run.tables:
        written = ds.dataset(stored / name / table).to_table()
        assert run.table(table, columns=written.column_names).to_pylist() == written.to_pylist()


def test_a_rerun_keeps_all_finished_work(stored, name, tmp_path):
    stored = shutil.copytree(stored, tmp_path / "copy")  # the other tests need the release's models

    def work():
        return {
            file: file.stat().st_mtime_ns
            for folder in ("trajectories", "vectors", "timeline", "tubes", "cache/svms", "models")
            for file in (stored / name / folder).rglob("*.*")
            if file.suffix != ".json" and file.parent.name != "videos"  # a cache of inspections
        }

    sql = "SELECT * EXCLUDE confidence FROM predictions"
    before, predictions = work(), motionbeam.query(stored / name, sql)
    run_jobs(stored, [name], Path(motionbeam.__file__).parents[1])
    assert before and work().items() >= before.items()
    assert len(work()) == len(before) + (
        name == "recognition"
    )  # a classifier gains its calibration
    assert motionbeam.query(stored / name, sql) == predictions


@pytest.mark.parametrize(
    "job, model, name, sql",
    [
        ("predict", "recognition", "labels", "SELECT unnest(scores) FROM predictions"),
        ("detect", "detector", "tubes", "SELECT score FROM tubes"),
    ],
)
def test_models_give_the_same_results(stored, tmp_path, job, model, name, sql):
    if not (stored / model).exists():
        pytest.skip("needs the tubes extra")
    getattr(motionbeam, job)(stored / "videos/w*/*", tmp_path, model=stored / model)
    then, now = (
        motionbeam.query(run, f"{sql} ORDER BY ALL")[0].to_pylist()
        for run in (stored / name, tmp_path)
    )
    assert then and now == pytest.approx(then, abs=0.01)

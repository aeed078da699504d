"""No command replaces a user's file, or a run's results, through a slip in --out."""

import os
import shutil

import numpy as np
import pytest

import motionbeam
from benchmarks import made_up_runs
from motionbeam import UsageError
from motionbeam.datasets.synthetic import write_video
from motionbeam.store import files
from motionbeam.store.places import identity
from motionbeam.store.run_folder import RunFolder

VIDEO = "wave/v_00000.avi"
SPELLINGS = ["run/", "./run", "{}/run", "file://{}/run/", "link", "link/.", "run/tubes/..", "~/run"]
READERS = [
    ("predict", "model"),
    ("predict", "detector"),
    ("detect", "model"),
    ("detect", "flow_model"),
    ("detect", "annotations"),
    ("train_detector", "start_from"),
    ("train_detector", "annotations"),
    ("recognize", "detector"),
    ("extract", "boxes"),
]
REQUIRED = {"predict": "model", "detect": "model", "train_detector": "annotations"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run of tubes, which must be as it was when the test ends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    write_video(clip := tmp_path / "clip.avi", np.zeros((30, 120, 160, 3), np.uint8))
    made_up_runs.detection_run(str(folder := tmp_path / "run"), str(clip), ["wave"], 1)
    os.symlink("run", "link")
    before = contents(folder)
    yield folder
    assert contents(folder) == before


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("name", "option"), READERS)
def test_a_job_does_not_write_to_a_run_that_it_reads(run, name, option):
    job, others = getattr(motionbeam, name), {REQUIRED[name]: "other"} if name in REQUIRED else {}
    message = f"holds what --{option.replace('_', '-')} names"
    for spelling in (one.format(run.parent) for one in SPELLINGS):
        for given, out in ((spelling, "run"), ("run", spelling), ("run/superseded/old", spelling)):
            with pytest.raises(UsageError, match=message):
                job("clip.avi", out, **others | {option: given})
    with pytest.raises(UsageError, match=message):
        motionbeam.dry_run(job, "clip.avi", "run/", **others | {option: run})


def test_a_buckets_folder_has_many_spellings():
    same = ["s3://b/run", "s3://b/run/", "s3a://b//run", "s3://b/x/../run", "filecache::s3://b/run"]
    assert len(set(map(identity, same))) == 1
    assert identity("gs://b/run") == identity("gcs://b/run/")
    others = ["s3://b/run", "s3://b/run2", "s3://c/run", "gs://b/run", "/b/run", "b/run"]
    assert len(set(map(identity, others))) == len(others)


@pytest.mark.parametrize("top", ["{}", "memory://{}"])
def test_only_its_own_job_goes_on_in_a_models_folder(tmp_path, top):
    def claim(folder, job):
        with RunFolder(f"{top.format(tmp_path)}/{folder}", job).claim():
            return True

    for folder, model in (("svm", "classifier.json"), ("net", "detector/model.json")):
        claim(folder, None)
        files.write_json(f"{top.format(tmp_path)}/{folder}/models/{model}", {})
    allowed = {"svm": {"recognize", "extract", None}, "net": {"train-detector", None}}
    for folder, jobs in allowed.items():
        assert all(claim(folder, job) for job in jobs)
        for job in {"predict", "detect", "recognize", "extract", "train-detector"} - jobs:
            with pytest.raises(UsageError, match=f"which `{job}` would replace"):
                claim(folder, job)
        assert claim(f"{folder}/labels", "predict")
        with pytest.raises(UsageError, match="keeps 'superseded' for itself"):
            claim(f"{folder}/superseded/labels", "predict")


@pytest.mark.parametrize("folder", ["run/tubes", "link/predictions/new", "inside", "run/job"])
def test_nothing_is_written_among_a_runs_own_files(run, folder):
    os.symlink("run/cache", "inside")
    for write in (
        lambda: motionbeam.extract("clip.avi", folder),
        lambda: motionbeam.draw(run, VIDEO, f"{folder}/a.png", overwrite=True),
        lambda: motionbeam.write_query(run, "FROM videos", f"{folder}/a.parquet", overwrite=True),
        lambda: motionbeam.export_cvat(run, folder, overwrite=True),
    ):
        with pytest.raises(UsageError, match="would become part of the run"):
            write()


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.png", "memory://drawn/a.png"])
def test_draw_replaces_a_file_only_if_asked(run, name):
    files.write_bytes(name, b"mine")
    with pytest.raises(UsageError, match="exists; give another --out, or add --overwrite"):
        motionbeam.draw(run, VIDEO, name)
    assert files.read_bytes(name) == b"mine"
    motionbeam.draw(run, VIDEO, name, last=3, overwrite=True)
    assert files.size(name) > 100


@pytest.mark.parametrize("own", ["clips/tubes.csv", "detector/motionbeam.json"])
def test_the_demo_leaves_a_users_folders_alone(run, own):
    shutil.copytree(run, used := run.parent / "used")
    for folder in (run.parent / "project", used):
        files.write_bytes(str(folder / own), b"mine")
        before = contents(folder)
        with pytest.raises(UsageError, match="which the demo did not make"):
            motionbeam.demo(folder)
        assert contents(folder) == before

"""Jobs on a real Flink cluster, with all their data in S3. `make test-flink` runs this file."""

import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import motionbeam
from tests.networks import save_network
from tests.runners import jobs
from tests.runners.flink import CACHE, HERE, WORKER_PYTHON, running_flink
from tests.runners.sockets import listening_addresses
from tests.services.seaweedfs import BUCKET, connect, running_seaweedfs


@pytest.fixture(scope="module")
def store(clips):
    with running_seaweedfs() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        store = connect(environment)
        store.put(f"{clips}/", f"{BUCKET}/clips", recursive=True)
        yield store


@pytest.fixture(scope="module")
def flink(store, tmp_path_factory):
    with running_flink(tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster


def run_on_flink(flink, store, folder, command, *arguments):
    """Run a job from S3 to S3, and download its run folder."""
    clips = f"s3://{BUCKET}/clips"
    places = f"{clips}/videos", f"--splits={clips}/splits", f"--out=s3://{BUCKET}/{command}"
    jobs.finish(jobs.start(command, *places, *arguments, *flink.beam_args, "--workers=2"))
    store.get(f"{BUCKET}/{command}/", str(folder), recursive=True)
    return folder


def task_managers(flink, run, stage):
    return {flink.sdk_workers()[worker][0] for worker in jobs.shard_workers(run, stage).values()}


def test_recognize_gives_the_local_results(flink, store, clips, tmp_path):
    local = tmp_path / "local"
    store.put(f"{save_network(tmp_path / 'network')}/", f"{BUCKET}/network", recursive=True)
    settings = jobs.SMALL | {"appearance": {"model": (network := f"s3://{BUCKET}/network")}}
    motionbeam.recognize(clips / "videos", local, splits=clips / "splits", settings=settings)
    arguments = *jobs.SET_SMALL, f"--set=appearance.model={network}"
    run = run_on_flink(flink, store, tmp_path / "flink", "recognize", *arguments)
    tables = ["videos", "trajectories", "embeddings", "vectors", "predictions"]
    jobs.assert_same_results(run, local, tables)
    assert task_managers(flink, run, "extract") == {"first", "second"}
    assert all(path.is_relative_to(CACHE / "worker") for _, path in flink.sdk_workers().values())


def test_detect_gives_the_local_results(flink, store, clips, detector, tmp_path):
    local, truth = tmp_path / "local", clips / "tubes.csv"
    motionbeam.detect(
        clips / "videos",
        local,
        model=detector,
        annotations=truth,
        splits=clips / "splits",
        runner=motionbeam.Runner(1),
    )
    store.put(f"{detector}/", f"{BUCKET}/detector", recursive=True)
    arguments = f"--model=s3://{BUCKET}/detector", f"--annotations={truth}"
    run = run_on_flink(flink, store, tmp_path / "flink", "detect", *arguments)
    jobs.assert_same_results(run, local, ["videos", "tubes"])
    assert task_managers(flink, run, "detect") == {"first", "second"}


def test_an_example_runs_in_a_users_own_pipeline(flink, store, clips, tmp_path):
    uris = [f"s3://{BUCKET}/clips/videos/jump/jump_0{number}.avi" for number in range(3)]
    arguments = f"SELECT unnest({uris})", f"s3://{BUCKET}/own", tmp_path / "out/part"
    program = jobs.EXAMPLES / "own_encoder.py"
    subprocess.run(
        [sys.executable, program, *arguments, *flink.beam_args, "--parallelism=2"], check=True
    )
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert [sum(row["directions"]) for row in rows] == pytest.approx([1] * 3)
    assert len(store.ls(f"{BUCKET}/own/trajectories", refresh=True)) == 3


def test_workers_cannot_import_the_checkout(tmp_path):
    paths = subprocess.check_output(
        [WORKER_PYTHON, "-I", "-c", "import sys; print(*sys.path, *sys.meta_path, sep='\\n')"],
        cwd=tmp_path,
        text=True,
    )
    assert os.fspath(HERE.parents[1]) not in paths.splitlines() and "editable" not in paths


def test_the_cluster_listens_on_loopback_alone(flink):
    for process in flink.processes.values():
        assert listening_addresses(process.pid) == {"127.0.0.1"}

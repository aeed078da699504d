"""Flink jobs that lose a TaskManager, or are interrupted. `make test-flink-kill` runs this file."""

import os
import signal

import pytest

import motionbeam
from motionbeam.datasets.synthetic import write_video_set
from motionbeam.datasets.synthetic_recordings import write_recordings
from tests.faults.jobs import finished_work
from tests.runners import jobs
from tests.runners.flink import running_flink, wait_for


@pytest.fixture(scope="module")
def flink(tmp_path_factory):
    with running_flink(tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("longer")
    write_video_set(folder, per_class=4, num_frames=100)
    return folder


def start(flink, videos, run):
    return jobs.start(
        *("recognize", videos / "videos", f"--splits={videos / 'splits'}", f"--out={run}"),
        *(f"--config={jobs.CONFIGS / 'flink.yaml'}", *flink.beam_args, *jobs.SET_SMALL),
        *("--shared_filesystem", "--workers=2"),
    )


def marks(run, state):
    return {
        int(path.stem): path.stat().st_mtime_ns for path in run.glob(f"job/*/*-extract/*.{state}")
    }


def test_ctrl_c_ends_the_job_on_the_cluster(flink, videos, tmp_path):
    process = start(flink, videos, tmp_path)
    wait_for(lambda: marks(tmp_path, "started") or process.poll(), "extraction to start")
    os.killpg(process.pid, signal.SIGINT)
    jobs.finish(process, status=130)
    wait_for(lambda: flink.get("overview")["jobs-running"] == 0, "Flink's job to end", 30)
    assert len(list(tmp_path.glob("trajectories/*.parquet"))) <= 4


def test_losing_a_task_manager_loses_nothing(flink, videos, tmp_path):
    local, run = tmp_path / "local", tmp_path / "flink"
    motionbeam.recognize(videos / "videos", local, splits=videos / "splits", settings=jobs.SMALL)

    def second_is_busy():
        assert process.poll() is None, process.stdout.read()
        done, places = marks(run, "done"), flink.sdk_workers()
        workers = jobs.shard_workers(run, "extract").items()
        return done and any(
            places[pid][0] == "second" for shard, pid in workers if shard not in done
        )

    process = start(flink, videos, run)
    wait_for(second_is_busy, "the second TaskManager to be extracting")
    flink.kill("second")
    finished = finished_work(run)
    jobs.finish(process)

    jobs.assert_same_results(run, local, ["videos", "trajectories", "vectors", "predictions"])
    assert finished and finished.items() < finished_work(run).items()  # none was done twice
    assert flink.get("overview")["taskmanagers"] == 1


def test_what_is_left_of_the_cluster_finds_the_local_events(flink, tmp_path):
    write_recordings(tmp_path, 2, 20)
    videos, log, local, run = (tmp_path / name for name in ("videos", "events.csv", "a", "b"))
    motionbeam.recognize(videos, local, events=log)
    arguments = f"--events={log}", f"--out={run}", "--shared_filesystem", "--workers=1"
    jobs.finish(jobs.start("recognize", videos, *arguments, *flink.beam_args))
    jobs.assert_same_results(run, local, ["videos", "events", "bouts"])

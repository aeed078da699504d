"""A job that is killed, interrupted, out of space or run twice over ends as an undisturbed one."""

import signal
import subprocess

import pytest

import motionbeam
from tests.faults import jobs
from tests.faults.jobs import assert_same_results, finished_work, kill, started, wait_for_file

# The mount exists only for this shell, which copies the run out before it ends.
ON_SMALL_DISK = """
options=$1 disk=$2 copy=$3; shift 3
mount -t tmpfs -o "$options" tmpfs "$disk" && "$@" --out "$disk/run"
status=$?; cp -a "$disk/run" "$copy"; exit $status
"""


@pytest.mark.long
def test_kills_and_ctrl_c_lose_nothing_and_repeat_nothing(clips, undisturbed, tmp_path):
    run, done = tmp_path / "run", {}
    command = *jobs.recognize_arguments(clips), "--out", run, "--workers=2"
    with started(*command) as process:
        wait_for_file(process, run, "trajectories/*.parquet")
        kill(process, signal.SIGKILL)
    done |= finished_work(run)
    assert "stopped early" in jobs.finish("status", run)

    with started(*command) as process:
        wait_for_file(process, run, "cache/codebooks/*.safetensors")
        output = kill(process, signal.SIGINT)
    assert process.returncode == 130 and "Traceback" not in output, output
    assert "Checking videos" not in output
    assert not list(run.rglob("*.partial")) and not (run / "metrics.json").exists()
    done = finished_work(run) | done

    jobs.finish(*command)
    assert_same_results(run, undisturbed)
    assert done.items() <= finished_work(run).items()


@pytest.mark.parametrize("name", ["DirectRunner", "tests.runners.stand_in.StandInRunner"])
def test_bundles_that_run_twice_double_no_row(clips, undisturbed, tmp_path, name):
    arguments = f"--runner={name}", "--shared_filesystem", "--direct_runner_bundle_repeat=1"
    runner = motionbeam.Runner(1, arguments)
    motionbeam.recognize(
        clips / "videos", tmp_path, splits=clips / "splits", settings=jobs.SMALL, runner=runner
    )
    assert_same_results(tmp_path, undisturbed)


def fill_disk_and_resume(mount_options, clips, undisturbed, folder):
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    (disk := folder / "disk").mkdir()
    if subprocess.run(["sh", "-c", '"$@"', "sh", *unshare, "mount -t tmpfs t $0", disk]).returncode:
        pytest.skip("needs a private mount: Linux with user namespaces")
    run, command = folder / "run", [*jobs.recognize_arguments(clips), "--workers=1"]
    command += ["--set", "job.check_disk=false"]  # or it would be refused before it starts
    failed = subprocess.run(
        [*unshare, ON_SMALL_DISK, "sh", mount_options, disk, run, *jobs.COMMAND, *command],
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1 and "Traceback" not in failed.stderr, failed.stderr
    assert failed.stderr.splitlines()[-1].startswith("error: the disk is full; free some space")
    assert not list(run.rglob("*.partial"))
    done = finished_work(run)
    jobs.finish(*command, "--out", run)
    assert_same_results(run, undisturbed)
    assert done.items() <= finished_work(run).items()
    return done


@pytest.mark.long
def test_a_full_disk_is_named_and_loses_nothing(clips, undisturbed, undisturbed_run, tmp_path):
    size = sum(file.stat().st_size for file in (undisturbed_run / "trajectories").iterdir())
    assert 0 < len(fill_disk_and_resume(f"size={size}", clips, undisturbed, tmp_path)) < 8

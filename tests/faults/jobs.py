"""Run commands as users do, interrupt them, and compare what they leave."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

from motionbeam.schemas.tables import TABLES

COMMAND = [sys.executable, "-m", "motionbeam"]
SMALL = {"encoding": {"num_components": 4, "num_samples": 1000}}


def set_options(settings):
    return [
        f"--set={section}.{name}={value}"
        for section, values in settings.items()
        for name, value in values.items()
    ]


def recognize_arguments(clips):
    return ["recognize", f"{clips}/videos", "--splits", f"{clips}/splits", *set_options(SMALL)]


@contextlib.contextmanager
def started(*arguments):
    """The command, in a process group of its own as at a terminal."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A test run in a shell's background would pass on that Ctrl-C is to be ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(*arguments, status=0):
    """What the command prints."""
    with started(*arguments) as process:
        output = process.communicate(timeout=600)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def wait_for_file(process, run, pattern):
    def has_appeared():
        has_ended = process.poll() is not None
        with contextlib.suppress(FileNotFoundError):  # the job deletes folders
            if any(run.glob(pattern)):
                return True
        assert not has_ended, f"the job made no {pattern}:\n{process.stdout.read()}"

    wait_for(has_appeared)


def workers_of(pid):
    """The process ids of a launcher's supervised children."""
    command = ["pgrep", "-P", str(pid), "-f", "motionbeam.execution.child"]
    return [int(line) for line in subprocess.run(command, capture_output=True).stdout.split()]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def kill(process, number):
    """Signal the launcher's process group, and see that no worker outlives it."""
    workers = workers_of(process.pid)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)
    output = process.communicate(timeout=10)[0]
    wait_for(lambda: not any(map(is_running, workers)), 10)
    return output


def results(run):
    """Every table's rows, as any Parquet reader finds them, and the metrics."""
    found = {}
    for table in TABLES:
        files = sorted(Path(run, table).glob("**/*.parquet"))
        rows = [row for file in files for row in pq.read_table(file).to_pylist()]
        # The same videos may be read from several places.
        found[table] = sorted(json.dumps(row | {"uri": None}) for row in rows)
    metrics = Path(run, "metrics.json")
    return found | {"metrics": json.loads(metrics.read_text()) if metrics.exists() else None}


def assert_same_results(run, expected):
    found = results(run)
    assert [name for name in expected if found[name] != expected[name]] == []
    assert not list(Path(run).rglob("*.partial"))


def finished_work(run):
    """Each committed result, with a stamp that writing it again would change."""
    folders = "trajectories", "vectors", "tubes", "cache/codebooks", "cache/vectors", "cache/svms"
    folders += "events", "cache/bins", "cache/event-models"
    return {
        f"{folder}/{file.name}": (file.stat().st_ino, file.stat().st_mtime_ns)
        for folder in folders
        for file in Path(run, folder).glob("[!.]*")
    }

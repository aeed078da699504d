"""Small settings, the command line, and the comparison of two run folders."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from motionbeam.store.job_log import StageLog

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
EXAMPLES = CONFIGS.with_name("examples")
SMALL = {
    "encoding": {"num_components": 4, "num_samples": 1000},
    "trajectories": {"track_length": 12},
}
SET_SMALL = [f"--set={name}={json.dumps(value)}" for name, value in SMALL.items()]
DETECTOR = {
    "detector": {"backbone": "test_resnet", "weights": "none", "input_size": 96},
    "training": {"steps": 5, "batch_size": 4, "pool_pairs": 32, "validation_share": 0},
}


def start(*arguments):
    """The command, in a process group of its own, as at a terminal."""
    return subprocess.Popen(
        [Path(sys.executable).with_name("motionbeam"), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell's background jobs ignore Ctrl-C, and their children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.terminate()
    assert process.returncode == status and "Traceback" not in output, output
    return output


def shard_workers(run, stage):
    """The process id of the worker that last started each shard of a stage."""
    logs = [StageLog(str(folder)) for folder in run.glob(f"job/*/*-{stage}")]
    return {
        shard: int(mark["worker"].rpartition(":")[2])
        for log in logs
        for shard, mark in log.read_marks(dict.fromkeys(log.states(), "started")).items()
    }


def assert_same_results(run, expected, tables):
    """Equal to the last bit. Only `uri` may differ, since it says where the videos were."""
    for name in tables:
        ours, theirs = (pq.read_table(folder / name) for folder in (run, expected))
        columns = [column for column in theirs.column_names if column != "uri"]
        assert len(theirs) and ours.select(columns).equals(theirs.select(columns)), name
    assert len(pq.read_table(run / "errors")) == 0
    for name in ("metrics.json", "config.yaml"):
        assert (run / name).read_text() == (expected / name).read_text()

import functools
import os
import time

import pytest

from motionbeam import MotionbeamError
from motionbeam.execution import supervision
from motionbeam.execution.children import Children
from motionbeam.execution.tasks import Stage, Task, each
from tests.execution.shard_functions import act


@pytest.fixture
def children():
    yield (children := Children())
    children.stop()


@pytest.fixture
def run(monkeypatch, children):
    monkeypatch.setattr(supervision, "RETRY_PAUSES", (0,))

    def run(*actions, stall_seconds=60, **more):
        tasks = [Task(name=name, outputs=tuple(details)) for name, *details in actions]
        stage = Stage("test", "Testing", each(act), stall_seconds=stall_seconds, **more)
        return supervision.run_shard(stage, tasks, children)

    return run


def test_a_segfault_fails_only_its_own_item_of_a_shard(run):
    outcomes = run(["print"], ["segfault"], ["pass"])
    assert [one.failure for one in outcomes] == [None, "the worker crashed (SIGSEGV)", None]


def test_a_crash_in_a_stage_without_videos_ends_the_job(run):
    with pytest.raises(MotionbeamError, match="segfault: the worker crashed"):
        run(["segfault"], stall_seconds=None)


def test_the_time_limit_follows_progress(run, video_set):
    [first] = run(["pass"])  # so that the limit below need not cover the child's start
    [slow] = run(["decode slowly", str(video_set / "videos/wave/wave_00.avi")], stall_seconds=1.5)
    assert (slow.value, slow.failure) == (30, None)
    [hung] = run(["hang"], stall_seconds=1)
    assert hung.failure == "stopped after 1 s without progress"
    with pytest.raises(ProcessLookupError):
        os.kill(first.value, 0)


def test_a_child_whose_gpu_has_failed_gets_no_more_work(run):
    first, broken, *later = run(["pass"], ["break the GPU"], ["pass"], ["pass"], device="auto")
    assert "CUDA error" in broken.failure
    assert [one.failure for one in later] == [None, None] and later[0].value != first.value


def test_a_long_warm_up_is_no_stall_but_a_wait_after_it_is(run):
    run(["pass"])  # so that the limit below need not cover the child's start
    [waiting] = run(["pass"], stall_seconds=1.5, warm_up=functools.partial(time.sleep, 2.5))
    assert waiting.failure is None
    [stalled] = run(["sleep"], stall_seconds=1)
    assert stalled.failure == "stopped after 1 s without progress"


def test_a_passing_storage_error_is_retried(run, tmp_path):
    [outcome] = run(["fail once", str(tmp_path / "failed")])
    assert outcome.failure is None and (tmp_path / "failed").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_ends_the_job_and_is_no_fault_of_a_video(run):
    with pytest.raises(MotionbeamError, match="the disk is full"):
        run(["fill the disk"])


@pytest.mark.parametrize("action", ["exhaust memory", "abort for memory", "be killed"])
def test_a_lack_of_memory_is_named_and_costs_one_video(run, action):
    starved, other = run([action], ["pass"])
    assert "memory ran out" in starved.failure and other.failure is None
    with pytest.raises(MotionbeamError, match="memory ran out") as raised:
        run([action], stall_seconds=None)
    assert "Traceback" not in str(raised.value)

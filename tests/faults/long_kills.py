"""Faults at random moments of every stage of every job. `make test-faults` runs these."""

import os
import random
import signal
import time

import pytest

from motionbeam.datasets.synthetic import write_video_set
from motionbeam.datasets.synthetic_recordings import write_recordings
from tests.faults import jobs
from tests.faults.test_interruptions import fill_disk_and_resume
from tests.services.web import serving_folder

SEED = os.environ.get("FAULT_SEED") or str(random.randrange(10**6))
SIGNALS = pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
TINY_DETECTOR = {
    "detector": {"backbone": "test_resnet", "weights": "none", "input_size": 64},
    "training": {
        "steps": 60,
        "batch_size": 4,
        "learning_rate": 0.003,
        "pool_pairs": 64,
        "validation_share": 0.25,
        "checkpoint_seconds": 0,
        "device": "cpu",
    },
    "detection": {"device": "cpu"},
}


def begun(stage):
    return f"job/*/*-{stage}/*.started"


def interrupt_and_resume(command, run, moment, fault, longest_delay):
    """Signal the job soon after a file matches `moment`, and run it again. Returns what it says."""
    print(f"FAULT_SEED={SEED}")
    command = *command, "--out", run
    with jobs.started(*command) as process:
        jobs.wait_for_file(process, run, moment)
        time.sleep(random.Random(f"{SEED} {moment} {fault}").uniform(0, longest_delay))
        output = jobs.kill(process, fault)
    assert "Traceback" not in output, output
    assert process.returncode != 0, "the job ended before the signal"
    done = jobs.finished_work(run)
    jobs.results(run)  # even now, every file of every table is whole
    output = jobs.finish(*command)
    assert done.items() <= jobs.finished_work(run).items()
    return output


@SIGNALS
@pytest.mark.parametrize(
    "moment, longest_delay",
    [
        ("motionbeam.json", 0.05),
        (begun("inspect"), 0.3),
        (begun("extract"), 1),
        ("trajectories/*.parquet", 0.2),
        (begun("sample"), 0.02),
        (begun("codebooks"), 0.3),
        (begun("encode"), 0.05),
        (begun("gram"), 0.01),
        (begun("svm"), 0.01),
        ("models/classifier/*", 0.002),
    ],
)
def test_recognize(clips, undisturbed, tmp_path, moment, longest_delay, fault):
    command = *jobs.recognize_arguments(clips), "--workers=2"
    interrupt_and_resume(command, tmp_path, moment, fault, longest_delay)
    jobs.assert_same_results(tmp_path, undisturbed)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
@pytest.mark.parametrize("resource", ["size", "nr_inodes"])
def test_a_disk_that_fills_at_any_stage(
    clips, undisturbed, undisturbed_run, tmp_path, resource, share
):
    sizes = [path.stat().st_size for path in undisturbed_run.rglob("*")]
    limit = round(share * (sum(sizes) if resource == "size" else len(sizes)))
    fill_disk_and_resume(f"{resource}={limit}", clips, undisturbed, tmp_path)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    write_recordings(folder := tmp_path_factory.mktemp("logged"), 2, 20)
    command = "recognize", folder / "videos", "--events", folder / "events.csv", "--workers=2"
    command += ("--set=job.segment_frames=100",)
    jobs.finish(*command, "--out", folder / "run")
    return command, jobs.results(folder / "run")


@pytest.mark.parametrize(
    "moment, longest_delay",
    [("cache/bins/*.parquet", 0.2), ("cache/event-models/*.safetensors", 1), (begun("events"), 0)],
)
def test_events(logged, tmp_path, moment, longest_delay):
    interrupt_and_resume(logged[0], tmp_path, moment, signal.SIGKILL, longest_delay)
    jobs.assert_same_results(tmp_path, logged[1])


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    pytest.importorskip("timm", reason="needs the detector: make test-faults EXTRAS=tubes")
    folder = tmp_path_factory.mktemp("annotated")
    write_video_set(folder, per_class=3, num_frames=20)
    return folder / "videos", "--annotations", folder / "tubes.csv", "--workers=1"


@pytest.fixture(scope="module")
def detector(annotated, tmp_path_factory):
    run = tmp_path_factory.mktemp("detector")
    command = "train-detector", *annotated, *jobs.set_options(TINY_DETECTOR)
    jobs.finish(*command, "--out", run)
    return command, run


@pytest.fixture(scope="module")
def detection(annotated, detector, tmp_path_factory):
    run = tmp_path_factory.mktemp("detection")
    command = "detect", *annotated, "--model", detector[1]
    jobs.finish(*command, "--out", run)
    found = jobs.results(run)
    assert found["tubes"]
    return command, found


def weights(run):
    [file] = run.glob("models/detector/*/weights.safetensors")
    return file.read_bytes()


@SIGNALS
@pytest.mark.parametrize(
    "moment, longest_delay",
    [
        ("config.yaml", 0.1),
        ("models/detector/*/checkpoint.safetensors", 0.5),
        ("models/detector/*/weights.safetensors", 0.05),
    ],
)
def test_train_detector(detector, tmp_path, moment, longest_delay, fault):
    command, undisturbed = detector
    interrupt_and_resume(command, tmp_path, moment, fault, longest_delay)
    jobs.assert_same_results(tmp_path, jobs.results(undisturbed))
    assert weights(tmp_path) == weights(undisturbed)


@SIGNALS
@pytest.mark.parametrize(
    "moment, longest_delay",
    [(begun("inspect"), 1), (begun("detect"), 0.5), ("tubes/*.parquet", 0.1)],
)
def test_detect(detection, tmp_path, moment, longest_delay, fault):
    command, undisturbed = detection
    interrupt_and_resume(command, tmp_path, moment, fault, longest_delay)
    jobs.assert_same_results(tmp_path, undisturbed)


def test_detect_retries_a_read_that_failed(annotated, detector, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp", reason="web URLs need aiohttp: EXTRAS=s3")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    refusals = [503]
    with serving_folder(annotated[0]) as server:
        server.fault = lambda method, path: (
            refusals.pop()
            if refusals and method == "GET" and any(tmp_path.glob(begun("detect")))
            else None
        )
        video = f"{server.url}/jump/jump_00.avi"
        jobs.finish("detect", video, "--model", detector[1], "--out", tmp_path, "--workers=1")
    assert not refusals and len(jobs.results(tmp_path)["videos"]) == 1

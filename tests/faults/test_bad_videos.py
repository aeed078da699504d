"""Crashes, hangs and failed reads, brought about by the web server that holds the videos."""

import os
import signal
import threading

import pyarrow.parquet as pq
import pytest

import motionbeam
from tests.faults import jobs
from tests.services.web import serving_folder

pytest.importorskip("aiohttp", reason="web URLs need aiohttp: make test EXTRAS=s3")

NAMES = "jump/jump_00.avi", "kick/kick_00.avi", "wave/wave_00.avi"


@pytest.fixture
def server(clips, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving_folder(clips / "videos") as server:
        yield server


@pytest.fixture
def manifest(server, tmp_path):
    path = tmp_path / "videos.csv"
    path.write_text("id,path\n" + "".join(f"{name},{server.url}/{name}\n" for name in NAMES))
    return path


def is_extracting(run):
    return any(run.glob("job/*/*-extract"))


def test_a_crash_costs_one_video_which_status_names_and_a_rerun_retries(server, manifest, tmp_path):
    run, seen = tmp_path / "run", []

    def crash_on_kick(method, path):
        if is_extracting(run) and method == "GET":
            seen.append((path, motionbeam.status(run)))
            if "kick" in path:
                for pid in jobs.workers_of(os.getpid()):
                    os.kill(pid, signal.SIGSEGV)

    server.fault = crash_on_kick
    result = motionbeam.extract(manifest, run, runner=motionbeam.Runner(1))
    reason = "the worker crashed (SIGSEGV)"
    assert result.errors.to_pylist() == [
        {"video_id": NAMES[1], "stage": "extract", "reason": reason}
    ]
    assert result.videos["video_id"].to_pylist() == [NAMES[0], NAMES[2]]
    assert not list(run.rglob("*.partial"))

    path, status = seen[-1]
    stage = status.stages[-1]
    assert status.is_running and path == f"/{NAMES[2]}" and stage.running == [NAMES[2]]
    assert (stage.done, stage.total, stage.failed) == (2, 3, {NAMES[1]: reason})
    assert stage.seconds_left == pytest.approx(1 / stage.per_second)
    assert not motionbeam.status(run).is_running

    server.fault, done = lambda method, path: None, jobs.finished_work(run)
    result = motionbeam.extract(manifest, run, runner=motionbeam.Runner(1))
    assert (len(result.videos), len(result.errors), result.num_reused) == (3, 0, 2)
    assert done.items() < jobs.finished_work(run).items()


@pytest.mark.long
def test_a_hang_costs_one_video_and_a_passing_error_none(server, manifest, tmp_path):
    run, over, refusals = tmp_path / "run", threading.Event(), [503, 503]

    def misbehave(method, path):
        if is_extracting(run) and "wave" in path:
            over.wait()
        if is_extracting(run) and "kick" in path and refusals:
            return refusals.pop()

    server.fault = misbehave
    try:
        result = motionbeam.extract(
            manifest, run, settings={"job": {"stall_seconds": 8}}, runner=motionbeam.Runner(1)
        )
    finally:
        over.set()
    assert result.errors.to_pylist() == [
        {"video_id": NAMES[2], "stage": "extract", "reason": "stopped after 8 s without progress"}
    ]
    assert len(result.videos) == 2 and not refusals


def test_credentials_in_urls_are_written_nowhere(server, tmp_path):
    run, manifest = tmp_path / "run", tmp_path / "videos.csv"
    signed = server.url.replace("//", "//ann:hush-word@") + "/{}?token=hush-token"
    manifest.write_text("path\n" + "".join(signed.format(name) + "\n" for name in NAMES[:2]))
    server.fault = lambda method, path: 403 if is_extracting(run) and "kick" in path else None
    output = jobs.finish("extract", manifest, "--out", run, "--workers=1", status=3)
    assert f"{server.url}/{NAMES[1]}: " in output
    assert all(path.endswith("?token=hush-token") for _, path in server.requests)
    output += jobs.finish("status", run)
    output += jobs.finish("extract", signed.format("absent.avi"), "--out", run, status=2)

    tables = jobs.results(run)
    assert len(tables["videos"]) == len(tables["errors"]) == 1
    content = [output, *(str(pq.read_table(file).to_pylist()) for file in run.rglob("*.parquet"))]
    content += [file.read_text("latin-1") for file in run.rglob("*") if file.is_file()]
    assert not any("hush" in text for text in content)

"""Jobs whose videos, run folder and model are on a real S3 server, behind a proxy that fails."""

import re
import signal
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import motionbeam
from motionbeam import MotionbeamError, UsageError
from motionbeam.datasets.listing import list_videos
from motionbeam.schemas import storage_errors
from motionbeam.schemas.locations import open_file
from motionbeam.store import files, lease
from motionbeam.store.run_folder import RunFolder
from tests.faults import jobs
from tests.services import seaweedfs
from tests.services.web import proxy_to
from tests.video.clips import encode, moving, write_frames

ROOT = f"s3://{seaweedfs.BUCKET}"


@pytest.fixture(scope="module")
def server(clips):
    with (
        seaweedfs.running_seaweedfs() as environment,
        proxy_to(environment["AWS_ENDPOINT_URL"]) as proxy,
        pytest.MonkeyPatch.context() as patch,
    ):
        # Without the client's own retries, every fault of the proxy reaches motionbeam.
        changes = {"AWS_ENDPOINT_URL": proxy.url, "AWS_MAX_ATTEMPTS": "1"}
        for name, value in (environment | changes).items():
            patch.setenv(name, value)
        store = seaweedfs.connect(environment)
        store.clear_instance_cache()
        store.put(str(clips), f"{ROOT}/clips", recursive=True)
        yield SimpleNamespace(store=store, proxy=proxy)
        store.clear_instance_cache()


@pytest.fixture
def s3(server):
    server.proxy.requests.clear()
    server.proxy.fault = lambda method, path: None
    return server


def download(s3, url, folder):
    s3.store.get(url, str(folder), recursive=True)
    return folder


@pytest.mark.long
def test_a_killed_job_on_flaky_storage_ends_with_the_local_results(
    s3, undisturbed, tmp_path, monkeypatch
):
    run = f"{ROOT}/run"
    command = *jobs.recognize_arguments(f"{ROOT}/clips"), "--out", run, "--workers=1"
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with jobs.started(*command) as process:
        jobs.wait_for(lambda: process.poll() is not None or files.list_names(f"{run}/trajectories"))
        assert process.poll() is None, process.stdout.read()
        assert motionbeam.status(run).is_running
        jobs.kill(process, signal.SIGKILL)
    assert not motionbeam.status(run).is_running
    done = files.list_names(f"{run}/trajectories")

    # The first request of each of these kinds fails: the launcher's, a worker's and the log's.
    kinds = {
        "GET .*prefix=clips%2Fvideos": 500,
        "GET .*prefix=run%2Ftrajectories": 500,
        "GET .*/clips/videos/wave/": 500,
        "PUT .*/run/trajectories/": 500,
        r"PUT .*\.done": 503,
        "GET .*/run/vectors/": 500,
        "GET .*/run/cache/codebooks/": "drop",
        "PUT .*/run/metrics.json": 500,
        "DELETE .*/run/cache/gram/": 500,
    }

    def fail_once(method, path):
        for kind in list(kinds):
            if re.match(kind, f"{method} {path}"):
                return kinds.pop(kind, None)

    s3.proxy.requests.clear()
    s3.proxy.fault = fail_once
    output = jobs.finish(*command)
    assert not kinds
    uploads = [path for method, path in s3.proxy.requests if method == "PUT"]
    assert not [path for path in uploads if path.rpartition("/")[2] in done]
    copy = download(s3, run, tmp_path / "run")
    jobs.assert_same_results(copy, undisturbed)
    assert not list(temporary.iterdir()) and not list(copy.rglob("*.lease"))
    content = [output, *(file.read_text("latin-1") for file in copy.rglob("*") if file.is_file())]
    assert not any(seaweedfs.KEY in text or seaweedfs.SECRET in text for text in content)

    result = motionbeam.predict(
        f"{ROOT}/clips/videos/j*/*_01.avi", f"{ROOT}/new", model=run, runner=motionbeam.Runner(1)
    )
    assert result.predictions["predicted"].to_pylist() == ["jump"]


def test_a_rerun_makes_no_request_per_video_and_clean_frees_what_was_set_aside(s3):
    run, counts = f"{ROOT}/counted", []

    # The job's log is polled, and an empty superseded/ takes one more request than a full one.
    def count(pattern, ignoring="job|superseded"):
        s3.proxy.requests.clear()
        motionbeam.extract(f"{ROOT}/clips/videos/{pattern}", run)
        return sum(not re.search(ignoring, path) for _, path in s3.proxy.requests)

    for pattern in ("*/*.avi", "*/jump_00.avi"):
        motionbeam.extract(f"{ROOT}/clips/videos/{pattern}", run, runner=motionbeam.Runner(1))
        count(pattern)  # which deletes the log of the job before
        with_report = count(pattern, ignoring="job|superseded|max-keys")
        with mock.patch("motionbeam.results.job_result.remake_report"):
            counts.append((with_report, count(pattern)))
    assert counts[0] == counts[1] and counts[0][1] < 50

    s3.store.pipe_file(f"{run}/superseded/notes.txt", b"mine")
    assert len(s3.store.find(f"{run}/superseded/trajectories")) == 7
    size = s3.store.du(f"{run}/superseded")
    assert motionbeam.clean(run) == size - 4
    assert s3.store.du(f"{run}/superseded") == 4


@pytest.mark.parametrize("num_frames", [30, 1500])
def test_a_video_is_fetched_little_more_than_twice(s3, tmp_path, monkeypatch, num_frames):
    noise = np.random.default_rng(0).integers(256, size=(num_frames, 120, 160, 3), dtype=np.uint8)
    video = encode(
        tmp_path / "a.mp4", noise, qp="0", preset="ultrafast", g="30"
    )  # its index is last
    s3.store.put_file(video, uri := f"{ROOT}/fetched/{num_frames}.mp4")
    fetched, respond = [], s3.proxy.respond

    def counting(request, body):
        answer = respond(request, body)
        fetched.append(len(answer[2]) * request.path.endswith(".mp4"))
        return answer

    monkeypatch.setattr(s3.proxy, "respond", counting)
    settings = {"job": {"segment_frames": 500}, "video": {"short_side": 32}}
    result = motionbeam.extract(uri, tmp_path / "run", method="dt", settings=settings)
    assert result.videos["num_frames"].to_pylist() == [num_frames]
    assert 2 <= sum(fetched) / video.stat().st_size <= 2.2


def test_listings_are_batched(s3):
    names = [f"class{number % 3}/{number}.avi" for number in range(150)]
    s3.store.pipe({f"{ROOT}/many/{name}": b"x" for name in names})
    s3.store.pipe_file(f"{ROOT}/many/all.csv", "\n".join(["path", *names]).encode())
    for source in ("many", "many/*/*.avi", "many/all.csv"):
        s3.proxy.requests.clear()
        videos = list_videos(f"{ROOT}/{source}")
        assert [video.video_id for video in videos] == sorted(names)
        assert all(video.stamp for video in videos) and len(s3.proxy.requests) < 15


def test_folders_of_frames_give_the_local_results(s3, tmp_path):
    write_frames(tmp_path / "rgb/wave/a b", moving()[:20])
    (tmp_path / "rgb/all.csv").write_text("path,label\nwave/a b,wave\n")
    s3.store.put(str(tmp_path / "rgb"), f"{ROOT}/rgb", recursive=True)
    runner = motionbeam.Runner(1)
    motionbeam.extract(tmp_path / "rgb", tmp_path / "local", runner=runner)
    motionbeam.extract(f"{ROOT}/rgb", tmp_path / "run", runner=runner)
    jobs.assert_same_results(tmp_path / "run", jobs.results(tmp_path / "local"))
    s3.proxy.requests.clear()
    assert motionbeam.extract(f"{ROOT}/rgb/all.csv", tmp_path / "run", runner=runner).num_reused
    assert not [path for _, path in s3.proxy.requests if path.endswith(".png")]


def test_a_commit_is_one_upload_and_an_abandoned_one_is_none(s3):
    url = f"{ROOT}/atomic/file"
    with pytest.raises(KeyError), files.write_atomically(url) as path, open(path, "w") as file:
        file.write("half")
        raise KeyError
    assert not s3.proxy.requests
    assert not files.list_names(f"{ROOT}/atomic")
    s3.proxy.requests.clear()
    files.write_bytes(url, b"whole")
    assert s3.proxy.requests == [("PUT", f"/{seaweedfs.BUCKET}/atomic/file")]
    assert files.read_bytes(url) == b"whole"


def test_a_listing_does_not_hide_what_another_process_writes_later(s3):
    files.write_bytes(f"{ROOT}/fresh/first", b"1")
    assert files.list_names(f"{ROOT}/fresh") == {"first"}
    s3.store.pipe_file(f"{ROOT}/fresh/second", b"2")
    with open_file(f"{ROOT}/fresh/second") as file:
        assert file.read() == b"2"


def test_a_second_job_is_refused_until_the_first_ends(s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    run = f"{ROOT}/contested"
    with RunFolder(run).claim(), pytest.raises(MotionbeamError, match="another job is using"):
        motionbeam.extract(f"{ROOT}/clips/videos", run)
    assert motionbeam.clean(run) == 0


def test_storage_that_stays_down_ends_the_job_with_a_message(s3, monkeypatch):
    monkeypatch.setattr(storage_errors, "RETRY_PAUSES", (0,))
    s3.proxy.fault = lambda method, path: 500 if "config.yaml" in path or "cache" in path else None
    with pytest.raises(MotionbeamError, match=r"storage failed: .* run the same command again"):
        motionbeam.extract(f"{ROOT}/clips/videos", f"{ROOT}/down")
    assert not motionbeam.status(f"{ROOT}/down").is_running


def test_keys_in_a_url_are_refused_without_being_repeated(s3, clips, tmp_path):
    url = f"s3://ann:hush/word@{seaweedfs.BUCKET}/clips"
    for videos, out in ((url, tmp_path), (clips / "videos", url)):
        with pytest.raises(UsageError, match="AWS_ACCESS_KEY_ID") as caught:
            motionbeam.extract(videos, out)
        assert "hush" not in str(caught.value)
    assert not s3.proxy.requests

"""The real gcsfs, against a server on loopback that answers as Google Cloud Storage does."""

import json
import subprocess
import sys

import fsspec
import pytest

import motionbeam
from motionbeam.execution.failures import Failure
from motionbeam.schemas import storage_errors
from motionbeam.store import files
from motionbeam.video.storage import content_digest
from tests.services.web import serving

URL = "gs://bucket/clip.avi"
LASTING = {
    400: "Bucket is a requester pays bucket but no user project provided.",
    401: "Anonymous caller does not have storage.objects.get access.",
    403: "The caller does not have storage.objects.get access.",
    409: "The request conflicts with the bucket's state.",
    410: "The upload session is gone.",
}


@pytest.fixture
def gcs(monkeypatch):
    """It answers with each of its `statuses` in turn, and then keeps to the last."""
    # Or else gcsfs would ask Google itself, over gRPC, what kind of bucket this is.
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    pytest.importorskip("gcsfs")

    def respond(_request, _body):
        status = server.statuses.pop(0) if len(server.statuses) > 1 else server.statuses[0]
        error = {"error": {"code": status, "message": LASTING.get(status, "Try again.")}}
        return status, {}, b"content" if status == 200 else json.dumps(error).encode()

    with serving(respond) as server:
        options = {"token": "anon", "project": "test", "endpoint_url": server.url}
        monkeypatch.setitem(fsspec.config.conf, "gs", options)
        monkeypatch.setenv("FSSPEC_GS", json.dumps(options))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setattr(storage_errors, "RETRY_PAUSES", (0, 0))
        monkeypatch.setattr("gcsfs.retry.is_retriable", lambda _: False)  # to count only our tries
        yield server


def test_an_empty_folders_placeholder_is_not_in_it(gcs):
    placeholder = {"name": "tubes/", "size": "0", "bucket": "bucket", "kind": "storage#object"}
    gcs.respond = lambda *_: (200, {}, json.dumps({"items": [placeholder]}).encode())
    assert files.list_names("gs://bucket/tubes") == set()


@pytest.mark.parametrize("status", LASTING)
def test_a_lasting_error_is_tried_once(gcs, status):
    gcs.statuses = [status]
    with (
        pytest.raises(motionbeam.MotionbeamError, match=r"^storage [^\n]*$") as raised,
        storage_errors.explaining_storage_errors(),
    ):
        files.read_bytes(URL)
    assert len(gcs.requests) == 1
    assert ("credentials" in str(raised.value)) == (status in (401, 403))


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_passing_error_is_retried(gcs, status):
    gcs.statuses = [status, status, 200]
    assert files.read_bytes(URL) == b"content"


@pytest.mark.parametrize("status", [*LASTING, 429, 503])
def test_a_worker_tries_a_video_again_only_if_that_may_help(gcs, status):
    gcs.statuses = [status]
    with pytest.raises(Exception) as raised:
        content_digest(URL)
    failure = Failure.from_exception(raised.value)
    assert (failure.may_pass, failure.details) == (status not in LASTING, "")


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("command", [["densetrack", URL], ["clean", "gs://bucket/run"]])
def test_a_command_ends_with_one_sentence(gcs, status, command):
    gcs.statuses = [status]
    done = subprocess.run(
        [sys.executable, "-m", "motionbeam", *command], capture_output=True, text=True
    )
    assert done.stderr.startswith("error: ") and LASTING[status] in done.stderr
    assert "Traceback" not in done.stderr

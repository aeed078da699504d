"""Each library is really asked for more memory than any machine has."""

import mmap
import sys

import cv2
import fsspec
import numpy as np
import pyarrow as pa
import pytest

import motionbeam
from motionbeam.cli.main import main
from motionbeam.execution.failures import Failure
from motionbeam.store import files

TOO_MUCH = 2**60
EXHAUSTERS = {
    "python": lambda: bytearray(TOO_MUCH),
    "numpy": lambda: np.empty(TOO_MUCH, np.uint8),
    "arrow": lambda: pa.allocate_buffer(TOO_MUCH),
    "opencv": lambda: cv2.resize(np.zeros((2, 2), np.uint8), (2**30, 2**30)),
    "torch": lambda: pytest.importorskip("torch").empty(TOO_MUCH // 4),
    "system": lambda: mmap.mmap(-1, TOO_MUCH),
}


@pytest.fixture(params=EXHAUSTERS)
def exhaust(request):
    return lambda *_, **__: EXHAUSTERS[request.param]()


def test_in_a_worker(exhaust):
    with pytest.raises(Exception) as raised:
        exhaust()
    failure = Failure.from_exception(raised.value)
    assert failure.reason.startswith("memory ran out") and not failure.ends_job


def test_through_fsspec_it_is_not_retried_as_storage(exhaust, monkeypatch, tmp_path):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it was retried"))
    files.write_json(f"memory://{tmp_path.name}/motionbeam.json", {"format_version": 1})
    monkeypatch.setattr(type(fsspec.filesystem("memory")), "cat_file", exhaust)
    with pytest.raises(motionbeam.MotionbeamError, match=r"^memory ran out"):
        motionbeam.open_run(f"memory://{tmp_path.name}")


@pytest.mark.parametrize(
    "place", ["motionbeam.cli.configuration.read_changes", "motionbeam.inputs.files.locate"]
)
def test_a_command_says_so_even_if_a_reader_blames_its_file(
    exhaust, place, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(place, exhaust)
    monkeypatch.setattr("threading.excepthook", None)  # restores it, since `main` sets its own
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["motionbeam", "extract", str(tmp_path), "--out", "run"])
    with pytest.raises(SystemExit) as raised:
        main()
    assert raised.value.code == 1
    assert capsys.readouterr().err.startswith("error: memory ran out")

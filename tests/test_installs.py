"""What the user's other packages, and the user's other jobs, may do to ours."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

# What is left in the `cv2` folder.
BROKEN_OPENCVS = {
    "libGL": "raise ImportError('libGL.so.1: cannot open shared object file')",
    "has no attribute": "raise AttributeError(\"module 'cv2.dnn' has no attribute 'DictValue'\")",
    "files are missing": "",
}


@pytest.mark.parametrize("cause", BROKEN_OPENCVS)
@pytest.mark.parametrize("command", ["extract videos/wave --out", "demo --out", "densetrack"])
def test_a_broken_opencv_is_one_sentence(video_set, tmp_path, cause, command):
    (tmp_path / "cv2.py").write_text(BROKEN_OPENCVS[cause])
    last = "videos/wave/wave_00.avi" if command == "densetrack" else tmp_path / "run"
    done = subprocess.run(
        [sys.executable, "-m", "motionbeam", *command.split(), last],
        cwd=video_set,
        env=os.environ | {"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[1]}"},
        capture_output=True,
        text=True,
    )
    [error] = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert done.returncode == 2 and cause in error and "pip install opencv" in error
    assert "Traceback" not in done.stderr and not (tmp_path / "run/errors").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP")
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the tubes extra")
def test_pytorchs_threads_sleep_while_they_wait():
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = subprocess.run(
        [sys.executable, "-c", "import motionbeam, torch"],
        env=environment | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert "GOMP_SPINCOUNT = '0'" in done.stderr

import os
import platform
import subprocess
import sys

import pytest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
@pytest.mark.long
def test_kernels_are_right_with_eight_lanes_and_only_sse2(tmp_path):
    oldest = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    tests = "tests/flow/test_farneback.py", "tests/trajectories/test_descriptors.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, env=os.environ | oldest, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

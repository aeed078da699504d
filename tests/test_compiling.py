import os
import subprocess
import sys

import pytest

KERNELS = """
from helper import step
from motionbeam.compiling import kernel

@kernel
def twice(x):
    return step(step(x))

print(twice(0), len(twice.stats.cache_misses))
"""
HELPER = "from motionbeam.compiling import inline\n\n@inline\ndef step(x):\n    return x + {}\n"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}

    def start(**more):
        command = [sys.executable, "-B", tmp_path / "kernels.py"]
        return subprocess.Popen(command, env=environment | more, stdout=subprocess.PIPE, text=True)

    return start


def result(process):
    """The kernel's value, and whether this process compiled it."""
    return tuple(map(int, process.communicate()[0].split()))


def test_of_workers_that_start_together_one_compiles(start):
    assert sorted(map(result, [start() for _ in range(3)])) == [(2, 0), (2, 0), (2, 1)]


def test_a_change_to_inlined_code_is_noticed(start, tmp_path):
    assert result(start()) == (2, 1)
    (tmp_path / "helper.py").write_text(HELPER.format(5))
    assert result(start()) == (10, 1)


def test_a_read_only_install_caches_in_the_home_folder_or_else_not_at_all(start, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even the superuser
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert [result(start(**home)) for _ in range(2)] == [(2, 1), (2, 0)]
    assert result(start(HOME=str(blocked), XDG_CACHE_HOME=str(blocked))) == (2, 1)

import subprocess
import sys

import pytest

import motionbeam


def test_without_the_tubes_extra_the_demo_recognises_and_says_how_to_get_the_rest(tmp_path):
    script = "import sys; sys.modules['timm'] = None; from motionbeam.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Accuracy: 100.0%" in done.stdout and "pip install '.[tubes]'" in done.stdout
    assert (tmp_path / "demo-run/models/classifier.json").exists()


def test_a_users_recordings_in_an_older_demos_folder_are_left_alone(write, tmp_path):
    write("motionbeam.json", '{"format_version": 1}')
    write("clips/videos/cartwheel/cartwheel_00.avi")
    write("recordings/events.csv")
    with pytest.raises(motionbeam.UsageError, match="holds 'recordings'"):
        motionbeam.demo(tmp_path)

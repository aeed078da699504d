import pytest

from motionbeam.datasets.synthetic import write_video
from tests.video.clips import moving


@pytest.fixture
def clip(tmp_path):
    write_video(tmp_path / "clip.avi", moving())
    return str(tmp_path / "clip.avi")

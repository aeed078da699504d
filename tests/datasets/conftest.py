import cv2
import numpy as np
import pytest


@pytest.fixture
def write(tmp_path):
    """Write a file below tmp_path, with its line ends as given, and return its path."""

    def write_file(name, content="video"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file


@pytest.fixture
def write_clip(write):
    """Write a grey 64×48 video at 10 frames a second."""

    def write_video(name, num_frames=30):
        writer = cv2.VideoWriter(path := write(name), cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 48))
        for _ in range(num_frames):
            writer.write(np.full((48, 64, 3), 128, np.uint8))
        writer.release()
        return path

    return write_video

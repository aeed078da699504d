import dataclasses

import cv2
import numpy as np
import pytest

from motionbeam.datasets.synthetic import draw_clip
from motionbeam.schemas import heartbeat
from motionbeam.video import inspection
from motionbeam.video.decoding import VideoReader
from motionbeam.video.inspection import inspect_video


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("seeking") / "long.mp4")
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 25, (160, 120))
    for frame, _ in draw_clip("cartwheel", 400, np.random.default_rng(0)):
        writer.write(frame)
    writer.release()
    return path


def read(path, first, landmark=None):
    """Three frames, and how many packets were read to get them."""
    before = heartbeat.beats
    with VideoReader(str(path), landmark) as reader:
        return np.array(list(reader.frames(first, first + 2))), heartbeat.beats - before


def test_a_landmark_saves_decoding_and_changes_no_frame(long_clip):
    landmarks = inspect_video(long_clip).landmarks
    assert [landmark.frame // 100 for landmark in landmarks] == [1, 2, 3]
    for first in (landmarks[-1].frame, landmarks[-1].frame + 17):
        frames, decoded = read(long_clip, first, landmarks[-1])
        np.testing.assert_array_equal(frames, read(long_clip, first)[0])
        assert decoded < 40


def test_a_landmark_that_cannot_be_found_is_done_without(long_clip):
    wrong = dataclasses.replace(inspect_video(long_clip).landmarks[0], timestamp=10**9)
    np.testing.assert_array_equal(read(long_clip, 110, wrong)[0], read(long_clip, 110)[0])


def test_seeking_is_exact_in_real_files(shared_data, monkeypatch):
    monkeypatch.setattr(inspection, "LANDMARK_SPACING", 10)
    names = (
        "decord/*.mkv",
        "kinetics/R6*",
        "moviepy/transparent.webm",
        "torchcodec/nasa*",
    )
    paths = [next((shared_data / "awkward-videos").glob(name)) for name in names]
    paths.append(
        shared_data / "ucf10/videos/Basketball/v_Basketball_g16_c01.avi"
    )  # it drops frames
    for path in paths:
        for landmark in inspect_video(str(path)).landmarks[:3] or pytest.fail(path.name):
            sought, whole = (read(path, landmark.frame, start)[0] for start in (landmark, None))
            np.testing.assert_array_equal(sought, whole, path.name)

from dataclasses import replace

import cv2
import numpy as np
import pytest

from motionbeam.flow.farneback import Farneback
from motionbeam.gpu_stages.frames import Frame, InputReader, every_nth, read_frames
from motionbeam.gpu_stages.streams import InputFormat
from motionbeam.schemas.records import Video
from motionbeam.video.decoding import VideoReader

BOTH = InputFormat(96, ("rgb", "flow"))
STEPS = [1, 2, -1, 0, 2, -2, 1, 1, 2, -1, 1, 0, 2, 1]  # pixels rightwards; each also moves 1 down


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("flow") / "pan.avi")
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    scene = cv2.resize(noise, (300, 300), interpolation=cv2.INTER_CUBIC)
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 25, (192, 96))
    for y, x in enumerate(np.cumsum([0, *STEPS])):
        writer.write(np.roll(scene, (y, x), (0, 1))[100:196, 50:242])
    writer.release()
    return Video("pan", path)


def inputs(video, delta=1):
    items = read_frames(video, BOTH, delta)
    return {item.number: item.pixels for item in items if isinstance(item, Frame)}


def test_a_stack_holds_the_next_five_motions_in_fractions_of_the_frame(video):
    found = inputs(video)
    for number in range(len(STEPS)):
        motion = np.median(found[number][..., 3:], axis=(0, 1)).reshape(5, 2) - 128
        steps = [(STEPS[min(later, len(STEPS) - 1)], 1) for later in range(number, number + 5)]
        np.testing.assert_allclose(motion / 4800 * (192, 96), steps, atol=0.15)
    assert (found[len(STEPS)][..., 3:] == 128).all()


@pytest.mark.parametrize(
    ("first", "last", "delta"), [(3, 8, 1), (0, None, 4), (2, 99, 7), (5, 5, 1)]
)
def test_a_frame_s_input_does_not_depend_on_its_range_or_delta(video, first, last, delta):
    whole, part = inputs(video), inputs(replace(video, first_frame=first, last_frame=last), delta)
    assert (min(part), max(part)) == (first, min(last or 14, 14))
    for number, pixels in part.items():
        np.testing.assert_array_equal(pixels, whole[number])


def test_a_folder_of_frames_gives_the_same_inputs(video, tmp_path):
    with VideoReader(video.uri) as reader:
        for number, image in enumerate(reader.frames(), 1):
            cv2.imwrite(str(tmp_path / f"{number:05}.png"), image)
    np.testing.assert_equal(inputs(replace(video, uri=str(tmp_path)), 3), inputs(video, 3))


def test_training_reads_what_detection_does_and_holds_six_frames(video):
    whole = inputs(video)
    with VideoReader(video.uri) as reader:
        visitor = InputReader(reader, video.video_id, BOTH)
        for number in (1, 3, 12, 14):
            assert visitor.move_to(number) and len(visitor._images) <= 6
            np.testing.assert_array_equal(visitor.pixels(), whole[number])
        assert not visitor.move_to(15)


@pytest.mark.parametrize(("delta", "count"), [(1, 14), (3, 14), (7, 10)])
def test_no_flow_is_computed_twice_or_needlessly(video, monkeypatch, delta, count):
    calls = []
    monkeypatch.setattr(Farneback, "estimate", lambda *_: calls.append(1))
    inputs(video, delta)
    assert len(calls) == count


def test_every_nth_ends_on_the_last():
    assert [list(every_nth(range(n), 3)) for n in (0, 1, 4, 6)] == [[], [0], [0, 3], [0, 3, 5]]

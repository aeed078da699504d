import av
import cv2
import numpy as np
import pyarrow as pa
import pytest

from motionbeam.metrics.average_precision import average_precision
from motionbeam.report import lettering
from motionbeam.report.curves import precision_curve
from motionbeam.report.movies import write_gif, write_mp4
from motionbeam.report.scene import Scene
from motionbeam.report.spans import Span, window_spans
from motionbeam.report.trails import TrackWindow
from motionbeam.schemas.clock import Clock


def shades(count, height=37, width=51):
    return [np.full((height, width, 3), (200, 4 * number, 30), np.uint8) for number in range(count)]


def test_an_mp4_of_odd_size_is_what_browsers_play(tmp_path):
    write_mp4(str(path := tmp_path / "a.mp4"), iter(shades(20)), 30000 / 1001)
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(str(path)) as movie:
        stream = movie.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert float(stream.average_rate) == pytest.approx(29.97, abs=0.01)
        frames = np.array([frame.to_ndarray(format="bgr24") for frame in movie.decode(stream)])
    assert np.abs(frames.astype(int) - shades(20, 38, 52)).max() <= 8


@pytest.mark.parametrize(("fps", "count"), [(10, 60), (60, 25)])
def test_a_gif_lasts_as_long_as_its_video(tmp_path, fps, count):
    write_gif(str(path := tmp_path / "a.gif"), iter(shades(60)), fps)
    with av.open(str(path)) as gif:
        frames = list(gif.decode(video=0))
    assert len(frames) == count
    assert frames[-1].time == pytest.approx(60 / fps * (count - 1) / count, abs=0.011)
    assert np.abs(frames[-1].to_ndarray(format="bgr24").astype(int) - (200, 236, 30)).max() <= 12


def straight(end_frame, start, step):
    return np.array([end_frame]), np.float32([np.add(start, np.outer(range(16), step))])


def painted(frame, *batches, stride=1):
    thinning = Clock(stride).thinning(0, None, 1)
    scene = Scene((200, 150), 300, range(99), tracks=TrackWindow(batches, 15, thinning, 150))
    return scene.paint(np.zeros((150, 200, 3), np.uint8), frame)


@pytest.mark.parametrize(("stride", "frame", "head"), [(1, 30, 50), (2, 30, 65), (2, 31, 66.5)])
def test_a_trail_reaches_the_frames_own_point_and_fades_behind_it(stride, frame, head):
    trail = painted(frame, straight(40, (35, 100), (3, 0)), stride=stride)[195:206].max(axis=(0, 2))
    lit = np.flatnonzero(trail)
    assert (lit[0], lit[-1]) == pytest.approx((2 * 35, 2 * head), abs=2)
    assert trail[lit[-1] - 5] > 1.2 * trail[lit[0] + 4]


def test_a_trail_has_its_directions_colour_and_lasts_as_long_as_its_track():
    for step, hue in (((3, 0), 0), ((0, 3), 45), ((-3, 0), 90), ((0, -3), 135)):
        picture = painted(40, straight(40, (80, 95), step))[60:]
        hsv = cv2.cvtColor(picture, cv2.COLOR_BGR2HSV).reshape(-1, 3)
        assert hsv[hsv[:, 2].argmax(), 0] == pytest.approx(hue, abs=2)
    assert not any(painted(frame, straight(40, (80, 95), (3, 0)))[60:].any() for frame in (25, 41))


def test_only_the_tracks_near_a_frame_are_held():
    read = []
    batches = (read.append(end) or straight(end, (9, 9), (1, 1)) for end in range(15, 10**6))
    window = TrackWindow(batches, 15, Clock(25).thinning(0, None, None), 150)
    for frame in (0, 100, 101):
        assert window.at(frame).end_step.tolist() == list(range(max(15, frame), frame + 15))
    assert read[-1] == 117


@pytest.mark.parametrize("text", ["jump", "crème brûlée", "прыжок", "قفز", "άλμα", "跳跃"])
def test_letters_are_drawn_or_known_to_be_missing(text):
    def tag(words):
        lettering.put_tag(image := np.zeros((40, 300, 3), np.uint8), words, 0, 0, 20, (255,) * 3)
        return image

    if hasattr(cv2, "FontFace") and text not in ("άλμα", "跳跃"):  # these need the system's fonts
        assert lettering.can_write(text)
    if lettering.can_write(text):  # question marks would look the same in any order
        assert not np.array_equal(tag(text), tag(text[::-1]))
    assert not lettering.can_write(text + "\U0010fff0")


def test_each_frame_takes_the_label_of_the_nearest_window():
    windows = {"start_frame": [10, 15, 20, 25], "end_frame": [29, 34, 39, 44]}
    table = pa.table(windows | {"predicted": ["a", "a", None, "b"]})
    assert window_spans(table) == [Span("a", 10, 27), Span("b", 33, 44)]


def test_the_area_under_a_curve_is_its_average_precision():
    hits = np.random.default_rng(0).random(400) < np.linspace(0.8, 0, 400)
    for positives in (100, 50):
        own = hits & (np.cumsum(hits) <= 0.8 * positives)
        expected = 100 * average_precision(own, positives)
        assert precision_curve(own, positives)[1:].mean() == pytest.approx(expected)
    assert not precision_curve(np.zeros(0, bool), 3).any()

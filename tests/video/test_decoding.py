import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from motionbeam import VideoError
from tests.video.clips import difference, encode, moving, read


@pytest.fixture
def clip(video_set):
    return video_set / "videos" / "wave" / "wave_00.avi"


def test_a_range_is_exact_and_inclusive(clip):
    assert read(clip).shape == (30, 120, 160, 3)
    np.testing.assert_array_equal(read(clip, 7, 12), read(clip)[7:13])


@pytest.mark.parametrize("name", ["-a b é#&;!()[]%03d.AVI", "a::b.avi", "concat:x.avi"])
def test_a_name_is_only_a_name(clip, tmp_path, name):
    assert len(read(shutil.copy(clip, tmp_path / name))) == 30


@pytest.mark.parametrize(
    "content, reason", [(None, "cannot open"), (b"", "empty"), (b"not a video" * 99, "not a video")]
)
def test_unreadable_files_name_the_cause(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(VideoError, match=reason):
        read(tmp_path / "clip.mp4")


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, turn):
    frames = read(encode(tmp_path / "phone.mov", moving()[:3], turn=turn))
    assert difference(frames, np.rot90(moving()[:3], turn // 90, (1, 2))) < 6


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize("flips", [(True, False), (False, True)])
def test_frames_are_mirrored_as_ffmpeg_mirrors_them(tmp_path, turn, flips):
    frames = read(encode(tmp_path / "selfie.mp4", moving()[:3], turn=turn, flips=flips))
    turned = np.rot90(moving()[:3], turn // 90, (1, 2))
    assert difference(frames, np.flip(turned, 2 if flips[0] else 1)) < 6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("num_stills", [1, 2])
def test_a_large_still_track_that_comes_first_is_not_the_video(tmp_path, name, num_stills):
    with av.open(str(tmp_path / name), "w") as file:
        still = file.add_stream("mjpeg", 25, width=640, height=480, pix_fmt="yuvj420p")
        video = file.add_stream("mpeg4", 25, width=160, height=120, bit_rate=10**7)
        for stream, images in (still, moving(60)[:num_stills]), (video, moving(60)):
            for image in images:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            file.mux(stream.encode())
    assert difference(read(tmp_path / name), moving(60)) < 6


def test_pixels_that_are_not_square_stay_as_stored(tmp_path):
    frames = read(encode(tmp_path / "dvd.mp4", moving()[:3], aspect=Fraction(4, 3)))
    assert difference(frames, moving()[:3]) < 6


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p10le", "gray", "gray16le", "bgra"])
def test_odd_sizes_in_any_pixel_format(tmp_path, pixels):
    grey = moving()[:3, :117, :153, :1].repeat(3, axis=3)
    assert difference(read(encode(tmp_path / "odd.mkv", grey, "ffv1", pixels)), grey) < 2


@pytest.mark.parametrize("size", [(320, 240), (80, 60)])
def test_a_new_size_in_mid_stream_is_scaled_to_the_first(tmp_path, size):
    later = [cv2.resize(frame, size) for frame in moving()[10:20]]
    parts = encode(tmp_path / "a.ts", moving()[:10]), encode(tmp_path / "b.ts", later)
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert difference(read(tmp_path / "joined.ts"), moving()[:20]) < 9

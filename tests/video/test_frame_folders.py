import struct

import cv2
import numpy as np
import pytest

from motionbeam import VideoError
from motionbeam.video.frame_names import frame_files
from motionbeam.video.images import size_if_whole
from motionbeam.video.inspection import inspect_video
from motionbeam.video.storage import FrameFiles, content_digest
from tests.video.clips import cut_short, difference, moving, overwrite, read, write_frames


@pytest.mark.parametrize(
    "names",
    [
        ["1.jpg", "2.jpg", "10.jpg"],
        ["img_0009.PNG", "img_0010.PNG", "img_0011.jpeg"],
        ["cam2 frame (9).png", "cam2 frame (10).png"],
        ["0_left.png", "5_left.png", "10_left.png"],
        ["1700000000033.jpg", "1700000000067.jpg", "1700000000100.jpg", "1700000000133.jpg"],
    ],
)
def test_frames_are_in_the_order_of_their_numbers(names):
    strays = ["Thumbs.db", "._1.jpg", "cover.jpg", "shot3.png", "1.txt", "flow_x_1.jpg"]
    assert frame_files(strays + names[::-1]) == names


@pytest.mark.parametrize(
    "names, reason",
    [
        (["cover.jpg"], "no numbered"),
        (["1.jpg", "2.jpg", "2.png"], "2.jpg and 2.png have the same number"),
        (["a1.jpg", "a2.jpg", "b1.jpg", "b2.jpg"], "two sets of frames"),
        (["1.jpg", "2.jpg", "3.jpg", f"{10**30}.jpg"], "most frames from 1.jpg"),
    ],
)
def test_an_unclear_order_is_refused(names, reason):
    with pytest.raises(VideoError, match=reason):
        frame_files(names)


def test_a_range_reads_only_its_own_frames(tmp_path, monkeypatch):
    folder = write_frames(tmp_path / "a [1]", moving(), "{}.png")
    np.testing.assert_array_equal(read(folder), moving())
    opened, original = [], FrameFiles.read
    monkeypatch.setattr(FrameFiles, "read", lambda self, n: opened.append(n) or original(self, n))
    np.testing.assert_array_equal(read(folder, 27, 99), moving()[27:])
    assert opened == [0, 27, 28, 29]


def test_an_inspection_decodes_one_frame(tmp_path, monkeypatch):
    calls, original = [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *given: calls.append(1) or original(*given))
    found = inspect_video(str(write_frames(tmp_path, moving(), "{}.jpg")))
    assert (found.num_frames, found.info.fps, found.damage, len(calls)) == (30, 25, None, 1)


def test_other_sizes_and_depths_become_like_the_first_frame(tmp_path):
    grey = moving()[:4, ..., 0]
    mixed = [grey[0], grey[1].repeat(2, 0).repeat(2, 1), grey[2] * np.uint16(257)]
    write_frames(tmp_path, [*mixed, cv2.cvtColor(grey[3], cv2.COLOR_GRAY2BGRA)])
    assert difference(read(tmp_path), grey[..., None].repeat(3, 3)) == 0


def test_exif_orientation_is_applied(tmp_path):
    # One tag, orientation 6: a viewer turns the image a quarter clockwise.
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    for file in write_frames(tmp_path, moving()[:2], "{}.jpg").iterdir():
        content = file.read_bytes()
        file.write_bytes(
            b"\xff\xd8\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + content[2:]
        )
    assert difference(read(tmp_path), np.rot90(moving()[:2], -1, (1, 2))) < 4


@pytest.mark.parametrize("kind", ["png", "jpg"])
def test_lost_frames_keep_their_places_and_are_reported(tmp_path, kind):
    whole = read(write_frames(tmp_path, moving()[:12], "{}." + kind))
    cut_short(tmp_path / f"1.{kind}", 0)
    (tmp_path / f"4.{kind}").unlink()
    cut_short(tmp_path / f"5.{kind}", 2000)
    overwrite(tmp_path / f"9.{kind}", 2000, np.random.default_rng(0).bytes(1500))
    expected = whole[[1, 1, 2, 2, 2, 5, 6, 7, 7, 9, 10, 11]]
    np.testing.assert_array_equal(read(tmp_path), expected)
    np.testing.assert_array_equal(read(tmp_path, 4, 8), expected[4:9])
    found = inspect_video(str(tmp_path))
    assert found.repeated == (0, 3, 4, 8) and found.breaks == (0, 1, 3, 5, 8, 9)
    assert found.damage.reason == (
        f"1.{kind} is damaged, and 3 more are damaged or missing: only 8 of 12 frames could be read"
    )


@pytest.mark.parametrize(
    "kind, options",
    [(".png", []), (".jpg", [cv2.IMWRITE_JPEG_PROGRESSIVE, 1, cv2.IMWRITE_JPEG_RST_INTERVAL, 1])],
)
def test_an_image_is_whole_only_with_all_its_bytes(kind, options):
    content = cv2.imencode(kind, moving()[0, :20, :30], options)[1].tobytes()
    assert size_if_whole(content) == size_if_whole(content + b"trailer") == (30, 20)
    assert not any(size_if_whole(content[:size]) for size in range(len(content)))


def test_a_folder_is_identified_by_its_frames_in_order(tmp_path):
    frames = moving()[:3]
    same = write_frames(tmp_path / "a", frames), write_frames(tmp_path / "b", frames, "x{}.png")
    assert content_digest(str(same[0])) == content_digest(str(same[1]))
    assert content_digest(str(same[0])) != content_digest(
        str(write_frames(same[1], frames[::-1], "x{}.png"))
    )

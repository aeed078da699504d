"""Stacks and frames as microscopes and lab cameras save them."""

import numpy as np
import pytest
import tifffile

from motionbeam import UsageError, VideoError
from motionbeam.datasets.listing import list_videos
from motionbeam.video.inspection import inspect_video
from tests.video.clips import cut_short, difference, encode, moving, read, write_frames

GREY = moving()[..., 0]


def stack(path, pages=GREY, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pages, **options)
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None, "compression": "lzw"},
        {"compression": "zlib", "tile": (64, 64)},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"bigtiff": True},
        {"truncate": True},
    ],
)
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16), np.uint16(256), np.float32(1 / 256)])
def test_each_page_is_a_frame_whatever_its_depth(tmp_path, options, scale):
    path = stack(tmp_path / "a.tif", GREY * scale, **options)
    np.testing.assert_array_equal(read(path), GREY[..., None].repeat(3, 3))
    np.testing.assert_array_equal(read(path, 7, 9)[..., 0], GREY[7:10])
    found = inspect_video(str(path))
    assert (found.num_frames, found.damage) == (30, None)


@pytest.mark.parametrize("shape", [(30, 120, 160, 1), (1, 30, 120, 160), (30, 1, 120, 160)])
def test_axes_of_length_one_do_not_matter(tmp_path, shape):
    np.testing.assert_array_equal(
        read(stack(tmp_path / "a.tif", GREY.reshape(shape)))[..., 0], GREY
    )


@pytest.mark.parametrize("kind", ["hot pixel", "thermal", "not finite", "png"])
def test_deep_frames_keep_their_contrast(tmp_path, kind):
    deep = GREY * np.float32(4) if kind == "not finite" else GREY * np.uint16(4)
    deep += 29_500 * (kind == "thermal")
    deep[:, 5, 5] = {"hot pixel": 65535, "not finite": np.inf}.get(kind, deep[:, 5, 5])
    if kind == "not finite":
        deep[0] = np.nan
    path = write_frames(tmp_path, deep) if kind == "png" else stack(tmp_path / "a.tif", deep)
    assert read(path)[1:].std() == pytest.approx(GREY[1:].std(), rel=0.05)
    assert inspect_video(str(path)).departures  # so that the dark tracks of 0.1.0 are not reused


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_colours_keep_their_order(tmp_path, planes):
    rgb = np.moveaxis(moving()[..., ::-1], 3, 1 if planes == "separate" else 3)
    path = stack(tmp_path / "a.tif", rgb, photometric="rgb", planarconfig=planes)
    np.testing.assert_array_equal(read(path), moving())


def test_channels_are_not_taken_for_moments(tmp_path):
    path = stack(tmp_path / "a.tif", GREY.reshape(15, 2, 120, 160), imagej=True)
    with pytest.raises(VideoError, match="save one channel"):
        read(path)


@pytest.mark.parametrize("options", [{"imagej": True}, {"compression": "zlib"}])
def test_a_cut_stack_is_damaged(tmp_path, options):
    path = stack(tmp_path / "a.tif", **options)
    found = inspect_video(str(cut_short(path, path.stat().st_size // 2)))
    assert 13 <= found.damage.frame <= 16
    np.testing.assert_array_equal(read(path, 0, 12)[..., 0], GREY[:13])


@pytest.mark.parametrize("kind", ["tif", "bmp"])
def test_a_folder_of_tiff_or_bmp_frames_is_a_video(tmp_path, kind):
    [video] = list_videos(str(write_frames(tmp_path / "walk", moving(), "{}." + kind).parent))
    assert video.video_id == "walk" and difference(read(video.uri), moving()) == 0


def test_stacks_are_told_from_frames_and_from_pictures(tmp_path):
    numbered = [f"cells/cell_{number}.tif" for number in range(9)]
    for name in [*numbered, "walk/a.TIFF", "frames/summary.tif"]:
        stack(tmp_path / name, GREY[:2])
    stack(tmp_path / "walk/background.tif", GREY[0])
    (tmp_path / "walk/empty.tif").touch()
    encode(tmp_path / "walk/b.mp4", moving()[:2])
    write_frames(tmp_path / "frames", GREY[:8], "{}.tif")

    def listed(pattern):
        return [video.video_id for video in list_videos(str(tmp_path / pattern))]

    assert listed("") == [*numbered, "frames", "walk/a.TIFF", "walk/b.mp4"]
    assert listed("walk/*.TIFF") == listed("walk/a.TIFF") == ["a.TIFF"]
    with pytest.raises(UsageError, match="is one image"):
        listed("walk/background.tif")

import numpy as np
import pyarrow.parquet as pq
import pytest

from motionbeam.annotations.person_boxes import (
    find_bb_files,
    is_tubes_table,
    read_bb,
    read_person_boxes,
)
from motionbeam.annotations.reading import read_tubes
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Video


def videos(*names):
    return [Video(name, f"/videos/{name}") for name in names]


@pytest.mark.parametrize("first", [0, 1])
def test_one_array_per_frame(write, first):
    text = f"\ufeffframe boxes\r\n{first} 1 2 30.5 40 0.9 -5 6 7 8 1\r\n\r\n{first + 1}\t\r\n"
    frames = read_bb(write("a.bb", text))
    assert [frame.tolist() for frame in frames] == [[[1, 2, 30.5, 40], [-5, 6, 7, 8]], []]
    assert (frames[1].shape, frames[1].dtype) == ((0, 4), np.float32)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1 1 2 30 40", "line 2: a box is incomplete"),
        ("0,1,2,30,40,1", "line 1: .*with spaces"),
        ("0 nan 2 30 40 1", "line 1: a coordinate is NaN"),
        ("0 100 80 30 40 1", "line 1: .*x, y, width, height"),
        ("0 0.1 0.2 0.5 0.9 1", "normalised"),
        ("0\n1\n5", "line 3: found frame 5 where 2 is due"),
        ("0 1 2 30 40 1\n0 5 6 70 80 1", "line 2: found frame 0"),
        ("", "no frames"),
    ],
)
def test_bad_content(write, text, message):
    with pytest.raises(UsageError, match=message):
        read_bb(write("a.bb", text))


def test_real_file(shared_data):
    frames = read_bb(str(shared_data / "reference-output" / "dog.bb"))
    assert (len(frames), frames[0].tolist()) == (18, [[150, 39, 228, 198]])


def test_mirrored_and_flat_folders(write, tmp_path):
    expected = {
        "run/a.avi": write("run/a.bb"),
        "walk/a.avi": write("walk/a.avi.bb"),
        "walk/b.1.avi": write("b.1.BB"),
    }
    assert find_bb_files(str(tmp_path), videos(*expected, "walk/none.avi")) == expected


def test_ranges_share_their_file_boxes(write, tmp_path):
    ranges = [Video(name, "/long.avi", columns={"path": "long.avi"}) for name in "xy"]
    path = write("long.bb")
    assert find_bb_files(str(tmp_path), ranges) == find_bb_files(path, ranges)
    assert find_bb_files(path, ranges) == {"x": path, "y": path}


@pytest.mark.parametrize(
    ("path", "names", "message"),
    [
        ("a.bb", ["a.avi", "c.avi"], "one box file, but there are 2 videos"),
        ("", ["run/a.avi", "walk/a.avi"], "could belong to"),
        ("", ["a.avi", "a.mp4"], "could belong to"),
        ("", ["b.avi"], "both fit b.avi"),
        ("", ["c.avi"], "no .bb file for any video"),
        ("missing", ["a.avi"], "does not exist"),
    ],
)
def test_unclear_matches(write, tmp_path, path, names, message):
    for name in ("a.bb", "b.bb", "b.avi.bb"):
        write(name)
    with pytest.raises(UsageError, match=message):
        find_bb_files(str(tmp_path / path), videos(*names))


def test_a_table_and_a_bb_file_give_the_same_boxes(write, tmp_path):
    bb = write("a.bb", "0\n1 -5 20 29 39 0.1\n2\n")
    csv = write("a.csv", "video_id,tube_id,label,frame,x1,y1,x2,y2\na,0,run,1,-5,20,30,40\n")
    pq.write_table(read_tubes(csv), tmp_path / "a.parquet")
    for uri in (bb, str(tmp_path / "a.parquet")):
        boxes_at = read_person_boxes([uri], 1, None, 0.5)
        assert (boxes_at(1).tolist(), boxes_at(1).dtype) == ([[-5, 20, 29, 39]], np.float32)
        assert boxes_at(2).shape == (0, 4)
    assert read_person_boxes([], 0, None, 0.5)(7).shape == (0, 4)


def test_a_bb_file_is_too_short_only_if_the_video_goes_on(write):
    boxes_at = read_person_boxes([write("a.bb", "0\n1\n")], 0, 99, 0)
    assert len(boxes_at(1)) == 0
    with pytest.raises(VideoError, match=r"a\.bb cover 2 frames, but the video has more"):
        boxes_at(2)


def test_telling_tubes_from_bb_files(write, tmp_path):
    tables = ["a.CSV", "a.parquet", "a.pkl", "a.mat", "run/tubes/a.parquet", "flat/a.parquet"]
    others = ["a.bb", "a.txt", "bb/tubes/a.bb", "empty/notes.md"]
    for name in (*tables, *others, "bb/manifest.parquet"):
        write(name)
    assert all(is_tubes_table(str(tmp_path / name.split("/")[0])) for name in tables)
    assert not any(is_tubes_table(str(tmp_path / name.split("/")[0])) for name in others)
    with pytest.raises(UsageError, match="does not exist"):
        is_tubes_table(str(tmp_path / "missing"))

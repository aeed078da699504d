import os
import subprocess
import sys
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.splits import manifest_splits
from motionbeam.inputs.ranges import in_frames
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Split, Video


@pytest.fixture
def read(write):
    for name in ("a.avi", "b.avi", "sub/c.avi"):
        write(name)
    return lambda text: list_videos(write("manifest.csv", text))


def test_paths_ids_labels_and_ranges(read, tmp_path):
    videos = read(
        "Path,ID,Label,Start Frame,End Frame,Camera\n"
        "a.avi,,007,0,9,left\na.avi,,NA,10,,\n"
        f"sub\\c.avi,,,,,\n{tmp_path}/b.avi,mine,x,3,4,\n"
    )
    assert videos == [
        Video("a.avi#0-9", f"{tmp_path}/a.avi", ("007",), 0, 9),
        Video("a.avi#10-", f"{tmp_path}/a.avi", ("NA",), 10, None),
        Video("mine", f"{tmp_path}/b.avi", ("x",), 3, 4),
        Video("sub/c.avi", f"{tmp_path}/sub/c.avi"),
    ]
    assert videos[0].columns["camera"] == "left"


def test_parquet_with_typed_columns(write, tmp_path):
    path = write("videos/a.avi")
    manifest = write("lists/m.parquet")
    columns = {"path": ["../videos/a.avi"], "label": [7], "last_frame": [9.0], "tags": [["x"]]}
    pq.write_table(pa.table(columns), manifest)
    assert list_videos(manifest) == [Video("../videos/a.avi#0-9", path, ("7",), 0, 9)]


def test_either_spelling_of_an_accent_finds_the_file(read, write):
    write(unicodedata.normalize("NFD", "é.avi"))
    assert read("path\né.avi")[0].stamp


def test_a_video_appears_once_per_split(read):
    videos = read(
        "path,split,role\na.avi,1,Train\nb.avi,1,test\nsub/c.avi,1,val\na.avi,2,test\nb.avi,2,train"
    )
    assert len(videos) == 3
    assert manifest_splits(videos) == [
        Split(1, ("a.avi",), ("b.avi",)),
        Split(2, ("b.avi",), ("a.avi",)),
    ]


@pytest.mark.parametrize("column", ["role", "split"])
def test_roles_alone_are_one_split(read, column):
    videos = read(f"path,{column}\na.avi,train\nb.avi,test")
    assert manifest_splits(videos) == [Split(1, ("a.avi",), ("b.avi",))]


def test_no_roles_means_no_splits(read):
    assert manifest_splits(read("path\na.avi")) == []


def test_seconds_beside_frames_are_only_notes(read):
    [video] = read("path,first_frame,last_frame,start_seconds,end_seconds\na.avi,30,59,1,2")
    assert (video.first_frame, video.last_frame) == (30, 59)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path\na.avi\n\nz.avi", "line 4: there is no file .*z.avi"),
        ("path\nsub", "line 2: there is no file"),
        ("path,label\n,walk", "line 2: path is blank"),
        ("path\na.avi\nb.avi\na.avi", "line 4: 'a.avi' is also on line 2"),
        ("path,id\na.avi,x\nb.avi,x", "line 3: 'x' is also on line 2"),
        ("path,role\na.avi,train\na.avi,test", "line 3: 'a.avi' is also on line 2"),
        ("path,label,split\na.avi,x,1\na.avi,y,2", "line 3: .* another path, label, range or crop"),
        ("path,first_frame,last_frame\na.avi,5,4", "last_frame '4' is before first_frame"),
        ("path,first_frame,start_frame\na.avi,5,4", "both first_frame and start_frame"),
        ("path,start,end\na.avi,1,3", "line 2: start '1' cannot be used"),
        ("path,first_frame,end_seconds\na.avi,5,3", "end_seconds '3' cannot be used"),
        ("path,start_time,end_time\na.avi,3,3", "end_time '3' is not after start_time"),
        ("path,start_time\na.avi,-1", "is not a number of seconds"),
        ("path,start_time\na.avi,1m30", "is not a plain number"),
        ("path,role,start_s,end_s\na.avi,train,0,2\na.avi,test,1.9,", "in both test"),
        ("path,role,start_s\na.avi,train,\na.avi,test,1.9", "in both test"),
        ("path,role,last_frame,start_s\na.avi,train,5,\na.avi,test,,9", "use one unit"),
        ("path,labels\na.avi,['x' 'y']", "has brackets"),
        ("path,label,labels\na.avi,x,y", "is given beside a label"),
        ("path,role\na.avi,trian", "role 'trian' is not train, test or val"),
        ("path,split,role\na.avi,0,train", "split '0' must be a number from 1"),
        ("path,split\na.avi,1\nb.avi,2", "marks no video as train or test"),
        ("path,role,first_frame,last_frame\na.avi,train,0,9\na.avi,test,9,20", "in both test"),
    ],
)
def test_mistakes(read, text, message):
    with pytest.raises(UsageError, match=message):
        manifest_splits(read(text))


@pytest.mark.parametrize("cell", ["walk;talk", "talk | walk|", '"walk, talk, walk"'])
def test_several_labels(read, cell):
    videos = read(f"path,labels\na.avi,{cell}\nb.avi,\nsub/c.avi,sit down")
    assert [video.labels for video in videos] == [("talk", "walk"), (), ("sit down",)]
    assert [video.label for video in videos] == ["talk; walk", None, "sit down"]


def test_labels_as_a_parquet_list(write):
    paths, manifest = [write("a.avi"), write("b.avi")], write("m.parquet")
    pq.write_table(pa.table({"path": paths, "labels": [["b", "a, c"], None]}), manifest)
    assert [video.labels for video in list_videos(manifest)] == [("a, c", "b"), ()]


def test_touching_ranges_in_seconds_share_no_frame(read):
    videos = read(
        "path,role,time_start,End (s)\na.avi,train,,0.067\na.avi,test,0.067,2.5\na.avi,train,2.5,"
    )
    assert manifest_splits(videos) == [
        Split(1, ("a.avi#0s-0.067s", "a.avi#2.5s-"), ("a.avi#0.067s-2.5s",))
    ]
    framed = [in_frames(video, Clock(29.97)) for video in videos]
    ranges = sorted((video.first_frame, video.last_frame) for video in framed)
    assert ranges == [(0, 1), (2, 74), (75, None)]
    assert [in_frames(video, Clock(1)) for video in framed] == framed


def test_missing_numbers_as_r_and_pandas_write_them_are_blank(read):
    [video] = read("path,first_frame,start_seconds,end_seconds\na.avi,NA,NaN,2")
    assert (video.first_frame, video.seconds) == (0, (0, 2))


def test_roles_under_another_name_are_not_ignored(write):
    write("a.mp4"), write("b.mp4")
    videos = list_videos(write("m.csv", "path,Subset\na.mp4,Training\nb.mp4,Test"))
    with pytest.raises(UsageError, match=r"column 'subset' says train and test; rename it to role"):
        manifest_splits(videos)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names are always UTF-8")
def test_an_ascii_locale_is_named_as_the_cause(write):
    write("été.mp4")
    script = "import sys, motionbeam.datasets.manifest as m; m.read_manifest(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-X", "utf8=0", "-c", script, write("m.csv", "path\nété.mp4")],
        env=os.environ | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
    )
    assert "set PYTHONUTF8=1" in done.stderr

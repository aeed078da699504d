import os
import shutil
from collections import Counter

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from motionbeam.datasets.listing import list_videos
from motionbeam.inputs.files import stamp_file
from motionbeam.schemas.errors import UsageError

CLIPS = ["Diving/v_Diving_g01_c01", "Diving/v_Diving_g01_c02", "run/50_FIRST_[DATES]_run.avi"]
MANIFEST = "\n".join(["path", *CLIPS])


def frames(folder, count=9, name="{:05}.jpg"):
    return [f"{folder}/{name.format(number + 1)}" for number in range(count)]


def ids(source):
    return [video.video_id for video in list_videos(str(source))]


@pytest.fixture(params=["disk", "bucket"])
def root(request, tmp_path):
    url = f"memory://{tmp_path.name}/rgb" if request.param == "bucket" else f"{tmp_path}/rgb"
    store = fsspec.url_to_fs(url, auto_mkdir=True)[0]
    for name in [*frames(CLIPS[0]), *frames(CLIPS[1], 3), *frames(CLIPS[2], name="{}.PNG")]:
        store.pipe_file(f"{url}/{name}", b"image")
    store.pipe_file(f"{url}/{CLIPS[0]}/._00001.jpg", b"junk")
    store.pipe_file(f"{url}/m.csv", MANIFEST.encode())
    yield url
    store.rm(url, recursive=True)


@pytest.mark.parametrize(
    "source, expected",
    [
        ("", CLIPS),
        ("/*/*", CLIPS),
        ("/D*", CLIPS[:2]),
        ("/*/*/*.jpg", CLIPS[:2]),
        ("/*/*c01", CLIPS[:1]),
        ("/m.csv", CLIPS),
        (f"/{CLIPS[1]}/", ["v_Diving_g01_c02"]),
        (f"/{CLIPS[0]}/*.jpg", ["v_Diving_g01_c01"]),
    ],
)
def test_every_way_to_name_them_gives_the_workers_stamp(root, source, expected):
    videos = list_videos(root + source)
    assert [video.video_id for video in videos] == expected
    assert all(video.stamp and video.stamp == stamp_file(video.uri) for video in videos)
    assert {video.uri for video in videos} <= {f"{root}/{name}" for name in CLIPS}


def test_the_first_folder_is_the_label(root):
    assert [video.label for video in list_videos(root)] == ["Diving", "Diving", "run"]


@pytest.mark.parametrize(
    "source, message", [("0000[1-4].jpg", "only some of the frames"), ("00001.jpg", "one image")]
)
def test_part_of_a_folder_is_refused(root, source, message):
    with pytest.raises(UsageError, match=message):
        list_videos(f"{root}/{CLIPS[0]}/{source}")


def test_a_changed_or_removed_frame_changes_the_stamp(write, tmp_path):
    paths = [write(name) for name in frames("a")]
    stamps = [list_videos(str(tmp_path))[0].stamp]
    for change in (lambda: os.utime(paths[4], (1, 1)), lambda: os.remove(paths[5])):
        change()
        stamps.append(list_videos(str(tmp_path))[0].stamp)
    write("a/notes.txt")
    assert len(set(stamps)) == 3 and list_videos(str(tmp_path))[0].stamp == stamps[-1]


def test_pictures_beside_videos_are_no_videos(write, tmp_path):
    names = [
        "walk/a.mp4",
        *frames("walk", 20),  # a class's pictures
        *frames("walk/a", 20),  # taken from a.mp4
        *frames("walk/Thumbnails", 20),
        *frames("walk/small", 20, "thumb_{}.jpg"),
        *frames("empty class", 3),
        *frames("run", 20),
        *frames("run/b"),
    ]
    for name in names:
        write(name)
    assert ids(tmp_path) == ids(tmp_path / "*") == ["run/b", "walk/a.mp4"]
    shutil.rmtree(tmp_path / "run")
    with pytest.raises(UsageError, match="there is no file"):
        list_videos(write("m.csv", "path\nwalk/small"))


def test_a_bucket_of_folders_takes_no_request_for_each_frame(root, monkeypatch):
    calls, info = Counter(), MemoryFileSystem.info
    monkeypatch.setattr(
        MemoryFileSystem, "info", lambda self, path: calls.update([path]) or info(self, path)
    )
    assert ids(root) == ids(f"{root}/m.csv") == CLIPS
    assert not [path for path in calls if path.endswith(".jpg")]

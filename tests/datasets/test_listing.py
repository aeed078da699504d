import os
import unicodedata
import zipfile
from collections import Counter

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from motionbeam.datasets.listing import list_videos
from motionbeam.schemas.errors import UsageError


def ids(source):
    return [video.video_id for video in list_videos(str(source))]


@pytest.fixture
def bucket(tmp_path):
    url = f"memory://{tmp_path.name}"
    yield url
    fsspec.filesystem("memory").rm(url, recursive=True)


def test_folder_gives_sorted_ids_labels_and_absolute_uris(write, tmp_path, monkeypatch):
    names = ["-loose.mp4", "run/deep/a.AVI", "walk/a #&;!()[]%é.MOV", "walk/a.avi"]
    junk = [".DS_Store", "walk/._a.avi", "walk/Thumbs.db", ".cache/a.avi", "__MACOSX/a.avi"]
    for name in names + junk:
        write(f"clips [2]/{name}")
    monkeypatch.chdir(tmp_path)
    videos = list_videos("clips [2]/")
    assert [video.video_id for video in videos] == names
    assert [video.label for video in videos] == [None, "run", "walk", "walk"]
    assert [video.uri for video in videos] == [str(tmp_path / "clips [2]" / n) for n in names]


def test_decomposed_folder_name_gives_the_usual_label(write, tmp_path):
    write(unicodedata.normalize("NFD", "café/a.avi"))
    assert list_videos(str(tmp_path))[0].label == "café"


def test_existing_file_is_not_a_glob(write):
    write("a1.avi")
    assert ids(write("a[1].avi")) == ["a[1].avi"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.avi", ["top.avi"]),
        ("*/*.avi", ["run/a.avi", "walk/a.avi"]),
        ("walk/*", ["a.avi", "b.mp4", "deep/c.avi"]),
        ("r*", ["run/a.avi"]),
        ("**/*.avi", ["run/a.avi", "top.avi", "walk/a.avi", "walk/deep/c.avi"]),
        ("*/*.roq", ["run/odd.roq"]),
    ],
)
def test_glob_ids_start_below_the_last_plain_folder(write, tmp_path, pattern, expected):
    names = "top.avi run/a.avi run/odd.roq walk/a.avi walk/b.mp4 walk/a.txt walk/deep/c.avi"
    for name in names.split():
        write(f"set [1]/{name}")
    assert ids(tmp_path / "set [1]" / pattern) == expected


def test_links_are_followed_once(write, tmp_path):
    for name in ("videos/walk/a.avi", "elsewhere/b.avi", "unrelated/c.avi"):
        write(name)
    links = {"run": "../elsewhere", "alias": "walk", "walk/up": "../..", "walk/self": "."}
    links |= {"walk/gone.avi": "nowhere.avi", "walk/knot": "knot"}
    for name, target in links.items():
        os.symlink(target, tmp_path / "videos" / name)
    assert ids(tmp_path / "videos") == ["run/b.avi", "walk/a.avi", "walk/gone.avi"]


def test_stamp_changes_with_the_file_and_not_with_the_listing(write, tmp_path):
    path = write("walk/a.avi")
    sources = [path, str(tmp_path), f"{tmp_path}/*/*.avi", write("m.csv", "path\nwalk/a.avi")]
    [before] = {list_videos(source)[0].stamp for source in sources}
    os.utime(path, (1, 1))
    assert list_videos(path)[0].stamp != before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing", "does not exist"),
        ("", "found no videos"),
        ("*.avi", "found no videos"),
        ("**.avi", "not a valid glob"),
        ("list.xlsx", "save a manifest as .csv"),
    ],
)
def test_bad_sources(write, tmp_path, source, message):
    write("list.xlsx")
    with pytest.raises(UsageError, match=message):
        list_videos(str(tmp_path / source))


def test_unknown_protocol():
    with pytest.raises(UsageError, match="nosuch"):
        list_videos("nosuch://bucket/videos")


@pytest.mark.parametrize("num_folders", [3, 300])
@pytest.mark.parametrize("source", ["", "/*/*.avi", "/m.csv"])
def test_object_store_is_listed_in_batches(bucket, monkeypatch, source, num_folders):
    names = sorted(f"c{number % num_folders}/{number}.avi" for number in range(300))
    store = fsspec.filesystem("memory")
    store.pipe({f"{bucket}/{name}": b"video" for name in [*names, ".trash/a.avi"]})
    store.pipe(f"{bucket}/m.csv", "\n".join(["path", *names]).encode())
    calls, info = Counter(), MemoryFileSystem.info
    monkeypatch.setattr(
        MemoryFileSystem, "info", lambda self, path: calls.update([path]) or info(self, path)
    )
    videos = list_videos(bucket + source)
    assert [video.uri for video in videos] == [f"{bucket}/{name}" for name in names]
    assert all(video.stamp for video in videos)
    assert calls.total() < 10


@pytest.mark.parametrize("inside", ["", "*/*.avi", "m.csv"])
def test_chained_url_gives_uris_that_open(tmp_path, inside):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("walk/a.avi", "content")
        archive.writestr("m.csv", "path\nwalk/a.avi")
    [video] = list_videos(f"zip://{inside}::{tmp_path}/all.zip")
    assert video.video_id == "walk/a.avi"
    with fsspec.open(video.uri) as file:
        assert file.read() == b"content"

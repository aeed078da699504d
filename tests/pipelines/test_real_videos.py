"""The files that people really have, through whole jobs."""

import os
import shutil
import unicodedata
import zipfile

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam.cli.messages import print_result
from motionbeam.schemas.tables import to_matrix
from motionbeam.store import files
from tests.faults import jobs
from tests.video.clips import (
    LOSSLESS,
    cut_short,
    encode,
    moving,
    overwrite,
    packets,
    set_frame_count,
    write_frames,
)

QUICK = {"trajectories": {"method": "dt", "max_scales": 1}}
NAMES = [
    "-dash.MP4",
    "a/#1 & b; c!(d)[e] 100%03d.Mov",
    "a/same.mp4",
    "b/same.mp4",
    *(unicodedata.normalize(form, f"{form}/café.mp4") for form in ("NFC", "NFD")),
]


def extract(videos, run, **settings):
    return motionbeam.extract(videos, run, settings=QUICK | settings, runner=motionbeam.Runner(1))


def by_id(table):
    return {row["video_id"]: row for row in table.to_pylist()}


def tracks(run, video_id):
    """Each track's last frame, and its points as (tracks, 16, 2)."""
    rows = pq.read_table(run / "trajectories", filters=[("video_id", "=", video_id)])
    rows = rows.sort_by("end_frame")
    return rows["end_frame"].to_numpy(), to_matrix(rows["points"]).reshape(len(rows), -1, 2)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    videos, frames = folder / "clips [1]", moving()[:20]
    write_frames(videos / "frames", frames, "{}.png")
    plain = encode(videos / "plain.mp4", frames, **LOSSLESS)
    for turn in (90, 180, 270):
        stored = np.rot90(frames, -turn // 90, (1, 2))
        encode(videos / f"turned{turn}.mov", stored, turn=turn, **LOSSLESS)
    encode(videos / "uneven.mkv", frames, times=[n * n * 5 + n for n in range(20)], **LOSSLESS)
    encode(videos / "odd grey.mkv", frames[:, :119, :157], "ffv1", "gray")
    encode(videos / "deep.mp4", frames, pixels="yuv420p10le")
    parts = frames[:10], frames[10:].repeat(2, 1).repeat(2, 2)
    joined = b"".join(encode(folder / "part.ts", part).read_bytes() for part in parts)
    (videos / "resized.ts").write_bytes(joined)
    for claimed in (5, 5000):
        set_frame_count(encode(videos / f"claims{claimed}.avi", frames, "mpeg4"), claimed)
    for name in NAMES:
        (videos / name).parent.mkdir(exist_ok=True)
        shutil.copy(plain, videos / name)
    for name in (".DS_Store", "a/._same.mp4", "a/Thumbs.db", "a/cover1.jpg", "frames/Thumbs.db"):
        (videos / name).write_bytes(b"junk")
    os.symlink(write_frames(folder / "elsewhere/linked", frames).parent, videos / "link")
    os.symlink(videos, videos / "a/loop")
    return folder / "run", extract(videos, folder / "run")


def test_every_healthy_video_is_read_whole(healthy, capsys):
    _, result = healthy
    rows = by_id(result.videos)
    assert len(rows) == 12 + len(NAMES) and rows.keys() >= {*NAMES, "frames", "link/linked"}
    assert {(row["status"], row["num_frames"]) for row in rows.values()} == {("ok", 20)}
    sizes = {name: (row["width"], row["height"]) for name, row in rows.items()}
    assert sizes == dict.fromkeys(rows, (160, 120)) | {"odd grey.mkv": (157, 119)}
    print_result(result)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4 and "passed over" in lines[1] and not result.errors


@pytest.mark.parametrize(
    "name", ["turned90.mov", "turned180.mov", "turned270.mov", "uneven.mkv", "frames", *NAMES]
)
def test_the_same_pictures_give_the_same_tracks(healthy, name):
    for found, expected in zip(
        tracks(healthy[0], name), tracks(healthy[0], "plain.mp4"), strict=True
    ):
        np.testing.assert_array_equal(found, expected)


def test_tracks_in_4k_are_in_its_own_pixels(tmp_path):
    frames = moving()[:8, 15:105]
    encode(tmp_path / "small.mkv", frames, "ffv1", "bgra")
    large = [cv2.resize(frame, (3840, 2160), interpolation=cv2.INTER_NEAREST) for frame in frames]
    encode(tmp_path / "4k.mp4", large, preset="ultrafast")
    short = {"method": "dt", "max_scales": 1, "track_length": 6}
    extract(tmp_path, tmp_path / "run", video={"short_side": 90}, trajectories=short)
    small, large = (tracks(tmp_path / "run", name)[1] for name in ("small.mkv", "4k.mp4"))
    np.testing.assert_allclose(large.mean((0, 1)) / 24, small.mean((0, 1)), atol=3)


def test_awkward_videos(shared_data, tmp_path):
    result = extract(shared_data / "awkward-videos", tmp_path, video={"short_side": 32, "fps": 5})
    rows = by_id(result.videos)
    assert len(rows) == 26 and not result.errors
    assert [row["num_frames"] for row in rows.values()] == [
        len(packets(row["uri"])) for row in rows.values()
    ]
    assert (rows["decord/video_90.mov"]["width"], rows["decord/video_0.mov"]["width"]) == (320, 568)


def test_damage_is_in_the_tables_the_message_and_the_exit_status(tmp_path):
    videos, run = tmp_path / "videos", tmp_path / "run"
    (write_frames(videos / "gap", moving(60)) / "00031.png").unlink()
    whole = encode(videos / "whole.avi", moving(60), "mjpeg", "yuvj420p")
    start, size = packets(whole)[30]
    overwrite(shutil.copy(whole, videos / "hole.avi"), start, bytes(size))
    cut_short(shutil.copy(whole, videos / "cut.avi"), start - 8)
    arguments = "extract", videos, "--out", run, "--workers=1", *jobs.set_options(QUICK)
    output = jobs.finish(*arguments, status=3)

    rows, errors = (by_id(pq.read_table(run / name)) for name in ("videos", "errors"))
    assert {name: (row["status"], row["num_frames"]) for name, row in rows.items()} == {
        "cut.avi": ("damaged", 30),
        "gap": ("damaged", 59),
        "hole.avi": ("damaged", 59),
        "whole.avi": ("ok", 60),
    }
    assert list(errors) == ["cut.avi", "gap", "hole.avi"]
    for name, error in errors.items():
        assert error["stage"] == "decode" and f"{name}: {error['reason']}" in output
        assert f"only {rows[name]['num_frames']} of 60 frames" in error["reason"]
    for name in ("gap", "hole.avi"):  # tracks lie on both sides of frame 30, and none across it
        ends = tracks(run, name)[0]
        assert ends.min() < 30 < ends.max() and not ((ends >= 30) & (ends < 45)).any()

    before, again = jobs.results(run), extract(videos, run)
    assert again.num_reused == 4 and jobs.results(run) == before


def test_a_rerun_notices_a_changed_frame(tmp_path):
    for name in "ab":
        write_frames(tmp_path / "videos" / name, moving()[:20])
    before = by_id(extract(tmp_path / "videos", tmp_path / "run").videos)
    write_frames(tmp_path / "videos/b", moving()[:1], numbers=[9])
    result = extract(tmp_path / "videos", tmp_path / "run")
    after = by_id(result.videos)
    assert result.num_reused == 1
    assert after["a"] == before["a"] and after["b"]["key"] != before["b"]["key"]


def test_a_long_folder_in_an_archive_is_cut_as_a_file_is(tmp_path):
    encode(tmp_path / "day.mp4", moving(100), **LOSSLESS)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in write_frames(tmp_path / "day", moving(100)).iterdir():
            archive.write(file, f"day/{file.name}")
    manifest = tmp_path / "videos.csv"
    manifest.write_text(f"id,path\nfile,day.mp4\nfolder,zip://day::{tmp_path}/all.zip\n")
    extract(manifest, tmp_path / "run", job={"segment_frames": 50})
    assert len(list(tmp_path.glob("run/trajectories/*"))) == 4
    np.testing.assert_array_equal(
        *(tracks(tmp_path / "run", name)[1] for name in ("file", "folder"))
    )


def test_a_manifest_states_a_folders_rate(tmp_path):
    write_frames(tmp_path / "a", moving(60))
    manifest = tmp_path / "videos.csv"
    manifest.write_text(
        "id;path;fps;end_seconds\nusual;a;;\nfast;a;50,0;0,8\nntsc;a;30000/1001;\nbad;a;quick;\n"
    )
    result = extract(manifest, tmp_path / "run", video={"fps": 25})
    found = {name: (row["fps"], row["num_frames"]) for name, row in by_id(result.videos).items()}
    assert found == {"usual": (25, 60), "fast": (50, 40), "ntsc": (30000 / 1001, 60)}
    assert tracks(tmp_path / "run", "fast")[0].min() == 30  # every second frame
    assert "fps is 'quick'" in by_id(result.errors)["bad"]["reason"]


def test_a_video_that_fails_again_changes_nothing(tmp_path, monkeypatch):
    exists = []  # whether each file that the rerun would move is there
    encode(tmp_path / "fine.mp4", moving()[:20])
    encode(tmp_path / "narrow.mp4", moving()[:20, :, :100])
    for _ in range(2):
        result = extract(tmp_path / "*.mp4", tmp_path / "run", video={"crop": [0, 0, 150, 100]})
        assert result.errors["stage"].to_pylist() == ["extract"]
        monkeypatch.setattr(files, "move", lambda source, _: exists.append(files.exists(source)))
    assert not any(exists)


def test_a_timeline_has_the_players_times(video_set, tmp_path):
    settings, runner = QUICK | jobs.SMALL, motionbeam.Runner(1)
    motionbeam.recognize(
        video_set / "videos",
        tmp_path / "model",
        splits=video_set / "splits",
        settings=settings,
        runner=runner,
    )
    times = np.cumsum([0] + [20] * 20 + [100] * 40)
    clip = encode(tmp_path / "uneven.mkv", moving(60), times=times.tolist())
    motionbeam.predict(clip, tmp_path / "run", model=tmp_path / "model", runner=runner)
    rows = pq.read_table(tmp_path / "run/timeline")
    assert len(rows) > 1
    np.testing.assert_allclose(rows["start_seconds"], times[rows["start_frame"]] / 1000)
    np.testing.assert_allclose(rows["end_seconds"], times[1:][rows["end_frame"]] / 1000)

import os
import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pyarrow as pa
import pytest

import motionbeam
from benchmarks import made_up_runs
from motionbeam.datasets.synthetic import write_video
from motionbeam.schemas.tables import PREDICTIONS, TIMELINE, TUBES
from motionbeam.store.run_folder import RunFolder
from tests.video.clips import moving, write_frames

SIDE = 60  # of a textured square, whose left edge is at 40 + frame, and its top at 100
CLIP = "square.avi#10-69"


def texture(height, width, seed):
    blotches = np.random.default_rng(seed).integers(30, 200, (height // 5, width // 5), np.uint8)
    grey = cv2.resize(blotches, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.dstack([grey] * 3)


def scene(count, pan):
    backdrop = texture(240, 320 + pan * count, 0)
    frames = np.array([backdrop[:, pan * number :][:, :320] for number in range(count)])
    for number, frame in enumerate(frames):
        frame[100 : 100 + SIDE, 40 + number :][:, :SIDE] = texture(SIDE, SIDE, 1)
    return frames


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """A grey scene's run, with a range of frames, a crop, a scale and a stride."""
    folder = tmp_path_factory.mktemp("tracked")
    write_video(folder / "square.avi", scene(80, 0), fps=50)
    write_video(folder / "pan.avi", scene(40, 1), fps=50)
    write_frames(folder / "stills", scene(40, 0)[::2])
    (folder / "bad.mp4").write_bytes(b"no video")
    rows = "square.avi,10,69\npan.avi,,\nstills,,\nbad.mp4,,\n"
    (folder / "list.csv").write_text(f"path,first_frame,last_frame\n{rows}")
    settings = {"video": {"crop": [20, 40, 260, 220], "short_side": 120, "fps": 25}}
    runner = motionbeam.Runner(workers=1)
    motionbeam.extract(folder / "list.csv", folder / "run", settings=settings, runner=runner)
    return folder / "run"


@pytest.fixture
def detected(tmp_path):
    write_video(clip := tmp_path / "clip.avi", np.zeros((30, 120, 160, 3), np.uint8))
    run = made_up_runs.detection_run(str(tmp_path / "run"), str(clip), ["wave"], 1)
    row = {"video_id": "wave/v_00000.avi", "label": "wave", "frame": 8, "y1": 40, "y2": 70}
    tubes = [
        row | {"tube_id": 0, "score": 0.9, "x1": 10, "x2": 30},
        row | {"tube_id": 1, "score": 0.2, "x1": 130, "x2": 150},
    ]
    run.write_table("tubes", pa.Table.from_pylist(tubes, TUBES))
    return tmp_path / "run"


def picture(run, video_id, folder, **options):
    motionbeam.draw(run, video_id, folder / "picture.png", overwrite=True, **options)
    return cv2.imread(str(folder / "picture.png"))


def coloured(image):
    """The source x, y of the coloured pixels below the key, in a picture at twice the size."""
    y, x = np.nonzero(np.ptp(image[70:], axis=2) > 100)
    return x / 2, (y + 70) / 2


def test_trails_lie_on_what_moves_whether_stored_or_not(tracked, tmp_path):
    stored = picture(tracked, CLIP, tmp_path, first=36)
    x, y = coloured(stored)
    assert len(x) > 500
    assert (np.median(x), np.median(y)) == pytest.approx((40 + 36 + SIDE / 2 - 8, 130), abs=9)
    assert stored[2 * 225 :].mean() < 0.4 * stored[2 * 180 : 2 * 215, 60:500].mean()  # the crop

    shutil.copytree(
        tracked, copy := tmp_path / "run", ignore=shutil.ignore_patterns("trajectories")
    )
    assert np.array_equal(picture(copy, CLIP, tmp_path, first=36), stored)
    assert not len(coloured(picture(tracked, CLIP, tmp_path, trajectories=False))[0])
    assert len(coloured(picture(tracked, "stills", tmp_path))[0]) > 500


def test_the_camera_option_shows_the_panning_backdrop_in_white(tracked, tmp_path):
    plain, shown = (picture(tracked, "pan.avi", tmp_path, camera=on) for on in (False, True))
    backdrop = np.s_[2 * 175 : 2 * 210, 2 * 60 : 2 * 230]
    assert (plain[backdrop].min(axis=2) > 175).mean() == 0
    assert (shown[backdrop].min(axis=2) > 175).mean() > 0.02
    assert coloured(shown)[1].mean() == pytest.approx(130, abs=10)


def test_the_command_writes_a_range_as_a_movie_without_beam(tracked, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "motionbeam", "draw", tracked, CLIP]
    options = ["--out", out := tmp_path / "a b#%d.MP4", "--first=60", "--last=900", "--size=101"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert done.stdout == f"Drew frames 60 to 69 in {out}\n"
    assert "apache_beam" not in done.stderr
    with out.open("rb") as file, av.open(file) as movie:
        assert movie.streams.video[0].average_rate == 50
        assert [(one.width, one.height) for one in movie.decode(video=0)] == [(136, 102)] * 10


def test_boxes_lie_where_the_tables_say(detected, tmp_path):
    def edges(frame, **options):
        image = picture(detected, "wave/v_00000", tmp_path, first=frame, **options)
        strip = image[4 * 50 : 4 * 60]
        is_white, is_lit = strip.min(axis=2) == 255, strip.max(axis=2) > 0
        return [
            {int(x): round(float(share), 1) for x, share in enumerate(own.mean(0)[::4]) if share}
            for own in (is_lit & ~is_white, is_white)
        ]

    assert edges(5) == [{}, {50: 1, 110: 1}]  # a key frame
    assert edges(8) == [{10: 1, 30: 1}, pytest.approx({50: 0.5, 110: 0.5}, abs=0.11)]
    assert list(edges(8, min_score=0.2)[0]) == [10, 30, 130, 150]
    assert edges(26) == [{}, {}]
    (other := tmp_path / "other.csv").write_text(
        "video_id,tube_id,label,frame,x1,y1,x2,y2\n"
        "wave/v_00000,0,wave,0,20,10,60,90\nwave/v_00000,0,wave,20,60,10,100,90\n"
    )
    assert list(edges(10, annotations=other)[1]) == [40, 80]
    drawing = motionbeam.draw(detected, "wave/v_00000", tmp_path / "a.gif", min_score=0.95, last=8)
    assert drawing.notes == ["No tube scores 0.95; lower --min-score to see the best, at 0.90."]


def test_a_prediction_shows_with_its_timeline(detected, tmp_path):
    before = picture(detected, "wave/v_00000.avi", tmp_path, first=0)
    run, row = RunFolder(detected), {"video_id": "wave/v_00000.avi", "predicted": "jump"}
    run.write_table("predictions", pa.Table.from_pylist([row], PREDICTIONS))
    windows = [
        row | {"start_frame": 0, "end_frame": 14},
        row | {"start_frame": 15, "end_frame": 29, "predicted": "wave"},
    ]
    run.write_table("timeline", pa.Table.from_pylist(windows, TIMELINE))
    after = picture(detected, "wave/v_00000.avi", tmp_path, first=0)
    assert not before.any() and after[:40, :150].max() > 240
    assert np.flatnonzero(np.diff(after[-1, 20:].astype(int), axis=0).any(axis=1)) + 21 == [320]


@pytest.mark.parametrize(
    ("video_id", "out", "options", "message"),
    [
        ("pam.avi", "a.mp4", {}, "did you mean 'pan.avi'"),
        ("square", "a.mp4", {}, f"did you mean '{CLIP}'"),
        ("bad.mp4", "a.mp4", {}, "failed, so it has no results: not a video"),
        (CLIP, "a.avi", {}, "must end in .mp4, .gif or .png"),
        (CLIP, "a.mp4", {"first": 9}, "has frames 10 to 69"),
        (CLIP, "a.mp4", {"first": 20, "last": 19}, "has frames 10 to 69"),
        (CLIP, "a.mp4", {"size": 10**6}, "must be from 64 to 4320"),
        (CLIP, "a.gif", {"video": "gone.avi"}, "cannot open the file"),
    ],
)
def test_bad_usage_is_explained_and_writes_nothing(
    tracked, tmp_path, video_id, out, options, message
):
    with pytest.raises(motionbeam.UsageError, match=message):
        motionbeam.draw(tracked, video_id, tmp_path / out, **options)
    assert not list(tmp_path.iterdir())


def test_a_video_may_be_named_by_its_path(tracked, tmp_path):
    by_id, by_path = tmp_path / "id.png", tmp_path / "path.png"
    motionbeam.draw(tracked, "pan.avi", by_id)
    motionbeam.draw(tracked, os.path.relpath(tracked.parent / "pan.avi", "."), by_path)
    assert by_path.read_bytes() == by_id.read_bytes()


def test_no_video_is_overwritten(tracked, tmp_path):
    os.link(tracked.parent / "pan.avi", link := tmp_path / "link.mp4")
    shutil.copy(link, moved := tmp_path / "moved.mp4")
    for out in (link, moved, tracked.parent / "stills/00001.png", tracked.parent / "bad.mp4"):
        content = out.read_bytes()
        with pytest.raises(motionbeam.UsageError, match="would spoil one of the run's videos"):
            motionbeam.draw(tracked, CLIP, out, video=moved, overwrite=True)
        assert out.read_bytes() == content


def test_results_are_not_drawn_on_another_video(tracked, tmp_path):
    source, kept = tracked.parent / "pan.avi", tmp_path / "kept.avi"
    expected = picture(tracked, "pan.avi", tmp_path)
    shutil.move(source, kept)
    try:
        write_video(source, scene(40, 0))
        with pytest.raises(motionbeam.UsageError, match="has changed since"):
            picture(tracked, "pan.avi", tmp_path)
        write_video(source, moving())
        with pytest.raises(motionbeam.UsageError, match="160×120, but the run's video was 320×240"):
            picture(tracked, "pan.avi", tmp_path, video=source)
        assert np.array_equal(picture(tracked, "pan.avi", tmp_path, video=kept), expected)
    finally:
        shutil.copy(kept, source)
    assert np.array_equal(picture(tracked, "pan.avi", tmp_path), expected)

import gzip
import io
import os
import re
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

import motionbeam
from motionbeam.cli.main import main

COMMAND = [sys.executable, "-m", "motionbeam"]
LINE = re.compile(r"\d+\t(-?\d+\.\d{6}\t){39}(\d\.\d{7}\t){396}\n")


def write_clip(path, speed):
    """Forty 96×64 frames of a still texture, across which a block slides."""
    noise = np.random.default_rng(0).normal(128, 200, (2, 64, 96))
    scene, block = (cv2.GaussianBlur(one, None, 1.5).clip(0, 255).astype("u1") for one in noise)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 25, (96, 64), False)
    for number in range(40):
        frame, left = scene.copy(), 5 + int(speed * number)
        frame[20:48, left : left + 28] = block[:28, :28]
        writer.write(frame)
    writer.release()
    return path


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("densetrack") / "clip.avi", speed=1.5)


@pytest.fixture
def run(capfd, monkeypatch):
    """Run a command in this process, for its status, standard output and standard error."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Ctrl-C stays pytest's

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["motionbeam", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


def rows_of(result):
    status, text, messages = result
    assert (status, messages) == (0, "")
    return np.loadtxt(io.StringIO(text))


@pytest.mark.parametrize("command, name", [("densetrack", "dt"), ("densetrack-stab", "idt")])
def test_text_is_that_of_the_authors_programs(run, shared_data, command, name):
    folder = shared_data / "reference-output"
    result = run(command, folder / "boxing.avi")
    with gzip.open(folder / f"boxing.{name}.txt.gz", "rt") as file:
        their_lines = file.readlines()
    assert all(map(LINE.fullmatch, their_lines + result[1].splitlines(keepends=True)))
    ours, theirs = rows_of(result), np.loadtxt(their_lines)
    # iDT's homographies differ, so it keeps a few other tracks; their paths are the same.
    distances = abs(ours[:, None, 1] - theirs[:, 1]) + abs(ours[:, None, 2] - theirs[:, 2])
    distances += abs(ours[:, None, 0] - theirs[:, 0])
    found = distances.min(1) < 0.01
    partners = distances.argmin(1)[found]
    assert found.sum() >= (0.99 if name == "dt" else 0.97) * max(len(ours), len(theirs))
    assert (np.diff(partners) > 0).all()
    errors = abs(ours[found] - theirs[partners])
    assert not errors[:, [0, 6, 9]].any()
    assert errors[:, 1:6].max() < 0.05 and errors[:, 7:9].max() < 1e-4
    assert np.median(errors[:, 10:], axis=0).max() < (1e-5 if name == "dt" else 5e-3)


def test_flags_in_getopt_forms_and_before_the_video(run, clip):
    flags = "-S3", "-E", 32, "-L", 15, "-L8", "-W4", "-N", 24, "-s3", "-t", 2, "-A2", "-I", 2
    result = run("densetrack", clip, *flags)
    assert run("densetrack", *flags, clip) == result
    rows = rows_of(result)
    assert rows.shape[1] == 10 + 2 * 8 + 3 * 3 * 2 * 33
    assert set(rows[:, 6]) == {1, 1.414214}
    assert set(rows[:, 0]) == set(range(11, 33, 2))
    np.testing.assert_allclose(rows[:, 9], (rows[:, 0] - 4 - 3) / 30, atol=1e-6)

    settings = {"track_length": 8, "sampling_stride": 4, "patch_size": 24, "spatial_cells": 3}
    settings |= {"temporal_cells": 2, "max_scales": 2, "sampling_interval": 2}
    out = io.BytesIO()
    written = motionbeam.densetrack(clip, out, first_frame=3, last_frame=32, **settings)
    assert written == (30, len(rows)) and out.getvalue().decode() == result[1]


def test_a_first_frame_alone_runs_to_the_end(run, clip):
    result = run("densetrack", clip, "-S", 10)
    assert rows_of(result)[:, 9].min() == 0.25
    assert result == run("densetrack", clip, "-S", 10, "-E", 39)


def test_boxes_are_clipped_and_count_from_the_start_of_the_video(run, clip, tmp_path):
    def with_boxes(*boxes):
        (tmp_path / "a.bb").write_text("".join(f"{n} {box}\n" for n, box in enumerate(boxes)))
        return rows_of(run("densetrack-stab", clip, "-S20", "-H", tmp_path / "a.bb"))

    inside, outside = "0 0 95 20 1", "-50 -50 500 20 1"
    np.testing.assert_array_equal(with_boxes(*[outside] * 40), with_boxes(*[inside] * 40))
    unmasked = rows_of(run("densetrack-stab", clip, "-S20"))
    np.testing.assert_array_equal(with_boxes(*[inside] * 20, *[""] * 20), unmasked)
    assert not np.array_equal(with_boxes(*[""] * 20, *[inside] * 20), unmasked)


@pytest.mark.parametrize(
    "flags, message",
    [
        ("-N 65", "is 96×64, smaller than a patch of 65 pixels"),
        ("-L 2", "temporal_cells is 3, but cannot exceed track_length, which is 2"),
        ("-W 0", "sampling_stride is 0"),
        ("-S -1", "frames count from 0"),
        ("-S 40", "ends before frame 40"),
        ("-S 5 -E 4", "cannot come before the first"),
        ("-H missing.bb", "missing.bb does not exist"),
        ("-H short.bb", "short.bb covers 39 frames, but 40 are needed"),
    ],
)
def test_bad_input_is_explained_before_any_output(run, clip, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.bb").write_text("".join(f"{number}\n" for number in range(39)))
    status, text, messages = run("densetrack-stab", clip, *flags.split())
    assert (status, text) == (2, "") and message in messages


def test_boxes_are_refused_without_compensation(run, clip):
    status, text, messages = run("densetrack", clip, "-H", "a.bb")
    assert (status, text) == (2, "") and "use densetrack-stab" in messages


def test_an_unreadable_video_is_named(run, tmp_path):
    status, text, messages = run("densetrack", tmp_path / "missing.avi")
    assert (status, text) == (1, "") and "missing.avi: cannot open the file" in messages


def test_empty_output_is_explained(run, clip, tmp_path):
    status, text, messages = run("densetrack", clip, "-E", 14)
    assert (status, text) == (0, "") and "needs 16 frames, and there are 15" in messages
    status, text, messages = run("densetrack", write_clip(tmp_path / "still.avi", speed=0))
    assert (status, text) == (0, "") and "nothing that can be tracked moves" in messages


def test_large_frames_are_not_scaled_and_lines_stream(tmp_path):
    texture = np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    path = str(tmp_path / "large.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"FFV1"), 25, (400, 400), False)
    for shift in range(14):
        writer.write(np.roll(cv2.GaussianBlur(texture, None, 2), 2 * shift, 1))
    writer.release()
    out, flushed = io.BytesIO(), []
    out.flush = lambda: flushed.append(out.tell())
    motionbeam.densetrack(path, out, track_length=3, sampling_stride=40, max_scales=1)
    rows = np.loadtxt(io.BytesIO(out.getvalue()))
    np.testing.assert_allclose(rows[rows[:, 0] == 3, 2] % 40, 20, atol=0.5)  # on the source's grid
    assert any(0 < size < out.tell() for size in flushed)


@pytest.mark.parametrize("ending, status", [("pipe", 141), ("interrupt", -signal.SIGINT)])
def test_ends_quietly(clip, ending, status):
    with subprocess.Popen(
        [*COMMAND, "densetrack", clip, "-W2"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as under a terminal
    ) as process:
        assert LINE.fullmatch(process.stdout.readline().decode())
        if ending == "pipe":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", status)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error(run, clip, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, messages = run("densetrack", clip)
    assert status == 1 and "No space left" in messages


def test_starts_without_the_heavy_libraries(clip):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "densetrack-stab", clip, "-E3"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +([a-z]\w+)", report))
    assert "numba" in imported
    assert not imported & {"apache_beam", "pyarrow", "duckdb", "sklearn", "torch", "rich"}
    assert "scipy.linalg._" not in report


def test_a_cut_file_gives_its_lines_and_says_how_much_was_read(run, clip, tmp_path):
    whole = clip.read_bytes()
    (cut := tmp_path / "cut.avi").write_bytes(whole[: len(whole) * 4 // 5])
    status, out, err = run("densetrack", cut)
    assert status == 3 and out and "frames could be read" in err
    assert run("densetrack", cut, "-E", 16)[0] == 0
    with pytest.warns(motionbeam.DamageWarning, match="frames could be read"):
        assert len(motionbeam.extract_trajectories(cut, "dt"))

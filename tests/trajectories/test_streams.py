import os
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
from scipy import ndimage

from motionbeam import Settings, UsageError, VideoError, extract_trajectories
from motionbeam.datasets.synthetic import write_video
from motionbeam.schemas.tables import DESCRIPTOR_COLUMNS, to_matrix
from motionbeam.trajectories.streams import stream_trajectories
from motionbeam.video.preparation import View

TEXTURE = ndimage.gaussian_filter(
    np.random.default_rng(0).standard_normal((96, 128)), 2, mode="wrap"
)
TEXTURE = (128 + 250 * TEXTURE).clip(0, 255).astype(np.uint8)


def sliding(num_frames):
    """A texture that moves right by one pixel a frame."""
    return np.array([np.roll(TEXTURE, time, axis=1) for time in range(num_frames)])


def dt(frames, **sections):
    return extract_trajectories(frames, "dt", settings=sections)


def test_tracks_follow_the_motion_and_come_in_order():
    tracks = dt(sliding(40))
    steps = np.diff(tracks.points, axis=1)
    np.testing.assert_allclose(np.median(steps, (0, 1)), (1, 0), atol=0.02)
    assert tracks.end_frame.min() == 15 and tracks.end_frame.max() == 39
    order = np.lexsort([tracks.scale, tracks.end_frame])
    np.testing.assert_array_equal(order, np.arange(len(tracks)))
    np.testing.assert_allclose(np.linalg.norm(tracks.hog, axis=1), np.sqrt(3), atol=0.03)


@pytest.mark.parametrize("method", ["dt", "idt"])
@pytest.mark.parametrize(
    "frames",
    [
        sliding(15),
        sliding(1),
        sliding(20)[:, :31],
        sliding(20)[:0],
        np.zeros((20, 48, 48), "u1"),
        sliding(1)[[0] * 20],
    ],
    ids=["short", "one frame", "small", "no frames", "black", "still"],
)
def test_no_trajectories(frames, method):
    tracks = extract_trajectories(frames, method)
    assert tracks.hof.shape == (0, 108)
    assert len(tracks.to_table("clip")) == 0


def test_settings_shape_the_descriptors():
    changes = {"track_length": 11, "patch_size": 21, "spatial_cells": 3, "temporal_cells": 2}
    tracks = dt(
        sliding(20),
        trajectories=changes | {"max_scales": 2, "scale_step": 2, "sampling_interval": 4},
    )
    assert (tracks.shape.shape[1], tracks.hog.shape[1], tracks.hof.shape[1]) == (22, 144, 162)
    assert set(tracks.scale) == {1, 2} and set(tracks.end_frame) == {11, 15, 19}
    # Each temporal cell is a mean of unit vectors, which are alike along a rigid motion.
    norms = np.linalg.norm(tracks.hog, axis=1)
    assert np.median(norms) == pytest.approx(np.sqrt(2)) and norms.max() < np.sqrt(2) + 1e-5


@pytest.mark.parametrize(
    "change",
    [
        {"sampling_stride": 10},
        {"eigenvalue_factor": 0.5},
        {"min_deviation": 5},
        {"max_deviation": 4},
    ],
)
def test_stricter_settings_keep_fewer_tracks(change):
    assert len(dt(sliding(16), trajectories=change)) < 0.4 * len(dt(sliding(16)))


def test_a_track_that_is_mostly_one_jump_is_dropped():
    frames = np.array([np.roll(TEXTURE, 5 * (time > 7), axis=1) for time in range(16)])
    assert len(dt(frames, trajectories={"max_step": 3})) < 0.1 * len(dt(frames))


def test_coordinates_are_those_of_the_source():
    small = sliding(16)
    large = np.pad(small.repeat(2, 1).repeat(2, 2), ((0, 0), (10, 0), (30, 0)))
    scaled = dt(large, video={"short_side": 96, "crop": [30, 10, 286, 202]})
    np.testing.assert_allclose(scaled.points, dt(small).points * 2 + (30.5, 10.5), atol=1e-3)
    with pytest.raises(VideoError, match="reaches outside the 128×96 frame"):
        dt(small, video={"crop": [0, 0, 200, 50]})


def test_a_target_frame_rate_skips_frames_and_keeps_their_numbers(tmp_path):
    frames = np.array([cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) for frame in sliding(39)])
    write_video(tmp_path / "fast.avi", frames, fps=60)
    tracks = dt(tmp_path / "fast.avi", video={"fps": 30})
    assert {30} < set(tracks.end_frame) <= {30, 32, 34, 36, 38}
    assert np.median(np.diff(tracks.points[..., 0])) == pytest.approx(2, abs=0.05)


def test_rounding_stays_within_its_stated_error():
    tracks = dt(sliding(16))
    rounded, exact = tracks.to_table("clip", 8), tracks.to_table("clip", 24)
    for name in DESCRIPTOR_COLUMNS:
        values = getattr(tracks, name)
        np.testing.assert_array_equal(to_matrix(exact[name]), values)
        error = abs(to_matrix(rounded[name]) - values)
        assert (error <= abs(values) / 256).all() and 0 < error.max() < 0.002


def test_bad_arrays_and_too_few_boxes_are_refused():
    with pytest.raises(UsageError, match="float64 of shape"):
        extract_trajectories(np.zeros((20, 64, 64)))
    with pytest.raises(VideoError, match="cover 2 frames"):
        extract_trajectories(sliding(5), boxes=[np.empty((0, 4))] * 2)


def test_memory_does_not_grow_with_length():
    settings = Settings().updated({"trajectories": {"method": "dt"}})

    def peak(num_frames):
        frames = ((time, np.roll(TEXTURE, time, axis=1)) for time in range(num_frames))
        tracemalloc.start()
        count = sum(
            map(
                len,
                stream_trajectories(frames, View(128, 96, settings.video), settings, lambda _: ()),
            )
        )
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count > 30 * num_frames
        return highest

    peak(100)  # loads the kernels
    assert peak(1500) < 1.2 * peak(400)


@pytest.mark.long
def test_a_cpu_without_vector_extensions_gives_the_same_tracks(tmp_path):
    np.save(tmp_path / "frames.npy", frames := sliding(17))
    script = (
        "import numpy, motionbeam, motionbeam.simd; assert motionbeam.simd.LANES == 8;"
        "numpy.save('hog.npy', motionbeam.extract_trajectories(numpy.load('frames.npy'), 'dt').hog)"
    )
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | generic, check=True
    )
    assert np.median(abs(np.load(tmp_path / "hog.npy") - dt(frames).hog).max(1)) < 1e-4

import cv2
import numpy as np
import pytest

from motionbeam import Settings, UsageError, extract_trajectories
from motionbeam.schemas.settings import resolve_settings


def panning(block_speed):
    """The camera pans by (2, 1) pixels a frame. A block slides along the scene."""
    noise = np.random.default_rng(0).normal(128, 250, (2, 260, 360))
    scene, block = (cv2.GaussianBlur(one, None, 2).clip(0, 255).astype("u1") for one in noise)
    frames = []
    for time in range(20):
        frame, left = scene.copy(), 80 + block_speed * time
        frame[70:120, left : left + 50] = block[:50, :50]
        frames.append(frame[time : time + 230, 2 * time : 2 * time + 300])
    return frames


def test_the_fast_preset_keeps_the_subjects_own_motion():
    tracks = extract_trajectories(panning(block_speed=4), preset="fast")
    x, y = tracks.points[:, 0].T
    on_block = tracks[(abs(x - 110) < 12) & (abs(y - 93) < 12) & (tracks.scale == 1)]
    assert len(on_block) > 5
    seen = np.diff(on_block.points, axis=1).mean((0, 1))
    np.testing.assert_allclose(seen, (2, -1), atol=0.15)
    own = on_block.shape.reshape(len(on_block), 15, 2).sum(1).mean(0)
    np.testing.assert_allclose(own, (1, 0), atol=0.05)


def test_the_fast_preset_drops_the_cameras_tracks():
    frames = panning(block_speed=0)
    with_camera, without = (
        extract_trajectories(frames, how, preset="fast") for how in ("dt", "idt")
    )
    assert len(with_camera) > 1000 and len(without) < 0.1 * len(with_camera)


def test_settings_override_a_preset():
    chosen = resolve_settings({"trajectories": {"sampling_stride": 3}}, "dt", "fast").trajectories
    assert (chosen.sampling_stride, chosen.warped_flow, chosen.method) == (3, "derived", "dt")
    assert resolve_settings(Settings(seed=3), preset="fast").trajectories.sampling_stride == 7
    with pytest.raises(UsageError, match="choose from fast"):
        resolve_settings(None, preset="quick")

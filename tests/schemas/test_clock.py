import numpy as np
import pytest

from motionbeam.schemas.clock import Clock


def kept(clock, target_fps, count):
    thinning = clock.thinning(0, None, target_fps)
    return [frame for frame in range(count) if thinning.keeps(frame)]


def test_a_stated_rate_holds_if_frames_are_only_dropped():
    stamps = np.delete(np.arange(100), [7, 30, 31, 60, 61, 62, 90]) / 30
    clock = Clock.from_stamps(stamps, 30)
    assert clock.fps == 30 and clock.times[:-1] == pytest.approx(stamps, abs=1e-6)


@pytest.mark.parametrize("stated", [1000, 60, 25, 15])
def test_a_stated_rate_that_the_frames_belie_is_replaced(stated):
    assert Clock.from_stamps(np.arange(100) / 30, stated) == Clock(30)


def test_thinning_follows_a_rate_that_changes():
    """A webcam halves its rate in poor light."""
    stamps = np.cumsum([1 / 60] * 120 + [1 / 30] * 120)
    clock = Clock.from_stamps(stamps, 60)
    gaps = np.diff(stamps[kept(clock, 15, 240)])
    assert np.mean(np.isclose(gaps, 1 / 15)) > 0.95


def test_jitter_does_not_change_the_stride():
    stamps = np.arange(200) / 50 + np.random.default_rng(0).uniform(0, 0.015, 200)
    assert set(np.diff(kept(Clock.from_stamps(stamps, 1000), 25, 200))) == {2}

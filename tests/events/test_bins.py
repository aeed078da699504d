import numpy as np
import pytest

from motionbeam.events.bins import motion_features, sum_tracks
from motionbeam.events.network import CONTEXT, Sequences
from motionbeam.schemas.tables import DESCRIPTORS


def tracks(shift=(0, 0), rows=slice(None)):
    random = np.random.default_rng(0)
    times, places = random.uniform(1, 6, 1500), random.uniform(0.2, 0.5, (1500, 2)) + shift
    descriptors = {name: random.random((1500, 12), np.float32)[rows] for name in DESCRIPTORS}
    return sum_tracks(times[rows], places[rows], np.full(1500, 0.1)[rows], descriptors)


def test_sums_of_batches_add_up():
    numbers, whole = tracks()
    first, rest = (tracks(rows=rows)[1] for rows in (slice(200), slice(200, None)))
    assert numbers.tolist() == list(range(7)) and whole.totals[:, 0].sum() == pytest.approx(1500)
    assert np.allclose(first.sums + rest.sums, whole.sums, atol=1e-3)


def test_centred_features_do_not_depend_on_where_the_camera_points():
    here, there = tracks()[1], tracks(shift=(0.3, 0.2))[1]
    assert np.allclose(motion_features(here, True), motion_features(there, True), atol=2e-3)
    assert not np.allclose(motion_features(here, False), motion_features(there, False), atol=2e-2)


def test_context_does_not_reach_into_another_stretch():
    features = Sequences([np.ones((3, 1), "f"), np.full((200, 1), 2, "f")])
    last_of_first, first_of_second = features.context(np.array([2, 3]))[:, :, 0]
    middle = len(CONTEXT)
    assert (last_of_first[middle], first_of_second[middle]) == (1, 2)
    assert not last_of_first[middle + 1 :].any() and not first_of_second[:middle].any()

from collections import Counter

import numpy as np

from motionbeam import Settings
from motionbeam.events.fitting import _states
from motionbeam.schemas.events import Event
from motionbeam.schemas.records import InspectedVideo, Video, VideoInfo
from motionbeam.steps.events.recordings import settings_for, with_folds


def recording(name, events=(), digest=None, **fields):
    video = Video(name, f"/none/{name}", events=events, **fields)
    return InspectedVideo(video, digest or name, VideoInfo(64, 48, 25, 1000), 1000)


def test_recordings_with_no_event_are_shared_among_the_folds():
    names = [f"{a}{b}.avi" for a in "abcde" for b in "pqrstuvw"]
    sources = [recording(one, [Event("fit", (0, 9))] * (n < 10)) for n, one in enumerate(names)]
    divided, _ = with_folds(sources, Settings())
    tests = Counter(split for one in divided for split, role in one.video.roles if role == "test")
    assert list(tests.values()) == [8] * 5


def test_a_copy_on_both_sides_of_a_given_split_is_named():
    sides = [recording(role, digest="same", roles=((1, role),)) for role in ("train", "test")]
    _, folds = with_folds([*sides, recording("unused")], Settings())
    assert folds.tested == ["test"] and "has learnt from" in folds.warnings[0]


def test_the_shortest_class_sets_the_rate_and_the_bins():
    def chosen(*seconds, settings=None):
        events = [Event(str(one), seconds=(0, one)) for one in seconds]
        found = settings_for([Video("a", "", events=events)], settings, None, False)
        return found.video.fps, found.events.bin_seconds

    assert [chosen(0.5, 30), chosen(2, 30), chosen(30)] == [(30, 0.1), (15, 0.2), (15, 1.6)]
    assert chosen(0.5, settings={"video": {"fps": 10}, "events": {"bin_seconds": 1}}) == (10, 1)


def test_a_short_bout_keeps_the_bin_that_it_shares():
    labels = np.array([[0, 1], [1, 1], [0, 1], [0, 0]], bool)
    assert _states(labels).tolist() == [2, 1, 2, 0]
    assert _states(labels[:, ::-1]).tolist() == [1, 2, 1, 0]

import itertools

import numpy as np
import pytest
from sklearn.metrics import f1_score

from motionbeam.metrics.event_scores import Comparison, score_events
from motionbeam.schemas.events import Bout, joined


def bouts(labels):
    frames = (Bout(frame, frame + 1, label) for frame, label in enumerate(labels) if label != ".")
    return joined(frames)


def compare(*pairs):
    return score_events([Comparison(bouts(a), bouts(b), range(len(a))) for a, b in pairs])


def test_a_worked_example():
    figures = compare(("..aaaabbbb..cc", "..aab.bbbbbb.."), ("aaaa", "aaaa"))
    assert figures["frame_accuracy"] == pytest.approx(100 * 12 / 18)
    assert figures["edit"] == pytest.approx((100 * 2 / 3 + 100) / 2)  # abb for abc
    assert figures["segment_f1"] == {"0.1": 75, "0.25": 75, "0.5": 75}
    assert figures["per_class"]["c"] == {
        "num_true_bouts": 1,
        "num_bouts": 0,
        "frame_f1": 0,
        "segment_f1": 0,
        "ap": 0,
    }


def test_a_true_bout_is_matched_once():
    assert compare(("aaaaaaaaaa", "aaa.aaaaaa"))["segment_f1"] == pytest.approx(
        {"0.1": 200 / 3, "0.25": 200 / 3, "0.5": 200 / 3}
    )


def test_precision_follows_the_scores():
    truth, wrong = [Bout(0, 10, "a"), Bout(20, 30, "a")], Bout(40, 50, "a", 0.8)
    found = [Bout(0, 10, "a", 0.9), Bout(20, 30, "a", 0.7), wrong]
    figures = score_events([Comparison(truth, found, range(50))])
    assert figures["event_map"] == pytest.approx(100 * (1 + 2 / 3) / 2)


def test_a_frame_with_several_labels_is_right_only_with_them_all():
    truth = [Bout(0, 10, "a"), Bout(5, 10, "b")]
    figures = score_events([Comparison(truth, truth[:1], range(20))])
    assert (figures["frame_accuracy"], figures["edit"]) == (75, 50)


@pytest.mark.parametrize("seed", range(5))
def test_frame_measures_and_edit_agree_with_their_definitions(seed):
    random = np.random.default_rng(seed)
    true, found = (np.repeat(random.choice(list(".abc"), 12), 5)[n : n + 50] for n in (0, 2))
    figures = compare(("".join(true), "".join(found)))
    assert figures["frame_accuracy"] == pytest.approx(100 * (true == found).mean())
    assert figures["frame_f1"] == pytest.approx(100 * f1_score(true, found, average="macro"))
    one, other = ([bout.label for bout in bouts(own)] for own in (true, found))
    table = np.add.outer(range(len(one) + 1), range(len(other) + 1))
    for i, j in itertools.product(range(len(one)), range(len(other))):
        ways = table[i, j] + (one[i] != other[j]), table[i, j + 1] + 1, table[i + 1, j] + 1
        table[i + 1, j + 1] = min(ways)
    assert figures["edit"] == pytest.approx(100 * (1 - table[-1, -1] / max(len(one), len(other))))

import numpy as np
import pytest

from motionbeam.classify import held_out
from motionbeam.classify.familiarity import _low_level, fit_familiarity, unit


def test_held_out_margins_never_come_from_a_videos_own_group():
    groups = np.arange(60) // 6
    members = np.equal.outer(groups % 2, range(2))
    same_group = np.equal.outer(groups, groups).astype(float)
    margins = held_out.held_out_margins(same_group, members, groups // 2, c=100)
    assert abs(margins).max() < 0.01  # knowing the group is of no use
    leaky = held_out.held_out_margins(same_group, members, np.arange(60) % 5, c=100)
    assert held_out.is_right(leaky, members).all()


def test_a_class_of_one_group_is_not_scored():
    members, folds = np.equal.outer([0, 0, 1, 1, 2], range(3)), np.array([0, 1, 0, 1, 1])
    margins = held_out.held_out_margins(members @ members.T * 1.0, members, folds, c=100)
    assert held_out.was_scored(margins).tolist() == [True, True, True, True, False]


@pytest.mark.parametrize(
    "errors, chosen",
    [((0, 0, 0), 0), ((1, 0, 0), 0), ((9, 1, 0), 0.5), ((9, 6, 0), 2), ((2, 9, 9), 0)],
)
def test_a_weight_must_be_clearly_better_than_those_before_it(errors, chosen):
    results = {weight: np.arange(50) >= n for weight, n in zip((0, 0.5, 2), errors, strict=True)}
    assert held_out.choose_weight(results) == chosen


def test_confidence_is_the_chance_of_being_right():
    random = np.random.default_rng(0)
    margins = random.normal(size=(3000, 4))
    truth = (3 * margins + random.gumbel(size=margins.shape)).argmax(1)
    members = np.equal.outer(truth, range(4))
    assert held_out.fit_sharpness(margins, members) == pytest.approx(3, rel=0.1)
    clear = 2.0 * members[:8] - 1
    sure = held_out.confidence(clear, held_out.fit_sharpness(clear, members[:8]))
    assert sure == pytest.approx(0.9, abs=0.01)  # eight right answers prove no more


@pytest.mark.parametrize("count", [5, 15, 60, 400])
def test_a_level_loses_its_share_of_new_values_however_few_set_it(count):
    random = np.random.default_rng(0)
    levels = np.array([_low_level(random.normal(size=count), 0.05) for _ in range(500)])
    assert 0.025 < (random.normal(size=(2000, 500)) < levels).mean() < 0.056


def test_a_class_of_one_group_does_not_lower_the_others_level():
    random, classes = np.random.default_rng(0), np.arange(100) // 25
    scenes, members = random.normal(size=(5, 50)), np.equal.outer(classes, range(4))
    looks, unseen = (
        unit(scenes[own] + random.normal(size=(100, 50))) for own in (classes, np.full(100, 4))
    )
    folds = np.where(classes == 0, 0, np.arange(100) % 5)
    found = fit_familiarity(looks, [], looks, members, folds, None)
    accepted = [found.accepts(one, np.zeros((100, 4)), [False] * 100) for one in (looks, unseen)]
    assert accepted[0][members].mean() > 0.9 and accepted[0][~members].mean() < 0.01
    assert accepted[1].mean() < 0.01


def test_other_looks_and_plain_motion_are_unfamiliar():
    random = np.random.default_rng(0)
    scenes, classes = random.normal(size=(3, 50)), np.arange(80) % 2

    def vectors(scene, num_moving=400):
        motion = random.normal(size=(len(scene), 400)) * (np.arange(400) < num_moving)
        return np.hstack([unit(motion), unit(scenes[scene] + random.normal(size=(len(scene), 50)))])

    training, members = vectors(classes), np.equal.outer(classes, range(2))
    folds = np.arange(80) // 16
    found = fit_familiarity(training, [slice(0, 400)], training[:, 400:], members, folds, None)

    def accepted(some, runs_straight=False):
        return found.accepts(some, np.zeros((len(some), 2)), [runs_straight] * len(some)).mean()

    assert accepted(vectors(np.arange(400) % 2)) > 0.9
    assert accepted(vectors(np.full(400, 2))) < 0.15
    assert accepted(vectors(classes, num_moving=40)) == 0
    assert accepted(plain := vectors(classes, 205), runs_straight=True) < 0.2 < accepted(plain)

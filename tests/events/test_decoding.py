import itertools

import numpy as np
import pytest

from motionbeam.events import decoding
from motionbeam.events.decoding import Grammar, runs


def score(grammar, evidence, states):
    total = evidence[range(len(states)), states].sum()
    starts, stops, own = runs(np.array(states))
    total += grammar.ends[0, own[0]] + grammar.ends[1, own[-1]]
    total += grammar.transitions[own[:-1], own[1:]].sum()
    for start, stop, state in zip(starts, stops, own, strict=True):
        is_cut, length = start == 0 or stop == len(states), stop - start
        lengths = grammar.cut_lengths if is_cut else grammar.lengths
        total += lengths[state, min(length, decoding.LONG) - 1]
        total += max(0, length - decoding.LONG) * grammar.stays[state]
    return total


@pytest.mark.parametrize("seed", range(4))
def test_the_best_of_all_sequences_is_found(seed):
    random = np.random.default_rng(seed)
    grammar = Grammar.fit([np.repeat(random.integers(3, size=20), random.integers(1, 4, 20))], 3)
    evidence = 2 * random.normal(size=(7, 3))
    best = max(itertools.product(range(3), repeat=7), key=lambda one: score(grammar, evidence, one))
    assert grammar.decode(evidence).tolist() == list(best)


def test_a_flicker_goes_and_a_bout_of_the_usual_length_stays_in_a_long_pause():
    grammar = Grammar.fit([np.repeat([0, 1] * 10, [400, 10] * 10)], 2)
    truth = np.repeat([0, 1, 0], [1000, 10, 500])
    seen = truth.copy()
    seen[[300, 1004]] ^= 1
    evidence = np.log(np.where(seen[:, None] == [0, 1], 0.9, 0.1))
    assert (grammar.decode(evidence) == truth).all()


def test_order_decides_between_classes_that_look_the_same():
    grammar = Grammar.fit([np.repeat([0, 1, 2, 3] * 5, 10)], 4)
    evidence = np.log(np.repeat([[9, 1, 1, 1], [1, 5, 1, 5], [1, 1, 9, 1], [1, 5, 1, 5]], 10, 0))
    assert runs(grammar.decode(evidence))[2].tolist() == [0, 1, 2, 3]

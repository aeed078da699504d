"""Find the likeliest bouts, knowing how long each state lasts and what follows what.

This is Viterbi's algorithm for a semi-Markov model. All probabilities are logarithms.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from motionbeam.compiling import kernel

LONG = 160  # steps, after which a run goes on with the same chance at every step
_LENGTHS = np.arange(1, 50_000)
_NEVER = -1e30
# What is added to the counts, so that something which training never showed is still possible.
_UNSEEN_TRANSITION, _UNSEEN_END = 0.1, 0.3
_ODD_SHARE, _ODD_DEVIATION = 0.02, 1.5  # of the runs, those whose log-length strays so far


class Grammar(NamedTuple):
    """For k states, of which no run follows one of its own state."""

    transitions: np.ndarray  # (k, k), from a row's state to a column's
    ends: np.ndarray  # (2, k), that a sequence begins, and ends, in a state
    lengths: np.ndarray  # (k, LONG), that a run has 1, 2, ... steps
    cut_lengths: np.ndarray  # the same for what an end of the sequence leaves of a run
    stays: np.ndarray  # (k,), for each step past LONG

    @classmethod
    def fit(cls, sequences: Iterable[np.ndarray], num_states: int) -> Self:
        """From sequences of true states. Lengths are taken to be log-normal."""
        transitions = np.full((num_states, num_states), _UNSEEN_TRANSITION)
        ends = np.full((2, num_states), _UNSEEN_END)
        seen: list[list[float]] = [[] for _ in range(num_states)]
        for starts, stops, states in map(runs, sequences):
            np.add.at(transitions, (states[:-1], states[1:]), 1)
            ends[(0, 1), states[[0, -1]]] += 1
            for state, length in zip(states, stops - starts, strict=True):
                seen[state].append(np.log(length))
        np.fill_diagonal(transitions, 0)
        whole = np.array([_length_chances(np.array(own or [1.0])) for own in seen])
        at_least = whole[:, ::-1].cumsum(1)[:, ::-1]
        stays = at_least[:, LONG:].sum(1) / at_least[:, LONG - 1 :].sum(1)
        lengths = whole[:, :LONG].copy()
        lengths[:, -1] = at_least[:, LONG - 1] * (1 - stays)
        cut_lengths = _shares(at_least)[:, :LONG]
        chances = _shares(transitions), _shares(ends), lengths, cut_lengths, stays
        return cls(*(np.log(one.clip(1e-30)) for one in chances))

    def decode(self, evidence: np.ndarray) -> np.ndarray:
        """The state at each step, given (steps, k) log-likelihoods."""
        totals = np.pad(evidence.T.astype(float).cumsum(1), ((0, 0), (1, 0)))
        return _viterbi(*(np.array(one, float, order="C") for one in (totals, *self)))


def runs(states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, the excluded end and the state of each run in a sequence."""
    cuts = np.flatnonzero(np.diff(states, prepend=-1, append=-1))
    return cuts[:-1], cuts[1:], states[cuts[:-1]]


def _length_chances(log_lengths: np.ndarray) -> np.ndarray:
    """A few runs say little of the spread, so one more is counted that is twice the usual."""
    mean, count = log_lengths.mean(), len(log_lengths)
    deviation = np.sqrt((count * log_lengths.var() + np.log(2) ** 2) / (count + 1)) + 0.1
    usual, odd = (
        _shares(np.exp(-0.5 * ((np.log(_LENGTHS) - mean) / own) ** 2) / _LENGTHS)
        for own in (deviation, max(deviation, _ODD_DEVIATION))
    )
    return (1 - _ODD_SHARE) * usual + _ODD_SHARE * odd


def _shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / counts.sum(-1, keepdims=True))


@kernel
def _viterbi(
    totals: np.ndarray,
    transitions: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    cut_lengths: np.ndarray,
    stays: np.ndarray,
) -> np.ndarray:
    """`totals[k, t]` is the evidence for state k before step t."""
    num_states, num_steps = totals.shape[0], totals.shape[1] - 1
    # For a run of state k that starts at t: the best score before it, less totals[k, t].
    entries = np.empty(totals.shape)
    previous = np.zeros(totals.shape, np.int32)  # the state before that run
    starts = np.zeros(totals.shape, np.int32)  # of the best run of state k that stops at t
    exits = np.empty(num_states)
    long_entries, long_starts = np.full(num_states, _NEVER), np.zeros(num_states, np.int32)
    for state in range(num_states):
        entries[state, 0] = ends[0, state]
    for stop in range(1, num_steps + 1):
        for state in range(num_states):
            long_entries[state] += stays[state]
            if stop >= LONG and entries[state, stop - LONG] > long_entries[state]:
                long_entries[state], long_starts[state] = entries[state, stop - LONG], stop - LONG
            best, best_start = _NEVER, 0
            for length in range(1, min(LONG, stop) + 1):
                start, entry = stop - length, entries[state, stop - length]
                if length == LONG:
                    start, entry = long_starts[state], long_entries[state]
                if start == 0 or stop == num_steps:
                    entry += cut_lengths[state, length - 1]
                else:
                    entry += lengths[state, length - 1]
                if entry > best:
                    best, best_start = entry, start
            exits[state], starts[state, stop] = best + totals[state, stop], best_start
        for state in range(num_states):
            best = _NEVER
            for other in range(num_states):
                if other != state and exits[other] + transitions[other, state] > best:
                    best, previous[state, stop] = exits[other] + transitions[other, state], other
            entries[state, stop] = best - totals[state, stop]
    state, stop, states = 0, num_steps, np.empty(num_steps, np.int64)
    for other in range(num_states):
        if exits[other] + ends[1, other] > exits[state] + ends[1, state]:
            state = other
    while stop:
        start = starts[state, stop]
        for step in range(start, stop):
            states[step] = state
        state, stop = previous[state, start], start
    return states

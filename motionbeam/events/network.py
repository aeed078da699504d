"""A small network that labels a bin from the mean features of spans before and after it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from motionbeam.schemas import heartbeat

CONTEXT = (2, 5, 10, 20, 40)  # the bins from the labelled one to the far end of each span
NUM_HIDDEN, BATCH = 128, 256
MIN_STEPS, STEPS_PER_ROOT = 100, 3.6  # the number of steps goes with the root of the number of rows
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.3
DROPOUT = 0.6  # of the inputs
# Training varies each example as another actor would: by a factor of its pace, whose logarithm has
# the first deviation, and by a shift of all its features, with the second.
PACE_DEVIATION, SHIFT_DEVIATION = 0.3, 0.03

_REACH = np.array([0, *CONTEXT])
_WIDTHS = np.diff([*-_REACH[::-1], *_REACH + 1])
_GAINS = (_WIDTHS**0.25).astype(np.float32)[:, None]  # a wider span's mean varies less


class Sequences:
    """(bins, d) features of several stretches of time. Their rows are numbered on."""

    def __init__(self, stretches: Sequence[np.ndarray]) -> None:
        padded = (np.pad(one, ((1, 0), (0, 0))) for one in stretches)
        self._sums = np.concatenate([one.cumsum(0, dtype=np.float32) for one in padded])
        lengths = np.array([len(one) for one in stretches])
        own = np.repeat(np.arange(len(lengths)), lengths)
        self._places = np.arange(len(own)) + own  # of each row in `_sums`
        self._ends = (np.cumsum(lengths + 1) - 1)[own]
        self._starts = self._ends - lengths[own]

    def context(self, rows: np.ndarray, pace: np.ndarray | float = 1) -> np.ndarray:
        """(rows, spans, d) inputs. Beyond a stretch's ends the features are zero."""
        reach = np.atleast_2d(np.rint(_REACH * pace).astype(int))
        cuts = np.hstack([-reach[:, ::-1], reach + 1])
        at = (self._places[rows, None] + cuts).clip(
            self._starts[rows, None], self._ends[rows, None]
        )
        inputs = np.diff(self._sums[at], axis=1)
        inputs *= _GAINS / np.diff(cuts).clip(1)[:, :, None].astype(np.float32)
        return inputs


class Network(NamedTuple):
    """One hidden layer. Its outputs fall into `parts`, each of which is one softmax."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    def chances(self, features: Sequences, rows: np.ndarray, parts: Sequence[slice]) -> np.ndarray:
        """(rows, outputs) probabilities."""
        some = np.array_split(rows, len(rows) // 2048 + 1)
        inputs = (features.context(own).reshape(len(own), len(self.hidden_weights)) for own in some)
        return np.concatenate([self._run(own, parts)[1] for own in inputs])

    def _run(self, inputs: np.ndarray, parts: Sequence[slice]) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_biases, 0)
        return hidden, softmax(hidden @ self.weights + self.biases, parts)

    @classmethod
    def fit(
        cls,
        features: Sequences,
        rows: np.ndarray,
        targets: np.ndarray,
        parts: Sequence[slice],
        random: np.random.Generator,
    ) -> Self:
        """Learn the (rows, outputs) boolean `targets` with AdamW."""
        shares = balanced_shares(targets)
        size = features.context(rows[:1]).size
        network = cls(
            0.1 * random.standard_normal((size, NUM_HIDDEN), np.float32),
            np.zeros(NUM_HIDDEN, np.float32),
            np.zeros((NUM_HIDDEN, targets.shape[1]), np.float32),
            np.zeros(targets.shape[1], np.float32),
        )
        means, squares = ([np.zeros_like(array) for array in network] for _ in range(2))
        num_steps = max(MIN_STEPS, round(STEPS_PER_ROOT * len(rows) ** 0.5))
        for step, batch in enumerate(random.choice(len(rows), (num_steps, BATCH), p=shares)):
            inputs = _varied(features, rows[batch], random)
            hidden, chances = network._run(inputs, parts)
            errors = (chances - targets[batch]) / BATCH
            passed = errors @ network.weights.T * (hidden > 0)
            gradients = inputs.T @ passed, passed.sum(0), hidden.T @ errors, errors.sum(0)
            rate = LEARNING_RATE * min(1, 2 - 2 * step / num_steps)
            for array, mean, square, one in zip(network, means, squares, gradients, strict=True):
                mean += 0.1 * (one - mean)
                square += 0.01 * (one * one - square)
                array *= 1 - rate * WEIGHT_DECAY
                array -= rate * (1 - 0.99 ** (step + 1)) ** 0.5 * mean / np.sqrt(square + 1e-16)
            heartbeat.beat()
        # Rare classes were shown more often than they occur, which the biases take back.
        network.biases[:] += np.log((targets.mean(0) + 1e-9) / (shares @ targets + 1e-9))
        return network


def balanced_shares(targets: np.ndarray) -> np.ndarray:
    """How often to draw each row, so that a class's share goes with the root of its size."""
    weights = (targets / np.sqrt(targets.sum(0).clip(1), dtype=np.float32)).max(1).astype(float)
    return np.asarray(weights / weights.sum())


def softmax(scores: np.ndarray, parts: Sequence[slice]) -> np.ndarray:
    chances = np.empty_like(scores)
    for part in parts:
        shares = np.exp(scores[:, part] - scores[:, part].max(1, keepdims=True))
        chances[:, part] = shares / shares.sum(1, keepdims=True)
    return chances


def _varied(features: Sequences, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    inputs = features.context(rows, np.exp(random.normal(0, PACE_DEVIATION, (len(rows), 1))))
    shifts = random.standard_normal((len(rows), 1, inputs.shape[2]), np.float32)
    inputs += SHIFT_DEVIATION * _GAINS * shifts
    is_kept = random.integers(256, size=inputs.shape, dtype=np.uint8) >= round(256 * DROPOUT)
    inputs *= is_kept
    inputs /= 1 - DROPOUT
    return inputs.reshape(len(rows), -1)

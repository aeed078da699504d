"""Fit an event model. Its networks each leave out an inner fold, whose scores then set the rest."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from motionbeam.events.decoding import Grammar, runs
from motionbeam.events.model import (
    MIN_CHANCE,
    Channel,
    EventModel,
    Features,
    Projection,
    parts_of,
    weigh,
)
from motionbeam.events.network import Network, Sequences, balanced_shares
from motionbeam.metrics.event_scores import Comparison, score_events
from motionbeam.schemas import heartbeat
from motionbeam.schemas.events import Bout

NUM_INNER_FOLDS = 4
NUM_AXES, PROJECTION_ROWS = 64, 4000
MIN_OVERLAP = 0.05  # of the rarer class's time. Less is taken for a slip in the log
TRUSTS, RARITY_BONUSES = (0.5, 0.3, 1.0, 0.2, 2.0), (0.0, 0.5)  # in order of preference
MIN_GAIN = 1.5  # in the sum of three percentages, for which a later choice is taken
TUNING_BINS = 60_000


class Stretch(NamedTuple):
    """Some consecutive bins to learn from."""

    read_views: Callable[[], Sequence[Features]]  # which may reach beyond them, for context
    own: slice  # of the views' rows
    labels: np.ndarray  # (its own bins, classes) booleans
    group: str


def fit_event_model(stretches: Sequence[Stretch], seed: int) -> EventModel:
    random, labels = np.random.default_rng(seed), np.concatenate([one.labels for one in stretches])
    if not labels.any():
        return EventModel([], [], np.zeros(0), [], [])
    classes = _channels(labels)
    parts, cuts = parts_of(classes), np.cumsum([len(one.labels) for one in stretches])[:-1]
    states = [_states(labels[:, own]) for own in classes]
    targets = np.hstack(
        [one[:, None] == np.arange(len(own) + 1) for one, own in zip(states, classes, strict=True)]
    )
    drawn = random.choice(len(labels), PROJECTION_ROWS, p=balanced_shares(targets))
    projections = _fit_projections(stretches, np.split(np.isin(range(len(labels)), drawn), cuts))
    views, rows = _project(stretches, projections)

    folds = _inner_folds(stretches)
    networks: list[list[Network]] = [[] for _ in views]
    opinions = np.empty((len(views), *targets.shape), np.float32)
    for (view, features), fold in itertools.product(enumerate(views), np.unique(folds)):
        is_held = folds == fold
        network = Network.fit(features, rows[~is_held], targets[~is_held], parts, random)
        opinions[view, is_held] = np.log(
            network.chances(features, rows[is_held], parts) + MIN_CHANCE
        )
        networks[view].append(network)
    weights = _fit_view_weights(opinions, targets, parts)
    chances = weigh(opinions, weights, parts)

    channels, grammars = [], []
    for own, truth, part in zip(classes, states, parts, strict=True):
        grammars.append(grammar := Grammar.fit(np.split(truth, cuts), len(own) + 1))
        held_out = zip(np.split(chances[:, part], cuts), np.split(truth, cuts), strict=True)
        count = 1 + cuts.searchsorted(TUNING_BINS)
        channels.append(_tune(own, grammar, list(held_out)[:count], targets[:, part].mean(0)))
    return EventModel(projections, networks, weights, channels, grammars)


def _channels(labels: np.ndarray) -> list[np.ndarray]:
    """A class that overlaps another has a channel to itself, and the rest share one."""
    present = np.flatnonzero(labels.any(0))
    labels = labels[:, present]
    # Two bouts that meet may both claim one bin.
    lasting = (labels[1:] & labels[:-1]).astype(np.float32)
    inside = (labels[1:-1] & labels[:-2] & labels[2:]).astype(np.float32)
    shared = np.maximum(lasting.T @ lasting, inside.T @ labels[1:-1])
    overlaps = shared > MIN_OVERLAP * np.minimum.outer(labels.sum(0), labels.sum(0))
    np.fill_diagonal(overlaps, False)
    is_apart = overlaps.any(0) | overlaps.any(1)
    channels = [present[~is_apart], *present[is_apart, None]]
    return [own for own in channels if len(own)]


def _states(labels: np.ndarray) -> np.ndarray:
    """A bin that two classes claim goes to the rarer, whose bout may have no other."""
    by_rarity = np.argsort(labels.sum(0), kind="stable")
    return np.where(labels.any(1), by_rarity[labels[:, by_rarity].argmax(1)] + 1, 0)


def _fit_projections(
    stretches: Sequence[Stretch], is_drawn: Sequence[np.ndarray]
) -> list[Projection]:
    samples = []
    for stretch, own in zip(stretches, is_drawn, strict=True):
        if own.any():
            views = stretch.read_views()
            samples.append(
                [one.wide[stretch.own][own] - one.is_centred * one.wide.mean(0) for one in views]
            )
            heartbeat.beat()
    return [_principal_axes(np.concatenate(view)) for view in zip(*samples, strict=True)]


def _principal_axes(sample: np.ndarray) -> Projection:
    """Found by subspace iteration, partly whitened, and scaled to give rows of about length 1."""
    sample = sample - (mean := sample.mean(0))
    basis = np.random.default_rng(0).standard_normal((len(mean), NUM_AXES + 16), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(sample.T @ (sample @ basis)).Q
    _, spreads, turns = np.linalg.svd(sample @ basis, full_matrices=False)
    spreads = spreads[:NUM_AXES].clip(1e-3 * spreads[0] + 1e-3)
    axes = basis @ turns[:NUM_AXES].T / spreads**0.25
    length = np.sqrt((spreads**1.5).sum() / len(sample))
    return Projection(mean, (axes / max(length, 1e-2)).astype(np.float32))


def _project(
    stretches: Sequence[Stretch], projections: Sequence[Projection]
) -> tuple[list[Sequences], np.ndarray]:
    """Each view's features, and the rows among them that have labels."""
    narrow, rows, count = [], [], 0
    for stretch in stretches:
        narrow.append(list(map(Projection.apply, projections, stretch.read_views())))
        rows.append(count + np.arange(stretch.own.start, stretch.own.stop))
        count += len(narrow[-1][0])
        heartbeat.beat()
    # Each view is let go as it is copied.
    return [Sequences([own.pop(0) for own in narrow]) for _ in projections], np.concatenate(rows)


def _inner_folds(stretches: Sequence[Stretch]) -> np.ndarray:
    """Each bin's fold: by its group or, with under three groups, by its place in its stretch."""
    sizes = [len(one.labels) for one in stretches]
    names, groups = np.unique([one.group for one in stretches], return_inverse=True)
    if len(names) >= 3:
        return np.repeat(groups % NUM_INNER_FOLDS, sizes)
    return np.concatenate([np.arange(size) * NUM_INNER_FOLDS // size for size in sizes])


def _fit_view_weights(
    opinions: np.ndarray, targets: np.ndarray, parts: Sequence[slice]
) -> np.ndarray:
    """Those, from 0 up, under which the held-out bins' true states are likeliest."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = weigh(opinions, weights, parts)
        slopes = np.tensordot(opinions, chances - targets, 2).astype(float)
        return -np.log(chances[targets] + 1e-12).sum(dtype=float) / len(targets), slopes / len(
            targets
        )

    start = np.full(len(opinions), 1 / len(opinions))
    return np.asarray(minimize(loss, start, jac=True, bounds=[(0, 1.5)] * len(start), tol=1e-4).x)


def _tune(
    classes: np.ndarray,
    grammar: Grammar,
    held_out: Sequence[tuple[np.ndarray, np.ndarray]],
    shares: np.ndarray,
) -> Channel:
    """The decoding that does best on some stretches' held-out chances and true states."""
    names = [str(number) for number in range(classes.max() + 1)]
    truths = [
        [
            Bout(start, stop, names[classes[state - 1]])
            for start, stop, state in zip(*runs(states), strict=True)
            if state
        ]
        for _, states in held_out
    ]

    def merit(channel: Channel) -> float:
        heartbeat.beat()
        figures = score_events(
            [
                Comparison(truth, list(channel.bouts(chances, grammar, names)), range(len(chances)))
                for truth, (chances, _) in zip(truths, held_out, strict=True)
            ]
        )
        return float(figures["frame_accuracy"] + figures["edit"] + figures["segment_f1"]["0.5"])

    choices = [
        Channel(classes, np.array([trust]), -bonus * np.log(shares.clip(1e-3)))
        for bonus, trust in itertools.product(RARITY_BONUSES, TRUSTS)
    ]
    merits = np.array(list(map(merit, choices)))
    return choices[np.argmax(merits >= merits.max() - MIN_GAIN)]

"""The event model: from the features of a stretch of bins to its bouts.

A *view* is one kind of feature, either as it is or less the stretch's own mean, which takes away
what is peculiar to a recording. Each view has networks of its own, and their opinions are weighed.
A *channel* is a set of classes that never overlap. It is in one state at a time: background, which
is state 0, or one of its classes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from motionbeam.events.decoding import Grammar, runs
from motionbeam.events.network import Network, Sequences, softmax
from motionbeam.schemas.events import Bout

MIN_CHANCE = 1e-4  # no view may rule a class out alone
_SHRINKING_BINS = 25  # a stretch this short loses only half its mean, as that may be one bout


class Features(NamedTuple):
    """One view of n bins."""

    wide: np.ndarray  # (n, thousands), which are projected
    plain: np.ndarray  # (n, a few), which are kept as they are
    is_centred: bool


class Projection(NamedTuple):
    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (d, D)

    def apply(self, features: Features) -> np.ndarray:
        narrow = np.hstack([features.wide @ self.axes - self.mean @ self.axes, features.plain])
        if features.is_centred:
            narrow -= narrow.sum(0) / (len(narrow) + _SHRINKING_BINS)
        return narrow.astype(np.float32)


class Channel(NamedTuple):
    classes: np.ndarray  # their numbers, which are states 1, 2, ...
    trust: np.ndarray  # (1,), the factor of the networks' log-probabilities, against the grammar
    bonuses: np.ndarray  # (states,), added to them

    def bouts(self, chances: np.ndarray, grammar: Grammar, names: Sequence[str]) -> Iterator[Bout]:
        """In bins, from (bins, states) probabilities. A bout's score is their mean over it."""
        states = grammar.decode(self.trust * (np.log(chances + MIN_CHANCE) + self.bonuses))
        for start, stop, state in zip(*(one.tolist() for one in runs(states)), strict=True):
            if state:
                score = float(chances[start:stop, state].mean())
                yield Bout(start, stop, names[self.classes[state - 1]], score)


@dataclass(frozen=True)
class EventModel:
    """Its first three fields have an item for each view, and the others for each channel."""

    projections: Sequence[Projection]
    networks: Sequence[Sequence[Network]]
    view_weights: np.ndarray
    channels: Sequence[Channel]
    grammars: Sequence[Grammar]

    def find(self, views: Sequence[Features], names: Sequence[str]) -> list[Bout]:
        """The bouts in a stretch, in bins from its start. `names` are those of the classes."""
        if not self.channels:
            return []
        parts, opinions = parts_of([one.classes for one in self.channels]), []
        for view, projection, networks in zip(views, self.projections, self.networks, strict=True):
            features, rows = Sequences([projection.apply(view)]), np.arange(len(view.wide))
            opinions.append(np.mean([one.chances(features, rows, parts) for one in networks], 0))
        chances = weigh(np.log(np.array(opinions) + MIN_CHANCE), self.view_weights, parts)
        return [
            bout
            for channel, grammar, part in zip(self.channels, self.grammars, parts, strict=True)
            for bout in channel.bouts(chances[:, part], grammar, names)
        ]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """They are named as in `grammar.0.transitions`."""
        groups: dict[str, Sequence[Any]] = {
            "projection": self.projections,
            "channel": self.channels,
            "grammar": self.grammars,
        }
        groups |= {f"network.{view}": own for view, own in enumerate(self.networks)}
        return {"view_weights": self.view_weights} | {
            f"{group}.{number}.{name}": array
            for group, records in groups.items()
            for number, record in enumerate(records)
            for name, array in record._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def records(group: str, kind: Any) -> list[Any]:
            count = sum(name.startswith(f"{group}.") for name in arrays) // len(kind._fields)
            return [
                kind(*(arrays[f"{group}.{number}.{name}"] for name in kind._fields))
                for number in range(count)
            ]

        weights = arrays["view_weights"]
        return cls(
            records("projection", Projection),
            [records(f"network.{view}", Network) for view in range(len(weights))],
            weights,
            records("channel", Channel),
            records("grammar", Grammar),
        )


def parts_of(channels: Sequence[np.ndarray]) -> list[slice]:
    """Where the states of each channel, given as its classes, lie among a network's outputs."""
    cuts = accumulate((len(classes) + 1 for classes in channels), initial=0)
    return [slice(*ends) for ends in pairwise(cuts)]


def weigh(opinions: np.ndarray, weights: np.ndarray, parts: Sequence[slice]) -> np.ndarray:
    """(bins, outputs) probabilities, from (views, bins, outputs) log-probabilities."""
    return softmax(np.tensordot(weights.astype(np.float32), opinions, 1), parts)

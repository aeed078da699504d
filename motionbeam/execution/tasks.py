"""A stage is one plain function. Its tasks are small records, which name the files to write."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from motionbeam.schemas.detector_settings import Device

Record = TypeVar("Record")

# Takes a shard's tasks, and yields (position, value or exception) as each one ends.
ShardFunction = Callable[..., Iterable[tuple[int, Any]]]


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task is skipped if all its `outputs` exist. Otherwise it is given only the missing ones."""

    name: str  # what users are shown, such as a video_id
    outputs: tuple[str, ...] = ()
    cost: float = 1  # only ratios within a stage matter
    num_bytes: float = 0  # that it is expected to write, if they may fill a disk


class Plan(NamedTuple, Generic[Record]):
    """The tasks of one record, such as the segments of a video."""

    record: Record
    tasks: Sequence[Task] = ()
    # Files that a later stage makes from the tasks' outputs. If all exist, the tasks are skipped.
    goals: Sequence[str] = ()


class Outcome(NamedTuple, Generic[Record]):
    """How a plan ended."""

    record: Record
    values: Sequence[Any]  # of the tasks that were run
    failure: str | None  # the reason, if one of them failed


@dataclass(frozen=True)
class Stage:
    name: str  # as in the `errors` table
    title: str  # for the progress bar
    function: ShardFunction  # which must be importable, or a partial of one that is
    folders: tuple[str, ...] = ()  # of the run, where the outputs and goals lie
    outdates: tuple[str, ...] = ()  # the tables that no longer hold if a file is set aside
    shard_cost: float = 0  # cheaper tasks are packed together, up to this
    # Set for stages that decode videos: a task that crashes, or makes no progress for this long,
    # fails alone. In other stages any failure ends the job.
    stall_seconds: float | None = None
    # Set for stages that run a network. A task that writes a file gives the device that it used.
    device: Device | None = None
    warm_up: Callable[[], object] | None = None  # slow loading, which is not a stall


def each(function: Callable[..., Any], **context: Any) -> ShardFunction:
    """A shard function that calls `function(task, **context)` on one task at a time."""
    return functools.partial(_call_on_each, functools.partial(function, **context))


def _call_on_each(
    function: Callable[[Any], Any], tasks: Sequence[Task]
) -> Iterator[tuple[int, Any]]:
    for position, task in enumerate(tasks):
        try:
            yield position, function(task)
        except Exception as error:
            yield position, error

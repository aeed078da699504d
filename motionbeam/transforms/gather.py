"""A step that needs all the records at once, such as the one that divides videos into folds."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from motionbeam.execution.beam_options import workers_of
from motionbeam.execution.children import children_of
from motionbeam.execution.staging import IN_MEMORY
from motionbeam.execution.workers import Workers
from motionbeam.transforms.base import InBatches, Transform


class Gather(Transform):
    """Calls `function` once, on one worker, with a list for each input collection and `arguments`.

    It gives whatever the function yields. With `tags`, those may be tagged outputs.
    """

    def __init__(
        self, function: Callable[..., Iterable[Any] | None], *tags: str, **arguments: Any
    ) -> None:
        super().__init__(function.__name__)
        self._function, self._tags, self._arguments = function, tags, arguments

    def expand(self, inputs: beam.PCollection | tuple[beam.PCollection, ...]) -> Any:
        inputs = inputs if isinstance(inputs, tuple) else (inputs,)
        workers = workers_of(pipeline := inputs[0].pipeline)
        pack = InBatches(_pack, workers)
        lists = [
            beam.pvalue.AsIter(records | f"Pack {n}" >> beam.ParDo(pack).with_output_types(bytes))
            for n, records in enumerate(inputs)
        ]
        call = beam.ParDo(_Call(self._function, self._arguments, workers), *lists)
        once = pipeline | beam.Impulse()
        return once | "Call" >> (
            call.with_outputs(*self._tags, main="main") if self._tags else call
        )


def _pack(records: list[Any], workers: Workers) -> list[bytes]:
    """Pickling a batch is several times quicker than pickling its records one by one."""
    if not workers.is_in_process:
        return [pickle.dumps(records, pickle.HIGHEST_PROTOCOL)]
    IN_MEMORY[name := f"{workers.id}/{uuid.uuid4().hex}"] = records
    return [name.encode()]


def _unpack(batch: bytes, workers: Workers) -> list[Any]:
    return IN_MEMORY.pop(batch.decode()) if workers.is_in_process else pickle.loads(batch)


class _Call(beam.DoFn):
    def __init__(
        self, function: Callable[..., Any], arguments: dict[str, Any], workers: Workers
    ) -> None:
        self._function, self._arguments, self._workers = function, arguments, workers

    def process(self, _: bytes, *inputs: Iterable[bytes]) -> Iterator[Any]:
        children_of(self._workers).raise_if_stopped()  # as after Ctrl-C
        if self._workers.has_ended():
            return
        lists = [[one for batch in own for one in _unpack(batch, self._workers)] for own in inputs]
        with self._workers.reporting_errors():
            yield from self._function(*lists, **self._arguments) or ()

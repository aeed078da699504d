"""A step that needs all the records at once, such as the one that divides videos into folds."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from motionbeam.execution.beam_options import workers_of
from motionbeam.execution.children import children_of
from motionbeam.execution.workers import Workers

BATCH_RECORDS = 1000


class Gather(beam.PTransform):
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
        # Records are pickled in batches, which is several times quicker than one by one.
        lists = [
            beam.pvalue.AsIter(
                records
                | f"Batch {number}" >> in_batches()
                | f"Pack {number}" >> beam.Map(_pack).with_output_types(bytes)
            )
            for number, records in enumerate(inputs)
        ]
        pipeline = inputs[0].pipeline
        call = beam.ParDo(_Call(self._function, self._arguments, workers_of(pipeline)), *lists)
        once = pipeline | beam.Impulse()
        return once | "Call" >> (
            call.with_outputs(*self._tags, main="main") if self._tags else call
        )


def in_batches() -> beam.PTransform:
    return beam.BatchElements(BATCH_RECORDS, BATCH_RECORDS, record_metrics=False)


def _pack(records: Any) -> bytes:
    return pickle.dumps(records, pickle.HIGHEST_PROTOCOL)


class _Call(beam.DoFn):
    def __init__(
        self, function: Callable[..., Any], arguments: dict[str, Any], workers: Workers
    ) -> None:
        self._function, self._arguments, self._workers = function, arguments, workers

    def process(self, _: bytes, *inputs: Iterable[bytes]) -> Iterator[Any]:
        children_of(self._workers).raise_if_stopped()  # as after Ctrl-C
        if self._workers.has_ended():
            return
        lists = [[one for batch in batches for one in pickle.loads(batch)] for batches in inputs]
        with self._workers.reporting_errors():
            yield from self._function(*lists, **self._arguments) or ()

"""What all our transforms are built from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import IOTypeHints

from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.store.run_folder import RunFolder

BATCH_RECORDS = 1000


class Transform(beam.PTransform):
    def default_type_hints(self) -> IOTypeHints:
        """Beam would read them from `expand`, and warn of each that names several collections."""
        return IOTypeHints.empty()


class RunTransform(Transform):
    """One that works in the run folder `out`. `settings` may be nested changes to the defaults."""

    def __init__(self, out: Location, settings: Settings | Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._run, self._settings = RunFolder(out), resolve_settings(settings)


class InBatches(beam.DoFn):
    """Like FlatMap, but `function` takes a list of records, and then the `arguments`.

    After BatchElements the lists would be elements, which Beam encodes just to learn their size.
    """

    def __init__(self, function: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def start_bundle(self) -> None:
        self._batch: list[Any] = []

    def process(self, record: Any) -> Iterable[Any] | None:
        self._batch.append(record)
        return self._flush() if len(self._batch) == BATCH_RECORDS else None

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._flush():
            if isinstance(output, beam.pvalue.TaggedOutput):
                yield type(output)(output.tag, GlobalWindows.windowed_value(output.value))
            else:
                yield GlobalWindows.windowed_value(output)

    def _flush(self) -> Iterable[Any]:
        batch, self._batch = self._batch, []
        return self._function(batch, *self._arguments) if batch else ()

"""Sample training descriptors, and fit codebooks to them.

Every trajectory has a seeded random rank, and a fit takes the lowest-ranked of its own training
videos. That is a uniform sample which no other video affects, yet all fits share one pass.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import DESCRIPTOR_COLUMNS, DESCRIPTORS, FLOAT_LIST
from motionbeam.steps.extraction import Clip, descriptor_matrix, trajectory_rows
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet
from motionbeam.store.arrays import write_arrays
from motionbeam.store.keys import make_key

SAMPLES = pa.schema(
    {"video_id": pa.string(), "rank": pa.float64(), **dict.fromkeys(DESCRIPTOR_COLUMNS, FLOAT_LIST)}
)
ROW_GROUP = 4096


@dataclass(frozen=True)
class SampleTask:
    """Keep the trajectories ranked below `max_rank`, and of those the lowest `max_rows`."""

    clips: Sequence[Clip]
    max_rank: float
    max_rows: int | None
    output: str


@dataclass(frozen=True)
class CodebookTask:
    descriptor: str
    training_videos: Sequence[str]
    samples: Sequence[str]
    num_filled: int  # of a mixture's Gaussians
    output: str


def sample_descriptors(task: SampleTask, settings: Settings) -> None:
    summary: Counter[str] = Counter()

    def ranked() -> Iterator[pa.Table]:
        for clip in task.clips:
            random = np.random.default_rng([settings.seed, int(make_key(clip.video_id), 16)])
            for rows in trajectory_rows(clip, ["video_id", *DESCRIPTOR_COLUMNS], settings, summary):
                ranks = random.random(len(rows))
                chosen = np.flatnonzero(ranks < task.max_rank)
                yield rows.take(chosen).add_column(1, "rank", pa.array(ranks[chosen]))

    with parquet.writing(task.output, SAMPLES) as writer:
        for rows in _gathered(ranked(), task.max_rows):
            writer.write_table(rows, ROW_GROUP * 2)
        add_summary(writer, summary)


def _gathered(tables: Iterable[pa.Table], max_rows: int | None) -> Iterator[pa.Table]:
    """All the rows in tables of a useful size, or else the lowest-ranked in one."""
    kept = SAMPLES.empty_table()

    def lowest() -> pa.Table:
        return kept.take(pc.sort_indices(kept["rank"])[:max_rows]) if max_rows else kept

    for table in tables:
        kept = pa.concat_tables([kept, table.cast(SAMPLES)])
        if max_rows and len(kept) > 2 * max_rows:
            kept = lowest()
        elif not max_rows and len(kept) >= ROW_GROUP:
            yield kept
            kept = SAMPLES.empty_table()
    yield lowest()


def fit_codebook(task: CodebookTask, settings: Settings) -> None:
    # Here, to keep Numba out of the launcher.
    from motionbeam.encoding.codebooks import CODEBOOKS
    from motionbeam.encoding.fisher import FisherCodebook

    encoding = settings.encoding.updated({"num_components": task.num_filled})
    sample = read_sample(task, encoding.sample_size)
    codebook = CODEBOOKS[encoding.method].fit(sample, encoding, settings.seed)
    if isinstance(codebook, FisherCodebook):
        codebook = codebook.padded(settings.encoding.num_components)
    arrays = codebook.to_arrays()
    write_arrays(task.output, {f"{task.descriptor}.{name}": arrays[name] for name in arrays})


def read_sample(task: CodebookTask, size: int) -> np.ndarray:
    """(n, d) descriptors of the training videos, in order of rank, with n at most `size`."""
    index = pa.concat_tables(parquet.read_row_groups(task.samples, ["video_id", "rank"]))
    in_training = np.flatnonzero(pc.is_in(index["video_id"], pa.array(task.training_videos)))
    chosen = in_training[np.argsort(index["rank"].to_numpy()[in_training])[:size]]
    places = np.full(len(index), -1)
    places[chosen] = np.arange(len(chosen))
    sample = None
    for rows in parquet.read_row_groups(task.samples, DESCRIPTORS[task.descriptor]):
        descriptors = descriptor_matrix(rows, task.descriptor)
        if sample is None:
            sample = np.empty((len(chosen), descriptors.shape[1]), np.float32)
        own, places = places[: len(rows)], places[len(rows) :]
        sample[own[own >= 0]] = descriptors[own >= 0]
    return np.asarray(sample)

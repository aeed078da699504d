"""Measure what a Parquet file unpacks to, without holding it."""

import pyarrow.parquet as pq

MAX_UNPACKED_BYTES = 2**32

_BATCH_BYTES = 2**26
_FIXED_BYTES = 8  # of a number, or a text's offset


def count_values(parquet: pq.ParquetFile) -> int:
    """The cells, with each item of a list as one."""
    return sum(chunk.num_values for chunks in _columns(parquet) for chunk in chunks)


def unpacks_too_large(parquet: pq.ParquetFile) -> bool:
    """The footer gives the size before compression, but a text that repeats is stored only once."""
    room = MAX_UNPACKED_BYTES
    for number, chunks in enumerate(_columns(parquet)):
        column = parquet.schema.column(number)
        stored = [chunk.total_uncompressed_size for chunk in chunks]
        counts = [chunk.num_values for chunk in chunks]
        room -= max(sum(stored), sum(counts) * max(column.length, _FIXED_BYTES))
        if room < 0:
            return True
        bound = sum(size * count for size, count in zip(stored, counts, strict=True))
        if column.physical_type == "BYTE_ARRAY" and bound > _BATCH_BYTES:
            rows = max(64, _BATCH_BYTES // max(stored))
            for batch in parquet.iter_batches(rows, columns=[column.path], use_threads=False):
                if (room := room - batch.nbytes) < 0:
                    return True
    return False


def _columns(parquet: pq.ParquetFile) -> list[list[pq.ColumnChunkMetaData]]:
    groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
    return [[group.column(n) for group in groups] for n in range(parquet.metadata.num_columns)]

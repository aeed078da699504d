"""Parquet files as motionbeam writes and reads them."""

import contextlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from motionbeam.schemas.locations import open_file
from motionbeam.schemas.storage_errors import retried
from motionbeam.store import files


def _new_writer(sink: str | pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    """Float lists are split into byte planes, so that LZ4 removes the zeros left by rounding."""
    lists = [field.name for field in schema if pa.types.is_list(field.type)]
    scalars = [name for name in schema.names if name not in lists]
    return pq.ParquetWriter(
        sink,
        schema,
        compression="lz4",
        use_dictionary=[name for name in scalars if schema.field(name).type == pa.string()],
        use_byte_stream_split=[f"{name}.list.element" for name in lists],
        write_statistics=scalars,
        write_batch_size=16384,
    )


@contextlib.contextmanager
def writing(url: str, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """A writer whose file appears at `url` only when it is complete."""
    with files.write_atomically(url) as path, _new_writer(path, schema) as writer:
        yield writer


def write_table(url: str, table: pa.Table) -> None:
    with writing(url, table.schema) as writer:
        writer.write_table(table)


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with _new_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@contextlib.contextmanager
def reading(url: str) -> Iterator[pq.ParquetFile]:
    with open_file(url) as file:
        yield pq.ParquetFile(file, pre_buffer=False)


def read_table(url: str, columns: Sequence[str] | None = None) -> pa.Table:
    def read() -> pa.Table:
        with reading(url) as file:
            return file.read(columns, use_threads=False)

    return retried(read)


def read_row_groups(urls: Sequence[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    """The non-empty row groups of some files, one at a time."""
    for url in urls:
        with reading(url) as file:
            for group in range(file.num_row_groups):
                if file.metadata.row_group(group).num_rows:
                    yield file.read_row_group(group, columns, use_threads=False)


def read_metadata(url: str) -> pq.FileMetaData:
    def read() -> pq.FileMetaData:
        with reading(url) as file:
            return file.metadata

    return retried(read)


def read_video_id(url: str) -> str | None:
    """That of a file's first row, if it has any."""
    return next((rows[0][0].as_py() for rows in read_row_groups([url], ["video_id"])), None)

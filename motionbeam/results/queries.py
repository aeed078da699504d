"""SQL on a run's tables, through DuckDB."""

import contextlib
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from motionbeam.inputs.user_tables import FORMULA
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import TABLES
from motionbeam.store import files
from motionbeam.store.datasets import open_dataset, video_ids_by_key
from motionbeam.store.outputs import require_free
from motionbeam.store.run_folder import RunFolder

BATCH_ROWS = 4096
_TEXT_IN_CSV = ("varchar", "enum", "interval", "list", "array", "struct", "map")  # DuckDB's types
_MARKING = f"^({FORMULA})", r"'\1"  # a pattern and its replacement


def query(run: Location, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
    """The result of a query in which each table is a view. `parameters` fill its `?` marks."""
    with running_query(run, sql, parameters) as result:
        return _batches(result).read_all()


def write_query(run: Location, sql: str, out: Location, overwrite: bool = False) -> int:
    """Stream a query's result to a .csv or .parquet file, and return its number of rows."""
    with explaining_storage_errors():
        url = files.absolute(os.fspath(out))
        if (suffix := posixpath.splitext(url)[1].lower()) not in (".csv", ".parquet"):
            raise UsageError(f"{out} must end in .csv or .parquet")
        require_free(url, overwrite)
    with running_query(run, sql) as result, files.write_atomically(url) as path:
        batches = _batches(_for_spreadsheets(result) if suffix == ".csv" else result)
        opener = pyarrow.csv.CSVWriter if suffix == ".csv" else pq.ParquetWriter
        count = 0
        with opener(path, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                count += len(batch)
    return count


@contextlib.contextmanager
def running_query(
    run: Location, sql: str, parameters: Sequence[Any] = ()
) -> Iterator[duckdb.DuckDBPyRelation]:
    """The query, which runs as it is read."""
    folder = RunFolder(run)
    folder.require()
    with explaining_storage_errors(), tempfile.TemporaryDirectory() as spill:
        try:
            with duckdb.connect(config={"temp_directory": spill}) as connection:
                connection.execute("SET python_enable_replacements = false")
                owners = video_ids_by_key(folder)
                for name in TABLES:
                    connection.register(name, open_dataset(folder, name, owners))
                result = connection.sql(sql, params=list(parameters) or None)
                if result is None:
                    raise UsageError("the SQL gives no rows; end it with a SELECT")
                yield result
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise MotionbeamError(str(error)) from None
        except duckdb.CatalogException as error:
            raise UsageError(f"{error}\nThe tables are {', '.join(TABLES)}.") from None
        except duckdb.Error as error:
            raise UsageError(str(error)) from None
        except pa.ArrowNotImplementedError as error:
            raise UsageError(f"{error}; cast that column, as with ::VARCHAR") from None


def _batches(result: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    return result.to_arrow_reader(BATCH_ROWS)


def _for_spreadsheets(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Lists become text, and an apostrophe goes before text that a spreadsheet would run.

    Column names are such text too, since PIVOT makes them of labels.
    """
    columns = []
    for number, (name, kind) in enumerate(zip(result.columns, result.types, strict=True), 1):
        column = duckdb.SQLExpression(f"#{number}")
        if kind.id in _TEXT_IN_CSV:
            marking = map(duckdb.ConstantExpression, _MARKING)
            column = duckdb.FunctionExpression("regexp_replace", column.cast("VARCHAR"), *marking)
        columns.append(column.alias(re.sub(*_MARKING, name)))
    return result.project(*columns)

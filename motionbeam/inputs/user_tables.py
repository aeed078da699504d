"""Read a CSV or Parquet table as people and spreadsheets save it."""

import glob
import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from motionbeam.inputs import files
from motionbeam.inputs.names import composed
from motionbeam.inputs.parquet_limits import MAX_UNPACKED_BYTES, count_values, unpacks_too_large
from motionbeam.schemas.errors import UsageError

if TYPE_CHECKING:
    import duckdb

PARQUET_EXTENSIONS = (".parquet", ".pq")
TABLE_EXTENSIONS = (".csv", ".tsv", *PARQUET_EXTENSIONS)

MAX_ROWS = 20_000_000
MAX_CELLS = 400_000_000
MAX_COLUMNS = 1000
MAX_LINES_ABOVE_HEADER = 50

# Text that a spreadsheet would run, after any apostrophes. In CSV, one more marks it as text.
FORMULA = r"'*[-=+@\t\r]"

_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
# 1:02, 00:01:02.5, and the latter as pandas writes a duration.
_CLOCK = r"^(?:0 days )?(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?)$"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}%s\d{3}$"
# How R, pandas, spreadsheets and databases write a missing number. In text they are just text.
_MISSING_NUMBERS = ("na", "n/a", "#n/a", "nan", "null", "none")
_NO_EXTENSIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_CSV_AS_TEXT = """header = false, all_varchar = true, quote = '"', escape = '"', comment = ''"""


@dataclass(frozen=True)
class UserTable:
    """A table's non-blank rows. Column names are in lower case, with `_` for spaces."""

    uri: str
    cells: pa.Table
    places: NDArray[np.int64]  # each row's line in a CSV file or row in a Parquet file, from 1
    place_name: str = "row"
    uses_semicolons: bool = False  # spreadsheets do where the comma is the decimal mark
    preamble: str = ""  # the lines above a CSV file's header
    header: Sequence[str] = ()  # the columns' names as they were written

    @property
    def header_place(self) -> int:
        return self.preamble.count("\n") + (self.place_name == "line")

    def heading(self, name: str) -> str:
        return next((one.strip() for one in self.header if column_name(one) == name), name)

    def with_columns(self, names: Sequence[str]) -> "UserTable":
        return replace(self, cells=self.cells.select(names))

    def place(self, row: int) -> str:
        return f"{self.place_name} {self.places[row]}"

    def where(self, row: int) -> str:
        return f"{self.uri}, {self.place(row)}"

    def text(self, name: str) -> pa.Array:
        """A column as trimmed text. Blank cells, and all those of an absent column, are null."""
        if name not in self.cells.column_names:
            return pa.nulls(len(self.cells), pa.string())
        try:
            column = self.cells[name].cast(pa.string()).combine_chunks()
        except pa.ArrowException:  # lists, structs and bytes
            values = self.cells[name].to_pylist()
            column = pa.array([None if v is None else str(v) for v in values], pa.string())
        column = pc.utf8_trim_whitespace(column)
        return pc.if_else(pc.equal(column, ""), None, column)

    def labels(self) -> pa.Array:
        """The `label` column as text, with one spelling of accents."""
        if "label" in self.cells.column_names and pa.types.is_nested(self.cells["label"].type):
            raise UsageError(f"{self.uri} has lists in its label column; give each row one label")
        labels = self.text("label").dictionary_encode()
        names = [composed(name) for name in labels.dictionary.to_pylist()]
        return pa.array(names, pa.string()).take(labels.indices)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, with NaN for blank cells."""
        if name not in self.cells.column_names:
            return np.full(len(self.cells), np.nan)
        column = self.cells[name]
        if not self.is_numeric(name):
            column = self.text(name)
            is_missing = pc.is_in(pc.utf8_lower(column), pa.array(_MISSING_NUMBERS))
            column = pc.replace_substring(pc.if_else(is_missing, None, column), "−", "-")
            is_given = np.asarray(column.is_valid())
            self.refuse(is_given & ~_matches(column, _NUMBER), name, "is not a plain number")
            self._check_commas(name, column)
            self._check_points(name, column)
            column = pc.replace_substring(column, ",", ".")
        return np.asarray(column.cast(pa.float64(), safe=False))

    def whole_numbers(self, name: str) -> NDArray[np.float64]:
        """A column of whole numbers from 0 that fit 32 bits, with NaN for blank cells."""
        values = self.numbers(name)
        self._refuse_thousands(name)
        is_bad = (values < 0) | (values >= 2**31) | (np.floor(values) < values)
        self.refuse(is_bad, name, f"is not a whole number from 0 to {2**31 - 1}")
        return values

    def seconds(self, name: str, per_second: float = 1) -> NDArray[np.float64]:
        """A column of times, with NaN for blank cells.

        Clock times and Parquet's own types carry their unit. Plain numbers are `per_second`.
        """
        if self.is_duration(name):
            counts = self.cells[name].cast(pa.int64()).cast(pa.float64(), safe=False)
            return np.asarray(counts) / _PER_SECOND[self.cells[name].type.unit]
        is_clock = self.matches(name, ":")
        clocks, plain = self.rows(is_clock), self.rows(~is_clock)
        parts = pc.extract_regex(pc.replace_substring(clocks.text(name), ",", "."), _CLOCK)
        problem = "is not a time; write seconds, or a clock time such as 1:02 or 00:01:02.5"
        clocks.refuse(parts.is_null(), name, problem)
        hours, minutes, seconds = (
            np.asarray(pc.utf8_lpad(part, 1, "0").cast(pa.float64())) for part in parts.flatten()
        )
        clocks.refuse((hours > 0) & (minutes >= 60), name, problem)
        if per_second > 1:
            plain._refuse_thousands(name)
        times = np.empty(len(is_clock))
        times[is_clock] = 3600 * hours + 60 * minutes + seconds
        times[~is_clock] = plain.numbers(name) / per_second
        return times

    def rows(self, is_wanted: NDArray[np.bool_]) -> "UserTable":
        cells = self.cells if is_wanted.all() else self.cells.filter(pa.array(is_wanted))
        return replace(self, cells=cells, places=self.places[is_wanted])

    def matches(self, name: str, pattern: str) -> NDArray[np.bool_]:
        """Whether a regular expression is found in each cell's text."""
        return _matches(self.text(name), pattern)

    def is_given(self, name: str) -> NDArray[np.bool_]:
        """Whether each cell is neither blank nor a missing number. #N/A is a failed formula."""
        missing = "|".join(word for word in _MISSING_NUMBERS if not word.startswith("#"))
        return self.matches(name, "(?s).") & ~self.matches(name, f"(?i)^({missing})$")

    def holds_numbers(self, name: str) -> NDArray[np.bool_]:
        return self.matches(name, _NUMBER)

    def holds_clock_times(self, name: str) -> NDArray[np.bool_]:
        """Whether each cell is a time that carries its unit."""
        return self.matches(name, "." if self.is_duration(name) else _CLOCK)

    def refuse_failed_formulas(self, name: str) -> None:
        """For a column in which a blank has a meaning, that a lost value must not take."""
        problem = "is a spreadsheet's error; put in the value, or clear the cell"
        self.refuse(self.matches(name, "^#"), name, problem)

    def refuse(self, is_bad: ArrayLike, name: str, problem: str) -> None:
        """Raise UsageError about column `name` in the first row where `is_bad`, if any."""
        for row in np.flatnonzero(is_bad)[:1]:
            value = self.text(name)[int(row)].as_py()
            quoted = "" if value is None else f" '{value[:200]}'"
            raise UsageError(f"{self.where(row)}: {name}{quoted} {problem}")

    def is_numeric(self, name: str) -> bool:
        if name not in self.cells.column_names:
            return True
        kind = self.cells[name].type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))

    def is_duration(self, name: str) -> bool:
        return name in self.cells.column_names and pa.types.is_duration(self.cells[name].type)

    def _refuse_thousands(self, name: str) -> None:
        if not self.is_numeric(name):
            is_grouped = self.matches(name, _THOUSANDS % "[.,]")
            self.refuse(is_grouped, name, "is ambiguous; write it with digits only")

    def _check_commas(self, name: str, column: pa.Array) -> None:
        has_comma = _matches(column, ",")
        if not has_comma.any():
            return
        may_be_thousands = (_matches(column, _THOUSANDS % ",") == has_comma).all()
        if _matches(column, r"\.").any() or (may_be_thousands and not self.uses_semicolons):
            problem = "is ambiguous; use one decimal mark and no thousands separators"
            self.refuse(has_comma, name, problem)

    def _check_points(self, name: str, column: pa.Array) -> None:
        """Among whole numbers, a spreadsheet that uses semicolons means 1200 by 1.200."""
        if self.uses_semicolons and _matches(column, r"^\d{2,3}$").any():
            has_point = _matches(column, r"\.")
            if (_matches(column, r"^[1-9]\.\d{3}$") == has_point).all():
                self.refuse(has_point, name, "is ambiguous; write it with no thousands separator")


def read_user_table(uri: str, required: Sequence[str]) -> UserTable:
    """Read a Parquet file, or a CSV file with every cell as text, that has these columns.

    Each is a regular expression, which may give a column's other names after its usual one.
    """
    if files.extension(uri) not in PARQUET_EXTENSIONS:
        return _read_csv(uri, required)
    try:
        parquet = pq.ParquetFile(pa.BufferReader(files.read_bytes(uri)))
        _check_size(uri, parquet.metadata.num_rows, parquet.metadata.num_columns)
        names = _column_names(uri, parquet.schema_arrow.names)
        if _missing(required, names):
            _refuse_header(uri, required, names)
        if count_values(parquet) > MAX_CELLS or unpacks_too_large(parquet):
            raise UsageError(
                f"{uri} unpacks to over the limit of {MAX_CELLS:,} values or "
                f"{MAX_UNPACKED_BYTES >> 30} GiB; drop the columns that are not needed"
            )
        cells = parquet.read()
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{uri} is not a readable Parquet file: {error}") from None
    cells = cells.rename_columns(names).replace_schema_metadata(cells.schema.metadata)
    return UserTable(uri, cells, np.arange(1, len(cells) + 1), header=parquet.schema_arrow.names)


def _read_csv(uri: str, required: Sequence[str]) -> UserTable:
    import duckdb  # absent from GPU images, which read only Parquet

    # DuckDB drops empty lines but keeps a line with a space, so rows keep their line numbers.
    text = re.sub(r"(?m)^\n", " \n", files.read_text(uri, MAX_ROWS) + "\n\n")
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_NO_EXTENSIONS) as database:
        # DuckDB reads a copy, since it would take the user's name for a glob or a URL.
        copy = Path(folder, "table.csv")
        header_line, delimiter, header = _find_header(database, copy, uri, text, required)
        names = _column_names(uri, header)
        _check_size(uri, text.count("\n"), len(names))
        copy.write_bytes(text.split("\n", header_line - 1)[-1].encode())
        columns = {f"c{index}": "VARCHAR" for index in range(len(names))}
        try:
            rows = database.sql(
                f"FROM read_csv(?, delim = ?, columns = ?, {_CSV_AS_TEXT}, auto_detect = false, "
                "null_padding = true, parallel = false, store_rejects = true, rejects_limit = 1, "
                "nullstr = chr(10))",  # so a blank cell is empty, and only an absent one is null
                params=[glob.escape(str(copy)), delimiter, columns],
            )
            cells = rows.to_arrow_table().slice(1)
            rejected = database.execute("SELECT line, error_message FROM reject_errors").fetchone()
        except duckdb.Error as error:
            raise UsageError(f"{uri} is not readable CSV: {str(error).splitlines()[0]}") from None
    if rejected:
        raise UsageError(
            f"{uri}, line {header_line - 1 + rejected[0]}: {rejected[1].strip().rstrip('.')}. "
            f"A cell that holds {delimiter!r} or a quote needs double quotes around it"
        )
    line_counts = np.ones(len(cells), np.int64)  # a quoted cell may span lines
    is_filled = np.zeros(len(cells), bool)
    for column in cells.columns:
        line_counts += np.asarray(pc.count_substring(column, "\n").fill_null(0))
        is_filled |= _matches(column, r"[^\s\p{Z}]")
    # DuckDB stops without a word at a quote that runs to the end of the file.
    if (last_line := header_line + line_counts.sum()) < text.count("\n"):
        raise UsageError(f"{uri}, line {last_line} or the next: a double quote is never closed")
    lines = header_line + 1 + np.cumsum(line_counts) - line_counts
    cells = pa.table([_unmarked(column) for column in cells.columns], names).filter(is_filled)
    preamble = "".join(f"{line}\n" for line in text.split("\n", header_line - 1)[:-1])
    return UserTable(uri, cells, lines[is_filled], "line", delimiter == ";", preamble, header)


def _find_header(
    database: "duckdb.DuckDBPyConnection",
    scratch: Path,
    uri: str,
    text: str,
    required: Sequence[str],
) -> tuple[int, str, list[str]]:
    """The line number, delimiter and cells of the first line that has the required columns.

    DuckDB sniffs that line alone: titles, decimal commas and odd file names would mislead it.
    """
    import duckdb

    nearest: list[str] = []
    for number, line in enumerate(text[: 2**20].split("\n")[: MAX_LINES_ABOVE_HEADER + 1], 1):
        if not line.strip() or (
            nearest and not any(re.search(name, column_name(line)) for name in required)
        ):
            continue
        _check_size(uri, 1, len(re.findall(r"[,;|\t]", line)))
        scratch.write_bytes(f"{line}\n".encode())
        path = [glob.escape(str(scratch))]
        try:
            sniffed = database.execute(f"SELECT Delimiter FROM sniff_csv(?, {_CSV_AS_TEXT})", path)
            [(delimiter,)] = sniffed.fetchall()
            [cells] = database.execute(f"FROM read_csv(?, {_CSV_AS_TEXT})", path).fetchall()
        except (duckdb.Error, ValueError):  # a title need not be valid CSV
            continue
        header = _unmarked(pa.array(cell or "" for cell in cells)).tolist()
        names = list(map(column_name, header))
        if not _missing(required, names):
            return number, delimiter, header
        nearest = min(nearest or names, names, key=lambda found: len(_missing(required, found)))
    _refuse_header(uri, required, nearest)


def _column_names(uri: str, header: Collection[str]) -> list[str]:
    names = [column_name(name) or f"column_{number}" for number, name in enumerate(header, 1)]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{uri} has two columns named '{name}'; remove or rename one")
    return names


def column_name(name: str) -> str:
    """A header cell as UserTable spells it."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _unmarked(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1")


def _matches(column: pa.Array | pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(column, pattern).fill_null(False), bool)


def _check_size(uri: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise UsageError(
            f"{uri} is too large: the limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells"
        )


def _missing(required: Sequence[str], found: Sequence[str]) -> list[str]:
    """The usual names of the columns that are not found."""
    absent = (one for one in required if not any(re.fullmatch(one, name) for name in found))
    return [pattern.partition("|")[0] for pattern in absent]


def _refuse_header(uri: str, required: Sequence[str], found: Sequence[str]) -> NoReturn:
    missing, required = _missing(required, found), _missing(required, ())
    raise UsageError(
        f"{uri} has no column named {', '.join(missing)}; its header must name "
        f"{', '.join(required)}, but has {', '.join(found)[:200] or 'nothing'}"
    )

import csv
import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionbeam.inputs import user_tables
from motionbeam.inputs.user_tables import read_user_table
from motionbeam.schemas.errors import UsageError


@pytest.fixture
def read(write):
    return lambda text: read_user_table(write("table.csv", text), ["path"])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("path,label,x_1\na,007,1.5\nb,NA,-2", [2, 3]),
        ("\ufeffpath;label;x_1\r\na;007;1,5\r\nb;NA;-2\r\n", [2, 3]),
        (" Path \tLABEL\tX 1\r a \t007\t1.5\r\rb\tNA\t−2\r", [2, 4]),
        ('Each path, 2020\n,,\n\npath,label,x_1,,\na,007,"1,5",,\n,,\nb,NA,-2\n', [5, 7]),
        ('sep=;\npath;label;x_1;note\na;007;1,500;"two\nlines"\nb;NA;-2\n', [3, 5]),
    ],
)
def test_saved_forms_give_one_table(read, text, lines):
    table = read(text)
    assert table.text("path").to_pylist() == ["a", "b"]
    assert table.labels().to_pylist() == ["007", "NA"]
    assert table.numbers("x_1").tolist() == [1.5, -2]
    assert table.places.tolist() == lines


@pytest.mark.parametrize("seed", range(12))
def test_whatever_csv_writes_is_read_back(read, seed):
    rng = random.Random(seed)
    header = ["path", "label", "group"][: 1 + seed % 3]
    rows = [
        ["".join(rng.choices("aé0#=-,;|'\"\\ \t", k=6)).strip() or "x" for _ in header]
        for _ in range(30)
    ]
    text = io.StringIO()
    delimiter = rng.choice(",;\t|") if len(header) > 1 else ","
    marked = [["'" * (c.lstrip("'")[:1] in ("=", "-", "\t")) + c for c in row] for row in rows]
    csv.writer(text, delimiter=delimiter).writerows([header, *marked])
    assert [list(row.values()) for row in read(text.getvalue()).cells.to_pylist()] == rows


def test_file_name_is_not_a_glob_or_sql(write):
    write("t1'.csv", "path\nwrong")
    table = read_user_table(write("t[1]'.csv", "path\nright"), ["path"])
    assert table.text("path").to_pylist() == ["right"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named path"),
        ("file,label\na,b", "no column named path.*has file, label"),
        ("path,Path\na,b", "two columns named 'path'"),
        ("title\npath,label\n\na,b,c\n", "line 4: .*double quotes"),
        ('path,label\na,b\nc,"d\ne,f\n', "line 3 or the next: .* never closed"),
        ('path,label\na,b\n"c,d\ne,f\n', "line 2 or the next: .* never closed"),
        ('path,label\na,"b', "line 2 or the next: .* never closed"),
        ("path\ncafé".encode("cp1252"), "line 2: not UTF-8"),
        ("path\na".encode("utf-16-le"), "line 1: .*UTF-8"),
        ("path" + ",x" * 2000, "too large"),
    ],
)
def test_bad_files(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("cells", "method", "message"),
    [
        (["1", "ten"], "numbers", "line 3: n 'ten' is not a plain number"),
        (["999", '"1,200"'], "numbers", "line 3: n '1,200' is ambiguous"),
        (["1.200", '"3,5"'], "numbers", "line 3: n '3,5' is ambiguous"),
        (["1.000"], "whole_numbers", "line 2: n '1.000' is ambiguous"),
        (["1.5"], "whole_numbers", "not a whole number"),
        (["-1"], "whole_numbers", "not a whole number"),
        (["3000000000"], "whole_numbers", "not a whole number"),
    ],
)
def test_bad_numbers(read, cells, method, message):
    table = read("path,n\n" + "".join(f"a,{cell}\n" for cell in cells))
    with pytest.raises(UsageError, match=message):
        getattr(table, method)("n")


def test_a_point_beside_semicolons_may_group_thousands(read):
    assert read("path;n\na;1.200\nb;30.5\nc;40").numbers("n").tolist() == [1.2, 30.5, 40]
    with pytest.raises(UsageError, match=r"line 2: n '1.200' is ambiguous"):
        read("path;n\na;1.200\nb;950").numbers("n")


def test_missing_numbers_are_nan(read):
    table = read("path,n\na,\nb,NA\nc,12.0\nd,+1e2")
    np.testing.assert_array_equal(table.whole_numbers("n"), [np.nan, np.nan, 12, 100])


def test_parquet_is_checked_before_it_is_read(write, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="not a readable Parquet file"):
        read_user_table(write("bad.parquet", "path\na"), ["path"])
    pq.write_table(pa.table({"path": ["a"] * 11}), tmp_path / "big.parquet")
    monkeypatch.setattr(user_tables, "MAX_ROWS", 10)
    with pytest.raises(UsageError, match="too large"):
        read_user_table(str(tmp_path / "big.parquet"), ["path"])

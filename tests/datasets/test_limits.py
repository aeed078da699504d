"""Small files that would unpack without end are refused, in a process with little memory."""

import json
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionbeam.annotations import tube_lists
from motionbeam.annotations.cvat import tasks as cvat_xml
from motionbeam.annotations.reading import read_tubes
from motionbeam.inputs import pickle_limits
from motionbeam.schemas.errors import UsageError
from tests.annotations import cvat_samples as cvat

READ_EACH = """
import json, resource, sys
import scipy.io
from motionbeam.cli.configuration import read_changes
from motionbeam.annotations.reading import read_tubes
from motionbeam.schemas.errors import UsageError

mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30,) * 2)
for path in sys.argv[1:]:
    try:
        read_changes([path], []) if path.endswith(".yaml") else read_tubes(path)
    except UsageError as error:
        print(json.dumps([path, str(error)]))
"""
MAT_HEADER = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"


def mat_cell(inside_bytes, count=1):
    """The start of a cell array named annot."""
    start = struct.pack("<10I", 6, 8, 1, 0, 5, 8, count, 1, 1, 5) + b"annot\0\0\0"
    return struct.pack("<II", 14, len(start) + inside_bytes) + start


def mat_of_zeros(mebibytes):
    packer = zlib.compressobj()
    start = packer.compress(mat_cell(mebibytes << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    packed = start + (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes
    return MAT_HEADER + struct.pack("<II", 15, len(packed)) + packed


def doubling_pickle():
    value = [0]
    for _ in range(60):
        value = [value, value]
    return pickle.dumps(value)


def write_huge_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("annotations.xml", "<annotations/>")
        archive.filelist[0].file_size = 2**31
    return path


def write_repeating_parquet(path):
    text = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 2**18])
    others = dict.fromkeys(["tube_id", "label", "frame", "x1", "y1", "x2", "y2"], text.indices)
    table = pa.table({"video_id": text} | others)
    pq.write_table(table, path, store_schema=False, write_statistics=False)
    return path


def write_sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS and /proc")
def test_each_is_refused_under_a_memory_cap(write):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    laughs = f'<!DOCTYPE annotations [<!ENTITY e0 "ha">{entities}]><annotations>&e12;</annotations>'
    nested_cells = b"".join(mat_cell(56 * depth) for depth in reversed(range(50_000)))
    expected = {
        write("entities.xml", laughs): "DOCTYPE",
        write("deep.xml", "<annotations>" + "<a>" * 10**6): "limit of 32 deep",
        write("tag.xml", '<annotations a="' + "x" * 2**25): "limit of 16 MiB",
        write_huge_zip(write("huge.zip")): "limit of 1024 MiB of XML",
        write("deep.pkl", b"\x80\x02})" + b"\x85" * 10**6 + b"Ns."): "limit of 100 deep",
        write("doubling.pkl", doubling_pickle()): "repeated values pass the limit",
        write("cycle.pkl", b"\x80\x02]q\x00h\x00a."): "contains itself",
        write("zeros.mat", mat_of_zeros(3000)): "unpacks to over the limit of 256 MiB",
        write("deep.mat", MAT_HEADER + nested_cells): "nested 100 deep",
        write("claim.mat", MAT_HEADER + mat_cell(0, 2**31 - 1)): "has only 48 bytes",
        write_repeating_parquet(write("repeating.parquet")): "4 GiB",
        write("deep.yaml", "seed: " + "[" * 10**5): "limit of 20 deep",
        write("aliases.yaml", "a: &a [1]\nb: [*a, *a]"): "line 2: not valid YAML: aliases",
    }
    for extension in ("csv", "parquet", "xml", "pkl", "mat", "yaml"):
        expected[write_sparse(write(f"large.{extension}"), 2**32)] = "is over the limit"
    command = [sys.executable, "-c", READ_EACH, *expected]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    messages = dict(map(json.loads, lines))
    assert {path: messages[path] for path in expected if expected[path] not in messages[path]} == {}


@pytest.mark.parametrize(
    ("module", "limit", "name", "content"),
    [
        (tube_lists, "MAX_TUBES", "a.xml", cvat.document(*[cvat.track(0, 1)] * 3)),
        (tube_lists, "MAX_ROWS", "a.xml", cvat.document(cvat.track(0, 1, 2))),
        (cvat_xml, "MAX_TASKS", "a.xml", cvat.document(project=[cvat.task()] * 3)),
        (pickle_limits, "MAX_INSTRUCTIONS", "a.pkl", pickle.dumps([1, 2, 3])),
    ],
    ids=["tubes", "boxes", "tasks", "values"],
)
def test_counts_are_limited(write, monkeypatch, module, limit, name, content):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(UsageError, match="the limit of"):
        read_tubes(write(name, content))

"""Load a MATLAB file, having checked that it stays small when unpacked.

SciPy's reader unpacks without bound, allocates for any shape that a file claims, and recurses in C.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from motionbeam.inputs import files
from motionbeam.schemas.errors import UsageError

MAX_MAT_BYTES = 2**26
MAX_UNPACKED_BYTES = 2**28
MAX_ARRAYS = 2_000_000
MAX_DEPTH = 100

_ARRAY, _PACKED = 14, 15  # types of data element, in MathWorks' "MAT-File Format"
_SPARSE = 5  # a class of array


def load_mat(uri: str, variable: str) -> dict[str, Any]:
    """The variable by its name, if the file has it, with dimensions of length 1 dropped."""
    import scipy.io  # slow to import

    data = files.read_bytes(uri, MAX_MAT_BYTES)
    try:
        if not (order := {b"\0\1IM": "<", b"\1\0MI": ">"}.get(data[124:128])):
            raise ValueError("its header is of another kind")
        for count, depth in enumerate(_array_depths(uri, data, order), 1):
            if count > MAX_ARRAYS or depth > MAX_DEPTH:
                raise UsageError(
                    f"{uri} is over the limit of {MAX_ARRAYS:,} arrays, nested {MAX_DEPTH} deep"
                )
        return scipy.io.loadmat(io.BytesIO(data), variable_names=[variable], squeeze_me=True)
    except UsageError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        raise UsageError(
            f"{uri} is not a MATLAB file of version 5 to 7: {error}; save it with -v7"
        ) from None


def _array_depths(uri: str, data: bytes, order: str) -> Iterator[int]:
    """How deep each array of each variable lies."""
    position, room = 128, MAX_UNPACKED_BYTES
    while position < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, position)
        variable = data[position : (position := position + 8 + size)]
        if kind == _PACKED:
            variable = zlib.decompressobj().decompress(variable[8:], room + 1)
        if (room := room - len(variable)) < 0:
            raise UsageError(f"{uri} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        yield from _depths_within(variable, order)


def _depths_within(variable: bytes, order: str) -> Iterator[int]:
    position, ends = 0, [len(variable)]
    while ends:
        if position >= ends[-1]:
            ends.pop()
            continue
        kind, size = struct.unpack_from(f"{order}II", variable, position)
        position += 8
        if kind >> 16:  # up to 4 bytes of data share their tag's 8
            continue
        if not kind or position + size > ends[-1]:
            raise ValueError("it is damaged or cut short")
        if kind != _ARRAY:
            position += -(-size // 8) * 8
            continue
        yield len(ends)
        ends.append(position + size)
        if size:  # the flags come first, and then the shape
            flags, _, _, shape_bytes = struct.unpack_from(f"{order}4I", variable, position + 8)
            shape = struct.unpack_from(
                f"{order}{min(shape_bytes // 4, 32)}I", variable, position + 24
            )
            if flags & 0xFF < _SPARSE and math.prod(shape) > size:
                raise ValueError(f"an array of shape {shape} has only {size} bytes")

"""Load a pickle of plain values and NumPy arrays without letting it run code.

NumPy's own constructors are not safe to allow: `ndarray` and `dtype` can be made to treat a
file's bytes as object pointers. The stand-ins here build only arrays of numbers or text.
"""

import io
import pickle
import re
from typing import Any

import numpy as np

from motionbeam.inputs import files
from motionbeam.inputs.pickle_limits import check_limits
from motionbeam.schemas.errors import UsageError

PICKLE_EXTENSIONS = (".pkl", ".pickle")
MAX_PICKLE_BYTES = 2**28


def load_pickle(uri: str) -> Any:
    """The file's lists, dicts, numbers, text and arrays; UsageError if it holds anything else."""
    data = files.read_bytes(uri, MAX_PICKLE_BYTES)
    try:
        check_limits(data)
        return _Unpickler(io.BytesIO(data), encoding="latin-1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UsageError(
            f"cannot load {uri} as a pickle of plain data: {error}; "
            "fetch it again, or convert the boxes to CSV"
        ) from None


class _Dtype:
    def __init__(self, code: str) -> None:
        if not re.fullmatch(r"[biufSU]\d{1,4}", code):
            raise pickle.UnpicklingError(f"arrays of type {code!r} are not allowed")
        self.real = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        if self.size:  # filling it again would free memory that a view may still use
            raise pickle.UnpicklingError("an array is filled twice")
        _, shape, dtype, is_fortran, data = state
        super().__setstate__((1, shape, dtype.real, is_fortran, _to_bytes(data)))


def _to_bytes(data: str | bytes) -> bytes:
    # Python 2's bytes arrive as text.
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(_to_bytes(data), dtype.real).reshape(shape, order=order).view(_Array)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Fresh functions, since a pickle can set attributes on whatever it is given.
        allowed = {
            "numpy.ndarray": None,
            "numpy.dtype": lambda code, *_: _Dtype(code),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
            "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(
                data, dtype, (), "C"
            ).item(),
            "numpy.core.numeric._frombuffer": lambda *parts: _from_buffer(*parts),
            "_codecs.encode": lambda text, _: _to_bytes(text),
            "builtins.bytes": lambda: b"",
            "builtins.set": lambda items: set(items),
            # Scripts that gather annotations leave these behind. The factory is never called.
            "collections.OrderedDict": lambda pairs=(): dict(pairs),
            "collections.defaultdict": lambda *_: {},
            "builtins.list": None,
            "builtins.dict": None,
        }
        wanted = f"{module}.{name}".replace("numpy._core", "numpy.core")
        wanted = wanted.replace("__builtin__", "builtins")
        if wanted not in allowed:
            raise pickle.UnpicklingError(f"it calls {module}.{name}, which is not allowed")
        return allowed[wanted]

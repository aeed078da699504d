"""Named arrays in safetensors files, which hold no code."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from motionbeam.schemas.tables import FORMAT_VERSION, FORMAT_VERSION_KEY
from motionbeam.store import files


def arrays_to_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {FORMAT_VERSION_KEY: str(FORMAT_VERSION)}
    return safetensors.numpy.save(contiguous, metadata)


def write_arrays(url: str, arrays: Mapping[str, np.ndarray]) -> None:
    files.write_bytes(url, arrays_to_bytes(arrays))


def read_arrays(url: str) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(files.read_bytes(url))

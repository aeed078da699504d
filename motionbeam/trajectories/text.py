"""Rows of numbers as tab-separated text, byte for byte as C's printf writes them."""

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.simd import Bytes, Floats, Ints

MAX_MAGNITUDE = 1e11  # with seven decimals, this still fits in 64 bits

_TAB, _NEWLINE, _MINUS, _POINT, _ZERO = b"\t\n-.0"
_FOUR_DIGITS = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + _ZERO).astype(np.uint8)


def format_rows(integers: Ints, values: Floats, short_columns: int) -> memoryview:
    """A line for each row, with a tab after every field.

    A line has a non-negative integer as %d, `short_columns` values as %f, and the rest as %.7f.
    """
    largest = max(values.max(initial=0), -values.min(initial=0))
    if not largest < MAX_MAGNITUDE:
        raise ValueError(f"cannot print a value of magnitude {largest}")
    line_bytes = len(f"{2**31}\t\n") + values.shape[1] * len(f"-{largest + 1:.7f}\t")
    text = np.empty(len(values) * line_bytes, np.uint8)
    return text[: _write_rows(integers, values, short_columns, _FOUR_DIGITS, text)].data


@kernel
def _write_rows(
    integers: Ints, values: Floats, short_columns: int, four_digits: Bytes, text: Bytes
) -> int:
    """Fill `text` and return its length. Unsigned indices spare Numba's check for negatives."""
    end = 0
    for row in range(len(values)):
        end = _write_integer(integers[row], text, end)
        text[end] = _TAB
        end += 1
        for column in range(values.shape[1]):
            value, is_short = np.float64(values[row, column]), column < short_columns
            text[np.uint64(end)] = _MINUS
            end += np.signbit(value)
            # 24 bits times 10⁷ is exact in float64, so rint rounds as printf does, ties included.
            units = np.rint(abs(value) * (1e6 if is_short else 1e7))
            units = np.uint64(np.int64(units) * (10 if is_short else 1))
            whole, fraction = units // np.uint64(10**7), units % np.uint64(10**7)
            end = _write_integer(np.int64(whole), text, end)
            high, low = fraction // np.uint64(10_000), fraction % np.uint64(10_000)
            for digit in range(4):
                text[np.uint64(end + digit)] = four_digits[high, digit]
                text[np.uint64(end + 4 + digit)] = four_digits[low, digit]
            text[np.uint64(end)] = _POINT  # over the leading zero of `high`
            end += 8 if is_short else 9
            text[np.uint64(end - 1)] = _TAB
        text[end] = _NEWLINE
        end += 1
    return end


@inline
def _write_integer(number: np.int64, text: Bytes, start: int) -> int:
    """Write a non-negative number at `start`, and return where it ends."""
    if number < 10:
        text[np.uint64(start)] = _ZERO + number
        return start + 1
    end, rest = start, number
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, start - 1, -1):
        text[place] = _ZERO + number % 10
        number //= 10
    return end

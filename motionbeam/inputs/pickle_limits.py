"""Measure what a pickle would build, from its instructions alone.

A few bytes can claim a huge length, nest tuples until hashing them overflows the stack, or repeat
a value that repeats another, so that a walk through the result never ends.
"""

import pickle
import pickletools
from dataclasses import dataclass

MAX_INSTRUCTIONS = 10_000_000
MAX_DEPTH = 100
MAX_REPEATED_BYTES = 2**28

_FILLS = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"}


@dataclass(slots=True)
class _Value:
    size: int  # roughly, in bytes, with every repeat written out
    depth: int = 0
    is_repeated: bool = False


def check_limits(data: bytes) -> None:
    """Raise an exception that says which limit is passed, if any, or that the data is damaged."""
    stacks: list[list[_Value]] = [[]]  # each MARK starts another
    memo: dict[object, _Value] = {}
    repeated_bytes = 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        name = opcode.name
        if count >= MAX_INSTRUCTIONS:
            raise pickle.UnpicklingError(
                f"it is over the limit of {MAX_INSTRUCTIONS:,} instructions"
            )
        if name == "MARK":
            stacks.append([])
        elif name == "MEMOIZE" or name.endswith("PUT"):
            if int(argument or 0) > count + 1:  # the unpickler would allocate up to that index
                raise pickle.UnpicklingError("it is damaged")
            memo[len(memo) if argument is None else argument] = stacks[-1][-1]
        elif name == "DUP" or name.endswith("GET"):
            value = stacks[-1][-1] if name == "DUP" else memo[argument]
            value.is_repeated = True
            stacks[-1].append(value)
            repeated_bytes += value.size
        elif opcode.stack_before:
            _combine(opcode, stacks)
        elif opcode.stack_after:
            length = len(argument) if isinstance(argument, str | bytes | bytearray) else 0
            stacks[-1].append(_Value(8 + length))
        if len(stacks) > MAX_DEPTH or (stacks[-1] and stacks[-1][-1].depth > MAX_DEPTH):
            raise pickle.UnpicklingError(f"it is nested over the limit of {MAX_DEPTH} deep")
        if repeated_bytes > MAX_REPEATED_BYTES:
            raise pickle.UnpicklingError(
                f"its repeated values pass the limit of {MAX_REPEATED_BYTES >> 20} MiB"
            )


def _combine(opcode: pickletools.OpcodeInfo, stacks: list[list[_Value]]) -> None:
    """Replace an instruction's operands by the value that holds them."""
    operands, count = [], len(opcode.stack_before)
    if pickletools.markobject in opcode.stack_before:
        operands, count = stacks.pop(), opcode.stack_before.index(pickletools.markobject)
    operands += [stacks[-1].pop() for _ in range(count)]
    whole = operands.pop() if opcode.name in _FILLS else _Value(8)
    if whole.is_repeated:  # its repeats were counted at its earlier size
        raise pickle.UnpicklingError("a value contains itself")
    for part in operands:
        whole.size += part.size
        whole.depth = max(whole.depth, part.depth + 1)
    if opcode.stack_after:
        stacks[-1].append(whole)

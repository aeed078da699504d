"""Explicit SIMD for Numba kernels, as LLVM's portable vector types.

Numba's auto-vectoriser gives up on stencils and look-ups. Inside a `@kernel`, `load` gives a
vector of LANES neighbouring float32 values that works with the usual operators; scalars are
broadcast, and comparisons give masks. LLVM maps these to whatever the CPU has.

Nothing here checks bounds or wraps negative indices. Use arrays from `planes`, whose margins make
it safe to run past the ends of a row.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
LANES = (
    16 if "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES) else 8
)
MARGIN = 8  # spare columns on each side of a row of `planes`

Vector = Any  # exists only in compiled code
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]


def planes(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros whose last axis is padded, so that rows are aligned and have a MARGIN on both sides.

    A row's left margin is the end of the row before it. There are also 128 zeros before the
    first row and after the last, which may be read.
    """
    *leading, width = shape
    padded = (*leading, -(-width // 16) * 16 + 2 * MARGIN)
    count, slack = math.prod(padded), 128
    memory = np.zeros(count + 3 * slack, dtype)
    start = slack + (-memory.ctypes.data % 64) // memory.itemsize
    return memory[start : start + count].reshape(padded)


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels from `define`, which maps argument types to a code generator."""
    return cast(Callable[..., Any], extending.intrinsic(define))


class _VectorType(types.Type):
    def __init__(self, element: types.Type, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(name=f"{element}x{lanes}")


_F32, _I32, _BIT = ir.FloatType(), ir.IntType(32), ir.IntType(1)
_ELEMENTS: dict[Any, Any] = {types.float32: _F32, types.int32: _I32, types.boolean: _BIT}


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(_ELEMENTS[kind.element], kind.lanes))


def _vector(context: Any, builder: Any, value: Any, given: types.Type, kind: _VectorType) -> Any:
    """`value` itself if it is a vector, or else the scalar in every lane."""
    if given == kind:
        return value
    scalar = context.cast(builder, value, given, kind.element)
    empty = ir.Constant(context.get_value_type(kind), ir.Undefined)
    lane_zero = ir.Constant(ir.VectorType(_I32, kind.lanes), None)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, _I32(0)), empty, lane_zero)


def _call(builder: Any, name: str, result: Any, *arguments: Any, flags: Any = ()) -> Any:
    """Call the LLVM intrinsic `name` for the float vector that is its last argument."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{arguments[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, arguments, fastmath=flags)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _define_binary(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def common(a: types.Type, b: types.Type) -> _VectorType | None:
        vectors = {kind for kind in (a, b) if isinstance(kind, _VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    @type_callable(function)
    def typing(context: Any) -> Any:
        def result(a: types.Type, b: types.Type) -> _VectorType | None:
            kind = common(a, b)
            return _VectorType(types.boolean, kind.lanes) if kind and gives_mask else kind

        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = cast(_VectorType, common(*signature.args))
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_vector(context, builder, *pair, kind) for pair in pairs))

    for scalar in (_VectorType, types.Number, types.Boolean):
        lower_builtin(function, _VectorType, scalar)(lower)
        if scalar is not _VectorType:
            lower_builtin(function, scalar, _VectorType)(lower)


def _define_arithmetic(name: str, on_floats: str | None, on_integers: str | None) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if a.type.element == _F32:
            return getattr(builder, str(on_floats))(a, b, flags=("contract",))
        return getattr(builder, str(on_integers))(a, b)

    _define_binary(getattr(operator, f"__{name}__"), emit)
    _define_binary(getattr(operator, f"__i{name}__"), emit)


def _define_comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.fcmp_ordered if a.type.element == _F32 else builder.icmp_signed
        return compare(symbol, a, b)

    _define_binary(function, emit, gives_mask=True)


def _define_unary(function: Any, name: str) -> None:
    type_callable(function)(lambda context: lambda a: a if isinstance(a, _VectorType) else None)
    lower_builtin(function, _VectorType)(
        lambda context, builder, signature, values: _call(builder, name, values[0].type, *values)
    )


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller of two floats in each lane; `b` where `a` is NaN."""
    raise TypeError("only kernels can call this")


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger of two floats in each lane; `b` where `a` is NaN."""
    raise TypeError("only kernels can call this")


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", None)
_define_arithmetic("and", None, "and_")
_define_arithmetic("xor", None, "xor")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.gt, ">")
_define_binary(minimum, _smaller)
_define_binary(maximum, _larger)
_define_unary(abs, "fabs")
_define_unary(np.sqrt, "sqrt")
_define_unary(np.floor, "floor")
_define_unary(np.rint, "rint")


def _pointer(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """A vector pointer to array[index], which are the first two of `values`."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        index = zip(cgutils.unpack_tuple(builder, values[1]), cast(Any, index_type), strict=True)
    else:
        index = zip([values[1]], [index_type], strict=True)
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    array = context.make_array(array_type)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    return builder.bitcast(pointer, vector.as_pointer())


def _loader(lanes: int) -> Any:
    def load(typing: Any, array: Any, index: Any) -> Any:
        """array[index] and the values after it. Bytes become floats; int32 stays int32."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            loaded = builder.load(_pointer(context, builder, signature, values, lanes), align=1)
            if array.dtype == types.uint8:
                return builder.uitofp(loaded, ir.VectorType(_F32, lanes))
            return loaded

        if array.layout != "C" or array.dtype not in (types.uint8, types.int32, types.float32):
            return None
        element = types.int32 if array.dtype == types.int32 else types.float32
        return _VectorType(element, lanes)(array, index), emit

    return intrinsic(load)


def _splatter(lanes: int) -> Any:
    def splat(typing: Any, scalar: Any) -> Any:
        """One float in every lane."""
        kind = _VectorType(types.float32, lanes)
        return kind(scalar), lambda context, builder, signature, values: _vector(
            context, builder, values[0], scalar, kind
        )

    return intrinsic(splat)


load, load8, load32 = _loader(LANES), _loader(8), _loader(32)
splat, splat8, splat32 = _splatter(LANES), _splatter(8), _splatter(32)


def neighbour_loader(radius: int) -> Any:
    """Makes a `load` of float32 that gives the 2 radius + 1 vectors from x - radius to x + radius.

    They are shuffled out of a few loads, since a load that crosses a cache line costs double.
    `radius` must be less than LANES.
    """

    def load_neighbours(typing: Any, array: Any, index: Any) -> Any:
        kind = types.UniTuple(_VectorType(types.float32, LANES), 2 * radius + 1)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = _pointer(context, builder, signature, values, LANES)
            loads = [builder.load(builder.gep(pointer, [_I32(k)]), align=1) for k in (-1, 0, 1)]
            shifted = []
            for offset in range(-radius, radius + 1):
                first, start = divmod(offset + LANES, LANES)
                lanes = ir.Constant(ir.VectorType(_I32, LANES), list(range(start, start + LANES)))
                shifted.append(builder.shuffle_vector(loads[first], loads[first + 1], lanes))
            return context.make_tuple(builder, kind, shifted)

        return kind(array, index), emit

    return intrinsic(load_neighbours)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from array[index] on. Floats written to bytes must be whole, in 0..255."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[2]
        if array.dtype == types.uint8:
            whole = builder.fptosi(value, ir.VectorType(_I32, vector.lanes))
            value = builder.trunc(whole, ir.VectorType(ir.IntType(8), vector.lanes))
        builder.store(value, _pointer(context, builder, signature, values, vector.lanes), align=1)
        return context.get_dummy_value()

    return types.none(array, index, vector), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """The floats 0, 1, ... LANES - 1."""
    numbers = ir.Constant(ir.VectorType(_F32, LANES), [float(lane) for lane in range(LANES)])
    return _VectorType(types.float32, LANES)(), lambda *_: numbers


@intrinsic
def to_int(typing: Any, vector: Any) -> Any:
    """Floats as int32, rounded towards zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptosi(values[0], ir.VectorType(_I32, vector.lanes))

    return _VectorType(types.int32, vector.lanes)(vector), emit


@intrinsic
def power_of_two(typing: Any, exponents: Any) -> Any:
    """2 ** exponents as floats, for int32 exponents in -126..127."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = values[0].type
        biased = builder.add(values[0], ir.Constant(integers, [127] * exponents.lanes))
        bits = builder.shl(biased, ir.Constant(integers, [23] * exponents.lanes))
        return builder.bitcast(bits, ir.VectorType(_F32, exponents.lanes))

    return _VectorType(types.float32, exponents.lanes)(exponents), emit


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """The floats `a` in the mask's lanes and `b` in the others."""
    kind = _VectorType(types.float32, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = _vector(context, builder, values[1], a, kind)
        return builder.select(values[0], chosen, _vector(context, builder, values[2], b, kind))

    return kind(mask, a, b), emit


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in its lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.int64(types.int64), lambda context, builder, signature, values: builder.cttz(
        values[0], _BIT(1)
    )


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    """One lane's value."""
    return vector.element(
        vector, types.int64
    ), lambda context, builder, signature, values: builder.extract_element(*values)


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of a vector's floats."""
    return types.float32(vector), lambda context, builder, signature, values: _call(
        builder, "vector.reduce.fadd", _F32, _F32(-0.0), values[0], flags=("reassoc",)
    )


@intrinsic
def lane_max(typing: Any, vector: Any) -> Any:
    """The largest of a vector's floats, none of which may be NaN."""
    return types.float32(vector), lambda context, builder, signature, values: _call(
        builder, "vector.reduce.fmax", _F32, values[0], flags=("nnan",)
    )


@intrinsic
def merge(typing: Any, first: Any, second: Any) -> Any:
    """Merge two tuples of vectors, each sorted in every lane, with Batcher's odd-even network.

    LLVM drops the comparisons whose results go unused.
    """
    kind = types.UniTuple(first.dtype, len(first) + len(second))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def network(a: list[Any], b: list[Any]) -> list[Any]:
            if not a or not b:
                return a + b
            if len(a) == len(b) == 1:
                return [_smaller(builder, a[0], b[0]), _larger(builder, a[0], b[0])]
            even, odd = network(a[::2], b[::2]), network(a[1::2], b[1::2])
            merged = even[:1]
            for index in range(len(even)):
                merged += network(odd[index : index + 1], even[index + 1 : index + 2])
            return merged

        runs = (cgutils.unpack_tuple(builder, value) for value in values)
        return context.make_tuple(builder, kind, network(*runs))

    return kind(first, second), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing array[index] into the second-level cache. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte = ir.IntType(8).as_pointer()
        pointer = builder.bitcast(_pointer(context, builder, signature, values, LANES), byte)
        kind = ir.FunctionType(ir.VoidType(), [byte, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(2), _I32(1)])  # a read, of data
        return context.get_dummy_value()

    return types.none(array, index), emit

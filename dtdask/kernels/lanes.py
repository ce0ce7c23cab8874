"""Values that hold 32 numbers at once, for the few kernels that the compiler cannot vectorise well by itself.

Numba widens all arithmetic on small integers to 64 bits, which wastes most of each SIMD register. Lanes keep their
type, and wrap round as NumPy's arrays do. They take the usual operators, with other lanes or with a plain number on
the right. LLVM maps them to the registers that the processor has. No index is checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32

_CACHE_LINE = 64
_INDEX = ir.IntType(32)
_FUSED = ("contract",)  # a product and a sum may be one instruction


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a line of the cache. A load that straddles two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Lanes as they are, or a plain number in every lane."""
    if isinstance(kind, _Lanes):
        return value
    blank = ir.Constant(context.get_value_type(_Lanes(dtype)), None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, dtype), _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INDEX, LANES), None))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(start, context.get_value_type(_Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The lanes of a contiguous array that start so many elements from its beginning."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return _Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.none(array, types.intp, _Lanes(array.dtype)), generate


@intrinsic
def cast(typing: Any, lanes: Any, number_class: Any) -> Any:
    """The lanes as another type of integer, or of float. Truth values become 0 and 1."""
    old, new = lanes.dtype, number_class.instance_type
    is_wider = getattr(old, "bitwidth", 1) < new.bitwidth
    if isinstance(new, types.Float):
        instruction = "fpext" if is_wider else "fptrunc"
    else:
        instruction = ("sext" if getattr(old, "signed", False) else "zext") if is_wider else "trunc"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = context.get_value_type(signature.return_type)
        return values[0] if values[0].type == wanted else getattr(builder, instruction)(values[0], wanted)

    return _Lanes(new)(lanes, number_class), generate


@intrinsic
def where(typing: Any, condition: Any, lanes: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(*values[:2], _as_lanes(context, builder, values[2], otherwise, lanes.dtype))

    return lanes(condition, lanes, otherwise), generate


@intrinsic
def every(typing: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("==", builder.bitcast(values[0], bits), bits(-1))

    return types.boolean(condition), generate


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of lanes of floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, count = values[0], LANES
        while count := count // 2:
            places = (ir.Constant(ir.VectorType(_INDEX, count), [*range(at, at + count)]) for at in (0, count))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in places))
        return builder.extract_element(sums, _INDEX(0))

    return lanes.dtype(lanes), generate


def _define(operation: Callable[..., Any], emit: Callable[..., Any], gives_truth: bool = False) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, left.dtype, values[0], _as_lanes(context, builder, values[1], right, left.dtype))

        return (_Lanes(types.boolean) if gives_truth else left)(left, right), generate

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        if isinstance(left, _Lanes) and (left == right or isinstance(right, types.Number)):
            return lambda left, right: apply(left, right)


def _arithmetic(of_integers: str, of_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, of_floats)(left, right, flags=_FUSED)
        return getattr(builder, "lshr" if of_integers == "ashr" and not dtype.signed else of_integers)(left, right)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(sign, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, left, right)

    return emit


_define(operator.add, _arithmetic("add", "fadd"))
_define(operator.sub, _arithmetic("sub", "fsub"))
_define(operator.mul, _arithmetic("mul", "fmul"))
_define(operator.truediv, _arithmetic("", "fdiv"))
_define(operator.or_, _arithmetic("or_"))
_define(operator.xor, _arithmetic("xor"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.rshift, _arithmetic("ashr"))
_define(operator.ge, _comparison(">="), gives_truth=True)
_define(operator.eq, _comparison("=="), gives_truth=True)

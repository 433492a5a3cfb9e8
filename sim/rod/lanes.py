"""Eight numbers in one processor register, as a Numba type.

Kernels use lanes with the ordinary operators, and scalars mix in freely, so one formula tests eight boxes or eight
triangles at once. A comparison gives a mask. LLVM splits the register where the processor's are narrower.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8

intrinsic: Any = extending.intrinsic  # its annotations cannot say that callers leave out the first argument

_INDEX = ir.IntType(32)


class _Register(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.element = element


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, register: _Register) -> None:
        super().__init__(manager, register, ir.VectorType(register.element, WIDTH))


_LANES = _Register("Lanes", ir.DoubleType())
_MASK = _Register("LaneMask", ir.IntType(1))
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _binary(function: Callable[..., Any], result: _Register, emit: Callable[[Any, Any, Any], Any]) -> None:
    operands = {(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)}
    type_callable(function)(lambda context: lambda a, b: result if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(function, *pair)(lambda _, builder, __, args: emit(builder, *(_spread(builder, x) for x in args)))


def _logical(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: _MASK if a == b == _MASK else None)
    lower_builtin(function, _MASK, _MASK)(lambda _, builder, __, args: emit(builder, *args))


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


_binary(operator.add, _LANES, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_binary(operator.sub, _LANES, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_binary(operator.mul, _LANES, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_binary(operator.truediv, _LANES, lambda builder, a, b: builder.fdiv(a, b))
_binary(operator.lt, _MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_binary(operator.le, _MASK, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
_binary(operator.gt, _MASK, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_logical(operator.and_, lambda builder, a, b: builder.and_(a, b))


@intrinsic
def least(_: Any, a: Any, b: Any) -> Any:
    """The smaller of two values in each lane; ``b`` where either is NaN."""
    return _LANES(a, b), lambda _, builder, __, args: _least(builder, *(_spread(builder, x) for x in args))


@intrinsic
def most(_: Any, a: Any, b: Any) -> Any:
    """The larger of two values in each lane; ``b`` where either is NaN."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        x, y = (_spread(builder, value) for value in args)
        return builder.select(builder.fcmp_ordered(">", x, y), x, y)

    return _LANES(a, b), emit


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(args[0], _spread(builder, args[1]), _spread(builder, args[2]))

    return _LANES(mask, a, b), emit


@intrinsic
def smallest(_: Any, lanes: Any) -> Any:
    """The smallest value of all the lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        value = args[0]
        for distance in (4, 2, 1):
            partners = ir.VectorType(_INDEX, WIDTH)([i ^ distance for i in range(WIDTH)])
            value = _least(builder, value, builder.shuffle_vector(value, value, partners))
        return builder.extract_element(value, _INDEX(0))

    return types.float64(lanes), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with bit i for lane i."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def first_lane(_: Any, chosen: Any) -> Any:
    """The lowest set bit of a non-zero result of `bits`."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    """The value in one lane."""
    return types.float64(lanes, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


def _row(context: Any, builder: Any, array: Any, args: Any) -> Any:
    rows = builder.bitcast(context.make_array(array)(context, builder, args[0]).data, _VECTOR.as_pointer())
    return builder.gep(rows, [args[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of a C-ordered ``(row, WIDTH)`` array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, array, args), align=8)

    return _LANES(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Set one row of a C-ordered ``(row, WIDTH)`` array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _row(context, builder, array, args), align=8)

    return types.none(array, types.int64, lanes), emit


@intrinsic(prefer_literal=True)
def basis(_: Any, index: Any) -> Any:
    """1 in one lane, given as a constant, and 0 in the others."""
    return _LANES(index), lambda *_: _VECTOR([float(i == index.literal_value) for i in range(WIDTH)])

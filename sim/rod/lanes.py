"""Several numbers in one processor register, as Numba types: eight doubles, or sixteen singles.

Kernels use lanes with the ordinary operators, and scalars mix in freely, so one formula tests sixteen boxes at once. A
comparison gives a mask. LLVM splits the register where the processor's are narrower.

In memory, a register is a *row* of 64 bytes. Rows are counted from the start of a C-ordered array of any type.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH, SINGLE_WIDTH = 8, 16
"""How many doubles, and how many singles, make a row."""

intrinsic: Any = extending.intrinsic  # its annotations cannot say that callers leave out the first argument

_INDEX = ir.IntType(32)


class _Register(types.Type):
    def __init__(self, name: str, element: ir.Type, width: int) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, width)


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, register: _Register) -> None:
        super().__init__(manager, register, register.vector)


_DOUBLES = _Register("Lanes", ir.DoubleType(), WIDTH)
_SINGLES = _Register("SingleLanes", ir.FloatType(), SINGLE_WIDTH)
_MASKS = {
    _DOUBLES: _Register("LaneMask", ir.IntType(1), WIDTH),
    _SINGLES: _Register("SingleLaneMask", ir.IntType(1), SINGLE_WIDTH),
}


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def _in_all_lanes(builder: Any, vector: ir.VectorType, value: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, first, first, [0] * vector.count)


def _spread(builder: Any, register: _Register, value: Any) -> Any:
    """Lanes as they are, or a float64 in every lane."""
    if value.type == register.vector:
        return value
    if register == _SINGLES:
        value = builder.fptrunc(value, ir.FloatType())
    return _in_all_lanes(builder, register.vector, value)


def _extract(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.fpext(builder.extract_element(lanes, index), ir.DoubleType())


def _on_lanes(register: _Register, emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator for Numba that spreads any scalar arguments, and then calls ``emit``."""
    return lambda _, builder, __, args: emit(builder, *(_spread(builder, register, x) for x in args))


def _define(function: Callable[..., Any], operands: tuple[Any, Any], result: Any, generate: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: result if (a, b) == operands else None)
    lower_builtin(function, *operands)(generate)


def _arithmetic(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any], gives_mask: bool = False) -> None:
    for register, mask in _MASKS.items():
        for operands in (register, register), (register, types.float64), (types.float64, register):
            _define(function, operands, mask if gives_mask else register, _on_lanes(register, emit))


def _comparison(function: Callable[..., Any], symbol: str) -> None:
    _arithmetic(function, lambda builder, a, b: builder.fcmp_ordered(symbol, a, b), gives_mask=True)


def _logical(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    for mask in _MASKS.values():
        _define(function, (mask, mask), mask, lambda _, builder, __, args: emit(builder, *args))


def _call(builder: Any, name: str, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    """One of LLVM's own functions, which takes and gives lanes."""
    vector = args[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * len(args)), name)
    return builder.call(function, args, fastmath=flags)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


_arithmetic(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_arithmetic(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_arithmetic(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_arithmetic(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_logical(operator.and_, lambda builder, a, b: builder.and_(a, b))
_logical(operator.or_, lambda builder, a, b: builder.or_(a, b))
type_callable(abs)(lambda context: lambda a: a if a in _MASKS else None)
lower_builtin(abs, _Register)(lambda _, builder, __, args: _call(builder, "fabs", args[0]))


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """The square root in each lane."""
    return lanes(lanes), lambda _, builder, __, args: _call(builder, "sqrt", args[0])


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of two values in each lane; ``b`` where either is NaN."""
    register = a if a in _MASKS else b
    return register(a, b), _on_lanes(register, _minimum)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of two values in each lane; ``b`` where either is NaN."""
    register = a if a in _MASKS else b
    return register(a, b), _on_lanes(register, _maximum)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """``a`` in the lanes of a mask, and ``b`` in the others."""
    register = _DOUBLES if mask == _MASKS[_DOUBLES] else _SINGLES

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(args[0], _spread(builder, register, args[1]), _spread(builder, register, args[2]))

    return register(mask, a, b), emit


@intrinsic
def singles(_: Any, value: Any) -> Any:
    """One number in all sixteen lanes."""
    return _SINGLES(types.float64), _on_lanes(_SINGLES, lambda builder, lanes: lanes)


@intrinsic
def doubles(_: Any, value: Any) -> Any:
    """One number in all eight lanes."""
    return _DOUBLES(types.float64), _on_lanes(_DOUBLES, lambda builder, lanes: lanes)


@intrinsic
def smallest(_: Any, lanes: Any) -> Any:
    """The smallest value of all the lanes, in every lane."""

    def emit(builder: Any, value: Any) -> Any:
        width = value.type.count
        for distance in (8, 4, 2, 1):
            if distance < width:
                value = _minimum(builder, value, _shuffle(builder, value, value, [i ^ distance for i in range(width)]))
        return value

    return lanes(lanes), _on_lanes(lanes, emit)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with bit i for lane i."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.vector.count)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def replaced(_: Any, lanes: Any, chosen: Any, value: Any) -> Any:
    """Some lanes, with another value in those whose `bits` are set in ``chosen``."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.trunc(args[1], ir.IntType(lanes.vector.count)), _MASKS[lanes].vector)
        return builder.select(mask, _spread(builder, lanes, args[2]), args[0])

    return lanes(lanes, types.int64, value), emit


@intrinsic
def first_lane(_: Any, chosen: Any) -> Any:
    """The lowest set bit of a non-zero result of `bits`."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    """The value in one lane."""
    return types.float64(lanes, types.int64), lambda _, builder, __, args: _extract(builder, *args)


def _address(context: Any, builder: Any, array: Any, value: Any, item: ir.Type, index: Any) -> Any:
    """Where an item is, if an array's memory is read as items of that type."""
    items = builder.bitcast(context.make_array(array)(context, builder, value).data, item.as_pointer())
    return builder.gep(items, [index])


def _loader(array: Any, item: ir.Type) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], item, args[1]), align=4)

    return emit


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of an array, as doubles."""
    return _DOUBLES(array, types.int64), _loader(array, _DOUBLES.vector)


@intrinsic
def load_singles(_: Any, array: Any, row: Any) -> Any:
    """One row of an array, as singles."""
    return _SINGLES(array, types.int64), _loader(array, _SINGLES.vector)


@intrinsic
def load_double(_: Any, array: Any, index: Any) -> Any:
    """One item of an array that is read as doubles, eight to a row."""
    return types.float64(array, types.int64), _loader(array, ir.DoubleType())


@intrinsic
def load_integer(_: Any, array: Any, index: Any) -> Any:
    """One item of an array that is read as 32-bit integers, sixteen to a row."""
    return types.int32(array, types.int64), _loader(array, _INDEX)


@intrinsic
def load_columns(_: Any, array: Any, rows: Any, offset: Any) -> Any:
    """Eight rows of doubles, turned so that lane i of result j is item j of the row ``rows[i] + offset``."""
    integer, half_row = ir.IntType(64), ir.VectorType(ir.DoubleType(), WIDTH // 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def load_half(i: int, half: int) -> Any:
            row = builder.add(builder.extract_value(args[1], i), args[2])
            index = builder.add(builder.add(row, row), integer(half))
            return _loader(array, half_row)(context, builder, signature, (args[0], index))

        columns = []
        for half in range(2):
            w, x, y, z = (_shuffle(builder, load_half(i, half), load_half(i + 4, half), [*range(8)]) for i in range(4))
            evens = [_shuffle(builder, *pair, [0, 8, 2, 10, 4, 12, 6, 14]) for pair in ((w, x), (y, z))]
            odds = [_shuffle(builder, *pair, [1, 9, 3, 11, 5, 13, 7, 15]) for pair in ((w, x), (y, z))]
            for order in [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]:
                columns += [_shuffle(builder, evens[0], evens[1], order), _shuffle(builder, odds[0], odds[1], order)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_DOUBLES, WIDTH)(array, types.UniTuple(types.int64, WIDTH), types.int64), emit


@intrinsic
def store_as_singles(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Round eight doubles to singles, and set that many items of an array of singles, from ``index`` on."""
    rounded = ir.VectorType(ir.FloatType(), WIDTH)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        first = _address(context, builder, array, args[0], ir.FloatType(), args[1])
        builder.store(builder.fptrunc(args[2], rounded), builder.bitcast(first, rounded.as_pointer()), align=4)

    return types.none(array, types.int64, _DOUBLES), emit


# For each mask of eight lanes, the numbers of the lanes that are set, a byte to each.
_SET_LANES = b"".join(bytes(i for i in range(8) if mask >> i & 1).ljust(8, b"\0") for mask in range(256))


@intrinsic
def append_lanes(_: Any, array: Any, count: Any, first: Any, chosen: Any) -> Any:
    """Append ``first + i`` to a list of 64-bit integers for each of 16 bits i in ``chosen``. Returns the new count.

    It has no branch, which the processor would often guess wrongly. So it may write 16 items however few are chosen,
    and the array needs that much room.
    """
    integer, eight_bytes = ir.IntType(64), ir.VectorType(ir.IntType(8), 8)
    items = ir.VectorType(integer, 8)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        table = context.insert_unique_const(builder.module, "set_lanes", cgutils.make_bytearray(_SET_LANES))
        table, count = builder.bitcast(table, eight_bytes.as_pointer()), args[1]
        firsts = _in_all_lanes(builder, items, args[2])
        for start in (0, 8):
            mask = builder.and_(builder.lshr(args[3], integer(start)), integer(255))
            lanes = builder.zext(builder.load(builder.gep(table, [mask]), align=1), items)
            end = builder.bitcast(_address(context, builder, array, args[0], integer, count), items.as_pointer())
            builder.store(builder.add(builder.add(firsts, items([start] * 8)), lanes), end, align=8)
            count = builder.add(count, builder.ctpop(mask))
        return count

    return types.int64(array, types.int64, types.int64, types.int64), emit


@intrinsic
def tagged(_: Any, value: Any, tag: Any) -> Any:
    """A positive number whose last 16 bits are replaced by a tag. The smallest of several then says which it was."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kept = builder.and_(builder.bitcast(args[0], ir.IntType(64)), ir.IntType(64)(~0xFFFF))
        return builder.bitcast(builder.or_(kept, args[1]), ir.DoubleType())

    return types.float64(types.float64, types.int64), emit


@intrinsic
def tag_of(_: Any, value: Any) -> Any:
    """The tag of a number that was `tagged`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.and_(builder.bitcast(args[0], ir.IntType(64)), ir.IntType(64)(0xFFFF))

    return types.int64(types.float64), emit


@intrinsic
def lower_row(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Lower each item of a row to the value in its lane, where that is smaller, and return the row. None may be NaN.

    LLVM would turn `minimum` and `store` into a masked store, which holds up the next load of the row.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], lanes.vector, args[1])
        lowered = _call(builder, "minnum", builder.load(address, align=4), args[2], flags=("nnan", "nsz"))
        builder.store(lowered, address, align=4)
        return lowered

    return lanes(array, types.int64, lanes), emit


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Set one row of an array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], lanes.vector, args[1]), align=4)

    return types.none(array, types.int64, lanes), emit


@intrinsic(prefer_literal=True)
def basis(_: Any, index: Any) -> Any:
    """1 in one of eight lanes, given as a constant, and 0 in the others."""
    return _DOUBLES(index), lambda *_: _DOUBLES.vector([float(i == index.literal_value) for i in range(WIDTH)])

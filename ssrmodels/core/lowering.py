"""What each function of `lanes` compiles to, told to Numba through its extension API."""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from ssrmodels.core import lanes
from ssrmodels.core.lanes import TAG, WIDTH

_INT, _FLOAT, _BYTE = ir.IntType(64), ir.DoubleType(), ir.IntType(8)
_INTS, _FLOATS, _BITS = (ir.VectorType(each, WIDTH) for each in (_INT, _FLOAT, ir.IntType(1)))


class _Plain(types.Type):
    """A type that is one LLVM value."""

    def __init__(self, name: str, llvm: ir.Type) -> None:
        self.llvm = llvm
        super().__init__(f"ssrmodels.{name}")


class _Blocks(types.SimpleIteratorType):
    llvm = ir.LiteralStructType([_INT.as_pointer(), _INT])


for _class in (_Plain, _Blocks):
    register_model(_class)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))

LANES, MASK, BLOCK = _Plain("lanes", _FLOATS), _Plain("mask", _BITS), _Plain("block", _INT)
VECTOR, POSITIONS = _Plain("vector", _FLOAT.as_pointer()), _Plain("positions", _INT.as_pointer())
MATRIX = _Plain("matrix", ir.LiteralStructType([_FLOAT.as_pointer(), _INT]))
BLOCKS = _Blocks("ssrmodels.blocks", BLOCK)
FLOAT, INT = types.float64, types.int64
_MIXED = [pair for pair in product((LANES, FLOAT), repeat=2) if LANES in pair]
_signatures: dict[Any, list[Any]] = {}


def _define(function: Any, result: Any, *forms: tuple[Any, ...]) -> Callable[[Any], Any]:
    """Compile `function`, for each of these argument types, to what the decorated one builds."""
    if function not in _signatures:
        type_callable(function)(lambda context: _typer(context, _signatures[function], len(forms[0])))
    _signatures.setdefault(function, []).extend(result(*form) for form in forms)

    def register(build: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # The loops are vectors already. Unrolling them would only take long to compile, and slow short ones.
            builder.function.attributes.add("optsize")
            built = build(builder, *values)
            return context.get_dummy_value() if result is types.none else built

        for form in forms:
            lower_builtin(function, *form)(lower)
        return build

    return register


def _typer(context: Any, signatures: list[Any], arguments: int) -> Any:
    def fits(given: Any, wanted: Any) -> bool:
        whole = isinstance(given, types.Integer) and wanted in (INT, FLOAT)
        return whole or types.unliteral(given) == wanted

    def match(*given: Any) -> Any:
        return next((each for each in signatures if all(map(fits, given, each.args, strict=False))), None)

    # Numba reads the number of arguments from the function's own signature.
    return (
        lambda a: match(a),
        lambda a, b: match(a, b),
        lambda a, b, c: match(a, b, c),
        lambda a, b, c, d: match(a, b, c, d),
    )[arguments - 1]


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(ir.Undefined), value, _INT(0))
    return _shuffled(builder, first, [0] * WIDTH)


def _shuffled(builder: Any, values: Any, order: Any) -> Any:
    return builder.shuffle_vector(values, values, ir.VectorType(ir.IntType(32), len(order))(list(order)))


def _positions(builder: Any, block: Any) -> Any:
    return builder.add(_spread(builder, block), _INTS(list(range(WIDTH))))


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _address(builder: Any, vector: Any, block: Any, kind: ir.Type = _FLOATS) -> Any:
    return builder.bitcast(builder.gep(vector, [block], inbounds=True), kind.as_pointer())


def _arithmetic(name: str, builder: Any, left: Any, right: Any) -> Any:
    return getattr(builder, name)(_spread(builder, left), _spread(builder, right))


def _compare(sign: str, builder: Any, left: Any, right: Any) -> Any:
    compare = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
    return compare(sign, _spread(builder, left), _spread(builder, right))


def _place(sign: str, builder: Any, block: Any, place: Any) -> Any:
    return builder.icmp_signed(sign, _positions(builder, block), _spread(builder, place))


def _extreme(sign: str, builder: Any, new: Any, old: Any) -> Any:
    if new.type != old.type:
        new, old = _spread(builder, new), _spread(builder, old)
    compare = builder.icmp_signed if new.type == _INT else builder.fcmp_ordered
    return builder.select(compare(sign, new, old), new, old)


def _reduce(combine: Any, builder: Any, values: Any) -> Any:
    for half in (4, 2, 1):
        halves = (_shuffled(builder, values, range(first, first + half)) for first in (0, half))
        values = combine(builder, *halves)
    return builder.extract_element(values, _INT(0))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), LANES, *_MIXED)(partial(_arithmetic, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), MASK, *_MIXED)(partial(_compare, _sign))
    _define(getattr(operator, _name), MASK, (BLOCK, INT))(partial(_place, _sign))
for _function, _sign in ((lanes.larger, ">"), (lanes.smaller, "<")):
    for _kind in (INT, FLOAT):
        _define(_function, _kind, (_kind, _kind))(partial(_extreme, _sign))
    _define(_function, LANES, *_MIXED)(partial(_extreme, _sign))
for _kind in (INT, FLOAT):
    _define(lanes.where, _kind, (types.boolean, _kind, _kind))(ir.IRBuilder.select)
for _vector, _entry in ((VECTOR, FLOAT), (POSITIONS, INT)):
    _define(operator.getitem, _entry, (_vector, INT))(lambda b, vector, i: b.load(b.gep(vector, [i], True)))
    _define(operator.setitem, types.none, (_vector, INT, _entry))(
        lambda b, vector, i, value: b.store(value, b.gep(vector, [i], True))
    )
_define(operator.and_, MASK, (MASK, MASK))(ir.IRBuilder.and_)
_define(operator.or_, MASK, (MASK, MASK))(ir.IRBuilder.or_)
_define(operator.invert, MASK, (MASK,))(lambda b, mask: b.xor(mask, _BITS([1] * WIDTH)))
_define(operator.neg, LANES, (LANES,))(ir.IRBuilder.fneg)
_define(abs, LANES, (LANES,))(lambda b, values: _call(b, "llvm.fabs.v8f64", _FLOATS, values))
_define(lanes.filled, LANES, (FLOAT,))(_spread)
_define(lanes.block_at, BLOCK, (INT,))(lambda b, start: start)
_define(lanes.total, FLOAT, (LANES,))(partial(_reduce, ir.IRBuilder.fadd))
_define(lanes.largest, FLOAT, (LANES,))(partial(_reduce, partial(_extreme, ">")))
_define(lanes.tag_of, INT, (FLOAT,))(lambda b, value: b.and_(b.bitcast(value, _INT), _INT(TAG)))


@_define(lanes.where, LANES, (MASK, FLOAT, FLOAT), *((MASK, *pair) for pair in _MIXED))
def _where(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    return builder.select(mask, _spread(builder, yes), _spread(builder, no))


@_define(lanes.tagged, LANES, (LANES, BLOCK))
def _tagged(builder: Any, values: Any, block: Any) -> Any:
    kept = builder.and_(builder.bitcast(values, _INTS), _INTS([~TAG] * WIDTH))
    return builder.bitcast(builder.or_(kept, _positions(builder, block)), _FLOATS)


@_define(operator.getitem, VECTOR, (MATRIX, INT))
def _row(builder: Any, matrix: Any, row: Any) -> Any:
    start, width = builder.extract_value(matrix, 0), builder.extract_value(matrix, 1)
    return builder.gep(start, [builder.mul(row, width)], inbounds=True)


@_define(operator.getitem, LANES, (VECTOR, BLOCK))
def _load(builder: Any, vector: Any, block: Any) -> Any:
    return builder.load(_address(builder, vector, block), align=8)


@_define(operator.setitem, types.none, (VECTOR, BLOCK, LANES), (VECTOR, BLOCK, FLOAT))
def _store(builder: Any, vector: Any, block: Any, values: Any) -> None:
    builder.store(_spread(builder, values), _address(builder, vector, block), align=8)


@_define(lanes.read, LANES, (VECTOR, BLOCK, INT))
def _read(builder: Any, vector: Any, block: Any, length: Any) -> Any:
    # Few processors have quick masked loads, so only the last block takes one.
    values, end = cgutils.alloca_once(builder, _FLOATS), builder.add(block, _INT(WIDTH))
    with builder.if_else(builder.icmp_signed("<=", end, length), likely=True) as (whole, part):
        with whole:
            builder.store(_load(builder, vector, block), values)
        with part:
            place = _address(builder, vector, block), ir.IntType(32)(8), _place("<", builder, block, length)
            builder.store(_call(builder, "llvm.masked.load.v8f64.p0", _FLOATS, *place, _FLOATS(None)), values)
    return builder.load(values)


@_define(lanes.write, types.none, (VECTOR, BLOCK, INT, LANES))
def _write(builder: Any, vector: Any, block: Any, length: Any, values: Any) -> None:
    with builder.if_else(builder.icmp_signed("<=", builder.add(block, _INT(WIDTH)), length)) as (whole, part):
        with whole:
            _store(builder, vector, block, values)
        with part:
            place = _address(builder, vector, block), ir.IntType(32)(8), _place("<", builder, block, length)
            _call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), values, *place)


# For each mask, its lanes that are set and then the others, one to a byte.
_SET_FIRST = np.argsort(~np.arange(1 << WIDTH)[:, None] >> np.arange(WIDTH) & 1, kind="stable").astype("u1")


@_define(lanes.append, INT, (POSITIONS, INT, BLOCK, MASK))
def _append(builder: Any, positions: Any, count: Any, block: Any, chosen: Any) -> Any:
    table = builder.module.globals.get("ssrmodels_set_first") or cgutils.global_constant(
        builder, "ssrmodels_set_first", cgutils.make_bytearray(_SET_FIRST.tobytes())
    )
    bits, eight = builder.zext(builder.bitcast(chosen, _BYTE), _INT), ir.VectorType(_BYTE, WIDTH)
    found = builder.load(builder.gep(builder.bitcast(table, eight.as_pointer()), [bits]), align=1)
    found = builder.add(builder.zext(found, _INTS), _spread(builder, block))
    builder.store(found, _address(builder, positions, count, _INTS), align=8)
    return builder.add(count, builder.ctpop(bits))


@_define(lanes.blocks, BLOCKS, (INT, INT))
def _blocks(builder: Any, start: Any, stop: Any) -> Any:
    counter = cgutils.alloca_once_value(builder, builder.and_(start, _INT(-WIDTH)))
    return cgutils.make_anonymous_struct(builder, [counter, stop])


@lower_builtin("iternext", BLOCKS)
@iternext_impl(RefType.UNTRACKED)
def _next_block(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    counter, stop = builder.extract_value(values[0], 0), builder.extract_value(values[0], 1)
    block = builder.load(counter)
    result.set_valid(builder.icmp_signed("<", block, stop))
    result.yield_(block)
    builder.store(builder.add(block, _INT(WIDTH), flags=["nsw"]), counter)


@type_callable(lanes.bare)
def _type_of_bare(context: Any) -> Any:
    kinds = {(FLOAT, 1, "C"): VECTOR, (INT, 1, "C"): POSITIONS, (FLOAT, 2, "C"): MATRIX}
    return lambda array: kinds.get((array.dtype, array.ndim, array.layout))


@lower_builtin(lanes.bare, types.Array)
def _bare(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if signature.return_type != MATRIX:
        return array.data
    return cgutils.make_anonymous_struct(builder, [array.data, builder.extract_value(array.shape, 1)])


type_callable(lanes.record)(lambda context: lambda array: array.dtype)


@lower_builtin(lanes.record, types.Array)
def _record(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, values[0]).data

"""Short vectors for numba, as LLVM vector types.

A vector may be wider than the CPU's registers: LLVM splits it, so one source serves AVX-512, AVX2
and any other target. Arithmetic operators work lane by lane, and spread a scalar over all lanes.
Arrays are addressed by flat index, with no bounds check.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))

WIDE = 64 if "+avx512bw" in _FEATURES else 16
"""The 32-bit lanes in each of four accumulators that together stay in registers."""

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic from `emit(code, *values)`. `result` maps argument types to its type."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(Code(context, builder, signature), *values)

        def define(typing_context: Any, *arguments: Any) -> Any:
            return result(*arguments)(*arguments), generate

        # Numba reads the number of arguments from the signature.
        define.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        define.__name__, define.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(define)

    return decorate


class Code:
    """Emits LLVM instructions for one call of an operation."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder = context, builder
        self.arguments, self.result = signature.args, signature.return_type

    @property
    def result_type(self) -> Any:
        return self.context.get_value_type(self.result)

    def address(self, argument: int, array: Any, index: Any, pointee: Any) -> Any:
        self._keep_rolled()
        data = self.context.make_array(self.arguments[argument])(self.context, self.builder, array)
        return self.builder.bitcast(self.builder.gep(data.data, [index]), pointee.as_pointer())

    def _keep_rolled(self) -> None:
        """Stop LLVM from unrolling the enclosing loop, unless it knows the number of turns.

        Loops over vectors are short, so the ways into and out of an unrolled copy would cost more
        than the work. LLVM leaves a loop alone if it calls something, even an empty instruction.
        """
        call = self.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], False)
        for attribute in ("readnone", "nounwind", "convergent"):
            call.attributes.add(attribute)

    def spread(self, argument: int, value: Any, vector: Vector) -> Any:
        """The argument as a vector: itself if it is one, else its value in every lane."""
        if isinstance(self.arguments[argument], Vector):
            return value
        lane = self.context.cast(self.builder, value, self.arguments[argument], vector.dtype)
        empty = self.context.get_value_type(vector)(ir.Undefined)
        return self.pick(self.builder.insert_element(empty, lane, _I32(0)), [0] * vector.lanes)

    def compare(self, vector: Vector) -> Any:
        if vector.is_float:
            return self.builder.fcmp_ordered
        return self.builder.icmp_signed if vector.dtype.signed else self.builder.icmp_unsigned

    def pick(self, first: Any, lanes: Any, second: Any = None) -> Any:
        """The given lanes of `first` followed by `second`."""
        chosen = ir.VectorType(_I32, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, first if second is None else second, chosen)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values)

    def lanewise(self, name: str, *values: Any) -> Any:
        """Call one of LLVM's intrinsics that returns the type of its first argument."""
        kind = values[0].type
        return self.call(f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *values)


def _first(vector: Any, *others: Any) -> Any:
    return vector


def _any_vector(*arguments: Any) -> Any:
    return next(argument for argument in arguments if isinstance(argument, Vector))


def _retyped(dtype: Any) -> Callable[..., Vector]:
    return lambda vector, *others: Vector(dtype, vector.lanes)


@operation(lambda array, index, lanes: Vector(array.dtype, lanes.literal_value))
def load(code: Code, array: Any, index: Any, lanes: Any) -> Any:
    return code.builder.load(code.address(0, array, index, code.result_type), align=1)


def _masked_load(most: int) -> Any:
    def emit(code: Code, array: Any, index: Any, count: Any) -> Any:
        """Sixteen lanes, of which only the first `count` are read; the rest are zero."""
        kind, lanes = ir.VectorType(code.result_type.element, most), ir.VectorType(_I32, most)
        limit = code.spread(2, count, Vector(types.int32, most))
        wanted = code.builder.icmp_signed("<", lanes(list(range(most))), limit)
        name = f"llvm.masked.load.v{most}{kind.element.intrinsic_name}.p0"
        address, zeros = code.address(0, array, index, kind), kind(None)
        read = code.call(name, kind, address, _I32(1), wanted, zeros)
        return code.pick(read, [min(lane, most) for lane in range(16)], zeros)

    return operation(lambda array, index, count: Vector(array.dtype, 16))(emit)


load_up_to, load_up_to_four = _masked_load(16), _masked_load(4)


@operation(lambda array, index, vector: types.void)
def store(code: Code, array: Any, index: Any, vector: Any) -> None:
    code.builder.store(vector, code.address(0, array, index, vector.type), align=1)


@operation(lambda value, lanes: Vector(types.unliteral(value), lanes.literal_value))
def splat(code: Code, value: Any, lanes: Any) -> Any:
    return code.spread(0, value, code.result)


def _define_operator(symbol: Any, on_floats: str, on_integers: str) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        return next((side for side in (left, right) if isinstance(side, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = Code(context, builder, signature)
        operands = (code.spread(side, values[side], code.result) for side in (0, 1))
        return getattr(builder, on_floats if code.result.is_float else on_integers)(*operands)

    type_callable(symbol)(lambda context: result)
    for sides in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *sides)(generate)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.iadd, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.isub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", "sdiv")
_define_operator(operator.rshift, "", "ashr")
_define_operator(operator.lshift, "", "shl")
_define_operator(operator.and_, "", "and_")
_define_operator(operator.xor, "", "xor")


def _extreme(comparison: str) -> Any:
    def emit(code: Code, left: Any, right: Any) -> Any:
        right = code.spread(1, right, code.result)
        return code.builder.select(code.compare(code.result)(comparison, left, right), left, right)

    return operation(_first)(emit)


def _unary(name: str) -> Any:
    return operation(_first)(lambda code, vector: code.lanewise(name, vector))


maximum, minimum = _extreme(">"), _extreme("<")
absolute, square_root, count_bits = _unary("fabs"), _unary("sqrt"), _unary("ctpop")
round_down, round_nearest = _unary("floor"), _unary("rint")


@operation(_first)
def add_product(code: Code, total: Any, vector: Any, factor: Any) -> Any:
    """`total + vector * factor`, fused where the CPU can. Its last bit may differ by machine."""
    return code.lanewise("fmuladd", vector, code.spread(2, factor, code.result), total)


@operation(_retyped(types.int32))
def to_int32(code: Code, vector: Any) -> Any:
    return code.builder.fptosi(vector, code.result_type)


@operation(_retyped(types.int32))
def as_int32(code: Code, vector: Any) -> Any:
    """The bits of float32 lanes."""
    return code.builder.bitcast(vector, code.result_type)


@operation(_retyped(types.float32))
def to_float32(code: Code, vector: Any) -> Any:
    if code.arguments[0].is_float:
        return vector
    convert = code.builder.sitofp if code.arguments[0].dtype.signed else code.builder.uitofp
    return convert(vector, code.result_type)


@operation(_retyped(types.float64))
def to_float64(code: Code, vector: Any) -> Any:
    return code.builder.fpext(vector, code.result_type)


@operation(lambda vector: vector.dtype)
def sum_lanes(code: Code, vector: Any) -> Any:
    """Adds halves in a fixed order, so that floats sum alike on every machine."""
    add = code.builder.fadd if code.arguments[0].is_float else code.builder.add
    while (half := vector.type.count // 2) >= 1:
        vector = add(code.pick(vector, range(half)), code.pick(vector, range(half, 2 * half)))
    return code.builder.extract_element(vector, _I32(0))


def _reduction(name: str) -> Any:
    def emit(code: Code, vector: Any) -> Any:
        return code.call(f"llvm.vector.reduce.{name}.v{vector.type.count}i32", _I32, vector)

    return operation(lambda vector: types.int32)(emit)


least_lane, greatest_lane = _reduction("smin"), _reduction("smax")


@operation(lambda array, index: Vector(array.dtype, 16))
def sum_rows(code: Code, array: Any, index: Any) -> Any:
    """The sums of the 16 rows of 16 int32 values that start at `array[index]`."""
    builder, start = code.builder, code.address(0, array, index, code.result_type)
    rows = [builder.load(builder.gep(start, [_I32(row)]), align=1) for row in range(16)]
    while len(rows) > 1:
        rows = [
            builder.add(*(code.pick(rows[i], range(side, 32, 2), rows[i + 1]) for side in (0, 1)))
            for i in range(0, len(rows), 2)
        ]
    return rows[0]


@operation(lambda left, right: types.int64)
def mask_at_most(code: Code, left: Any, right: Any) -> Any:
    """Bit i is set where `left <= right` in lane i."""
    vector = _any_vector(*code.arguments)
    flags = code.compare(vector)("<=", code.spread(0, left, vector), code.spread(1, right, vector))
    bits = code.builder.bitcast(flags, ir.IntType(flags.type.count))
    return code.builder.zext(bits, ir.IntType(64))


@operation(lambda vector, mask, array, index: types.int64)
def append(code: Code, vector: Any, mask: Any, array: Any, index: Any) -> Any:
    """Put the 32-bit lanes whose bits are set in `mask` at `array[index]`; return the next index.

    As many elements may be written as the vector has lanes.
    """
    builder, step = code.builder, 16 if WIDE == 64 else 8
    vector = builder.bitcast(vector, ir.VectorType(_I32, vector.type.count))
    for first in range(0, vector.type.count, step):
        bits = builder.trunc(builder.lshr(mask, mask.type(first)), ir.IntType(step))
        kept = _compressed(code, code.pick(vector, range(first, first + step)), bits)
        builder.store(kept, code.address(2, array, index, kept.type), align=1)
        index = builder.add(index, builder.ctpop(builder.zext(bits, index.type)))
    return index


def _compressed(code: Code, vector: Any, bits: Any) -> Any:
    builder = code.builder
    if WIDE == 64 or "+avx2" not in _FEATURES:
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.type.count))
        rest = vector.type(ir.Undefined)
        return code.lanewise("experimental.vector.compress", vector, flags, rest)
    # LLVM would move the lanes one by one, so their order comes from a table.
    orders = [sorted(range(8), key=lambda lane: not mask >> lane & 1) for mask in range(256)]
    table = code.context.insert_const_bytes(builder.module, b"".join(map(bytes, orders)))
    row = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    order = builder.load(builder.gep(row, [builder.zext(bits, _I32)]), align=1)
    return code.call("llvm.x86.avx2.permd", vector.type, vector, builder.zext(order, vector.type))


@operation(_first)
def with_first(code: Code, vector: Any, value: Any) -> Any:
    """The vector, with `value` in its first lane."""
    lanes = vector.type.count
    return code.pick(vector, [lanes, *range(1, lanes)], code.spread(1, value, code.result))


# The operations below treat each int32 lane as a pair of int16 values.


def _halves(code: Code, vector: Any) -> Any:
    return code.builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * vector.type.count))


@operation(_first)
def pair_up(code: Code, low: Any, high: Any) -> Any:
    """Two int32 vectors whose values fit in int16, as one vector of pairs."""
    lanes = low.type.count
    order = [2 * lane + side * 2 * lanes for lane in range(lanes) for side in (0, 1)]
    return code.builder.bitcast(code.pick(_halves(code, low), order, _halves(code, high)), low.type)


@operation(_first)
def subtract_pairs(code: Code, left: Any, right: Any) -> Any:
    """The differences, held to the range of int16."""
    difference = code.lanewise("ssub.sat", _halves(code, left), _halves(code, right))
    return code.builder.bitcast(difference, left.type)


@operation(_first)
def dot_pairs(code: Code, left: Any, right: Any) -> Any:
    """Each lane's dot product of two pairs: x86's `pmaddwd`, which fuses with a following add."""
    builder, lanes = code.builder, left.type.count
    left, right = _halves(code, left), _halves(code, code.spread(1, right, code.result))
    if "+avx2" not in _FEATURES:
        wide = ir.VectorType(_I32, 2 * lanes)
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        return builder.add(*(code.pick(products, range(side, 2 * lanes, 2)) for side in (0, 1)))
    name, step = ("avx512.pmaddw.d.512", 16) if WIDE == 64 else ("avx2.pmadd.wd", 8)
    parts = [
        code.call(
            f"llvm.x86.{name}",
            ir.VectorType(_I32, step),
            *(code.pick(side, range(start, start + 2 * step)) for side in (left, right)),
        )
        for start in range(0, 2 * lanes, 2 * step)
    ]
    while len(parts) > 1:
        joined = range(2 * parts[0].type.count)
        parts = [code.pick(parts[i], joined, parts[i + 1]) for i in range(0, len(parts), 2)]
    return parts[0]


@operation(lambda *arguments: types.void)
def transpose(code: Code, source: Any, starts: Any, target: Any, start: Any, stride: Any) -> None:
    """Transpose 16 by 16 int32 values.

    Row i is read at `source[starts[i]]`, and column j is written at `target[start + j * stride]`.
    """
    builder, kind, index = code.builder, ir.VectorType(_I32, 16), start.type
    offsets = [builder.load(code.address(1, starts, index(i), index)) for i in range(16)]
    rows = [builder.load(code.address(0, source, offset, kind), align=1) for offset in offsets]
    zipped = [[lane // 2 + 16 * (lane % 2) + half for lane in range(16)] for half in (0, 8)]
    for _ in range(4):
        rows = [code.pick(rows[i], order, rows[i + 8]) for i in range(8) for order in zipped]
    for number, row in enumerate(rows):
        offset = builder.add(start, builder.mul(stride, index(number)))
        builder.store(row, code.address(2, target, offset, kind), align=1)

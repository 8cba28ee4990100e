"""Sixteen floats as one value, so that kernels work on all of them at once.

numba would unroll so short a loop and then take the items one by one. Only exact operations are used, in a
fixed order, so every processor gives the same bits.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from reverie.substrate.compiled import operation

LANES = 16
Lanes = Any  # in a kernel: + - * / work lane by lane, and a float on the right stands for all lanes

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_WORD = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, LANES)(places))


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    left, right = arguments
    if signature.args[1] != _LANES:
        single = context.cast(builder, right, signature.args[1], types.float32)
        right = _shuffle(builder, builder.insert_element(left, single, _WORD(0)), [0] * LANES)
    return left, right


def _define(function: Callable[..., Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, arguments))

    type_callable(function)(lambda context: lambda left, right: _LANES if left == _LANES else None)
    lower_builtin(function, _LanesType, types.Any)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(data, _VECTOR.as_pointer())


@operation(lambda array: _LANES(array))
def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The first 16 items of an array of float32."""
    return builder.load(_address(context, builder, signature, arguments), align=4)


@operation(lambda array, lanes: types.void(array, lanes))
def store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[1], _address(context, builder, signature, arguments), align=4)
    return context.get_dummy_value()


@operation(lambda lanes: types.float32(lanes))
def total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, width = arguments[0], LANES
    while width := width // 2:
        vector = builder.fadd(vector, _shuffle(builder, vector, [lane ^ width for lane in range(LANES)]))
    return builder.extract_element(vector, _WORD(0))


@operation(lambda lanes: _LANES(lanes))
def square_root(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    shape = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.sqrt.v16f32"), arguments)


@operation(lambda lanes, other: _LANES(lanes, other))
def reaching(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """1 in each lane that is at least `other`, and else 0."""
    reached = builder.fcmp_ordered(">=", *_operands(context, builder, signature, arguments))
    return builder.select(reached, _VECTOR([1.0] * LANES), _VECTOR([0.0] * LANES))


@operation(lambda lanes, other: _LANES(lanes, other))
def at_least(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    left, right = _operands(context, builder, signature, arguments)
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@operation(lambda lanes, other: _LANES(lanes, other))
def at_most(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    left, right = _operands(context, builder, signature, arguments)
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)

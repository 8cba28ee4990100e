"""Arrays that kernels get together, through one pointer.

numba would take a named tuple apart into seven words for each array, at every call from Python and between
kernels. That makes calls slow, and compiling too.
"""

from dataclasses import dataclass, fields
from functools import cache
from typing import Any, dataclass_transform

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox

_WORDS = cgutils.intp_t.as_pointer()


@dataclass_transform(frozen_default=True, eq_default=False)
class Bundle:
    """Declare it as a dataclass. Each field is an array in C order, or another bundle."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        words: list[int] = []  # for each array, its address and then its shape
        kinds = []
        for name, member in members(self).items():
            if isinstance(member, Bundle):
                words += vars(member)["_words"].tolist()
                kinds.append((name, vars(member)["_numba_type_"]))
            else:
                assert member.flags.c_contiguous
                words += member.ctypes.data, *member.shape
                kinds.append((name, _array_type(member.dtype, member.ndim)))
        packed, kind = np.array(words, np.intp), _BundleType(type(self).__name__, tuple(kinds))
        vars(self).update(_words=packed, _address=packed.ctypes.data, _numba_type_=kind)


def members(bundle: Any) -> dict[str, Any]:
    return {field.name: getattr(bundle, field.name) for field in fields(bundle)}


@cache
def _array_type(dtype: np.dtype[Any], dimensions: int) -> Any:
    return types.Array(numba.from_dtype(dtype), dimensions, "C")


class _BundleType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, kinds: tuple[tuple[str, Any], ...]) -> None:
        super().__init__(name)
        self.kinds, self.starts, self.words = dict(kinds), {}, 0
        for member, kind in kinds:
            self.starts[member] = self.words
            self.words += kind.words if isinstance(kind, _BundleType) else 1 + kind.ndim

    @property
    def key(self) -> Any:
        return self.name, *self.kinds.items()


register_model(_BundleType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


@infer_getattr
class _MemberTypes(AttributeTemplate):  # type: ignore[misc]
    key = _BundleType

    def generic_resolve(self, bundle: _BundleType, name: str) -> Any:
        return bundle.kinds.get(name)


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """An array in C order, over memory that something else owns."""
    structure, place = context.get_value_type(kind), context.data_model_manager[kind].get_field_position
    stride = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.bitcast(address, structure.elements[place("data")])
    array = builder.insert_value(structure(None), stride, place("itemsize"))
    array = builder.insert_value(array, data, place("data"))
    for axis in reversed(range(kind.ndim)):
        array = builder.insert_value(array, shape[axis], [place("shape"), axis])
        array = builder.insert_value(array, stride, [place("strides"), axis])
        stride = builder.mul(stride, shape[axis]) if axis else stride
    return array


@lower_getattr_generic(_BundleType)  # type: ignore[untyped-decorator]
def _member(context: Any, builder: Any, bundle: _BundleType, words: Any, name: str) -> Any:
    def word(at: int) -> Any:
        return builder.gep(words, [cgutils.intp_t(bundle.starts[name] + at)])

    if isinstance(kind := bundle.kinds[name], _BundleType):
        return word(0)
    loads = [builder.load(builder.bitcast(word(0), cgutils.voidptr_t.as_pointer()))]
    loads += [builder.load(word(1 + axis)) for axis in range(kind.ndim)]
    for load in loads:
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    return array_at(context, builder, kind, loads[0], loads[1:])


@unbox(_BundleType)  # type: ignore[untyped-decorator]
def _unbox(bundle: _BundleType, given: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr_string(given, "_address")
    words = unboxing.builder.bitcast(unboxing.pyapi.long_as_voidptr(address), _WORDS)
    unboxing.pyapi.decref(address)
    return NativeValue(words)

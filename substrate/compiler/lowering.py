"""Shorter and quicker LLVM code than numba's for what kernels do most: use arrays and records, and call.

The results are the same. numba's way allows for strides and exceptions, which kernels do not have, and it
must assume that any write may change any value.
"""

from typing import Any

from numba import types
from numba.core import cgutils, lowering
from numba.core.ir import SetAttr

from reverie.substrate.compiler.bundles import array_at

_DATA, _SHAPE = 4, 5  # places in numba's structure for an array


class KernelLowering(lowering.Lower):  # type: ignore[misc]
    def _label(self, access: Any, label: str) -> Any:
        """Tell LLVM that accesses with different labels never meet. One with none may meet any."""
        if label:
            add = self.module.add_metadata
            kind = add([label, add(["reverie"]), cgutils.intp_t(0)])
            access.set_metadata("tbaa", add([kind, kind, cgutils.intp_t(0)]))
        return access

    def _load(self, kind: Any, address: Any, label: str) -> Any:
        model = self.context.data_model_manager[kind]
        if isinstance(kind, types.Record):
            return model.load_from_data_pointer(self.builder, address)
        return model.from_data(self.builder, self._label(self.builder.load(address), label))

    def _store(self, kind: Any, address: Any, label: str, value: Any) -> None:
        data = self.context.data_model_manager[kind].as_data(self.builder, self._cast_var(value, kind))
        self._label(self.builder.store(data, address), "" if isinstance(kind, types.Record) else label)

    def _item(self, array: Any, place: Any) -> tuple[Any, Any, str] | None:
        """Its type, address and label; or None, unless this is one item of an array in C order."""
        kind, kinds, builder = self.typeof(array.name), self.typeof(place.name), self.builder
        kinds = list(kinds) if isinstance(kinds, types.BaseTuple) else [kinds]
        if not (isinstance(kind, types.Array) and kind.layout == "C" and kind.ndim == len(kinds)):
            return None
        if not all(isinstance(one, types.Integer) for one in kinds):
            return None
        value, places, offset = self.loadvar(array.name), self.loadvar(place.name), None
        for axis, one in enumerate(kinds):
            at = builder.extract_value(places, axis) if kind.ndim > 1 else places
            at = self.context.cast(builder, at, one, types.intp)
            size = builder.extract_value(value, [_SHAPE, axis])
            if one.signed:  # a negative one counts from the end
                at = builder.select(builder.icmp_signed("<", at, at.type(0)), builder.add(at, size), at)
            offset = builder.add(builder.mul(offset, size), at) if axis else at
        label = f"{kind.dtype}{kind.shape}" if isinstance(kind, types.NestedArray) else ""
        return kind.dtype, builder.gep(builder.extract_value(value, _DATA), [offset], inbounds=True), label

    def _field(self, record: Any, name: str) -> tuple[Any, Any, str] | None:
        """Likewise, for a record's field."""
        if not isinstance(layout := self.typeof(record.name), types.Record):
            return None
        kind, offset = layout.typeof(name), layout.offset(name)
        stored = cgutils.int8_t if isinstance(kind, types.NestedArray) else self.context.get_data_type(kind)
        address = cgutils.get_record_member(self.builder, self.loadvar(record.name), offset, stored)
        return kind, address, f"{name} at {offset}"

    def lower_getitem(self, kind: Any, expression: Any, array: Any, place: Any, signature: Any) -> Any:
        if not (item := self._item(array, place)):
            return super().lower_getitem(kind, expression, array, place, signature)
        return self.context.cast(self.builder, self._load(*item), item[0], kind)

    def lower_setitem(self, array: Any, place: Any, value: Any, signature: Any) -> Any:
        if not (item := self._item(array, place)):
            return super().lower_setitem(array, place, value, signature)
        return self._store(*item, value)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if not (field := expression.op == "getattr" and self._field(expression.value, expression.attr)):
            return super().lower_expr(kind, expression)
        if isinstance(kind, types.NestedArray):
            return array_at(self.context, self.builder, kind, field[1], list(map(cgutils.intp_t, kind.shape)))
        return self.context.cast(self.builder, self._load(*field), field[0], kind)

    def lower_inst(self, statement: Any) -> Any:
        if not (field := isinstance(statement, SetAttr) and self._field(statement.target, statement.attr)):
            return super().lower_inst(statement)
        return self._store(*field, statement.value)

    def _lower_call_normal(self, callee: Any, expression: Any, signature: Any) -> Any:
        if not isinstance(callee, types.Dispatcher):
            return super()._lower_call_normal(callee, expression, signature)
        compiled = callee.dispatcher.overloads[signature.args]
        self.context.add_linking_libs([compiled.library])
        arguments = self.fold_call_args(callee, signature, expression.args, expression.vararg, expression.kws)
        return self.context.call_internal_no_propagate(self.builder, compiled.fndesc, signature, arguments)[1]

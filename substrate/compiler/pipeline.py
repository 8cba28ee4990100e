"""numba's compiler, without the steps that kernels have no use for.

Kernels have no closures, generators, exceptions, array expressions or reference counts.
"""

import operator
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler, config, ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.rewrites import static_binop, static_getitem
from numba.cpython.builtins import cast_int, do_minmax
from numba.extending import intrinsic

from reverie.substrate.compiler.libraries import KernelLibrary, LinkedLibrary
from reverie.substrate.compiler.lowering import KernelLowering


class _Flags(compiler.Flags):  # type: ignore[misc]
    """They are hashed and compared for each operator that is typed."""

    def values(self) -> dict[str, Any]:
        return _DEFAULT_FLAGS | self._values  # type: ignore[no-any-return]


_DEFAULT_FLAGS: dict[str, Any] = compiler.Flags().values()
_find_call_type = types.Function.get_call_type


@cache
def _known_call_type(function: Any, context: Any, arguments: Any, named: Any) -> Any:
    return _find_call_type(function, context, arguments, dict(named))


def _call_type(function: Any, context: Any, arguments: Any, named: Any) -> Any:
    """numba would try all its meanings of `+` again each time that it meets one."""
    return _known_call_type(function, context, tuple(arguments), tuple(dict(named).items()))


def _extreme(beats: Any) -> Any:
    """`min` or `max` of two or three numbers."""

    def extreme(typing: Any, first: Any, second: Any, third: Any = None) -> Any:
        kinds = [kind for kind in (first, second, third) if isinstance(kind, types.Number | types.Boolean)]

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return do_minmax(context, builder, kinds, arguments[: len(kinds)], beats)

        return typing.unify_types(*kinds)(first, second, third or types.Omitted(None)), emit

    return intrinsic(extreme)


# numba would compile each of these as a function, once for each type of number.
_BUILT_IN = {"min": _extreme(operator.lt), "max": _extreme(operator.gt), "int": cast_int}


@register_pass(mutates_CFG=False, analysis_only=False)
class _Constants(FunctionPass):  # type: ignore[misc]
    """Notes constant powers and indexes, as numba's own steps do, and puts in the quicker built-ins."""

    _name = "reverie_constants"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        for rewrite in static_binop.DetectStaticBinops(), static_getitem.RewriteConstGetitems():
            for label, block in blocks.items():
                if rewrite.match(state.func_ir, block, None, None):
                    blocks[label] = rewrite.apply()
        for block in blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if isinstance(named := assignment.value, ir.Global):
                    named.value = _BUILT_IN.get(named.name, named.value)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "reverie_lowering", KernelLowering


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            _Constants,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.NativeLowering if config.BOUNDSCHECK else _Lowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        kind = LinkedLibrary if state.flags.no_cpython_wrapper else KernelLibrary
        state.flags = _Flags(state.flags)
        state.library = kind(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        outer, types.Function.get_call_type = types.Function.get_call_type, _call_type
        try:
            return super().compile_extra(function)
        finally:  # other users of numba keep its own
            types.Function.get_call_type = outer

"""numba's compiler, without the work that kernels have no use for. That is about a third of its time.

numba would optimise each small function and make machine code of it, only to do both again in each caller.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Flags(compiler.Flags):  # type: ignore[misc]
    """They are hashed and compared for each operator that is typed."""

    def values(self) -> dict[str, Any]:
        return _DEFAULT_FLAGS | self._values  # type: ignore[no-any-return]


_DEFAULT_FLAGS: dict[str, Any] = compiler.Flags().values()


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    if library not in found:
        for callee in library._linking_libraries if isinstance(library, _KernelLibrary) else ():
            _callees_first(callee, found)
        found[library] = None
    return found


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def finalize(self) -> None:
        # The linker takes only what is already called for, so callers must come before what they call.
        self._linking_libraries = list(reversed(_callees_first(self, {})))[1:]
        super().finalize()


class _LinkedLibrary(_KernelLibrary):
    """Of a function that only kernels call."""

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """It is asked only to set a variable in the machine code, of which there is none."""
        return SimpleNamespace(set_env=lambda *_: None)


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        kind = _LinkedLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.flags, state.library = (
            _Flags(state.flags),
            kind(state.targetctx.codegen(), function.__qualname__),
        )
        state.library.enable_object_caching()
        return super().compile_extra(function)

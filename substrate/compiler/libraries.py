"""Where a compiled function's LLVM code is kept, and how it is optimised.

numba would optimise each small function and make machine code of it, only to do both again in each caller.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    if library not in found:
        for callee in library._linking_libraries if isinstance(library, KernelLibrary) else ():
            _callees_first(callee, found)
        found[library] = None
    return found


class KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Just enough to make it small, as it may be copied into many callers."""
        module.data_layout = self._codegen._data_layout
        manager = llvm.create_new_module_pass_manager()
        manager.add_sroa_pass()
        manager.add_instruction_combine_pass()
        manager.add_simplify_cfg_pass()
        manager.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """Once. numba does it twice, to prune reference counts in between."""
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)

    def finalize(self) -> None:
        # The linker takes only what is already called for, so callers must come before what they call.
        self._linking_libraries = list(reversed(_callees_first(self, {})))[1:]
        super().finalize()


class LinkedLibrary(KernelLibrary):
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

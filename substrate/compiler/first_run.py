"""The first substrate on a machine compiles every kernel, with helper processes if there are cores for them.

So no later call has to wait for the compiler.
"""

import os
import subprocess
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

import numba
from numba.core.compiler_lock import global_compiler_lock

from reverie.substrate.beside import cores
from reverie.substrate.compiled import stamp_of
from reverie.substrate.compiler.compiling import compiling
from reverie.substrate.stream.intake import stage_events

_WARMING = "reverie.substrate.warming"
_MAX_HELPERS = 2  # each takes some hundreds of megabytes, and more would only wait for the longest kernel
_begun = False
_warmings = [_WARMING]


def include(module: str) -> None:
    """Name another module with a `warm_up` that runs its kernels. Call it before the first substrate."""
    _warmings.append(module)


def compile_once() -> None:
    global _begun
    if _begun:
        return
    _begun = True
    markers = {module: marker for module in _warmings if (marker := _marker(module)) and not marker.exists()}
    if not markers:
        return
    with global_compiler_lock, compiling, ExitStack() as helpers:
        for share in range(1, 1 + min(cores() - 1, _MAX_HELPERS) * (_WARMING in markers)):
            with suppress(OSError):  # what a helper leaves undone is done here
                helpers.enter_context(_helper(share, [*reversed(markers)]))
        _compile(0, [*markers])
    with suppress(OSError):
        for marker in markers.values():
            marker.touch()


def _compile(share: int, modules: list[str]) -> None:
    if _WARMING in modules:
        resolve_name(f"{_WARMING}:warm_up_share")(share)
    for module in modules:
        resolve_name(f"{module}:warm_up")()


def _marker(module: str) -> Path | None:
    """None if there is no cache. It lies among the kernels, so it goes when they do."""
    folder = stage_events.stats.cache_path  # type: ignore[attr-defined]
    stamp = zlib.crc32(repr((numba.__version__, sys.implementation.cache_tag, stamp_of(module))).encode())
    return Path(folder, f"compiled-{stamp:08x}") if folder else None


@contextmanager
def _helper(share: int, modules: list[str]) -> Iterator[None]:
    command = [sys.executable, "-P", "-c", f"from {__name__} import help_with; help_with({share}, {modules})"]
    hidden = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=hidden, stderr=hidden) as process:
        try:
            yield
        finally:
            process.kill()


def help_with(share: int, modules: list[str]) -> None:
    """Runs in a helper, which ends with its parent however that ends."""
    global _begun
    _begun = True

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    _compile(share, modules)

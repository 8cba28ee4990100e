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
_LOG_WARMING = "reverie.clients.formats.logs.warming"  # the only other kernels that users wait for
_MAX_HELPERS = 2  # each takes some hundreds of megabytes, and more would only wait for the longest kernel
_begun = False


def compile_once() -> None:
    global _begun
    if _begun:
        return
    _begun = True
    if not (marker := _marker()) or marker.exists():
        return
    with global_compiler_lock, compiling, ExitStack() as helpers:
        for share in range(1, 1 + min(cores() - 1, _MAX_HELPERS)):
            with suppress(OSError):  # what a helper leaves undone is done here
                helpers.enter_context(_helper(share))
        _compile(0)
    with suppress(OSError):
        marker.touch()


def _compile(share: int) -> None:
    resolve_name(f"{_WARMING}:warm_up_share")(share)
    for module in (_LOG_WARMING, _WARMING) if share else (_WARMING, _LOG_WARMING):
        resolve_name(f"{module}:warm_up")()


def _marker() -> Path | None:
    """None if there is no cache. It lies among the kernels, so it goes when they do."""
    folder = stage_events._cache.cache_path  # type: ignore[attr-defined]
    versions = numba.__version__, sys.implementation.cache_tag, stamp_of(_WARMING), stamp_of(_LOG_WARMING)
    stamp = zlib.crc32(repr(versions).encode())
    return Path(folder, f"compiled-{stamp:08x}") if folder else None


@contextmanager
def _helper(share: int) -> Iterator[None]:
    command = [sys.executable, "-P", "-c", f"from {__name__} import help_with; help_with({share})"]
    hidden = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=hidden, stderr=hidden) as process:
        try:
            yield
        finally:
            process.kill()


def help_with(share: int) -> None:
    """Runs in a helper, which ends with its parent however that ends."""
    global _begun
    _begun = True

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    _compile(share)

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

from reverie.substrate.compiled import stamp_of
from reverie.substrate.compiling import compiling
from reverie.substrate.stream.intake import stage_events

_WARMING = "reverie.substrate.warming"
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
        for share in range(1, 1 + min(_cores() - 1, _MAX_HELPERS)):
            with suppress(OSError):  # what a helper leaves undone is done here
                helpers.enter_context(_helper(share))
        resolve_name(f"{_WARMING}:warm_up_share")(0)
    with suppress(OSError):
        marker.touch()


def _marker() -> Path | None:
    """None if there is no cache. It lies among the kernels, so it goes when they do."""
    folder = stage_events._cache.cache_path  # type: ignore[attr-defined]
    stamp = zlib.crc32(f"{numba.__version__} {sys.implementation.cache_tag}".encode(), stamp_of(_WARMING))
    return Path(folder, f"compiled-{stamp:08x}") if folder else None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    resolve_name(f"{_WARMING}:warm_up_share")(share)

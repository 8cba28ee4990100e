"""Says when kernels are being compiled, and keeps a Ctrl-C from being lost meanwhile."""

import gc
import logging
import signal
import threading
from contextlib import ExitStack
from typing import Any

from numba.core import event

_YOUNG_OBJECTS = 100_000  # the compiler makes millions, and collecting them as usual takes 7% of its time


class _Compiling(event.Listener):  # type: ignore[misc]
    """Enter it only under numba's lock, as its events do."""

    def __init__(self) -> None:
        self.depth = 0
        self._said = self._interrupted = False
        self._undo = ExitStack()

    def on_start(self, started: Any) -> None:
        if self.depth or started.data["dispatcher"].py_func.__module__.startswith("reverie."):
            self.__enter__()
            if not self._said:
                self._said = True
                logging.getLogger("reverie").warning("Compiling for this machine, once (it can take 30 s)...")

    def on_end(self, ended: Any) -> None:
        if self.depth:
            self.__exit__()

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > 1:
            return
        self._undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_YOUNG_OBJECTS)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt))

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth:
            self._undo.close()
        if self._interrupted:  # LLVM calls back into Python, and an exception there is dropped
            self._interrupted = self.depth > 0
            raise KeyboardInterrupt

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        raise KeyboardInterrupt


compiling = _Compiling()
event.register("numba:compile", compiling)

"""Says when kernels are being compiled, and keeps a Ctrl-C from being lost meanwhile."""

import logging
import signal
import threading
from typing import Any

from numba.core import event


class _Compiling(event.Listener):  # type: ignore[misc]
    """numba compiles in one thread at a time, and a kernel's functions within its own turn."""

    depth = 0
    _said = _handling = _interrupted = False

    def on_start(self, started: Any) -> None:
        if not (self.depth or started.data["dispatcher"].py_func.__module__.startswith("reverie.")):
            return
        self.depth += 1
        if not self._said:
            self._said = True
            logging.getLogger("reverie").warning("Compiling for this machine, once (up to 30 s)...")
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._handling = True
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        raise KeyboardInterrupt

    def on_end(self, ended: Any) -> None:
        self.depth = max(self.depth - 1, 0)
        if self._handling and not self.depth:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            interrupted, self._handling, self._interrupted = self._interrupted, False, False
            if interrupted:  # LLVM calls back into Python, and an exception there is dropped
                raise KeyboardInterrupt


compiling = _Compiling()
event.register("numba:compile", compiling)

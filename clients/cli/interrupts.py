"""Makes Ctrl-C act at once while kernels are being compiled."""

import os
import signal
import sys
import threading

_STOPPING = (signal.SIGINT, signal.SIGTERM)
_SIGNALLED_STATUS = 128  # plus the signal's number, as a shell reports it


def _is_compiling() -> bool:
    module = sys.modules.get("reverie.substrate.compiler.compiling")  # to import it would slow every command
    return bool(getattr(getattr(module, "compiling", None), "depth", 0))


def exit_if_stopped_while_compiling() -> None:
    """Python runs a handler only between the compiler's long calls, and `feed` would then finish its batch.

    A thread hears of the signal at once. To exit there loses nothing that was acknowledged.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def watch() -> None:
        while True:
            [number] = os.read(reader, 1)
            if number in _STOPPING and _is_compiling():
                os._exit(_SIGNALLED_STATUS + number)

    threading.Thread(target=watch, name="interrupts", daemon=True).start()

"""Builds the reverie command, and turns a user's mistake into one line."""

import errno
import gc
import os
import signal
import sys
import threading

import typer

from reverie.clients.cli import (
    alerts,
    bench,
    describe,
    dreams,
    feed,
    manage,
    predict,
    serve,
    speed,
)
from reverie.clients.cli.common import with_location
from reverie.clients.formats.tables.options import do_without_pandas
from reverie.clients.terminal import note

_YOUNG_OBJECTS = 10_000  # imports make many that stay, and looking them over as usual takes 5% of a short run

# Plain help: loading rich would double the time that it takes.
app = typer.Typer(
    help="Learn token streams: predict what comes next, score surprise, and dream in the gaps.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_STOPPING = (signal.SIGINT, signal.SIGTERM)
_SIGNALLED_STATUS = 128  # plus the signal's number, as a shell reports it


@app.callback(invoke_without_command=True)
def _before_command(context: typer.Context) -> None:
    context.call_on_close(sys.stdout.flush)  # here a closed pipe or a full disk is still handled
    if not context.invoked_subcommand:
        print(context.get_help())


for _command in (
    serve.serve,
    feed.feed,
    predict.predict,
    predict.generate,
    describe.list_,
    describe.inspect,
    describe.tokens,
    dreams.dreams,
    serve.ui,
    alerts.incidents,
    alerts.alerts,
    alerts.accept,
    manage.forget,
    manage.export,
    manage.salvage,
    manage.import_,
    manage.delete,
    bench.bench,
    speed.speed,
):
    app.command(_command.__name__.rstrip("_"))(with_location(_command))


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        status = app(arguments, prog_name="reverie", standalone_mode=False)
    except typer.TyperException as error:
        return _fail(" ".join(error.format_message().split()), error.exit_code)
    except typer.Abort:
        return _fail("cancelled")
    except OSError as error:
        # Files that Reverie writes are named in their errors, so a full disk with no name is the output's.
        name = error.filename or ("standard output" if error.errno == errno.ENOSPC else "")
        return _fail(f"{name}: {error.strerror}" if name else error.strerror or error)
    except Exception as error:
        from reverie.substrate.errors import ReverieError

        if not isinstance(error, ReverieError):
            raise
        return _fail(error)
    return status if isinstance(status, int) else 0


def _fail(message: object, status: int = 1) -> int:
    note(f"reverie: {message}")
    return status


def main() -> None:
    # A terminal that cannot show a character gets its escape, not a traceback.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.argv[1:2] not in (["bench"], ["speed"], ["serve"]):  # these run Ray, and other people's code
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin for 0.1 s a core
        gc.set_threshold(_YOUNG_OBJECTS)
        do_without_pandas()
    exit_if_stopped_while_compiling()
    status = run(sys.argv[1:])
    gc.freeze()  # or Python spends 0.15 s on freeing what is about to go anyway
    sys.exit(status)


def _is_compiling() -> bool:
    module = sys.modules.get("reverie.substrate.compiler.compiling")  # to import it would slow every command
    return bool(getattr(getattr(module, "compiling", None), "depth", 0))


def exit_if_stopped_while_compiling() -> None:
    """Makes Ctrl-C act at once while kernels are being compiled.

    Python runs a handler only between the compiler's long calls, and `feed` would then finish its batch.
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

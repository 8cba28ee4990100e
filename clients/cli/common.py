"""The options that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from reverie.clients.location import Location

DataDirOption = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        envvar="REVERIE_DATA_DIR",
        metavar="FOLDER",
        help="Where substrates are stored. Default: your user data folder.",
    ),
]
ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        envvar="REVERIE_SERVER",
        metavar="HOST:PORT",
        help="The server to use. Default: the one running on the data directory, if any.",
    ),
]
TlsCaOption = Annotated[
    Path | None,
    typer.Option(
        "--tls-ca", envvar="REVERIE_CA_FILE", metavar="FILE", help="Use TLS, and trust this certificate."
    ),
]
SubstrateOption = Annotated[
    str | None, typer.Option("--substrate", "-s", metavar="NAME", help="The stored substrate to use.")
]
NameArgument = Annotated[str | None, typer.Argument(metavar="NAME", help="The same as --substrate.")]
NotifyOption = Annotated[
    list[str] | None,
    typer.Option(
        "--notify",
        envvar="REVERIE_NOTIFY",
        metavar="URL",
        help="Send incidents to a webhook, or to alertmanager+http://HOST:PORT. Repeatable.",
    ),
]
NotifyFromOption = Annotated[
    Literal["info", "warning", "critical"],
    typer.Option("--notify-from", envvar="REVERIE_NOTIFY_FROM", help="The least severity that is sent."),
]
HeartbeatOption = Annotated[
    str | None,
    typer.Option(
        "--heartbeat",
        envvar="REVERIE_HEARTBEAT",
        metavar="URL",
        help="Call this every 30 s while all is well, so that another system notices when it is not.",
    ),
]
LinkOption = Annotated[
    str | None,
    typer.Option(
        "--link",
        envvar="REVERIE_LINK",
        metavar="URL",
        help="The address of `reverie ui`. Each notification then links to its incident.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


def with_location(command: Callable[..., Any]) -> Callable[..., Any]:
    """On the command line, a command's `location` is three options."""
    parameters = dict(inspect.signature(command, eval_str=True).parameters)
    if not parameters.pop("location", None):
        return command

    @wraps(command)
    def run(data_dir: Path | None, server: str | None, tls_ca: Path | None, **others: Any) -> Any:
        return command(Location(data_dir, server, tls_ca), **others)

    for name, option in ("data_dir", DataDirOption), ("server", ServerOption), ("tls_ca", TlsCaOption):
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option
        )
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def given_name(argument: str | None, option: str | None) -> str | None:
    """Some commands take the substrate's name either way."""
    if argument is not None and option not in (None, argument):
        raise typer.BadParameter(f"{argument!r} and {option!r} name two substrates")
    return option if argument is None else argument

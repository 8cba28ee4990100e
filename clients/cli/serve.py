"""reverie serve and ui: the commands that listen on a port."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reverie.clients.cli.common import DataDirOption
from reverie.clients.location import Location, data_path

_UI_PORT = 7880
_SHUTDOWN_SECONDS = 2  # that a slow page may hold up Ctrl-C


class LogFormat(StrEnum):
    text = "text"
    json = "json"


def serve(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to answer. Port 0 takes a free one.")
    ] = "127.0.0.1:7878",
    data_dir: DataDirOption = None,
    ray_address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Join this Ray cluster. Default: start a private Ray."),
    ] = None,
    shared_storage: Annotated[
        bool,
        typer.Option(
            "--shared-storage", help="Nodes share the data directory, and its locks can be trusted."
        ),
    ] = False,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its PEM private key.")] = None,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Answer other machines without TLS.")
    ] = False,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT|off", help="Prometheus metrics and probes. Default: 127.0.0.1:7879."),
    ] = None,
    max_substrates: Annotated[int, typer.Option(min=1, metavar="N", help="The most to store.")] = 10_000,
    max_memory_mb: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="For all awake substrates. Default: what the nodes have."),
    ] = None,
    release_seconds: Annotated[
        float,
        typer.Option(min=2, metavar="S", help="Put a substrate to sleep after this long with no request."),
    ] = 300,
    actors: Annotated[
        int, typer.Option(min=1, metavar="N", help="Substrates that stay awake on a node, and more if busy.")
    ] = 5,
    hang_seconds: Annotated[
        float, typer.Option(min=1, metavar="S", help="Replace an actor that gives no answer for this long.")
    ] = 8,
    log_format: Annotated[LogFormat, typer.Option(help="For the log on standard error.")] = LogFormat.text,
) -> None:
    """Serve substrates over gRPC, and dream them in the gaps."""
    # gRPC reads these on import. Ray's processes are forked only to run another program.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    from reverie.services import logs
    from reverie.services.gateway import server
    from reverie.services.settings import FleetSettings, ServerSettings

    logs.log_to_stderr(as_json=log_format is LogFormat.json)
    fleet = FleetSettings(
        data_path(data_dir).absolute(),
        bool(ray_address),
        shared_storage,
        max_substrates,
        max_memory_mb,
        release_seconds,
        actors,
        hang_seconds,
    )
    settings = ServerSettings(fleet, listen, ray_address, tls_cert, tls_key, allow_plaintext, metrics)
    server.run(settings, lambda address: print(f"Reverie is ready on {address}", flush=True))


def ui(
    location: Location,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65_535, help="Where to listen, on loopback; 0: any free port.")
    ] = _UI_PORT,
) -> None:
    """Serve a live page of the substrates, their incidents, templates, keys and dreams."""
    from contextlib import suppress

    import uvicorn

    from reverie.clients.ui.app import HOST, make_app
    from reverie.clients.ui.guard import Secrets
    from reverie.protos.access import ensure_token
    from reverie.services.listening import listen

    listener = listen(f"{HOST}:{port}")
    known = Secrets(ensure_token(location.folder))
    config = uvicorn.Config(
        make_app(location, known),
        log_level="error",
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    print(f"http://{HOST}:{listener.getsockname()[1]}/?link={known.link}", flush=True)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])

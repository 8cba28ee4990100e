"""reverie ui: a live page for a server, a follower or stored files."""

from typing import Annotated

import typer

from reverie.clients.location import Location

DEFAULT_PORT = 7880
_SHUTDOWN_SECONDS = 2  # that a slow page may hold up Ctrl-C


def ui(
    location: Location,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65_535, help="Where to listen, on loopback; 0: any free port.")
    ] = DEFAULT_PORT,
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

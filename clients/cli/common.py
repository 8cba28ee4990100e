"""What commands share: their options, and the one way to reach a substrate, local or served."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.clients.cli.terminal import note, printable

if TYPE_CHECKING:
    from reverie.clients import Client, RemoteSubstrate
    from reverie.substrate import Substrate
    from reverie.substrate.storage.directory import DataDirectory
    from reverie.substrate.storage.stored import StoredSubstrate

__all__ = [
    "DataDirOption",
    "Place",
    "Recipe",
    "ServerOption",
    "SubstrateOption",
    "TlsCaOption",
    "copy_substrate",
    "data_path",
    "note",
    "open_substrate",
    "printable",
]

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

# Long enough for another command to load a full substrate and let go of it.
WAIT_SECONDS = 5.0
# A person is waiting, so give up on a server that is not there sooner than a program would.
CONNECT_SECONDS = 3.0


def data_path(data_dir: Path | None) -> Path:
    from reverie.protos.access import default_data_dir

    return data_dir or default_data_dir()


@dataclass(frozen=True)
class Recipe:
    """How to make a substrate that is missing."""

    preset: str = "default"
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Place:
    """Where a command looks for substrates."""

    data_dir: Path | None = None
    server: str | None = None
    tls_ca: Path | None = None

    def directory(self) -> DataDirectory:
        from reverie.substrate.storage.directory import DataDirectory

        return DataDirectory(data_path(self.data_dir), time.monotonic, WAIT_SECONDS)

    def client(self) -> Client | None:
        """A client of the server that was named, or else of the one on the data directory, if any."""
        from reverie.protos.access import find_server

        folder = data_path(self.data_dir)
        if not (self.server or find_server(folder)):
            return None
        from reverie.clients import Client

        return Client(self.server, data_dir=folder, ca_file=self.tls_ca)

    def owner(self, name: str) -> Client | None:
        """A client of the local command, such as `feed --follow`, that has the substrate and shares it."""
        from reverie.protos.access import read_token

        if self.server or not (address := self.directory().owner_address(name)):
            return None
        from reverie.clients import Client

        return Client(address, read_token(data_path(self.data_dir)), retry_seconds=CONNECT_SECONDS)


@contextmanager
def open_substrate(
    place: Place, name: str, create: Recipe | None = None, share: bool = False
) -> Iterator[StoredSubstrate | RemoteSubstrate]:
    """With `share`, a substrate that is opened in this process also answers commands in other terminals."""
    with ExitStack() as stack:
        if client := place.owner(name):
            yield stack.enter_context(client).substrate(name)
        elif client := place.client():
            stack.enter_context(client)
            if create:
                yield client.create(name, create.preset, exist_ok=True, **create.options)
            else:
                yield client.substrate(name)
        else:
            directory = place.directory()
            if create and name not in directory:
                stored = stack.enter_context(directory.create(name, create.preset, **create.options))
            else:
                stored = stack.enter_context(directory.open(name))
            if share:
                stack.enter_context(_sharing(stored, directory.path))
            yield stored


@contextmanager
def _sharing(stored: StoredSubstrate, folder: Path) -> Iterator[None]:
    from reverie.protos.access import ensure_token
    from reverie.services.host import share

    with share(stored, ensure_token(folder)) as address:
        stored.advertise(address)
        try:
            yield
        finally:
            stored.advertise("")


def copy_substrate(place: Place, name: str) -> Substrate:
    """The substrate in this process's memory: what is done to it leaves no trace."""
    from tempfile import TemporaryDirectory

    from reverie.substrate import Substrate

    if not (client := place.owner(name) or place.client()):
        return place.directory().copy(name)
    with client, TemporaryDirectory() as folder:
        client.substrate(name).save(Path(folder, "copy"))
        return Substrate.load(Path(folder, "copy"))

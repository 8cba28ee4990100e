"""The one way for a command to reach a substrate: through its owner, a server, or its file."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from reverie.clients import Client
    from reverie.services.hosting.host import Host
    from reverie.substrate import NamedSubstrate
    from reverie.substrate.storage.directory import DataDirectory
    from reverie.substrate.storage.state import State

# Long enough for another command to load a full substrate and let go of it.
WAIT_SECONDS = 5.0
_RETRY_SECONDS = 0.05
# A local command that stops answering has ended, and will not come back on the same port.
OWNER_RETRY_SECONDS = 1.0


def data_path(data_dir: Path | None) -> Path:
    from reverie.protos.access import default_data_dir

    return data_dir.expanduser() if data_dir else default_data_dir()


@dataclass(frozen=True)
class Recipe:
    """How to make a substrate that is missing."""

    preset: str = "default"
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Location:
    """Where a command looks for substrates."""

    data_dir: Path | None = None
    server: str | None = None
    tls_ca: Path | None = None

    @property
    def folder(self) -> Path:
        return data_path(self.data_dir)

    def directory(self, wait_seconds: float = WAIT_SECONDS) -> DataDirectory:
        from reverie.substrate.storage.directory import DataDirectory

        return DataDirectory(self.folder, time.monotonic, wait_seconds)

    def served(self) -> bool:
        from reverie.protos.access import find_server

        return bool(self.server or find_server(self.folder))

    def client(self) -> Client | None:
        """A client of the server that was named, or else of the one on the data directory, if any."""
        if not self.served():
            return None
        from reverie.clients import Client

        return Client(self.server, data_dir=self.folder, ca_file=self.tls_ca)

    def owner(self, name: str) -> Client | None:
        """A client of the local command, such as `feed --follow`, that has the substrate and shares it."""
        from reverie.protos.access import read_token

        if self.server or not (address := self.directory().owner_address(name)):
            return None
        from reverie.clients import Client

        token = read_token(self.folder)
        return Client(address, token, tls=False, retry_seconds=OWNER_RETRY_SECONDS)

    def held_folder(self, name: str) -> Path:
        """Where the feeds of a substrate keep the events that wait."""
        from reverie.clients.formats.shortening import fingerprint

        return self.folder / "held" / f"{name}-{fingerprint(str(self.server).encode())}"

    def delete(self, name: str, abandon: bool = False) -> None:
        if client := self.client():
            with client:
                client.delete(name, abandon)
        else:
            self.directory().delete(name)
        shutil.rmtree(self.held_folder(name), ignore_errors=True)

    def choose(self, name: str | None) -> str:
        """Without a name, the only substrate that there is."""
        from reverie.substrate.errors import InvalidInput, NotFound

        if name is not None:
            return name
        if client := self.client():
            with client:
                names = client.list()
        else:
            names = self.directory().names()
        if not names:
            raise NotFound("there are no substrates yet: `reverie feed FILE --substrate NAME` makes one")
        if len(names) > 1:
            raise InvalidInput(
                f"choose one with --substrate: {', '.join(names[:10])}{', ...' * (len(names) > 10)}"
            )
        return names[0]


def stored_forms(key: str, tokeniser: dict[str, str] | None) -> list[str]:
    """A key that was fed is stored in disguise if it was a secret, such as an e-mail address."""
    from reverie.clients.formats.shortening import disguise

    return [key, disguise(key)] if key.isprintable() and tokeniser else [key]


class Opened(NamedTuple):
    substrate: NamedSubstrate
    host: Host | None = None  # None if another process runs it


@contextmanager
def open_substrate(location: Location, name: str) -> Iterator[NamedSubstrate]:
    with open_hosted(location, name) as opened:
        yield opened.substrate


@contextmanager
def open_hosted(
    location: Location, name: str, create: Recipe | None = None, share: bool = False
) -> Iterator[Opened]:
    """With `share`, a substrate that is opened in this process also answers commands in other terminals."""
    from reverie.substrate.storage.errors import InUse

    deadline = time.monotonic() + WAIT_SECONDS
    with ExitStack() as stack:
        while True:
            # Whoever has the file may be about to share it, so each try looks for an owner again.
            try:
                opened = _open(stack, location, name, create, share)
                break
            except InUse:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)
        yield opened


def _open(stack: ExitStack, location: Location, name: str, create: Recipe | None, share: bool) -> Opened:
    from reverie.services.hosting.host import Host

    if client := location.owner(name):
        return Opened(stack.enter_context(client).substrate(name))
    if client := location.client():
        stack.enter_context(client)
        if create:
            return Opened(client.create(name, create.preset, exist_ok=True, **create.options))
        return Opened(client.substrate(name))
    directory = location.directory(wait_seconds=0)
    if create and name not in directory:
        stored = stack.enter_context(directory.create(name, create.preset, **create.options))
    else:
        stored = stack.enter_context(directory.open(name))
    host = Host(stored)
    if share:
        stack.enter_context(_sharing(host, directory.path))
    return Opened(stored, host)


@contextmanager
def _sharing(host: Host, folder: Path) -> Iterator[None]:
    from reverie.protos.access import ensure_token
    from reverie.services.hosting.servicer import share

    with share(host, ensure_token(folder)) as address:
        host.stored.advertise(address)
        try:
            yield
        finally:
            host.stored.advertise("")


def copy_state(location: Location, name: str) -> State:
    """The substrate in memory alone, so that what is done to it leaves no trace."""
    from tempfile import TemporaryDirectory

    from reverie.substrate.storage.state import State

    if client := location.owner(name) or location.client():
        with client, TemporaryDirectory() as folder:
            client.substrate(name).save(Path(folder, "copy"))
            return State.read(Path(folder, "copy"))
    return location.directory().read(name)

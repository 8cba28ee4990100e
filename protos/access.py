"""How a client finds a local server, and the access token. Cheap to import: no gRPC."""

import fcntl
import ipaddress
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import platformdirs

from reverie.substrate.errors import InvalidInput
from reverie.substrate.files import replacing
from reverie.substrate.storage.errors import InUse

DEFAULT_ADDRESS = "127.0.0.1:7878"


def default_data_dir() -> Path:
    return Path(os.environ.get("REVERIE_DATA_DIR") or platformdirs.user_data_path("reverie")).expanduser()


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
        raise InvalidInput(f"an address is HOST:PORT, such as {DEFAULT_ADDRESS}, not {address!r}")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def authorization(token: str) -> tuple[str, str]:
    """The header that carries `token`. gRPC would log a value that it cannot send, so check it here."""
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInput("the access token must be printable ASCII, and not empty")
    return "authorization", f"Bearer {token}"


def is_secret(given: str, secret: str) -> bool:
    """Its time does not tell how much of `given` was right."""
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def read_token(data_dir: Path | None) -> str | None:
    """REVERIE_TOKEN, or else the data directory's token."""
    if token := os.environ.get("REVERIE_TOKEN", "").strip():
        return token
    if data_dir and (data_dir / "token").exists():
        return (data_dir / "token").read_text(errors="replace").strip()
    return None


def ensure_token(data_dir: Path) -> str:
    """As `read_token`, but make a token, readable by its owner alone, if there is none."""
    return read_token(None) or read_or_make(data_dir / "token", lambda: secrets.token_urlsafe(32))


def read_or_make(path: Path, make: Callable[[], str]) -> str:
    """The one line in a private file. If several processes race to make it, all get the same."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, overwrite=False) as file:
            file.write(f"{make()}\n".encode())
    return path.read_text(errors="replace").strip()


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def own_directory(data_dir: Path, address: str) -> Iterator[None]:
    """Tell local clients that the server at `address` owns `data_dir`. The claim ends with the process."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    record = data_dir / "server.address"
    record.touch(0o600)
    with record.open("r+") as file:
        while not _try_lock(file, fcntl.LOCK_EX):
            if owner := find_server(data_dir):
                raise InUse(f"the server at {owner} already owns {data_dir}")
            time.sleep(0.01)  # it was only a client, looking
        file.truncate()
        print(address, file=file, flush=True)
        try:
            yield
        finally:
            file.truncate(0)


def find_server(data_dir: Path) -> str | None:
    """The address of the live server that owns `data_dir`. A killed one leaves a record, but no lock."""
    with suppress(OSError), (data_dir / "server.address").open() as file:
        if not _try_lock(file, fcntl.LOCK_SH):
            return file.read().strip() or None
    return None

"""reverie forget, export, import and delete."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from reverie.clients.cli.common import (
    DataDirOption,
    NameArgument,
    ServerOption,
    SubstrateOption,
    TlsCaOption,
    given_name,
)
from reverie.clients.location import Location, open_substrate, stored_forms
from reverie.clients.terminal import note


def forget(
    keys: Annotated[list[str], typer.Argument(metavar="KEY", help="Exactly as they were in the input.")],
    substrate: SubstrateOption = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Erase keys from contexts, replay, alerts and disk.

    The anonymous counts that they added remain, and so do earlier exports.
    """
    location = Location(data_dir, server, tls_ca)
    name = location.choose(substrate)
    with open_substrate(location, name) as opened:
        tokeniser = opened.tokeniser
        opened.forget([form for key in keys for form in stored_forms(key, tokeniser)])
    note(f"Substrate '{name}' holds no trace of {'this key' if len(keys) == 1 else 'these keys'}.")


def export(
    arguments: Annotated[
        list[str], typer.Argument(metavar="[NAME] FILE", help="The substrate, and where to.")
    ],
    substrate: SubstrateOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Write a substrate to one portable file."""
    from reverie.substrate.errors import InvalidInput

    *names, file = arguments
    if len(names) > 1:
        raise InvalidInput("export takes a substrate's name and one file")
    if Path(file).exists() and not force:
        raise InvalidInput(f"{file} exists: choose another file, or replace it with --force")
    location = Location(data_dir, server, tls_ca)
    name = location.choose(given_name(names[0] if names else None, substrate))
    with open_substrate(location, name) as opened:
        opened.save(file)
    note(f"Exported '{name}' to {file}.")


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `reverie export` or `Substrate.save`.")],
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Default: the file's name without its ending.")
    ] = None,
    substrate: SubstrateOption = None,
    memory_mb: Annotated[int | None, typer.Option(metavar="MB", help="Give it another memory cap.")] = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Make a new substrate from an exported file."""
    location = Location(data_dir, server, tls_ca)
    name = given_name(name, substrate) or file.stem
    overrides = {} if memory_mb is None else {"memory_mb": memory_mb}
    if client := location.client():
        with client:
            client.import_file(name, file, **overrides)
    else:
        location.directory().import_file(name, file, **overrides).close()
    note(f"Imported {file} as '{name}'.")


def delete(
    name: NameArgument = None,
    substrate: SubstrateOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first on a terminal.")] = False,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Free the name even if the substrate's node is lost.")
    ] = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Remove a substrate and all that it learned."""
    from reverie.substrate.errors import InvalidInput

    if not (name := given_name(name, substrate)):
        raise InvalidInput("name the substrate to delete")
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Delete {name!r} and all that it learned?", abort=True, err=True)
    location = Location(data_dir, server, tls_ca)
    if client := location.client():
        with client:
            client.delete(name, abandon)
    else:
        location.directory().delete(name)
    note(f"Deleted '{name}'.")

"""reverie forget, export, salvage, import and delete."""

import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from reverie.clients.cli.common import (
    DataDirOption,
    NameArgument,
    SubstrateOption,
    given_name,
)
from reverie.clients.location import Location, open_substrate, stored_forms
from reverie.clients.terminal import note

_EXAMPLE_CHARACTERS = 200  # a bookmark may have many thousands

NameAndFile = Annotated[list[str], typer.Argument(metavar="[NAME] FILE", help="The substrate, and where to.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


def forget(
    location: Location,
    keys: Annotated[list[str], typer.Argument(metavar="KEY", help="Exactly as they were in the input.")],
    substrate: SubstrateOption = None,
) -> None:
    """Erase keys, and the tokens and alerts that mention them, from memory and disk.

    It then says where their text is left. The anonymous counts that they added remain, as do earlier exports.
    """
    from reverie.clients.feed.holding import empty_held, filled_folders
    from reverie.clients.sinks.ledger import open_services
    from reverie.substrate.storage.remains import find_remains

    name = location.choose(substrate)
    with open_substrate(location, name) as opened, TemporaryDirectory() as folder:
        held = empty_held(filled_folders(location.folder.glob(f"held/{name}-*")), opened, note)
        tokeniser = opened.tokeniser
        forms = [form for key in keys for form in stored_forms(key, tokeniser)]
        known = opened.stats().vocabulary
        opened.forget(forms)
        note(f"Erased {'this key' if len(keys) == 1 else 'these keys'} from substrate '{name}'.")
        if (erased := known - opened.stats().vocabulary) > 0:
            note(f"Tokens that had the text in them, and were erased too: {erased:,}.")
        opened.save(copy := Path(folder, "copy"))
        remains = find_remains(copy, forms)
    for place, texts in remains.items():
        example = texts[0][:_EXAMPLE_CHARACTERS]
        note(f"The text is still inside {len(texts):,} of its {place}, such as: {example}")
    for unanswered in held:
        note(f"The feed that holds events in {unanswered} did not answer, so the text may still be there.")
    # An alert that a pager holds can be resolved only under the name that it was sent with.
    services = open_services(location.folder / "notified")
    if is_sent := any(key in service for key in keys for service in services):
        note("The text is in an open incident's service, which notified/ keeps until the incident ends.")
    if not (remains or held or is_sent):
        note("The text is nowhere in it now. The anonymous counts remain.")


def export(
    location: Location,
    arguments: NameAndFile,
    substrate: SubstrateOption = None,
    force: Force = False,
) -> None:
    """Write a substrate to one portable file."""
    name, file = _name_and_file(arguments, substrate, force)
    name = location.choose(name)
    with open_substrate(location, name) as opened:
        opened.save(file)
    note(f"Exported '{name}' to {file}.")


def salvage(
    arguments: NameAndFile,
    substrate: SubstrateOption = None,
    force: Force = False,
    data_dir: DataDirOption = None,
) -> None:
    """Export what is intact of a substrate whose journal is damaged."""
    location = Location(data_dir)
    name, file = _name_and_file(arguments, substrate, force)
    name = location.choose(name)
    tokens, lost = location.directory().salvage(name, file)
    loss = "Any later ones are lost." if lost is None else f"Later changes that are lost: {lost:,}."
    note(f"Saved the first {tokens:,} tokens of '{name}' to {file}. {loss}")
    note(f"To go on from there: reverie delete {name}; reverie import {shlex.quote(file)} {name}")


def _name_and_file(arguments: list[str], substrate: str | None, force: bool) -> tuple[str | None, str]:
    from reverie.substrate.errors import InvalidInput

    *names, file = arguments
    if len(names) > 1:
        raise InvalidInput("give a substrate's name and one file")
    if Path(file).exists() and not force:
        raise InvalidInput(f"{file} exists: choose another file, or replace it with --force")
    return given_name(names[0] if names else None, substrate), file


def import_(
    location: Location,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `reverie export` or `Substrate.save`.")],
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Default: the file's name without its ending.")
    ] = None,
    substrate: SubstrateOption = None,
    memory_mb: Annotated[int | None, typer.Option(metavar="MB", help="Give it another memory cap.")] = None,
) -> None:
    """Make a new substrate from an exported file."""
    name = given_name(name, substrate) or file.stem
    overrides = {} if memory_mb is None else {"memory_mb": memory_mb}
    if client := location.client():
        with client:
            client.import_file(name, file, **overrides)
    else:
        location.directory().import_file(name, file, **overrides).close()
    note(f"Imported {file} as '{name}'.")


def delete(
    location: Location,
    name: NameArgument = None,
    substrate: SubstrateOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first on a terminal.")] = False,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Free the name even if the substrate's node is lost.")
    ] = False,
) -> None:
    """Remove a substrate and all that it learned."""
    from reverie.substrate.errors import InvalidInput

    if not (name := given_name(name, substrate)):
        raise InvalidInput("name the substrate to delete")
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Delete {name!r} and all that it learned?", abort=True, err=True)
    location.delete(name, abandon)
    note(f"Deleted '{name}'.")

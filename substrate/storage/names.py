"""Substrate names, and the file names that stand for them."""

import re

from reverie.substrate.errors import InvalidInput
from reverie.substrate.storage.limits import MAX_NAME_LENGTH

SUFFIX = ".reverie"
NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME_LENGTH - 1}}}")


def check_name(name: str) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise InvalidInput(
            f"{repr(name)[:100]} cannot name a substrate: use up to {MAX_NAME_LENGTH} ASCII letters, digits,"
            " dots, dashes and underscores, starting with a letter or a digit"
        )
    return name


def file_name(name: str) -> str:
    """ "App" becomes "+app", since some file systems take "App" and "app" for one file."""
    return re.sub("[A-Z]", lambda match: "+" + match[0].lower(), check_name(name)) + SUFFIX


def substrate_name(file: str) -> str | None:
    """None if no substrate has a file of this name."""
    name = re.sub(r"\+([a-z])", lambda match: match[1].upper(), file.removesuffix(SUFFIX))
    return name if NAME.fullmatch(name) and file_name(name) == file else None

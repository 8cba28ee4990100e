"""What `reverie feed` was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from reverie.clients.blocks import NetworkOptions
from reverie.clients.formats.tables.options import TableOptions


@dataclass(frozen=True)
class InputOptions:
    """How files become events."""

    tokens: str | None = None  # log, lines, words or chars; None: from each file's name
    masks: tuple[str, ...] = ()
    key_pattern: str | None = None
    table: TableOptions = field(default_factory=TableOptions)
    follow: bool = False
    encoding: str = "utf-8"
    network: NetworkOptions = field(default_factory=NetworkOptions)
    services: tuple[str, ...] = ()  # each NAME=GLOB
    time_zone: str | None = None  # of times that state none; None: UTC


@dataclass(frozen=True)
class Learning:
    """What the substrate does with them."""

    learn: bool = True
    normal: bool = False
    again: bool = False  # ignore the bookmarks


@dataclass(frozen=True)
class Showing:
    """What the user gets back."""

    json: bool = False
    alerts_only: bool = False
    report: Path | None = None
    output: Path | None = None
    key_output: Path | None = None
    within: str | None = None  # such as "10d": the report ranks open keys by their risk of taking longer

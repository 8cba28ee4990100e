"""The learners, their state and their storage."""

from reverie.substrate.errors import DamagedFile, InvalidInput, LimitExceeded, NotFound, ReverieError
from reverie.substrate.events import Events
from reverie.substrate.interface import AnySubstrate, NamedSubstrate
from reverie.substrate.presets import PRESETS, check_options
from reverie.substrate.results import Alert, Evidence, Prediction, Predictions, Scores, Slot, Stats
from reverie.substrate.snapshot import Snapshot
from reverie.substrate.stream.texts import pack
from reverie.substrate.substrate import Substrate, warm_up
from reverie.substrate.tokens import END, END_INDEX, Column, End, Token

__all__ = [
    "END",
    "END_INDEX",
    "PRESETS",
    "Alert",
    "AnySubstrate",
    "Column",
    "DamagedFile",
    "End",
    "Events",
    "Evidence",
    "InvalidInput",
    "LimitExceeded",
    "NamedSubstrate",
    "NotFound",
    "Prediction",
    "Predictions",
    "ReverieError",
    "Scores",
    "Slot",
    "Snapshot",
    "Stats",
    "Substrate",
    "Token",
    "check_options",
    "pack",
    "warm_up",
]

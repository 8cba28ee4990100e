"""The learners, their state and their storage."""

from reverie.substrate.errors import DamagedFile, InvalidInput, LimitExceeded, NotFound, ReverieError
from reverie.substrate.events import Events
from reverie.substrate.interface import AnySubstrate, NamedSubstrate
from reverie.substrate.oddness.reasons import KeyReason
from reverie.substrate.presets import PRESETS, check_options
from reverie.substrate.results import (
    Alert,
    Changes,
    Cursor,
    Evidence,
    Forecast,
    Incident,
    LearnedToken,
    Line,
    Prediction,
    Predictions,
    Scores,
    Service,
    Slot,
    Stats,
    Update,
)
from reverie.substrate.snapshot import Snapshot
from reverie.substrate.stream.texts import pack
from reverie.substrate.substrate import Substrate
from reverie.substrate.tokens import END, END_INDEX, Column, End, Token
from reverie.substrate.warming import warm_up

__all__ = [
    "END",
    "END_INDEX",
    "PRESETS",
    "Alert",
    "AnySubstrate",
    "Changes",
    "Column",
    "Cursor",
    "DamagedFile",
    "End",
    "Events",
    "Evidence",
    "Forecast",
    "Incident",
    "InvalidInput",
    "KeyReason",
    "LearnedToken",
    "LimitExceeded",
    "Line",
    "NamedSubstrate",
    "NotFound",
    "Prediction",
    "Predictions",
    "ReverieError",
    "Scores",
    "Service",
    "Slot",
    "Snapshot",
    "Stats",
    "Substrate",
    "Token",
    "Update",
    "check_options",
    "pack",
    "warm_up",
]

"""The learners, their state and their storage."""

from reverie.substrate.arguments import check_batch
from reverie.substrate.errors import DamagedFile, InvalidInput, LimitExceeded, NotFound, ReverieError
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
    "Column",
    "DamagedFile",
    "End",
    "Evidence",
    "InvalidInput",
    "LimitExceeded",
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
    "check_batch",
    "check_options",
    "pack",
    "warm_up",
]

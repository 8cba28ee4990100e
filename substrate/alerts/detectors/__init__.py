"""The detectors, by the names that stored episodes know them by. The first that claims a signal gets it."""

from reverie.substrate.alerts.detectors import (
    climbs,
    errors,
    failures,
    jobs,
    ranges,
    shifts,
    silence,
    traffic,
)
from reverie.substrate.alerts.detectors.base import Detector

DETECTORS: dict[str, Detector] = {
    "errors": errors.Errors(),
    "failures": failures.Failures(),
    "slowness": shifts.Slowness(),
    "shifts": shifts.Shifts(),
    "shapes": traffic.Shapes(),
    "surges": traffic.Surges(),
    "slumps": traffic.Slumps(),
    "arrivals": traffic.Arrivals(),
    "silence": silence.Silence(),
    "jobs": jobs.Jobs(),
    "ranges": ranges.Ranges(),
    "climbs": climbs.Climbs(),
}

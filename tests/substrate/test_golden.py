"""The same input must lead to the same state for as long as the engine keeps its version.

After raising ENGINE_VERSION, pin the new digests:
`PYTHONPATH=tests/support python tests/substrate/test_golden.py`.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from outages import Pager, during, fail, lines, served
from streams import medley, noise, orders
from traffic import HOUR, arrivals

from reverie.substrate import Substrate
from reverie.substrate.snapshot import ENGINE_VERSION

PINS = Path(__file__).with_name("golden.json")


def dreamt(preset="default"):
    substrate = Substrate(preset)
    substrate.observe(*medley(), source="medley.log")
    substrate.excite(2000)
    substrate.observe(*medley(1))
    return substrate


def overflowed():
    substrate = Substrate(memory_mb=4)
    substrate.observe(noise(30_000, 9000), noise(30_000, 5000, seed=1))
    substrate.excite(100)
    return substrate


def alerted():
    substrate = Substrate()
    substrate.observe(*orders(1000), normal=True)
    substrate.observe(*medley(2), learn=False)
    substrate.accept(1)
    substrate.forget(["case-3"])
    return substrate


def paged():
    """Times, attributes, and an incident from each of the main detectors."""
    web, db = served("web", 3, 2 * HOUR, instances=3), served("db", 1, 2 * HOUR, seed=1)
    # Rounded, as the last bits of a random float may differ between processors.
    web.duration_seconds = np.round(web.duration_seconds, 4) * np.where(during(web, 2400, 2700), 8, 1)
    db.duration_seconds = np.round(db.duration_seconds, 4)
    fail(web, during(web, 1200, 1500) & (web.route == "/cart"))
    debug = lines("web", 5000 + arrivals(20, 300), "cache miss", "debug")
    pager = Pager(web, db[~during(db, 3600, 3900)], lines("db", [4500], "disk full", "error"), debug)
    pager.run(3000).substrate.accept_incident(1)
    assert {each.incident.kind for each in pager.run().heard} == {"rate", "value", "silence", "token"}
    pager.substrate.excite(100)
    return pager.substrate


STREAMS = {
    "dreamt": dreamt,
    "overflowed": overflowed,
    "alerted": alerted,
    "paged": paged,
    "classic": lambda: dreamt("full"),
}


@pytest.mark.parametrize("name", STREAMS)
def test_the_state_changes_only_with_the_engine_version(name):
    pinned = json.loads(PINS.read_text())
    assert (ENGINE_VERSION, STREAMS[name]().digest()) == (pinned["engine"], pinned[name])


if __name__ == "__main__":
    assert not PINS.exists() or json.loads(PINS.read_text())["engine"] < ENGINE_VERSION, (
        "raise ENGINE_VERSION"
    )
    digests = {name: stream().digest() for name, stream in STREAMS.items()}
    PINS.write_text(json.dumps({"engine": ENGINE_VERSION} | digests, indent=2) + "\n")

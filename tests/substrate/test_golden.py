"""The same input must lead to the same state for as long as the engine keeps its version.

After raising ENGINE_VERSION, pin the new digests:
`PYTHONPATH=tests/support python tests/substrate/test_golden.py`.
"""

import json
from pathlib import Path

import pytest
from streams import medley, noise, orders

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


STREAMS = {"dreamt": dreamt, "overflowed": overflowed, "alerted": alerted, "classic": lambda: dreamt("full")}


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

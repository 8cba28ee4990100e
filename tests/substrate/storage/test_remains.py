"""The search for what is left of a forgotten key reads every kind of substrate."""

import pytest

from reverie.substrate import Substrate
from reverie.substrate.storage.remains import find_remains


@pytest.mark.parametrize("preset", ["default", "frozen"])
@pytest.mark.parametrize("times", [None, [1e9, 1e9 + 1]])
@pytest.mark.parametrize("attributes", [None, {"amount": [5.0, 6.0], "desk": ["north", None]}])
def test_nothing_is_left_with_or_without_times_and_attributes(tmp_path, preset, times, attributes):
    substrate = Substrate(preset)
    substrate.observe(["apply", "apply"], ["alice", "bob"], times=times, attributes=attributes)
    substrate.forget(["alice"])
    substrate.save(tmp_path / "copy")
    assert find_remains(tmp_path / "copy", ["alice"]) == {}
    assert find_remains(tmp_path / "copy", ["bob"])["other open keys"] == ["bob"]


def test_an_attributes_name_is_searched(tmp_path):
    substrate = Substrate()
    substrate.observe(["apply"], attributes={"owed to alice": [5.0]})
    substrate.save(tmp_path / "copy")
    assert find_remains(tmp_path / "copy", ["alice"])["attributes' names"] == ["owed to alice"]

"""A finished substrate takes another's place in one step."""

import pytest
from stores import cases, crashed, disk_full

from reverie.substrate import DamagedFile
from reverie.substrate.storage.errors import DiskFull


@pytest.fixture
def finished(directory, stored, tmp_path):
    stored.observe(["old", "ways"], writer="old")
    with directory.create("new", seed=7) as new:
        new.use_tokeniser({"tokens": "log"})
        new.observe(*cases(500), writer="new", bookmark=b"end")
        new.save(tmp_path / "finished")
        return new.digest()


def test_it_keeps_its_name_and_starts_a_new_life(directory, stored, finished, tmp_path):
    lives = {stored.changes().cursor.life}
    for _ in range(2):
        stored.replace_with(tmp_path / "finished")
        lives.add(stored.changes().cursor.life)
    assert len(lives) == 3
    with crashed(directory).open("s") as recovered:
        assert (recovered.digest(), recovered.tokeniser) == (finished, {"tokens": "log"})
        assert (recovered.position("old"), recovered.position("new")) == ((0, b""), (500, b"end"))
        assert recovered.changes().cursor == stored.changes().cursor


def test_a_failure_costs_nothing(directory, stored, finished, tmp_path):
    before, file = (stored.digest(), stored.changes().cursor), tmp_path / "finished"
    with disk_full(), pytest.raises(DiskFull):
        stored.replace_with(file)
    file.write_bytes(file.read_bytes()[:-9000])
    with pytest.raises(DamagedFile):
        stored.replace_with(file)
    assert (stored.digest(), stored.changes().cursor) == before
    stored.observe(["more"], writer="old")
    assert crashed(directory).summary("s").tokens == 3

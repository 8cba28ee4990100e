"""reverie dreams."""

import json
import random

import pytest

from reverie.clients.cli.main import run
from reverie.substrate import Substrate


@pytest.fixture
def dreams_of(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))

    def call(substrate, *options):
        substrate.excite(10**6)
        substrate.save(tmp_path / "saved.reverie")
        name = f"s{len(options)}"
        assert run(["import", str(tmp_path / "saved.reverie"), "--substrate", name]) == 0
        capsys.readouterr()
        assert run(["dreams", name, *options]) == 0
        return capsys.readouterr().out

    return call


def test_it_says_when_nothing_was_found(dreams_of):
    substrate = Substrate()
    substrate.observe(["tick", "tock"] * 50)
    assert "Nothing found" in dreams_of(substrate)


def test_it_shows_inferred_facts(dreams_of):
    pairs = random.Random(0).sample([(a, b) for a in range(13) for b in range(13)], 90)
    substrate = Substrate()
    substrate.observe([str(token) for a, b in pairs for token in (a, "+", b, "=", (a + b) % 13)])
    shown = dreams_of(substrate)
    assert "1. In “A + B =”" in shown and "From 90 facts seen, 79 more were inferred" in shown
    assert "Saves about 3.7 bits" in shown and " = → " in shown


def test_it_names_a_column_and_keeps_its_name_as_text(dreams_of):
    name, desks = "desk\x1b[2J", random.Random(0).choices("abc", k=300)
    substrate = Substrate()
    substrate.observe(
        [token for desk in desks for token in ("ask", desk)],
        attributes={name: [value for desk in desks for value in (desk, None)]},
    )
    shown = dreams_of(substrate)
    assert "When desk\\x1b[2J is “" in shown and "\x1b" not in shown
    first = json.loads(dreams_of(substrate, "--json").splitlines()[0])
    assert (first["attributes"], first["retired"]) == ([name], False)


def test_it_lists_a_rhythm_in_words(dreams_of):
    substrate = Substrate()
    substrate.observe(["beat"] * 400, times=[1e9 + 600 * number for number in range(400)], source="clock.log")
    findings, _, rhythms = dreams_of(substrate).partition("Rhythms, which alerts allow for:")
    assert "Nothing found" in findings and "comes every 10 min" in rhythms

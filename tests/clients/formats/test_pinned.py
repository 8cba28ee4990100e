"""A line's token may change only with the version of the rules, as stored substrates have learned it."""

import json
from pathlib import Path

from feeds import command

from reverie.clients.formats.logs.format import RULES_VERSION

LOG = Path(__file__).with_name("pinned.log")


def test_tokens_change_only_with_the_version_of_the_rules(capsys):
    tokens = [row["token"] for row in command(capsys, "feed", LOG, "--json").rows]
    assert {"rules": RULES_VERSION, "tokens": tokens} == json.loads(LOG.with_suffix(".json").read_text())

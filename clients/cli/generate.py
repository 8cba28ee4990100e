"""reverie generate: a sampled continuation."""

from typing import Annotated

import typer

from reverie.clients.cli.common import JsonOption, SubstrateOption
from reverie.clients.cli.predict import ContextArgument, read_context
from reverie.clients.location import Location, open_substrate
from reverie.clients.terminal import note, print_json, printable


def generate(
    location: Location,
    context: ContextArgument = None,
    substrate: SubstrateOption = None,
    length: Annotated[int, typer.Option(metavar="N", min=1, help="The most tokens to sample.")] = 200,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Another seed gives another sample.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Sample a continuation, up to the end of a key.

    With no tokens, it starts a new key, or goes on from the unkeyed stream. It changes nothing.
    """
    from reverie.clients.sinks.display import json_token
    from reverie.clients.sinks.forecasts import clearly
    from reverie.substrate.tokens import END

    with open_substrate(location, location.choose(substrate)) as opened:
        given = read_context(opened, context) or []
        tokens, kind = opened.generate(given, length, seed), (opened.tokeniser or {}).get("tokens")
    if not tokens:
        note("It has learned nothing to sample from.")
    if as_json:
        print_json({"context": given, "tokens": [json_token(token) for token in tokens]})
    elif kind in ("chars", "words"):
        text = (" " * (kind == "words")).join(token for token in (*given, *tokens) if token is not END)
        for line in text.splitlines():
            print(printable(line.expandtabs()))
    else:
        for token in tokens:
            print(clearly(token))

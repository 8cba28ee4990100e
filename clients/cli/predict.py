"""reverie predict: what is likely next."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.clients.cli.common import DataDirOption, JsonOption, ServerOption, SubstrateOption, TlsCaOption
from reverie.clients.location import Location, open_substrate, stored_forms
from reverie.clients.terminal import note, print_json, print_table, printable

if TYPE_CHECKING:
    from reverie.substrate.results import Predictions
    from reverie.substrate.tokens import Token


def predict(
    context: Annotated[
        list[str] | None,
        typer.Argument(metavar="TOKEN", help="The recent past, cut into tokens as the fed input was."),
    ] = None,
    substrate: SubstrateOption = None,
    key: Annotated[str | None, typer.Option(metavar="KEY", help="Predict for this key.")] = None,
    every_open_key: Annotated[bool, typer.Option("--open", help="Predict for every open key.")] = False,
    top_k: Annotated[int, typer.Option(metavar="N", min=1, help="How many tokens to list.")] = 5,
    explain: Annotated[bool, typer.Option("--explain", help="Name the cells behind each token.")] = False,
    as_json: JsonOption = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write a spreadsheet in place of printing.")
    ] = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Show the likeliest next tokens.

    With no tokens, --key or --open, it predicts for the unkeyed stream. It changes nothing.
    """
    from reverie.clients.formats.choice import tokens_of
    from reverie.substrate.errors import InvalidInput

    if bool(context) + (key is not None) + every_open_key > 1:
        raise InvalidInput("give tokens, --key or --open, but only one of them")
    if output and (explain or as_json):
        raise InvalidInput("--output writes CSV, so it cannot go with --explain or --json")

    location = Location(data_dir, server, tls_ca)
    with open_substrate(location, location.choose(substrate)) as opened:
        tokens = tokens_of(context, opened.tokeniser or {}) if context else None
        if key is not None:
            forms = stored_forms(key, opened.tokeniser)
            key = next((form for form in forms if not opened.predict(key=form).fresh), key)
        keys: list[str] | list[str | None] = opened.open_keys() if every_open_key else [key]
        answers = ((each, opened.predict(tokens, each, top_k, explain)) for each in keys)
        if output:
            from reverie.clients.sinks.sheets import write_next_steps

            count = write_next_steps(output, ((each or "", answer) for each, answer in answers))
            note(f"Keys written to {output}: {count:,}")
            return
        if not keys:
            note("No key is open.")
        for each, answer in answers:
            if as_json:
                print_json(_as_object(each, answer, explain))
                continue
            if every_open_key:
                print(printable(each))
            _show(each, answer, indent="  " * every_open_key)


def _show(key: str | None, answer: Predictions, indent: str) -> None:
    if not answer:
        note("It has learned nothing to predict from.")
    elif answer.fresh and key:
        note(f"Key '{key}' is not open, so this is the prediction for a start.")
    for token, probability in answer:
        print(f"{indent}{probability:6.1%}  {_shown(token)}")
        print_table(
            [
                (
                    f"{indent}        ",
                    cell.kind,
                    f"{cell.count:,} of {cell.total:,}",
                    f"{cell.weight:+.2f}",
                    cell.template,
                )
                for cell in answer.evidence
                if cell.token == token
            ],
            right=(2, 3),
        )


def _shown(token: Token) -> str:
    """Quotes text that could not be seen, or could be taken for END."""
    from reverie.clients.sinks.display import shown
    from reverie.substrate.tokens import END

    unclear = token is not END and (token in ("", shown(END)) or token != token.strip())
    return shown(f'"{token}"' if unclear else token)


def _as_object(key: str | None, answer: Predictions, explain: bool) -> dict[str, Any]:
    from reverie.clients.sinks.display import json_token

    predictions = [{"token": json_token(token), "probability": probability} for token, probability in answer]
    found = {"key": key, "fresh": answer.fresh, "predictions": predictions}
    if explain:
        return found | {
            "evidence": [asdict(cell) | {"token": json_token(cell.token)} for cell in answer.evidence]
        }
    return found

"""reverie predict: what is likely next, and when."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.clients.cli.common import JsonOption, SubstrateOption
from reverie.clients.location import Location, copy_state, open_hosted, stored_forms
from reverie.clients.terminal import note, print_json, print_table, printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from reverie.substrate.interface import AnySubstrate, NamedSubstrate
    from reverie.substrate.results import Evidence, Prediction

ContextArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="TOKEN", help="The recent past, cut into tokens as the fed input was."),
]

_UNKNOWN_NAMED = 5
# Comparing texts is slow, so the nearest token is sought among the commonest, by how they begin.
_COMPARED_TOKENS, _COMPARED_CHARACTERS = 5000, 200


def predict(
    location: Location,
    context: ContextArgument = None,
    substrate: SubstrateOption = None,
    key: Annotated[str | None, typer.Option(metavar="KEY", help="Forecast this key.")] = None,
    every_open_key: Annotated[bool, typer.Option("--open", help="Forecast every open key.")] = False,
    top_k: Annotated[int, typer.Option(metavar="N", min=1, help="How many tokens to list.")] = 5,
    explain: Annotated[bool, typer.Option("--explain", help="Name the cells behind each token.")] = False,
    as_json: JsonOption = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write a spreadsheet in place of printing.")
    ] = None,
) -> None:
    """Show the likeliest next tokens.

    For keys it also forecasts the wait, the remaining time, the path and the outcome. With no tokens, --key
    or --open, it predicts for the unkeyed stream. It changes nothing.
    """
    from reverie.protos.limits import MAX_FORECAST_KEYS
    from reverie.substrate.errors import InvalidInput

    if bool(context) + (key is not None) + every_open_key > 1:
        raise InvalidInput("give tokens, --key or --open, but only one of them")
    if output and (explain or as_json):
        raise InvalidInput("--output writes CSV, so it cannot go with --explain or --json")

    name = location.choose(substrate)
    with open_hosted(location, name) as (opened, host):
        if every_open_key:
            keys = opened.open_keys()
            # Keys share their searches only within one call, and a server should not be kept busy.
            is_large = len(keys) > MAX_FORECAST_KEYS and host is None
            asked: AnySubstrate = copy_state(location, name).substrate if is_large else opened
            _report_keys(asked, keys, top_k, explain, as_json, output, indent="  ")
        elif key is not None:
            forms = stored_forms(key, opened.tokeniser)
            key = next((form for form in forms if not opened.predict(key=form).fresh), key)
            _report_keys(opened, [key], top_k, explain, as_json, output, indent="")
        else:
            _report_context(opened, read_context(opened, context), top_k, explain, as_json, output)


def read_context(opened: NamedSubstrate, arguments: list[str] | None) -> list[str] | None:
    """Cut the arguments into tokens, and say which of those are unknown."""
    from difflib import get_close_matches

    from reverie.clients.formats.choice import tokens_of
    from reverie.clients.sinks.display import shown

    if not arguments:
        return None
    tokens = tokens_of(arguments, opened.tokeniser or {})
    counts = {each.token: each.count for each in opened.templates()}
    unknown = [token for token in dict.fromkeys(tokens) if token not in counts]
    common = sorted(counts, key=counts.__getitem__, reverse=True)[:_COMPARED_TOKENS] if unknown else []
    by_form = {token[:_COMPARED_CHARACTERS].casefold(): token for token in reversed(common)}
    for token in unknown[:_UNKNOWN_NAMED]:
        forms = get_close_matches(token[:_COMPARED_CHARACTERS].casefold(), by_form, 1, cutoff=0.5)
        advice = f"The nearest is '{shown(by_form[forms[0]])}'." if forms else "`reverie tokens` lists them."
        note(f"'{shown(token)}' is unknown: it is not among the learned tokens. {advice}")
    if len(unknown) > _UNKNOWN_NAMED:
        note(f"Further unknown tokens: {len(unknown) - _UNKNOWN_NAMED:,}")
    return tokens


def _report_context(
    asked: AnySubstrate,
    tokens: list[str] | None,
    top_k: int,
    explain: bool,
    as_json: bool,
    output: Path | None,
) -> None:
    from reverie.clients.sinks.forecasts import chance_objects

    answer = asked.predict(tokens, None, top_k, explain)
    if output:
        from reverie.clients.sinks.sheets import write_next_steps

        write_next_steps(output, answer)
        note(f"Next tokens written to {output}: {len(answer):,}")
    elif as_json:
        found = {"key": None, "fresh": answer.fresh, "predictions": chance_objects(answer)}
        print_json(found | _evidence_object(answer.evidence) if explain else found)
    else:
        _show(answer, answer.evidence, "")


def _report_keys(
    asked: AnySubstrate,
    keys: list[str],
    top_k: int,
    explain: bool,
    as_json: bool,
    output: Path | None,
    indent: str,
) -> None:
    """With an indent, each key is named."""
    from reverie.clients.sinks.forecasts import forecast_lines, forecast_object, status

    forecasts, now = asked.forecasts(keys, top_k), asked.stats().time
    if output:
        from reverie.clients.sinks.sheets import write_forecasts

        write_forecasts(output, forecasts, now)
        note(f"Keys written to {output}: {len(forecasts):,}")
        return
    if not keys:
        note("No key is open.")
    for forecast in forecasts:
        evidence = asked.predict(None, forecast.key, top_k, explain).evidence if explain else []
        if as_json:
            found = forecast_object(forecast, now)
            print_json(found | _evidence_object(evidence) if explain else found)
            continue
        if forecast.fresh and forecast.key and forecast.predictions:
            note(f"Key '{forecast.key}' is not open, so this is the prediction for a start.")
        if indent:
            print(printable(forecast.key))
        if not indent or explain or status(forecast, now) != "finished":
            _show(forecast.predictions, evidence, indent)
        print("".join(f"{indent}{line}\n" for line in forecast_lines(forecast, now)), end="")


def _show(predictions: Sequence[Prediction], evidence: list[Evidence], indent: str) -> None:
    from reverie.clients.sinks.forecasts import clearly

    if not predictions:
        note("It has learned nothing to predict from.")
    for token, probability in predictions:
        print(f"{indent}{probability:6.1%}  {clearly(token)}")
        if cells := [cell for cell in evidence if cell.token == token]:
            print_table([(f"{indent}        ", *_described(cell)) for cell in cells], right=(2, 3))


def _described(cell: Evidence) -> tuple[str, ...]:
    record = f"{cell.count:,} of {cell.total:,}" if cell.total else "inferred, never seen"
    return cell.kind, record, f"{cell.weight:+.2f}", cell.template


def _evidence_object(evidence: list[Evidence]) -> dict[str, Any]:
    from reverie.clients.sinks.display import json_token

    return {"evidence": [asdict(cell) | {"token": json_token(cell.token)} for cell in evidence]}

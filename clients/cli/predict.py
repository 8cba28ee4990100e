"""reverie predict and generate: what is likely next, and when."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from reverie.clients.cli.common import JsonOption, SubstrateOption
from reverie.clients.location import Location, copy_state, open_hosted, open_substrate, stored_forms
from reverie.clients.terminal import note, print_json, print_table, printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from reverie.clients.sinks.forecasts import Risk
    from reverie.substrate.interface import AnySubstrate, NamedSubstrate
    from reverie.substrate.results import Evidence, Prediction, Predictions
    from reverie.substrate.tokens import Token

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
    reach: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="Rank keys by their risk of not coming to this token.")
    ] = None,
    within: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Rank keys by their risk of taking longer than this from now, such as 10d."
        ),
    ] = None,
    among: Annotated[list[str] | None, typer.Option(metavar="TOKEN", help="List only these tokens.")] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN", help="Never list these tokens. '(end)' is the end of a key."),
    ] = None,
    top_k: Annotated[int, typer.Option(metavar="N", min=1, help="How many tokens to list.")] = 5,
    explain: Annotated[bool, typer.Option("--explain", help="Name the cells behind each token.")] = False,
    as_json: JsonOption = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write a spreadsheet in place of printing.")
    ] = None,
) -> None:
    """Show the likeliest next tokens.

    For keys it also forecasts the wait, the remaining time, the path and the outcome, and the risk of missing
    --reach, --within or a deadline. With no tokens, --key or --open, it predicts for the unkeyed stream. It
    changes nothing.
    """
    from reverie.clients.durations import read_seconds
    from reverie.clients.sinks.forecasts import riskiest_first, risks_of
    from reverie.protos.limits import MAX_FORECAST_KEYS
    from reverie.substrate.errors import InvalidInput
    from reverie.substrate.tokens import END

    if bool(context) + (key is not None) + every_open_key > 1:
        raise InvalidInput("give tokens, --key or --open, but only one of them")
    if output and (explain or as_json):
        raise InvalidInput("--output writes CSV, so it cannot go with --explain or --json")
    if (reach is not None or within is not None) and key is None and not every_open_key:
        raise InvalidInput("--reach and --within are about open keys, so they need --open or --key")
    seconds = None if within is None else read_seconds(within, "--within")

    name = location.choose(substrate)
    copy = None if reach is None else copy_state(location, name).substrate  # only that knows keys' past steps
    with open_hosted(location, name) as (opened, host):
        listing = _Listing(
            top_k, explain, _read_tokens(opened, among), _read_tokens(opened, exclude), as_json, output
        )
        if key is None and not every_open_key:
            _report_next(opened, read_context(opened, context), None, listing)
            return
        if key is not None and opened.options.get("predict_only") and reach is None and within is None:
            _report_next(opened, None, _stored_key(opened, key), listing)
            return
        if seconds is not None and opened.stats().time is None:
            raise InvalidInput(f"--within needs times, and no event of {name!r} has had one")
        keys = opened.open_keys() if key is None else [_stored_key(opened, key)]
        if copy is None and len(keys) > MAX_FORECAST_KEYS and host is None:
            copy = copy_state(location, name).substrate  # a server should not be kept busy
        goal = END if reach is None else _read_goal(opened, reach)
        reached = set(copy.oddness.have_had(goal)) if copy and goal is not END else ()
        risks = riskiest_first(risks_of(copy or opened, keys, seconds, goal, top_k, reached))
        _report_keys(copy or opened, risks, listing, indent="  " if key is None else "")


class _Listing(NamedTuple):
    """Which tokens are listed, and how."""

    top_k: int
    explain: bool
    among: list[Token] | None
    exclude: list[Token] | None
    as_json: bool
    output: Path | None

    def ask(self, asked: AnySubstrate, context: list[str] | None, key: str | None) -> Predictions:
        return asked.predict(context, key, self.top_k, self.explain, among=self.among, exclude=self.exclude)


def _stored_key(opened: NamedSubstrate, key: str) -> str:
    return next(
        (form for form in stored_forms(key, opened.tokeniser) if not opened.predict(key=form).fresh), key
    )


def _read_tokens(opened: NamedSubstrate, arguments: list[str] | None) -> list[Token] | None:
    """Each is a token as `reverie tokens` lists it, or else is cut as the fed input was."""
    from reverie.clients.sinks.display import shown
    from reverie.substrate.tokens import END

    if not arguments:
        return None
    known: dict[str, Token] = {each.token: each.token for each in opened.templates()} | {shown(END): END}
    others = [each for each in arguments if each not in known]
    return [*(known[each] for each in arguments if each in known), *(read_context(opened, others) or ())]


def _read_goal(opened: NamedSubstrate, argument: str) -> Token:
    from reverie.substrate.errors import InvalidInput
    from reverie.substrate.tokens import END

    tokens = _read_tokens(opened, [argument]) or []
    if len(tokens) != 1 or tokens[0] not in {END, *(each.token for each in opened.templates())}:
        raise InvalidInput(f"--reach takes one of the learned tokens, not {argument!r}")
    return tokens[0]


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


def _report_next(asked: AnySubstrate, tokens: list[str] | None, key: str | None, listing: _Listing) -> None:
    from reverie.clients.sinks.forecasts import chance_objects

    answer = listing.ask(asked, tokens, key)
    if listing.output:
        from reverie.clients.sinks.sheets import write_next_steps

        write_next_steps(listing.output, answer, key or "")
        note(f"Next tokens written to {listing.output}: {len(answer):,}")
    elif listing.as_json:
        found = {"key": key, "fresh": answer.fresh, "predictions": chance_objects(answer)}
        print_json(found | _evidence_object(answer.evidence) if listing.explain else found)
    else:
        _show(answer, answer.evidence, "")


def _report_keys(asked: AnySubstrate, risks: list[Risk], listing: _Listing, indent: str) -> None:
    """With an indent, each key is named."""
    from reverie.clients.sinks.forecasts import (
        chance_objects,
        forecast_lines,
        forecast_object,
        risk_object,
        status,
    )

    now, is_narrowed = asked.stats().time, bool(listing.among or listing.exclude)
    answers = [
        listing.ask(asked, None, each.forecast.key) if is_narrowed or listing.explain else None
        for each in risks
    ]
    steps = [
        answer if answer is not None and is_narrowed else each.forecast.predictions
        for each, answer in zip(risks, answers, strict=True)
    ]
    if listing.output:
        from reverie.clients.sinks.sheets import write_forecasts

        narrowed = [
            each._replace(forecast=replace(each.forecast, predictions=listed))
            for each, listed in zip(risks, steps, strict=True)
        ]
        write_forecasts(listing.output, narrowed, now)
        note(f"Keys written to {listing.output}: {len(risks):,}")
        return
    if not risks:
        note("No key is open.")
    for risk, answer, listed in zip(risks, answers, steps, strict=True):
        forecast, evidence = risk.forecast, answer.evidence if answer else []
        if listing.as_json:
            found = (
                forecast_object(forecast, now) | risk_object(risk) | {"predictions": chance_objects(listed)}
            )
            print_json(found | _evidence_object(evidence) if listing.explain else found)
            continue
        if forecast.fresh and forecast.key and listed:
            note(f"Key '{forecast.key}' is not open, so this is the prediction for a start.")
        if indent:
            print(printable(forecast.key))
        if not indent or listing.explain or status(forecast) != "finished":
            _show(listed, evidence, indent)
        print("".join(f"{indent}{line}\n" for line in forecast_lines(risk, now)), end="")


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

import csv
import io
import random

import pytest
from tabular import cells, pairs, table, whole, write

from reverie.clients.blocks import Cut
from reverie.clients.formats.tables import attributes
from reverie.clients.formats.tables.format import TableFormat
from reverie.clients.formats.tables.live import LiveRows
from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate import END, Events, InvalidInput
from reverie.substrate.limits import MAX_ATTRIBUTE_BYTES, MAX_ATTRIBUTES


def text_of(**columns):
    """Cases of three steps, with these columns beside them."""
    count = len(next(iter(columns.values())))
    columns = {"case": [at // 3 for at in range(count)], "activity": ("abc" * count)[:count]} | columns
    csv.writer(file := io.StringIO()).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return file.getvalue()


def load(folder, options=None, **columns):
    source = table(write(folder, text_of(**columns)), **(options or {}))
    return cells(whole(source)), " ".join(source.notes)


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("cost", ["5", "-6.5", "1e3"], [5, -6.5, 1000]),
        ("cost", ["5,50", "1.234,5", "7"], [5.5, 1234.5, 7]),
        ("cost", ["$1,234.50", "1 000", "12%"], [1234.5, 1000, 12]),
        ("cost", ["5", "NA", "", "null", "7", "-"], [5, None, None, None, 7, None]),
        ("cost", ["($5.50)", "7-", "\uff18", "#DIV/0!", "\u22121"], [-5.5, -7, 8, None, -1]),
        ("who", ["Ann\0", "\x1b[32mAnn\x1b[0m", "Bob"], ["Ann", "Ann", "Bob"]),
        ("size", ["5", "6", "XL"], ["5", "6", "XL"]),
        ("desk", ["007", "7", "12"], ["007", "7", "12"]),
        ("org:resource", ["112", "", "10629"], ["112", None, "10629"]),
        ("customerId", ["1", "2", "1"], ["1", "2", "1"]),
        ("paid", ["1", "2", "1"], [1, 2, 1]),
        ("who", ["Zoe\u0308", "Zoë", "A\u00a0B"], ["Zoë", "Zoë", "A B"]),
    ],
)
def test_a_column_is_numbers_or_categories(tmp_path, name, written, expected):
    assert load(tmp_path, **{name: written})[0] == {name: expected}


def test_a_unit_in_the_cells_goes_into_the_name(tmp_path):
    assert load(tmp_path, took=["35 ms", "1.5 s", ""])[0] == {"took_seconds": [0.035, 1.5, None]}


def test_the_whole_column_decides_however_it_is_split_and_sorted(tmp_path, monkeypatch):
    monkeypatch.setattr(TableFormat, "block_bytes", 200)
    monkeypatch.setattr(attributes, "MEMORY_BYTES", 500)
    size, cost = [f"{at % 4}" for at in range(299)] + ["XL"], [at * 1.5 for at in range(299)] + ["<0.1"]
    found, _ = load(tmp_path, size=size, cost=cost, time=range(300, 0, -1))
    assert found == {"size": size[::-1], "cost": [None, *cost[-2::-1]]}


def test_what_is_of_no_use_is_left_out_with_its_reason(tmp_path):
    rng = random.Random(1)
    clerk = rng.choices("xyz", k=300)
    found, notes = load(
        tmp_path,
        {"ignored": ("Shift",)},
        clerk=clerk,
        again=clerk,
        shift=rng.choices("12", k=300),
        outcome=[at // 3 % 2 if at % 10 else "" for at in range(300)],
        age=["" if at % 3 else at % 7 for at in range(300)],
        line=range(300),
        uuid=[f"{rng.getrandbits(64):x}" for _ in range(300)],
        remark=[f"called {rng.randrange(1000)} times" for _ in range(300)],
        timestamp=["2026-01-01"] * 300,
        due=[f"2026-02-{at % 9 + 1:02}" for at in range(300)],
        plant=["one"] * 300,
    )
    assert list(found) == ["age", "clerk"]
    for part in (
        "Attributes from clerk, age (number).",
        "again: a copy",
        "outcome: fixed for each key",
        "line, uuid, remark: ids",
        "due: other times",
        "plant: empty, or one value",
        "shift: --ignore",
    ):
        assert part in notes


def test_what_is_fixed_for_a_key_is_used_unless_it_is_an_id_or_hindsight(tmp_path):
    cases = [at // 3 for at in range(600)]
    amount, kind = [case * 7.5 for case in cases], ["ab"[case % 2] for case in cases]
    columns = {"amount": amount, "customer type": kind, "Variant": [f"v{case % 5}" for case in cases]}
    columns |= {"order": [f"o{case}" for case in cases], "serial": [case + 100 for case in cases]}
    found, notes = load(tmp_path, **columns)
    assert found == {"amount": amount, "customer type": kind}
    assert "Fixed for each key: amount, customer type;" in notes
    assert "order, serial: ids" in notes
    assert "Variant" in load(tmp_path, {"attributes": ("variant",)}, **columns)[0]
    for option in ("attributes", "ignored"):
        with pytest.raises(InvalidInput, match="no column 'cost' for --"):
            load(tmp_path, {option: ("cost",)}, amount=amount)


@pytest.mark.parametrize("more", ["", ', "tags": [1]'])
def test_a_field_that_first_comes_late_is_used(tmp_path, monkeypatch, more):
    monkeypatch.setattr(TableFormat, "block_bytes", 4000)
    lines = [f'{{"key": "a", "token": "b"{more}}}\n'] * 1500
    lines += [f'{{"key": "a", "token": "b", "cost": {at % 7}{more}}}\n' for at in range(300)]
    source = table(write(tmp_path, "".join(lines), "a.jsonl"))
    assert cells(whole(source))["cost"][-100:] == [at % 7 for at in range(200, 300)]
    assert ("Left out tags: lists." in source.notes) == bool(more)


def test_limits_give_a_note_and_no_refusal(tmp_path):
    wide = {f"c{at}": [at, at + 1, at] for at in range(300)}
    found, notes = load(
        tmp_path, {"attributes": ("c299", "x")}, **{"n" * 300: "aba"}, **wide, x=["é" * 999] * 3
    )
    assert len(found) == MAX_ATTRIBUTES
    assert "c299" in found
    assert found["x"][0] == "é" * (MAX_ATTRIBUTE_BYTES // 2)
    assert "past the limit of 64" in notes
    assert "a name over 256 bytes" in notes


def test_secrets_reach_no_token_key_or_attribute(tmp_path):
    rows = [
        f"{who}@example.com,login password=plumjam{at},token=plumjam{at} {'ab'[at]},plumjam{at},{4321 + at}"
        for who in ("ann", "bob")
        for at in range(2)
    ]
    path = write(tmp_path, "\n".join(["case,activity,detail,db_password,pin", *rows]))
    for events in (whole(table(path)), live(path.read_text() + "\n", 50)):
        texts = repr([list(events.keys), list(events.tokens), cells(events)])
        assert not any(secret in texts for secret in ("plumjam", "example", "432"))
        assert (len(set(events.keys)), len(set(events.tokens)), list(events.attributes)) == (2, 1, ["detail"])


def test_case_42_texts_that_look_the_same_are_one_token(tmp_path):
    path = write(tmp_path, "key,token\n1,Pru\u0308fen\u00a0A\n2,Prüfen A\n")
    found = pairs(path, end_tokens=("Prüfen\u202fA",))
    assert found == [("1", "Prüfen A"), ("1", END), ("2", "Prüfen A"), ("2", END)]


def live(text, lines_at_once, **options):
    rows, lines = LiveRows(TableOptions(**options), "-"), text.encode().splitlines(keepends=True)
    cuts, held = [Cut(Events.of([], []))], b""
    for at in range(0, len(lines), lines_at_once):
        text = held + b"".join(lines[at : at + lines_at_once])
        cuts.append(rows.cut(text, at + 1 - held.count(b"\n"), hold=True))
        held = text[len(text) - cuts[-1].held :]
    return Events.join([cut.events for cut in cuts if len(cut.events)])


@pytest.mark.parametrize("lines_at_once", [1, 7, 1000])
def test_a_live_column_is_used_from_its_first_cell(lines_at_once):
    columns = {"clerk": ["x"] * 10 + ["y", "z"] * 10, "amount": [at // 3 for at in range(30)]}
    age = [None if at % 3 or at < 9 else at for at in range(30)]
    assert cells(live(text_of(**columns, age=age), lines_at_once)) == columns | {"age": age}


@pytest.mark.parametrize("rows_for_each", [1, 3])
def test_a_live_column_of_ids_is_dropped_once_that_is_clear(rows_for_each):
    found = cells(live(text_of(uuid=[f"e{at // rows_for_each}" for at in range(1500)]), 100))["uuid"]
    assert found[500] == f"e{500 // rows_for_each}"
    assert set(found[1000:]) == {None}


def test_a_live_table_has_times_only_when_they_are_sure():
    def times(*written, **options):
        found = live(text_of(time=written), 1, **options).times
        return found if found is None else [None if time != time else time for time in found]

    assert times("1970-01-01T00:01Z", "soon", "", "1970-01-01T00:02Z") == [60, None, None, 120]
    assert times(1, 2, 3) is None
    assert times("02/01/1970", "13/01/1970") == [None, 12 * 86_400]
    assert times("02/01/1970", date_order="day-first") == [86_400]


def test_a_duration_has_room_among_too_many_columns(tmp_path):
    dice = random.Random(1)
    many = {f"c{at}": dice.choices("xy", k=30) for at in range(MAX_ATTRIBUTES + 5)}
    found, notes = load(tmp_path, **many, took_ms=dice.choices([5, 7], k=30))
    assert "took_ms" in found and "past the limit" in notes


def test_points_that_group_thousands_are_told_from_fractions(tmp_path):
    found, _ = load(
        tmp_path, grouped=["917", "2.706", "1.450", "3.001"], plain=["9", "2.706", "1.451", "3.001"]
    )
    assert (found["grouped"][:2], found["plain"][:2]) == ([917, 2706], [9, 2.706])


def test_a_unit_in_the_cells_replaces_that_of_the_name(tmp_path):
    assert load(tmp_path, duration_ms=["5 ms", "2 s", "5 ms"])[0] == {"duration_seconds": [0.005, 2, 0.005]}

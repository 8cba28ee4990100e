import gzip
import io
import json
import random
from datetime import datetime, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from tabular import cells, pairs, table, whole, write

from reverie.clients.formats.tables.format import TableFormat
from reverie.substrate import InvalidInput

RECORDS = [
    {
        "case": 10**10 + at // 3,
        "activity": ("open", "prüfen", "close")[at % 3],
        "timestamp": datetime(2026, 3, 1, 9, 30) + timedelta(hours=at * 7 % 5),
        "clerk": ("Ann", "Bob", None, "Cy")[at % 4],
        "cost": (1.5, 20.0, None, -3.25)[at % 4],
    }
    for at in range(12)
]
ROWS = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
CSV = "\n".join(",".join("" if cell is None else str(cell) for cell in row) for row in ROWS)


def parquet(records=RECORDS):
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), file := io.BytesIO(), row_group_size=5)
    return file.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("Events")
    for row in [[], ["Orders"], *ROWS]:
        sheet.append([None, *row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def xes():
    def event(record):
        names = {"activity": "concept:name", "timestamp": "time:timestamp", "case": "key"}
        fields = (
            f'<string key="{names.get(n, n)}" value="{v}"/>' for n, v in record.items() if v is not None
        )
        return f"<event>{''.join(fields)}</event>"

    traces = (
        f'<trace><string key="concept:name" value="{10**10 + at // 3}"/><string key="variant" value="{at}"/>'
        f"{''.join(map(event, RECORDS[at : at + 3]))}</trace>"
        for at in range(0, 12, 3)
    )
    return f"""<log><classifier name="Who" keys="concept:name 'clerk'"/>{"".join(traces)}</log>"""


SAVED = {
    "a.parquet": parquet(),
    "a.parquet.gz": gzip.compress(parquet()),
    "floats.parquet": parquet([record | {"case": float(record["case"]), "tags": [1]} for record in RECORDS]),
    "parquet.csv": parquet(),
    "a.xlsx": workbook(),
    "a.json": json.dumps(RECORDS, default=str, ensure_ascii=False).encode(),
    "pretty.json": b"\xef\xbb\xbf" + json.dumps(RECORDS, default=str, indent=2).encode(),
    "a.jsonl": "".join(json.dumps(record, default=str) + "\n" for record in RECORDS).encode(),
    "a.xes": xes().encode(),
    "csv.xls": CSV.encode(),
}


def content(path):
    events = whole(table(path))
    return list(events.keys), list(events.tokens), events.times.tolist(), cells(events)


@pytest.mark.parametrize("block_bytes", [7, 1 << 20])
@pytest.mark.parametrize("name", SAVED)
def test_case_31_each_format_gives_what_its_csv_gives(tmp_path, monkeypatch, name, block_bytes):
    expected = content(write(tmp_path, CSV))
    assert list(expected[3]) == ["clerk", "cost"]
    monkeypatch.setattr(TableFormat, "block_bytes", block_bytes)
    assert content(write(tmp_path, SAVED[name], name)) == expected


def test_a_sheets_rows_are_its_lines_and_the_other_sheets_are_named(tmp_path):
    source = table(write(tmp_path, SAVED["a.xlsx"], "a.xlsx"))
    assert sorted(whole(source).lines) == list(range(4, 16))
    assert "Read the sheet 'Events', and not 'Sheet'." in source.notes


def test_case_43_a_classifier_is_offered_and_a_trace_stays_one_key(tmp_path):
    path = write(tmp_path, xes().replace('"key" value="', '"key" value="other'), "a.xes")
    assert len(set(whole(source := table(path)).keys) - {str(10**10 + at) for at in range(4)}) == 0
    assert "The file's classifiers: Who (--token concept:name+clerk)." in source.notes
    assert pairs(path, token="concept:name+clerk")[0][1] == "open Ann"


def test_a_table_of_times_and_numbers_is_a_set_of_series(tmp_path):
    text = "Load\n\n;when;cpu;disk\n0;2026-01-01 00:01;1,5;7\n1;2026-01-01 00:00;2,5;\n;Total;4;7\n"
    events = whole(table(write(tmp_path, text)))
    assert (list(events.tokens), cells(events)) == (["cpu", "cpu", "disk"], {"value": [2.5, 1.5, 7]})
    assert (events.keys, (events.times - events.times[0]).tolist()) == (None, [0, 60, 60])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "time,where,cpu\n1,a,5\n", "'a' in where is not a number.*--token"),
        ("a.csv", "time,order_id,cost\n1,1,5\n", "--token"),
        ("a.csv", "time,cpu\n" + "1,5\n" * 200 + "2,high\n", "line 202: a cell is not a number"),
        ("a.csv", b"ti\xffme,cpu\n2026-01-01,5\n", "--encoding"),
        ("a.csv", b"%PDF-1.7\n", "it is a PDF"),
        ("a.parquet", CSV, "not a Parquet file"),
        ("a.parquet", parquet()[:-20], "cut short or damaged"),
        ("a.xls", "<html><table>", "HTML or XML"),
        ("a.json", '[{"token": "a"}', "cut short"),
        ("a.json", '[{"token": "a"},\n{"token": }]', "line 2: this object is not whole JSON"),
        ("a.json", "[" + '{"a":' * 20_000, "nested too deeply|not whole"),
    ],
    ids=range(11),
)
def test_a_refusal_names_its_cause(tmp_path, name, data, message):
    with pytest.raises(InvalidInput, match=message):
        pairs(write(tmp_path, data, name))


def damaged(data, rng):
    at = rng.randrange(len(data))
    piece = rng.choice(
        [b"", b"\xff", b'"', b"\n", b"\0", b"-", b"1e999", b"[", b"{", rng.randbytes(2), data[:at][-9:]]
    )
    return data[:at] + piece + data[at + rng.choice([0, len(piece), 5]) :]


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.json", "a.jsonl", "a.xes", "csv.xls"])
def test_damage_gives_events_or_a_clear_refusal(tmp_path, name):
    rng, refused = random.Random(name), 0
    for _ in range(40):
        try:
            pairs(write(tmp_path, damaged(SAVED[name], rng), name))
        except InvalidInput as error:
            refused += name in str(error)
    assert refused


def test_a_merged_cell_stands_in_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], ["case", "activity"], [1, "a"], [None, "b"], [2, "a"]]:
        book.active.append([None, *row])
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "cases.xlsx")
    events = whole(table(tmp_path / "cases.xlsx"))
    assert list(zip(events.keys, events.tokens, strict=True)) == [("1", "a"), ("1", "b"), ("2", "a")]


def test_a_date_saved_as_its_midnight_joins_a_time_of_day(tmp_path):
    rows = [{"case": 1, "activity": "a", "date": datetime(2026, 3, 2), "time": "09:00:01"}]
    assert list(whole(table(write(tmp_path, parquet(rows), "cases.parquet"))).times) == [1772442001]

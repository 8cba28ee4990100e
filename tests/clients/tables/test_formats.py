import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tabular import blocks, flatten, pairs, read, table, write

from reverie.clients.feed.tables import Table
from reverie.clients.formats.tables.format import TableFormat, TextRows
from reverie.clients.formats.tables.options import TableOptions, table_format
from reverie.clients.sources.reader import BlockReader, Reading
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.tokens import END

CLEAN = "case,activity,cost\n1,open,5\n2,open,6\n1,pay,7\n"
EXPECTED = [("1", "open"), ("2", "open"), ("2", END), ("1", "pay"), ("1", END)]
JSONL = '{"key": "1", "token": "open"}\n{"token": "open", "key": "2"}\n{"key": "1", "token": "pay"}\n'
XES = """<?xml version="1.0" encoding="UTF-8"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="__INVALID__"/></global>
<trace><string key="concept:name" value="1"/>
<event><string key="concept:name" value="open"><string key="concept:name" value="nested"/></string>
<date key="time:timestamp" value="2026-01-01T10:00:00.000+01:00"/></event>
<event><string key="concept:name" value="pay"/>
<date key="time:timestamp" value="2026-01-01T09:30:00Z"/></event>
</trace>
<trace>
<event><string key="concept:name" value="open"/>
<date key="time:timestamp" value="2026-01-01T09:10:00Z"/></event>
<string key="concept:name" value="2"/></trace>
</log>"""

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(";5", ";5,50"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header case": CLEAN.replace("case,activity", " Case ID ,ACTIVITY"),
    "process mining names": CLEAN.replace("case,activity", "case:concept:name,concept:name"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": 'Activity\n"Orders, by case\nExported,today\n\n' + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces and quotes": CLEAN.replace(",open", ', "open"'),
    "trailing separators": CLEAN.replace("7\n", "7,,\n"),
    "short rows": CLEAN.replace(",7", ""),
    "joined exports": CLEAN.replace("1,pay", "case,activity,cost\n1,pay"),
    "another encoding in an unused column": CLEAN.replace("7", "7 €").encode("cp1252"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert pairs(write(tmp_path, content)) == EXPECTED


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.TSV", SAVED["tabs"]),
        ("a.jsonl", JSONL),
        ("a.xes", XES),
        ("a", JSONL),
        ("a", CLEAN),
    ],
)
def test_each_format(tmp_path, name, content, zipped):
    path = write(tmp_path, gzip.compress(content.encode()) if zipped else content, name + ".gz" * zipped)
    assert pairs(path) == EXPECTED
    assert (table_format(path) is None) == (name == "a")


def test_case_19_ids_stay_text(tmp_path):
    ids = ["NA", "007", "1e5", "7", "100000", "null", "END"]
    source = write(tmp_path, "key,token\n" + "".join(f"{each},{each}\n" for each in ids))
    assert pairs(source) == [(each, token) for each in ids for token in (each, END)]
    numbers = ["7", "1e5", "1.50", "123456789012345678901234567890", "true"]
    lines = write(tmp_path, "".join(f'{{"key": {each}, "token": "a"}}\n' for each in numbers), "a.jsonl")
    assert [key for key, _ in pairs(lines)][::2] == numbers


def test_lines_are_the_files_own(tmp_path):
    source = write(tmp_path, 'Title\n\nkey,token,note\na,x,"two\nlines"\n\na,y,\n')
    assert read(source) == [("a", "x", 4), ("a", "y", 7), ("a", END, 7)]
    assert [line for *_, line in read(write(tmp_path, XES, "a.xes"))] == [5, 11, 11, 7, 7]
    assert [line for *_, line in read(write(tmp_path, JSONL.replace("\n", "\n\n"), "a.jsonl"))] == [
        1,
        3,
        3,
        5,
        5,
    ]


cell = st.text('ab,;"\n é', max_size=5)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(st.tuples(cell.map("<{}>".format), cell), max_size=12), st.integers(1, 60))
def test_rows_and_lines_do_not_depend_on_where_blocks_end(rows, size):
    file, expected = io.StringIO(), []
    writer = csv.writer(file)
    writer.writerow(["key", "token", "note"])
    for token, note in rows:
        expected.append((token, file.getvalue().count("\n") + 1))
        writer.writerow(["k", token, note])
    data = file.getvalue().encode()
    rows = TextRows(TableOptions())
    rows.block_bytes = size
    parsed = flatten(BlockReader("-", io.BytesIO(data), Reading(rows, print)).to_end())
    assert [(token, line) for _, token, line in parsed] == expected


def test_columns_by_name(tmp_path):
    source = write(tmp_path, "Order No,Step,Phase\n1,pick,start\n1,pick,complete\n")
    assert pairs(source, key="order_no", token="step+phase")[:2] == [
        ("1", "pick start"),
        ("1", "pick complete"),
    ]
    assert pairs(source, token="Phase") == [("", "start"), ("", "complete")]
    assert pairs(write(tmp_path, CLEAN), key="none") == [("", "open"), ("", "open"), ("", "pay")]
    nested = write(tmp_path, json.dumps({"user": {"id": 7}, "event": "login"}), "a.jsonl")
    assert pairs(nested, key="user.id") == [("7", "login"), ("7", END)]


def test_other_encodings_by_option(tmp_path):
    for encoding in ("utf-16", "cp1252"):
        source = write(tmp_path, "key,token\na,prüfen\n".encode(encoding))
        assert pairs(source, encoding=encoding)[0] == ("a", "prüfen")
        with pytest.raises(InvalidInput, match="--encoding"):
            read(source)


def test_rows_without_a_token_are_counted(tmp_path):
    source = Table(str(write(tmp_path, CLEAN + "\nTotal,,18\n")), TableOptions())
    assert len(flatten(blocks(source))) == len(EXPECTED)
    assert "Skipped 1 row with no token, the first at line 6." in source.notes


def test_each_xes_trace_is_a_case_of_its_own(tmp_path):
    assert {key for key, _ in pairs(write(tmp_path, XES.replace('"2"', '"1"'), "a.xes"))} == {"1", "1 #2"}


REFUSED = [
    ("a.csv", "Title\n" + CLEAN, {"key": "order"}, "no column 'order' for --key.*: case, activity, cost$"),
    ("a.csv", "id;step\n1;a\n", {}, "--token. Columns found: id, step$"),
    ("a.csv", "id,activity\n1,a\n", {}, "--key none. Columns found: id, activity$"),
    ("a.csv", "key,token,token\n1,a,b\n", {}, "2 columns are called 'token'"),
    ("a.csv", CLEAN + "3,a,b,c\n", {}, "line 5: it has 4 cells"),
    ("a.csv", CLEAN + '3,"a,1\n4,b,1\n', {}, "line 5: a quote"),
    ("a.csv", CLEAN + '3,"a,1\n4,"b",1\n', {}, "line 5: a quote"),
    ("a.csv", CLEAN + ",ship,1\n", {}, r"line 5: the key \(case\) is empty"),
    ("a.csv", CLEAN + f"3,{'x' * 5000},1\n", {}, "line 5: the token is over 4,096 bytes"),
    ("a.csv", "key,token\na,\n", {}, "empty in every row"),
    ("a.xlsx", b"PK\x03\x04...", {}, "or a zip file to unpack"),
    ("a.csv", "", {}, "no events"),
    ("a.csv", CLEAN, {"encoding": "rot13"}, "no text encoding"),
    ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "cut short"),
    ("a.jsonl", JSONL + '{"key": "1", "tok', {}, "line 4: JSON Lines needs"),
    ("a.jsonl", JSONL + '{"key": "1", "token": ["a"]}', {}, "line 4: token is a list"),
    ("a.jsonl", JSONL + '{"key": "1", "token": "\\ud800"}', {}, "line 4: "),
    ("a.jsonl", '{"a":' * 5000, {}, "line 1: JSON Lines needs"),
    ("a.json", '[\n{"token": "a"},\n7]', {}, "line 3: a JSON array of objects cannot have '7'"),
    ("a.jsonl", JSONL, {"token": "step"}, "Columns found: key, token"),
    ("a.xes", XES[:-30], {}, "XML cannot be read.*line"),
    ("a.xes", '<!DOCTYPE log [<!ENTITY a "b">]><log/>', {}, "DOCTYPE"),
    ("a.xes", "<html/>", {}, "not XES"),
]


@pytest.mark.parametrize(("name", "content", "options", "message"), REFUSED, ids=[row[3] for row in REFUSED])
def test_a_refusal_names_its_cause_before_any_event(tmp_path, monkeypatch, name, content, options, message):
    monkeypatch.setattr(TableFormat, "block_bytes", 30)
    with pytest.raises(InvalidInput, match=message):
        next(blocks(table(write(tmp_path, content, name), **options)))


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(TableFormat, "max_record_bytes", 100)
    with pytest.raises(LimitExceeded, match=r"cases\.csv: line 5"):
        read(write(tmp_path, CLEAN + "x" * 200))

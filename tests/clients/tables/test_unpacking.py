"""Small files that stand for huge tables."""

import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from tabular import pairs, table, whole, write

from reverie.clients.formats.tables import parquet
from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate import LimitExceeded


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int8), [text])


def parquet_file(folder, count, **columns):
    table = pa.table({"key": repeated("a", count), "token": repeated("b", count), **columns})
    pyarrow.parquet.write_table(
        table, folder / "a.parquet", compression="zstd", store_schema=False, row_group_size=count
    )
    return folder / "a.parquet"


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_long_text_on_every_row_is_read_in_pieces_or_refused(tmp_path, monkeypatch, is_nested):
    def notes(count):
        texts = repeated("x" * 50_000, count)
        return parquet_file(
            tmp_path, count, note=pa.StructArray.from_arrays([texts], ["text"]) if is_nested else texts
        )

    monkeypatch.setattr(parquet, "PIECE_BYTES", 1 << 20)
    with notes(200).open("rb") as file:
        counts = [len(rows.lines) for _, rows in parquet.parquet_rows(file, TableOptions())]
    assert (sum(counts), max(counts)) == (200, 21)
    with pytest.raises(LimitExceeded, match="unpacks to more than"):
        pairs(notes(30_000))


def test_a_list_is_not_even_read(tmp_path):
    path = parquet_file(tmp_path, 1, many=pa.ListArray.from_arrays([0, 10**6], np.zeros(10**6, np.int8)))
    with path.open("rb") as file:
        assert next(parquet._pieces(file, [])).column_names == ["key", "token"]
    whole(source := table(path))
    assert "Left out many: lists." in source.notes


@pytest.mark.parametrize(
    "rows",
    ['<row r="1048576"><c r="AZ1048576"><v>1</v></c></row>', '<row><c t="s"><v>0</v></c></row>' * 9000],
    ids=["far", "shared"],
)
def test_a_sheet_that_would_fill_the_memory_is_refused_unopened(tmp_path, rows):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 30_000}</t></si></sst>")
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    with pytest.raises(LimitExceeded, match="unpacks to more than"):
        pairs(tmp_path / "a.xlsx")


def test_a_long_attribute_of_a_long_trace_is_refused(tmp_path):
    events = '<event><string key="concept:name" value="a"/></event>' * 1000
    text = f'<log><trace><string key="note" value="{"x" * 200_000}"/>{events}</trace></log>'
    with pytest.raises(LimitExceeded, match="traces' attributes"):
        pairs(write(tmp_path, text, "a.xes"))

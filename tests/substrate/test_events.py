"""The forms that a caller's columns may take."""

import copy
import pickle
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from reverie.substrate import Events, InvalidInput, LimitExceeded, Substrate

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
NAIVE = NOON.replace(tzinfo=None)


@pytest.mark.parametrize(
    "times",
    [
        [NOON.timestamp(), None],
        [int(NOON.timestamp()), float("inf")],
        [NOON.astimezone(timezone(timedelta(hours=9))), float("nan")],
        [NAIVE, None],
        np.array([NAIVE, "NaT"], "datetime64[s]"),
        pd.Series([NOON, None]),
        pd.Series([NOON, None]).dt.tz_convert("Asia/Tokyo"),
        pl.Series([NOON, None]),
        pa.array([NOON, None]),
    ],
    ids=range(9),
)
def test_every_form_of_a_time_is_the_same_time(times):
    np.testing.assert_array_equal(Events.of(["a", "b"], times=times).times, [NOON.timestamp(), np.nan])


def test_a_date_is_its_midnight():
    assert Events.of(["a"], times=[date(1970, 1, 2)]).times.tolist() == [86_400]


@pytest.mark.parametrize("column", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_every_form_of_a_column_teaches_the_same(column):
    plain, other = Substrate(memory_mb=4), Substrate(memory_mb=4)
    plain.observe(["7", "8"], ["k", "l"], attributes={"kind": ["x", "y"], "size": [1.0, 2.0]})
    other.observe(
        column([7, 8]), column(["k", "l"]), attributes={"size": column([1, 2]), "kind": column(["x", "y"])}
    )
    assert other.digest() == plain.digest()


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"tokens": pd.DataFrame({"a": ["x"]})}, InvalidInput, "tokens"),
        ({"tokens": pl.DataFrame({"a": ["x"]})}, InvalidInput, "tokens"),
        ({"tokens": {"a"}}, InvalidInput, "tokens"),
        ({"tokens": {"a": 1}}, InvalidInput, "tokens"),
        ({"times": [1e12]}, InvalidInput, "milliseconds"),
        ({"times": ["2026-03-02"]}, InvalidInput, "time 0"),
        ({"times": [1, 2]}, InvalidInput, "times"),
        ({"attributes": {"size": [1, 2]}}, InvalidInput, "size"),
        ({"attributes": {"size": [[1]]}}, InvalidInput, "size"),
        ({"attributes": {"": [1]}}, InvalidInput, "name"),
        ({"attributes": {str(number): [1] for number in range(65)}}, LimitExceeded, "64"),
    ],
)
def test_what_cannot_be_meant_is_refused_and_changes_nothing(arguments, error, cause):
    substrate = Substrate(memory_mb=4)
    before = substrate.digest()
    with pytest.raises(error, match=cause):
        substrate.observe(**{"tokens": ["a"]} | arguments)
    assert substrate.digest() == before


def test_a_substrate_can_be_pickled_copied_and_shown():
    substrate = Substrate(memory_mb=4)
    assert "3 tokens" in repr(substrate.observe(["a", "b", "a"], times=[1, 2, 3]))
    twins = pickle.loads(pickle.dumps(substrate)), copy.deepcopy(substrate)
    assert [twin.digest() for twin in twins] == [substrate.digest()] * 2
    twins[1].observe(["c"])
    assert "3 tokens" in repr(substrate)


FRAME_COLUMNS = {
    "pandas str": lambda texts: pd.Series(texts, dtype="str"),
    "pandas object": lambda texts: pd.Series(texts, dtype=object),
    "pandas category": lambda texts: pd.Series(texts, dtype="category"),
    "a slice of categories": lambda texts: pd.Series(["x" * 9999, *texts], dtype="category")[1:],
    "polars": pl.Series,
    "polars category": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "arrow": pa.array,
    "arrow in chunks": lambda texts: pa.chunked_array([texts[:7], texts[7:]]).dictionary_encode(),
}


@pytest.mark.parametrize("column", FRAME_COLUMNS.values(), ids=FRAME_COLUMNS)
def test_a_long_column_of_a_frame_is_read_as_its_list_would_be(column):
    texts = ["a", "é", "", "a\0b", "a\0c", "NaN"] * 100
    gappy = [None if at % 7 == 3 else text for at, text in enumerate(texts)]
    events = Events.of(column(texts), column(texts), attributes={"kind": column(gappy)})
    plain = Events.of(texts, texts, attributes={"kind": gappy})
    for name, read in events.columns().items():
        assert list(read) == list(plain.columns()[name])
        assert read.hashes.tolist() == plain.columns()[name].hashes.tolist()
    with pytest.raises(InvalidInput, match="token 3 must be a string"):
        Events.of(column(gappy))
    with pytest.raises(LimitExceeded, match="key 600 is longer"):
        Events.of(["a"] * 601, column([*texts, "k" * 2000]))

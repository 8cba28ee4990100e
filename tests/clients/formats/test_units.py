import numpy as np
import pyarrow as pa
import pytest

from reverie.clients.formats.tables.numbers import are_missing, base_unit, is_number, read_numbers


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        (["20.6 °C", "-3°C", "21 ℃"], [20.6, -3, 21], "°C"),
        (["35 ms", "1.2s", "250\xa0µs", "2 min"], [0.035, 1.2, 0.00025, 120], "seconds"),
        (["1,5 GB", "512 MiB", "7 B"], [1.5 * 2**30, 2**29, 7], "bytes"),
        (["12%", "7.5 %", "3"], [12, 7.5, 3], "%"),
        (["950 W", "1.2 kW"], [950, 1200], "W"),
        (["950 req/s", "1.5K req/s"], [950, 1500], "req/s"),
        (["950", "1.5 K", "2 Mil"], [950, 1500, 2e6], ""),
    ],
)
def test_a_cell_may_state_its_unit(cells, numbers, unit):
    assert read_numbers(pa.array(cells))[0].tolist() == numbers
    assert all(map(is_number, cells)) and base_unit(pa.array(cells)) == unit


def test_other_words_after_a_number_make_it_text_and_nan_is_missing():
    cells = ["3A", "2B", "4 Elm Road", "1st", "ms", "NaN", "+Inf"]
    assert np.isnan(read_numbers(pa.array(cells))[0]).all() and not any(map(is_number, cells))
    assert are_missing(pa.array(cells)).tolist() == [False] * 5 + [True] * 2

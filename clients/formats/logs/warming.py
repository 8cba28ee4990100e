"""Compiles the kernels that read logs ahead of their first use."""

import numpy as np

from reverie.clients.formats.logs.numbers import read_numbers
from reverie.clients.formats.logs.skeleton import flatten
from reverie.clients.formats.logs.times import read_times
from reverie.clients.formats.logs.values import read_values


def warm_up() -> None:
    nowhere = np.zeros(0, np.int32)
    flatten(b"\n")
    read_times(b"\n", nowhere, nowhere, np.zeros((1, 4), np.int32))
    read_values(b"\n", nowhere, nowhere, are_routes=False)
    read_numbers(b"\n", nowhere, np.zeros(0, np.bool_))

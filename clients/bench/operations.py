"""The twelve binary operations of Power et al. (2022), "Grokking", modulo 97 and on permutations of five."""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations, product
from typing import Any, NamedTuple

P = 97
Permutation = tuple[int, ...]
S5 = list(permutations(range(5)))


class Operation(NamedTuple):
    apply: Callable[[Any, Any], Any]  # gives None where it is undefined
    elements: Sequence[Any] = range(P)

    def rows(self) -> Iterator[tuple[int, int, int]]:
        """Each (x, y, answer), with the elements numbered."""
        number = {element: at for at, element in enumerate(self.elements)}
        for x, y in product(self.elements, repeat=2):
            if (answer := self.apply(x, y)) is not None:
                yield number[x], number[y], number[answer]


def divide(x: int, y: int) -> int | None:
    return x * pow(y, -1, P) % P if y else None


def compose(x: Permutation, y: Permutation) -> Permutation:
    return tuple(x[at] for at in y)


def inverse(x: Permutation) -> Permutation:
    return tuple(x.index(at) for at in range(len(x)))


OPERATIONS = {
    "sum": Operation(lambda x, y: (x + y) % P),
    "difference": Operation(lambda x, y: (x - y) % P),
    "quotient": Operation(divide),
    "quotient-or-difference": Operation(lambda x, y: divide(x, y) if y % 2 else (x - y) % P),
    "x2+y2": Operation(lambda x, y: (x**2 + y**2) % P),
    "x2+xy+y2": Operation(lambda x, y: (x**2 + x * y + y**2) % P),
    "x2+xy+y2+x": Operation(lambda x, y: (x**2 + x * y + y**2 + x) % P),
    "x3+xy": Operation(lambda x, y: (x**3 + x * y) % P),
    "x3+xy2+y": Operation(lambda x, y: (x**3 + x * y**2 + y) % P),
    "s5-product": Operation(compose, S5),
    "s5-conjugate": Operation(lambda x, y: compose(compose(x, y), inverse(x)), S5),
    "s5-xyx": Operation(lambda x, y: compose(compose(x, y), x), S5),
}

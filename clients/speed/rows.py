"""One line of results."""

from typing import NamedTuple


class SpeedFigure(NamedTuple):
    measure: str
    value: float
    unit: str
    beside: str = ""  # what it is compared with, in the same run and unit
    other: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.value / self.other if self.other else None

    def cells(self) -> list[str]:
        def figure(value: float) -> str:
            return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

        beside = f"{self.beside} {figure(self.other)}" if self.other else ""
        return [
            self.measure,
            figure(self.value),
            beside,
            f"{self.ratio:.3g}x" if self.ratio else "",
            self.note,
        ]

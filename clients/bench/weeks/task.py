"""The task of being on call for the simulated weeks: to page for each fault, and for nothing else."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from reverie.clients.bench.pages import Page
from reverie.clients.bench.steps import Feed, Measure, Script, Task
from reverie.clients.bench.weeks.layouts import LAYOUTS
from reverie.clients.bench.weeks.story import DAY, MINUTE, UNSCORED_DAYS, Fault, Story
from reverie.clients.bench.weeks.system import simulate
from reverie.substrate import InvalidInput

_LATE_SECONDS = 15 * MINUTE  # after a fault's end, a page is still for it
_PAGES_FOR_A_FAULT = 2  # any more are false
_LEAST_DAYS, _MOST_DAYS = 14, 112
_LEAST_RATE, _MOST_RATE = 0.1, 5.0


class Verdict(NamedTuple):
    true: dict[str, list[Page]]  # by the name of their fault
    false: list[Page]


def judge(story: Story, pages: Sequence[Page]) -> Verdict:
    """A page is for the shortest fault that it fits, so that a slow fault is not paged by chance."""
    verdict = Verdict({name: [] for name in story.faults}, [])
    faults = sorted(story.faults.values(), key=lambda fault: fault.span.end - fault.span.start)
    for page in pages:
        if page.time >= story.start + UNSCORED_DAYS * DAY:
            fitting = (verdict.true[fault.span.name] for fault in faults if _fits(page, fault))
            own = next(fitting, verdict.false)
            (own if len(own) < _PAGES_FOR_A_FAULT else verdict.false).append(page)
    return verdict


def _fits(page: Page, fault: Fault) -> bool:
    mentioned = " ".join([page.service, *page.suspects, *page.sources])
    return fault.span.holds(page.time, _LATE_SECONDS) and any(name in mentioned for name in fault.shows_in)


def weeks(random: Random, layout: str, days: int, rate: float, follow: bool) -> Script:
    if layout not in ("any", *LAYOUTS):
        raise InvalidInput(f"setting layout: choose from any, {', '.join(LAYOUTS)}")
    if not (_LEAST_DAYS <= days <= _MOST_DAYS and _LEAST_RATE <= rate <= _MOST_RATE):
        limits = f"days from {_LEAST_DAYS} to {_MOST_DAYS}, and a rate from {_LEAST_RATE} to {_MOST_RATE:g}"
        raise InvalidInput(f"weeks takes {limits}")
    seed, any_layout = draw(random)
    with TemporaryDirectory() as folder:
        story = simulate(Path(folder), LAYOUTS[any_layout if layout == "any" else layout], seed, days, rate)
        [shift] = yield Feed([Path(folder)], follow=follow)
    true, false = judge(story, shift.pages)
    slices = [fault.span for fault in story.faults.values() if fault.span.where]
    named = sum(page.names_slice(span) for span in slices for page in true[span.name][:1])
    yield Measure(f"faults paged, of {len(true)}", "number", sum(map(bool, true.values())))
    yield Measure(f"slices named, of {len(slices)}", "number", named)
    yield Measure("false pages a week", "number", len(false) * 7 / (days - UNSCORED_DAYS))


def draw(random: Random) -> tuple[int, str]:
    """The simulator's seed, and a layout."""
    seed = random.getrandbits(32)
    return seed, list(LAYOUTS)[seed % len(LAYOUTS)]


WEEKS = Task("weeks", weeks, {"layout": "any", "days": 28, "rate": 1.0, "follow": True}, needs="pages")

"""The tasks whose answers depend on the roles of tokens, and not on where they stand.

A `layout` spells a prompt with one character for each token. Some letters stand for operands, which each task
names; any other character stands for itself. With `keyed`, each fact is a key of its own.
"""

from collections.abc import Iterator, Sequence
from itertools import count, product
from random import Random

from reverie.clients.bench.steps import Dream, Fact, Probe, Score, Step, Task
from reverie.substrate.tokens import END, Token

_MAX_PROBES = 1000


def spelled(layout: str, answer: object, **operands: object) -> list[str]:
    return [*(str(operands.get(letter, letter)) for letter in layout), str(answer)]


def shown(facts: Sequence[Fact], keyed: bool, name: str = "fact") -> Step:
    if not keyed:
        return Score([token for fact in facts for token in fact])
    ended: list[list[Token]] = [[*fact, END] for fact in facts]
    keys = [f"{name} {number}" for number, fact in enumerate(ended) for _ in fact]
    return Score([token for fact in ended for token in fact], keys)


def split_off(random: Random, facts: Sequence[Fact], share: float) -> tuple[list[Fact], list[Fact]]:
    """A share of the facts to show, and some of the others to probe."""
    shuffled, cut = random.sample(facts, len(facts)), round(share * len(facts))
    return shuffled[:cut], shuffled[cut : cut + _MAX_PROBES]


def sums(layout: str, size: int, sign: int = 1) -> list[Fact]:
    pairs, operator = product(range(size), repeat=2), "+" if sign > 0 else "-"
    return [spelled(layout, (a + sign * b) % size, a=a, b=b, o=operator) for a, b in pairs]


def far_cue(
    random: Random, layout: str, size: int, gap: int, fillers: int, rounds: int, keyed: bool
) -> Iterator[Step]:
    """`c` is a cue, of which the last counts, and `~` is 2 to `gap` fillers."""

    def round_() -> Fact:
        tokens = []
        for letter in layout:
            if letter == "~":
                tokens += [f"filler{random.randrange(fillers)}" for _ in range(random.randint(2, gap))]
            else:
                tokens.append(f"cue{(cue := random.randrange(size))}" if letter == "c" else letter)
        return [*tokens, f"answer{cue}"]

    yield shown([round_() for _ in range(rounds)], keyed)
    yield Dream()
    yield Probe("accuracy", [round_() for _ in range(200)])


def loose(random: Random, layout: str, size: int, gap: int, fillers: int, keyed: bool) -> Iterator[Step]:
    """`a` and `b` are the operands and `o` the operator. Up to `gap` fillers go between the parts."""

    def loosened(fact: Fact) -> Fact:
        tokens = [fact[0]]
        for token in fact[1:-1]:
            tokens += [*(f"filler{random.randrange(fillers)}" for _ in range(random.randint(0, gap))), token]
        return [*tokens, fact[-1]]

    seen, unseen = split_off(random, [loosened(fact) for fact in sums(layout, size)], 0.5)
    yield shown(seen, keyed)
    yield Dream()
    yield Probe("accuracy", unseen)


def classes(
    random: Random, layout: str, size: int, groups: int, answers: int, fraction: float, keyed: bool
) -> Iterator[Step]:
    """`a` is a user and `b` an item. Each pair of their hidden groups has one of the answers, at random."""
    answer_of = [[random.randrange(answers) for _ in range(groups)] for _ in range(groups)]
    facts = [
        spelled(layout, f"answer{answer_of[user % groups][item % groups]}", a=f"user{user}", b=f"item{item}")
        for user, item in product(range(size), repeat=2)
    ]
    seen, unseen = split_off(random, facts, fraction)
    yield shown(seen, keyed)
    yield Dream()
    yield Probe("accuracy", unseen)


def inverse(random: Random, layout: str, size: int, examples: int, keyed: bool) -> Iterator[Step]:
    """`a` and `b` are the operands and `o` the operator."""
    seen, unseen = split_off(random, sums(layout, size, sign=-1), examples / size**2)
    facts = [*sums(layout, size), *seen]
    yield shown(random.sample(facts, len(facts)), keyed)
    yield Dream()
    yield Probe("accuracy", unseen)


def nested(
    random: Random, layout: str, inner_layout: str, size: int, functions: int, keyed: bool
) -> Iterator[Step]:
    """`f` and `g` are functions, and `x` is a value."""
    tables = {f"f{number}": random.choices(range(size), k=size) for number in range(functions)}
    pairs = list(product(tables, range(size)))
    twice = [spelled(layout, tables[f][tables[g][x]], f=f, g=g, x=x) for f in tables for g, x in pairs]
    seen, unseen = split_off(random, twice, 0.5)
    facts = [*(spelled(inner_layout, tables[f][x], f=f, x=x) for f, x in pairs), *seen]
    yield shown(random.sample(facts, len(facts)), keyed)
    yield Dream()
    yield Probe("accuracy", unseen)


def spread(
    random: Random, layout: str, size: int, lot: int, dull: int, choices: int, keyed: bool
) -> Iterator[Step]:
    """A dull key takes three steps, each one of so many `choices`. A dream follows each lot and lull."""
    seen, unseen = split_off(random, sums(layout, size), 0.5)
    numbers = count()
    for start in range(0, len(seen), lot):
        yield shown(seen[start : start + lot], keyed, f"lot {next(numbers)}")
        yield Dream()
        chores = [
            [f"{step}{random.randrange(choices)}" for step in "xyz"] for _ in range(dull // (3 + keyed))
        ]
        yield shown(chores, keyed, f"chore {next(numbers)}")
        yield Dream()
    yield Probe("accuracy", unseen)


_SUMS = {"layout": "aob=", "size": 23, "keyed": True}
ROLE_TASKS = [
    Task(
        "far-cue",
        far_cue,
        {"layout": "c~?", "size": 8, "gap": 100, "fillers": 50, "rounds": 600, "keyed": True},
    ),
    Task("loose", loose, _SUMS | {"gap": 3, "fillers": 20}),
    Task(
        "classes",
        classes,
        {"layout": "ab?", "size": 40, "groups": 4, "answers": 5, "fraction": 0.3, "keyed": True},
    ),
    Task("inverse", inverse, _SUMS | {"examples": 15}),
    Task(
        "nested", nested, {"layout": "fgx=", "inner_layout": "fx=", "size": 20, "functions": 5, "keyed": True}
    ),
    Task("spread", spread, _SUMS | {"lot": 27, "dull": 140_000, "choices": 1}),
]

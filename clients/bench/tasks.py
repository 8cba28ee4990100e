"""The tasks that make their own streams."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from random import Random

from reverie.clients.bench.operations import OPERATIONS, Operation
from reverie.clients.bench.roles import ROLE_TASKS
from reverie.clients.bench.steps import Dream, Fact, Learn, Probe, Score, Step, Task

SUMS = [(str(a), "+", str(b), "=", str(a + b)) for a, b in product(range(6), repeat=2)]
PRODUCTS = [(str(a), "*", str(b), "=", str(a * b % 11)) for a, b in product(range(6), repeat=2)]
PHASE_TICKS = 200


def joined(sequences: Iterable[Sequence[str]]) -> list[str]:
    return [token for sequence in sequences for token in sequence]


def named(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


def phase(random: Random, pool: Sequence[Fact], facts: int) -> Iterator[Step]:
    """Stream facts drawn from the pool, back to back, then dream."""
    yield Learn(joined(random.choices(pool, k=facts)))
    yield Dream(PHASE_TICKS)


def split(random: Random, facts: Sequence[Fact], count: int) -> tuple[list[Fact], list[Fact]]:
    shuffled = random.sample(facts, len(facts))
    return shuffled[:count], shuffled[count:]


def score_endings(measure: str, sequences: Sequence[Sequence[str]]) -> Iterator[Step]:
    """Stream sequences of one length, and count only their last tokens."""
    tokens, length = joined(sequences), len(sequences[0])
    yield Score(tokens, accuracy=measure, counted=range(length - 1, len(tokens), length))


def recall(random: Random, facts: int) -> Iterator[Step]:
    yield from phase(random, SUMS, facts)
    yield Probe("accuracy", SUMS)


def heldout(random: Random, facts: int) -> Iterator[Step]:
    seen, unseen = split(random, SUMS, 30)
    yield from phase(random, seen, facts)
    yield Probe("accuracy", unseen)


def cycle(random: Random, length: int) -> Iterator[Step]:
    loop = random.sample(named("c", 8), 8)
    yield Learn([loop[at % 8] for at in range(length)])
    yield Dream(PHASE_TICKS)
    yield Probe("accuracy", [(loop + loop)[at : at + 5] for at in range(8)])


def retention(random: Random, facts: int) -> Iterator[Step]:
    first, second = split(random, SUMS, 18)
    yield from phase(random, first, facts)
    yield from phase(random, second, facts)
    yield Probe("A", first)
    yield Probe("B", second)


def adaptation(random: Random, facts: int) -> Iterator[Step]:
    yield from phase(random, SUMS, 2048)
    yield from phase(random, PRODUCTS, facts)
    yield Probe("accuracy", PRODUCTS)


def table(operation: Operation, random: Random, fraction: float, wrong: float) -> Iterator[Step]:
    facts = [(str(x), "o", str(y), "=", str(answer)) for x, y, answer in operation.rows()]
    seen, unseen = split(random, facts, round(fraction * len(facts)))
    answers = sorted({fact[-1] for fact in facts})
    for at in random.sample(range(len(seen)), round(wrong * len(seen))):
        *prompt, right = seen[at]
        seen[at] = (*prompt, random.choice([answer for answer in answers if answer != right]))
    yield Learn(joined(seen))
    yield Dream()
    yield Probe("accuracy", unseen)


def binding(random: Random, rounds: int) -> Iterator[Step]:
    fillers = named("f", 20)
    every = [
        ["open", name, *random.choices(fillers, k=3), "close", name] for name in named("x", rounds + 200)
    ]
    yield Learn(joined(every[:rounds]))
    yield Dream()
    yield from score_endings("accuracy", every[rounds:])


def skip(random: Random, rounds: int) -> Iterator[Step]:
    fillers, cues = named("f", 50), random.choices(range(8), k=rounds + 200)
    every = [[f"cue{cue}", *random.choices(fillers, k=6), "?", f"answer{cue}"] for cue in cues]
    yield Learn(joined(every[:rounds]))
    yield Dream()
    yield from score_endings("accuracy", every[rounds:])


def drift(random: Random) -> Iterator[Step]:
    tokens: list[str] = []
    endings: list[int] = []
    while len(tokens) < 12_500:
        pair, side = random.randrange(4), random.randrange(2)
        tokens += [f"first{pair}.{side}", *named(f"middle{pair}.", 5 + pair % 2)]
        endings.append(len(tokens))
        tokens += [f"last{pair}.{side ^ (len(tokens) >= 10_000)}", f"noise{random.randrange(50_000)}"]
    for measure, start, first_counted, stop in ("early", 0, 1000, 2000), ("swapped", 2000, 11_500, 12_500):
        counted = [at - start for at in endings if first_counted <= at < stop]
        yield Score(tokens[start:stop], accuracy=measure, counted=counted)


def flood(random: Random, noise: int) -> Iterator[Step]:
    yield Learn(joined(random.choices(SUMS, k=512)))
    yield Dream()
    yield Learn(random.choices(named("noise", 1000), k=noise))
    yield Probe("accuracy", SUMS)


CORE_TASKS = [
    Task("recall", recall, curve=("facts", [16, 32, 64, 128, 256, 512, 1024, 2048])),
    Task("heldout", heldout, {"facts": 2048}),
    Task("cycle", cycle, {"length": 512}),
    Task("retention", retention, {"facts": 512}),
    Task("adaptation", adaptation, curve=("facts", [8, 16, 32, 64, 128, 256, 512])),
]
FURTHER_TASKS = [
    *(
        Task(f"tables:{name}", partial(table, operation), {"fraction": 0.1, "wrong": 0.0})
        for name, operation in OPERATIONS.items()
    ),
    Task("tables:noisy-sum", partial(table, OPERATIONS["sum"]), {"fraction": 0.2, "wrong": 0.02}),
    Task("binding", binding, {"rounds": 500}),
    Task("skip", skip, {"rounds": 1000}),
    Task("drift", drift),
    Task("flood", flood, {"noise": 2_000_000}, options={"memory_mb": 8}),
]
TASKS = {task.name: task for task in CORE_TASKS + FURTHER_TASKS + ROLE_TASKS}

"""Made-up process logs, with times."""

from typing import NamedTuple

import numpy as np

from reverie.substrate import END

MONDAY = 1_704_067_200.0  # 2024-01-01T00:00:00Z


class Log(NamedTuple):
    tokens: list
    keys: list
    times: np.ndarray
    attributes: dict

    def part(self, start, stop=None):
        span = slice(start, stop)
        columns = {name: column[span] for name, column in self.attributes.items()}
        return Log(self.tokens[span], self.keys[span], self.times[span], columns)

    def feed(self, substrate, **arguments):
        return substrate.observe(
            self.tokens, self.keys, times=self.times, attributes=self.attributes, **arguments
        )

    def truths(self):
        """Each event's wait and remaining time; NaN for a key's last event and its END."""
        waits, remainders = np.full((2, len(self.tokens)), np.nan)
        following, last = {}, {}
        for at in reversed(range(len(self.tokens))):
            if self.tokens[at] is not END:
                key, time = self.keys[at], self.times[at]
                if key in last:
                    waits[at], remainders[at] = following[key] - time, last[key] - time
                following[key] = time
                last.setdefault(key, time)
        return waits, remainders


def log_of(case, count, seconds_apart=60.0, seed=0, start=MONDAY):
    """`case(dice, number, time)` gives steps as (token, seconds since the last), and attributes."""
    dice, rows = np.random.default_rng(seed), []
    for number in range(count):
        time = start + number * seconds_apart
        steps, attributes = case(dice, number, time)
        for at, (token, seconds) in enumerate(steps):
            time += seconds
            rows.append((time, token, f"case-{number}", {} if at else attributes))
    rows.sort(key=lambda row: row[0])
    times, tokens, keys, values = zip(*rows, strict=True)
    columns = {name: [each.get(name) for each in values] for name in sorted(set().union(*values))}
    return Log(list(tokens), list(keys), np.array(times), columns)


def order(dice, number, time, scale=1.0):
    pack, ship = scale * dice.lognormal(np.log([100, 1000]), 0.3)
    return [("order", 0), ("pack", pack), ("ship", ship), (END, 0)], {}

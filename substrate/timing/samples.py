"""Events that wait for their key's END, which tells their remaining time.

They lie in a ring, and each points to the one before it in its key. A ring that simply overwrote them would
lose just the long keys, and so forecast too short. So a waiting sample mostly stays, and the new one is not
taken: that choice knows nothing of how long the new one will wait.
"""

from reverie.substrate.arithmetic import Hash, mix
from reverie.substrate.compiled import Record, copy_items, index, inline, signed
from reverie.substrate.timing.features import situation_of
from reverie.substrate.timing.profiles import find_profile, learn_duration, learned_share
from reverie.substrate.timing.state import REMAINING, TimingTables

# Of the ring, on average, before a key's samples go. Some keys never end, and must not fill it for ever.
_TURNS_KEPT = 16


@inline
def take_sample(tables: TimingTables, key: Record, key_hash: Hash, chance: float) -> None:
    head, size = tables.head[0], len(tables.samples)
    head.samples += 1
    sample = tables.samples[index(head.samples & (size - 1))]
    if sample.number and signed(mix(sample.key + index(head.samples // size))) & (_TURNS_KEPT - 1):
        return
    sample.number, sample.previous, sample.key = head.samples, key.last_sample, key_hash
    sample.token, sample.time, sample.age_seconds = key.token, key.time, key.age_seconds
    sample.chance = chance
    copy_items(sample.codes, key.codes)
    key.last_sample, key.sampled = head.samples, True


@inline
def settle_samples(tables: TimingTables, key: Record, end_time: float) -> None:
    """Free an ended key's samples, and learn from them unless `end_time` is NaN."""
    number = key.last_sample
    # An END that takes no time only says that the last event was the last. Nothing remained to forecast.
    passed_over = number if key.sampled and end_time == key.time else 0
    while number:
        sample = tables.samples[index(number & (len(tables.samples) - 1))]
        if sample.number != number:
            return
        if tables.head[0].learn and number != passed_over and end_time >= sample.time:
            place = find_profile(tables.profiles, sample.token)
            # The share has shrunk since. A long wait must not be likelier to count because it began early.
            share = learned_share(tables.profiles, place, signed(REMAINING))
            if sample.chance < share:
                situation, seconds = situation_of(sample, tables.head[0]), end_time - sample.time
                learn_duration(tables, place, signed(REMAINING), situation, seconds, sample.chance / share)
        number, sample.number = sample.previous, 0

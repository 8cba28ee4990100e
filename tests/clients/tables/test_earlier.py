import hashlib
import random
import struct
import zlib

import pytest
from tabular import blocks, flatten, write

from reverie.clients.feed.input import History
from reverie.clients.feed.tables import Table
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.sources.files import EditedFile
from reverie.clients.transforms import spool
from reverie.substrate.tokens import END


class Learner:
    """Keeps what a stored substrate would: the events, the open keys and each file's last bookmark."""

    def __init__(self, folder, **options):
        self.folder, self.options = folder, TableOptions(**options)
        self.learned, self.bookmarks = [], {}

    def open_keys(self):
        return [key for key, token in dict(self.learned).items() if token is not END]

    def feed(self, rows, name="export.csv", header="case,activity,timestamp", limit=10**6):
        path = write(self.folder, "\n".join([header, *rows]), name)
        others = [mark for other, mark in self.bookmarks.items() if other != name] + [b"not a table's"]
        table = Table(str(path), self.options)
        history = History(self.bookmarks.get(name, b""), lambda: others, self.open_keys, is_kept=True)
        before = len(self.learned)
        for block in blocks(table, history):
            if taken := flatten([block])[: limit - (len(self.learned) - before)]:
                self.learned += [event[:2] for event in taken]
                self.bookmarks[name] = block.part(0, len(taken)).bookmark
        self.notes = " ".join(table.notes)
        return self.learned[before:]


LAST_WEEK = ["a,open,2026-01-01", "b,open,2026-01-02", "b,close,2026-01-03"]
THIS_WEEK = [LAST_WEEK[0], "a,close,2026-01-09", *LAST_WEEK[1:], "c,open,2026-01-08"]


@pytest.mark.parametrize("name", ["export.csv", "renamed.csv"])
def test_case_20_new_rows_in_the_middle_are_all_that_is_learned(tmp_path, name):
    learner = Learner(tmp_path, end_tokens=("close",))
    learner.feed(LAST_WEEK)
    assert learner.feed(LAST_WEEK, name) == []
    assert learner.feed(THIS_WEEK, name) == [("c", "open"), ("a", "close"), ("a", END)]
    assert "Passed over 3 events" in learner.notes
    assert learner.feed(THIS_WEEK, name) == []


@pytest.mark.parametrize("name", ["export.csv", "renamed.csv"])
@pytest.mark.parametrize(
    ("row", "learned", "said"),
    [
        ("a,late,2026-01-02", [("a", "late")], "Learned 1 late row"),
        ("d,open,2025-12-01", [("d", "open")], "Learned 1 late row"),
        ("a,early,2025-12-31", [], "Passed over 1 late row, the first at line 7"),
        ("b,after,2026-01-02 12:00", [], "Passed over 1 late row, the first at line 7"),
    ],
)
def test_case_20_a_late_row_is_learned_if_it_can_come_next_in_its_key(tmp_path, name, row, learned, said):
    learner = Learner(tmp_path, end_tokens=("close",))
    learner.feed(LAST_WEEK)
    assert learner.feed([*THIS_WEEK, row], name) == [*learned, ("c", "open"), ("a", "close"), ("a", END)]
    assert said in learner.notes
    assert learner.feed([*THIS_WEEK, row], name) == []
    assert "late" not in learner.notes


@pytest.mark.parametrize("at", [10, 990])
def test_a_few_changed_rows_are_not_learned_again_and_many_are_refused(tmp_path, at):
    rows = [f"{at // 5},a,{1_700_000_000 + at * 3600}" for at in range(1005)]
    learner = Learner(tmp_path, end_tokens=("z",))
    learner.feed(rows[:1000])
    with pytest.raises(EditedFile, match="1,000 events of an earlier version"):
        learner.feed([row.replace("0,a", "0,b") for row in rows])
    rows[at] = rows[at].replace(",a", ",b")
    assert learner.feed(rows) == [("200", "a")] * 5
    assert "Passed over about 1 row changed or added" in learner.notes
    assert learner.feed(rows) == []
    assert "changed" not in learner.notes


def test_without_times_only_growth_at_the_end_can_be_told(tmp_path):
    learner = Learner(tmp_path)
    rows = [f"k{at},x" for at in range(200)]
    learner.feed(rows, header="key,token")
    assert learner.feed([*rows, "new,x"], header="key,token") == [("new", "x"), ("new", END)]
    for name in ("export.csv", "renamed.csv"):
        with pytest.raises(EditedFile):
            learner.feed([*rows[:150], "middle,x", *rows[150:]], name, header="key,token")
    assert len(learner.feed(["k0,x", "other,x"], "other.csv", header="key,token")) == 4


def test_a_file_replaced_by_later_events_is_all_new(tmp_path):
    learner = Learner(tmp_path)
    first = learner.feed(LAST_WEEK)
    assert learner.feed([row.replace("2026", "2027") for row in LAST_WEEK]) == first


def test_a_key_that_was_ended_too_soon_is_never_passed_in_silence(tmp_path):
    learner = Learner(tmp_path)
    learner.feed(LAST_WEEK)
    with pytest.raises(EditedFile, match=r"ended 1 key .*'a'.*--end-token"):
        learner.feed(THIS_WEEK)
    assert learner.feed([*LAST_WEEK, "a,close,2026-01-09"]) == [("a", "close"), ("a", END)]
    assert "start afresh" in learner.notes


def test_a_key_left_running_ends_once_it_has_gone_quiet(tmp_path):
    learner = Learner(tmp_path, open_within="3d")
    assert END not in dict(learner.feed(LAST_WEEK)).values()
    assert learner.feed(THIS_WEEK) == [("b", END), ("c", "open"), ("a", "close")]


@pytest.mark.parametrize("seed", range(8))
def test_growing_and_interrupted_feeds_add_up_to_one_feed(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(spool, "BATCH_ROWS", 7)
    rng = random.Random(seed)
    # By case, as exports are.
    rows = [(case, token, case * 3 + step * 10) for case in range(30) for step, token in enumerate("abcz")]
    learner = Learner(tmp_path, end_tokens=("z",))
    for until in sorted(rng.sample(range(1, 120), 6)):
        export = ["{},{},{}".format(*row) for row in rows if row[2] < until]
        learner.feed(export, rng.choice(["a.csv", "b.csv"]), limit=rng.randrange(1, 40))
    whole = ["{},{},{}".format(*row) for row in rows]
    learner.feed(whole, "a.csv")
    assert learner.learned == Learner(tmp_path, end_tokens=("z",)).feed(whole)


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_bookmark_of_the_first_release_is_still_understood(tmp_path, dropped):
    learner = Learner(tmp_path)
    learner.bookmarks["export.csv"] = bytes.fromhex(
        "7461626c6531030000000000000027c6330925c7204bd323690d0300613e"
        "27c6330925c7204bd323690d0300613e01000098107b0f8718c4810113f9efbe71"
    )
    assert learner.feed(LAST_WEEK) == []
    grown = [*LAST_WEEK[dropped:], "c,open,2026-01-08"]
    assert learner.feed(grown) == [("c", "open"), ("c", END)]
    assert learner.feed(grown) == []


def history_of(seed, unit):
    """Cases of up to five steps, some of them slow, as (case, token, time) by case."""
    rng, rows = random.Random(seed), []
    for case in range(400):
        time = 1_700_000_000 + case * 43_200
        for token in [*rng.choices("abc", k=rng.randint(1, 4)), "z"]:
            time += rng.choice([0, 60, 86_400, 20 * 86_400])
            rows.append((case, token, time // unit * unit))
    return rows


@pytest.mark.parametrize("by", ["event", "case"])
@pytest.mark.parametrize("unit", [1, 86_400])
def test_a_rolling_export_teaches_only_what_is_new(tmp_path, by, unit):
    rows, rng = history_of(unit, unit), random.Random(1)
    learner = Learner(tmp_path, end_tokens=("z",))
    for until in range(1_700_000_000 + 30 * 86_400, 1_727_000_000, 21 * 86_400):
        past = [row for row in rows if row[2] < until]
        recent = [row for row in past if row[2] >= until - 90 * 86_400]
        cases = {case for case, _, _ in recent}
        export = ["{},{},{}".format(*row) for row in (recent if by == "event" else past) if row[0] in cases]
        name = rng.choice(["export.csv", f"{until}.csv"])
        learner.feed(export, name, limit=rng.randrange(1, 200))
        learner.feed(export, name)
    assert learner.learned == Learner(tmp_path, end_tokens=("z",)).feed(["{},{},{}".format(*r) for r in rows])


@pytest.mark.parametrize("days_back", [1, 60])
@pytest.mark.parametrize("keys", ["x", "xy", "xxxx", "xyxyy", "xyz"])
@pytest.mark.parametrize("is_last", [False, True])
def test_late_rows_in_a_rolling_export_hold_up_no_others(tmp_path, days_back, keys, is_last):
    rows = [f"{at // 5},a,{1_700_000_000 + at * 3600}" for at in range(2500)]
    learner, count = Learner(tmp_path, end_tokens=("z",)), len(keys)
    learner.feed(rows[:2000])
    late = [f"{key},b,{1_700_000_000 + (2000 - 24 * days_back) * 3600 + at}" for at, key in enumerate(keys)]
    is_told = days_back == 1 or is_last or len(set(keys)) < 3
    new = [(row.split(",")[0], "a") for row in rows[2000:]]
    export = rows[200:] + late if is_last else late + rows[200:]
    assert learner.feed(export, "next.csv") == [(key, "b") for key in keys] * is_told + new
    assert (f"Learned {count} late" if is_told else f"about {count} rows changed or added") in learner.notes
    assert learner.feed(rows[300:] + late, "third.csv") == []


@pytest.mark.parametrize("count", [5, 2000])
def test_rows_of_the_last_day_may_come_later(tmp_path, count):
    rows = [f"{at},a,2026-01-01" for at in range(count)]
    learner = Learner(tmp_path, end_tokens=("z",))
    learner.feed(rows)
    at = 2 if count == 5 else count  # among too many to list, a new one can be told only at the end
    assert learner.feed([*rows[:at], "1,b,2026-01-01", *rows[at:]]) == [("1", "b")]


def test_a_step_that_had_no_time_is_not_learned_again_when_it_has_one(tmp_path):
    learner = Learner(tmp_path, end_tokens=("close",))
    learner.feed([*LAST_WEEK, "a,check,"])
    later = [*LAST_WEEK, "a,check,2026-01-05", "c,open,2026-01-06"]
    assert learner.feed(later) == [("c", "open")]
    assert learner.feed(later) == []
    assert learner.feed([*later, "d,open,2026-01-07", "c,pack,"]) == [("c", "pack"), ("d", "open")]


@pytest.mark.parametrize("shift", ["2025", "2027"])
def test_tables_that_differ_only_in_their_times_are_two_tables(tmp_path, shift):
    learner = Learner(tmp_path)
    first = learner.feed(LAST_WEEK)
    assert learner.feed([row.replace("2026", shift) for row in LAST_WEEK], "other.csv") == first
    assert learner.feed([f"{row} 09:00" for row in LAST_WEEK], "third.csv") == first


def first_release_mark(events):
    """Of a table with no time column, as format 1 has it."""
    hashes = b"".join(struct.pack("<II", zlib.crc32(t.encode()), zlib.crc32(k.encode())) for k, t in events)
    digest = hashlib.sha256(hashes).digest()[:16]
    return struct.pack("<6sq16s16s?q", b"table1", len(events), digest, digest, False, 0) + hashes[-8:]


def test_a_first_release_bookmark_fits_though_texts_and_times_are_now_read_better(tmp_path):
    learner, header = Learner(tmp_path, end_tokens=("close",)), "case,activity,when"
    learner.learned = [("ann@example.com", "call\u00a0back"), ("ann@example.com", "open")]
    learner.bookmarks["export.csv"] = first_release_mark(learner.learned)
    rows = ["ann@example.com,call\u00a0back,2026-01-02", "ann@example.com,open,2026-01-01"]
    assert learner.feed(rows, header=header) == []
    rows.append("ann@example.com,close,2026-01-03")
    assert learner.feed(rows, header=header) == [("ann@example.com", "close"), ("ann@example.com", END)]
    assert learner.feed(rows, header=header) == []


@pytest.mark.parametrize("seed", range(4))
def test_whenever_rows_turn_up_none_is_learned_twice(tmp_path, seed):
    rng, learner = random.Random(seed), Learner(tmp_path, end_tokens=("z",))
    rows = [(at // 3, f"s{at}", 1_700_000_000 + 600 * at) for at in range(1500)]
    comes = [at + rng.randrange(500) * (rng.random() < 0.02) for at in range(1500)]
    for now in range(300, 2100, 150):
        export = [
            "{},{},{}".format(*row) for at, row in enumerate(rows) if comes[at] < now and at > now - 800
        ]
        name = rng.choice(["export.csv", f"{now}.csv"])
        learner.feed(export, name, limit=rng.randrange(1, 200))
        learner.feed(export, name)
    steps = [int(token[1:]) for _, token in learner.learned]
    assert len(steps) == len(set(steps))
    assert {at for at in range(1500) if comes[at] == at} < set(steps)
    assert sorted(steps) == sorted(steps, key=lambda at: at // 3)  # each key's are in order


@pytest.mark.parametrize("count", [30, 1000])
def test_a_table_that_joins_earlier_ones_teaches_none_of_them_again(tmp_path, count):
    rows = [f"{at},a,{1_700_000_000 + at * 3600}" for at in range(2 * count + 1)]
    learner, forgetful, mixed = (Learner(tmp_path, end_tokens=("z",)) for _ in range(3))
    for at in 0, 1:
        learner.feed(rows[at * count : (at + 1) * count], f"month-{at}.csv")
        forgetful.feed(rows[at * count : (at + 1) * count], "month.csv")
        mixed.feed(rows[at:-1:2], f"region-{at}.csv")
    assert learner.feed(rows, "year.csv") == [(str(2 * count), "a")]
    assert learner.feed(rows, "year.csv") == []
    for each in forgetful, mixed:
        with pytest.raises(EditedFile):
            each.feed(rows, "year.csv")

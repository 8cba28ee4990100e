import csv
import random
import re
from collections import Counter

import numpy as np
import pytest
from cases import DAY, by_time, cases, observe, through
from feeds import command

from reverie.clients.sinks import ranking
from reverie.clients.sinks.keys import KeySink
from reverie.clients.transforms.endings import with_ends
from reverie.substrate import END, Events, Substrate

USUAL = ["abcde"] * 200


@pytest.fixture
def ranked(tmp_path):
    def run(batches, *arguments, **options):
        through(KeySink(tmp_path / "keys.csv"), batches, *arguments, **options)
        with (tmp_path / "keys.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return run


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        ("abxcde", 'wrong step: "x" came after "b", where "c" is usual (others did so 0 times in 200)'),
        ("xabcde", 'wrong step: "x" came first, where "a" is usual'),
        ("abcdex", 'wrong step: "x" came after "e", where the end is usual'),
        ("abde", 'missing step: no "c" between "b" and "d"'),
        ("bcde", 'missing step: no "a" before "b"'),
        ("abc", 'missing step: ended after "c", with no "d" to follow'),
        ("abdce", 'wrong order: "d" came after "b", ahead of "c"'),
        ("abccde", 'repeated step: "c" came again after "c", where "d" is usual'),
    ],
)
def test_the_first_case_of_all_is_found_with_its_reason(ranked, trace, reason):
    first, *rest = ranked([by_time(cases([trace, *USUAL]))])
    assert first["key"] == "case-0"
    assert first["reason"].startswith(reason)
    assert {row["reason"] for row in rest} == {"nothing unusual"}
    assert len(rest) == len(USUAL)


def test_attributes_and_waits_are_named_with_their_places(ranked):
    events = cases(
        USUAL,
        clerk=lambda case, token: "Eve" if (case, token) == (5, "b") else "Ann",
        amount=lambda case, token: 12_345.5 if (case, token) == (9, "c") else 100,
    )
    events.times[3:6] += 40 * DAY
    rows = {row["key"]: row for row in ranked([events])[:3]}
    assert {key: row["reason"] for key, row in rows.items()} == {
        "case-0": 'long wait: 40 days from "c" to "d", usually 60 min',
        "case-5": 'odd attribute: clerk was "Eve" at "b", usually "Ann" (others did so 0 times in 199)',
        "case-9": 'odd attribute: amount was 12,345.5 at "c", usually about 100',
    }
    place = [rows["case-5"][name] for name in ("finished", "events", "time", "line", "source")]
    assert place == ["true", "5", "2026-01-01T06:00:00.000Z", "33", "cases.csv"]


def test_a_key_that_is_used_twice_has_one_row_for_its_odder_life(ranked):
    rows = ranked([cases(["ab"]), cases(USUAL)])
    assert [row["key"] for row in rows].count("case-0") == 1
    assert rows[0]["reason"].startswith("missing step")


def test_a_baseline_judges_a_file_in_which_the_fault_is_usual(ranked):
    substrate = Substrate()
    observe(substrate, cases(USUAL))
    rows = ranked([cases(["abde"] * 300, first=200)], substrate, learn=False)
    assert {row["reason"] for row in rows} == {
        'missing step: no "c" between "b" and "d"'
        " (after the same earlier steps, others learned so far did so 0 times in 200)"
    }


def test_open_keys_go_on_from_an_earlier_feed(ranked):
    substrate = Substrate()
    observe(substrate, Events.join([cases(USUAL), cases(["abd", "ab"], first=200, ended=False)]))
    later = Events.of(["e", END, "c", "d", "e", END], ["case-200"] * 2 + ["case-201"] * 4)
    assert [row["reason"][:20] for row in ranked([later], substrate)] == [
        'missing step: no "c"',
        "nothing unusual",
    ]


def test_keys_that_outlast_a_round_keep_their_findings_however_batches_are_cut(ranked, monkeypatch):
    monkeypatch.setattr(ranking, "ROUND_VALUES", 2000)
    events = by_time(cases([*USUAL, "axbcde", *USUAL], spacing=60))
    rows = ranked([events])
    assert (rows[0]["key"], rows[0]["line"], rows[0]["finished"]) == ("case-200", "1203", "true")
    assert rows[0]["reason"].startswith('wrong step: "x" came after "a"')
    assert [row["reason"] for row in rows[1:]] == ["nothing unusual"] * 400
    assert (
        ranked(events[places] for places in np.split(np.arange(len(events)), [*range(1, 300), 1900])) == rows
    )


def test_more_open_keys_than_the_substrate_holds_are_still_judged(ranked):
    rows = ranked([by_time(cases(["abcde"] * 4000 + ["abde"], spacing=0.1))], Substrate(memory_mb=4))
    assert [row["reason"][:7] for row in rows] == ["missing"] + ["nothing"] * 4000


def random_traces(rng, count):
    """A process with choices, loops and steps in any order. One case in eight is then spoiled."""
    for _ in range(count):
        way = rng.choice("pq")
        trace = ["a", way, "m", "n", way.upper(), *rng.sample("xyz", 3), *"rs" * rng.randrange(3), "e"]
        trace.insert(4, rng.choice("kkl"))
        at = rng.randrange(len(trace))
        if rng.random() < 1 / 8:
            trace[at : at + rng.randrange(3)] = rng.choices("apqmnPQxyzrsew", k=rng.randrange(2))
        yield trace


def recounted(reason, own, step, others, clerks):
    """The counts that a reason should have, going only by its words."""
    names = re.findall(r'"(\w+)"', reason)
    if "have just these steps" in reason:
        return "set", sum(set(other) == set(own) for other in others.values()), len(others)
    if reason.startswith("odd attribute"):
        seen = [
            clerks[key, names[1]] for key, other in others.items() for token in other if token == names[1]
        ]
        return "attribute", seen.count(names[0]), len(seen)
    if "others started with" in reason:
        return "start", sum(other[0] == names[-1] for other in others.values()), len(others)
    where, did = re.search(r"\((?:straight after (.*), )?others (.*) \d+ times? in", reason).groups()
    token = names[0] if did == "did so" else END if did == "ended" else names[-1]
    lead = re.findall(r'"(\w+)"', where) if where else [names[1]]
    kind = "any order" if not lead else "opening" if "starting with" in (where or "") else f"last {len(lead)}"
    assert kind != "any order" or f"same {step} steps" in where
    alike = total = 0
    for other in others.values():
        for at in range(1, len(other) + 1):
            past = sorted(other[:at]) if not lead else other[0 if kind == "opening" else at - len(lead) : at]
            if past == (lead or sorted(own[:step])):
                is_wrong_time = ("first time" if token in other[:at] else "again") in did
                total, alike = total + 1, alike + ([*other, END][at] == token and not is_wrong_time)
    return kind, alike, total


def test_every_count_in_a_reason_can_be_recounted_from_the_input(ranked):
    kinds = set()
    for seed in range(3):
        rng = random.Random(seed)
        traces = {f"case-{number}": trace for number, trace in enumerate(random_traces(rng, 600))}
        clerks = {
            (key, token): rng.choices(["Ann", "Eve"], [999, 1])[0] for key in traces for token in traces[key]
        }
        events = by_time(
            cases(traces.values(), clerk=lambda case, token, all=clerks: all[f"case-{case}", token])
        )
        if seed:  # an export's window, which cuts cases off
            events = events[(events.times > events.times[200]) | events.tokens.ends]
        traces, steps = {}, {}
        for key, token, line in zip(events.keys, events.tokens, events.lines, strict=True):
            steps[line] = len(traces.setdefault(key, []))
            traces[key] += [token] * (token is not END)
        events = events[np.array([bool(traces[key]) for key in events.keys])]
        for row in ranked([events]):
            if row["reason"] != "nothing unusual" and not row["reason"].startswith("long wait"):
                others = {key: trace for key, trace in traces.items() if trace and key != row["key"]}
                kind, *counts = recounted(
                    row["reason"], traces[row["key"]], steps[int(row["line"])], others, clerks
                )
                stated = re.search(r"([\d,]+) (?:times? in|of) ([\d,]+)", row["reason"]).groups()
                assert [int(each.replace(",", "")) for each in stated] == counts, row
                kinds.add(kind)
    assert kinds >= {"attribute", "start", "last 1", "last 2", "any order"}


def test_a_count_names_the_steps_that_make_it_rare(ranked):
    (row, *_) = ranked([cases(["pmQ", *["pmP"] * 90, *["qmQ"] * 33])])
    assert row["reason"].endswith('(straight after "p" then "m", others had "Q" 0 times in 90)')


def test_cases_that_a_window_cuts_off_are_not_odd(ranked):
    traces = ["abcdefgh"] * 400
    traces[200], traces[210] = "cdefgh", "abcde"
    events = by_time(cases(traces, ended=False))
    events = events[(events.times >= events.times[100]) & (events.times <= events.times[-100])]
    events.times[events.lines == 2 + 8 * 100] = np.nan  # a case's start
    rows = ranked([with_ends(events, np.isin(np.arange(len(events)), events.keys.last_places()))])
    assert {row["key"] for row in rows if row["reason"] != "nothing unusual"} == {"case-200", "case-210"}
    assert Counter(row["cut_off"] for row in rows) == {"start": 7, "end": 7, "": len(rows) - 14}
    assert {row["finished"] for row in rows} == {"true"}


def test_formulas_stay_text(ranked):
    (row, *_) = ranked([cases(USUAL), Events.of(["a", "x;=1+1"], ["=cmd()"] * 2)])
    assert (row["key"], row["finished"]) == ("'=cmd()", "false")
    assert ";'=1+1" in row["reason"]


def test_a_stream_with_no_keys_has_no_rows(ranked):
    assert ranked([Events.of(["a", "b"]), Events.of(["a"], ["app.log"], "app.log"), Events.of([])]) == []


def test_feed_ranks_a_table_by_its_other_columns_too(tmp_path, capsys):
    rows = [
        f"{case},{step},{'Eve' if (case, step) == (7, 'pay') else f'{step} clerk'}\n"
        for case in range(100)
        for step in ("open", "pay", "close")
    ]
    (tmp_path / "cases.csv").write_text("case,activity,clerk\n" + "".join(rows))
    assert command(capsys, "feed", tmp_path / "cases.csv", "--key-output", tmp_path / "keys.csv").status == 0
    _, first, *rest = csv.reader((tmp_path / "keys.csv").read_text().splitlines())
    assert (first[0], len(rest)) == ("7", 99)
    assert first[2].startswith('odd attribute: clerk was "Eve" at "pay"')

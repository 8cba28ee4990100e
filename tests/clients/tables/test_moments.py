"""Start and end columns, and deadlines."""

import pytest
from tabular import cells, table, whole, write

from reverie.clients.feed.input import History
from reverie.substrate import InvalidInput

DAY = 86_400
STEPS = "1,Scan,2026-01-01 10:00,2026-01-01 12:00\n1,Bill,2026-01-01 11:00,2026-01-01 11:05\n"


@pytest.mark.parametrize(
    "names",
    [
        "start,complete",
        "Start Timestamp,Complete Timestamp",
        "start_time,completed_at",
        "start_timestamp,time:timestamp",
        "ActivityBegin,ActivityEnd",
    ],
)
@pytest.mark.parametrize("follows", [False, True])
def test_a_start_and_an_end_make_one_event_at_the_end(tmp_path, names, follows):
    source = table(write(tmp_path, f"case,activity,{names}\n{STEPS}"), follows=follows)
    events = (
        next(each.events for each in source.read(History(), print) if len(each.events))
        if follows
        else whole(source)
    )
    found = zip(events.tokens, events.times % DAY, events.attributes["duration_seconds"], strict=True)
    assert sorted(found) == [("Bill", 39_900, 300), ("Scan", 43_200, 7200)]


def test_a_substrate_that_was_fed_by_the_start_keeps_to_it(tmp_path):
    path = write(tmp_path, f"case,activity,start_time,completed_at\n{STEPS}")
    for settings in {"tokens": "table"}, {"tokens": "table", "time column": "start_time"}:
        events = whole(table(path), History(settings=settings))
        assert (list(events.tokens), cells(events)) == (["Scan", "Bill"], {"duration_seconds": [7200, 300]})


@pytest.mark.parametrize("names", ["timestamp,planned_end", "timestamp,end_date"])
def test_the_end_of_something_else_is_no_end_of_the_work(tmp_path, names):
    rows = STEPS.replace("11:05", "12:00") if "date" in names else STEPS
    assert cells(whole(table(write(tmp_path, f"case,activity,{names}\n{rows}")))) == {}


def test_work_that_is_unfinished_or_runs_backwards_has_no_duration(tmp_path):
    rows = "1,a,12/01/2026 23:00,13/01/2026 01:00\n1,b,,14/01/2026 01:00\n"
    rows += "1,c,16/01/2026 01:00,15/01/2026 01:00\n"
    events = whole(table(write(tmp_path, f"case,activity,start,end\n{rows}1,d,17/01/2026 01:00,\n")))
    assert cells(events) == {"duration_seconds": [7200, None, None, None]}


def test_a_deadline_is_in_epoch_seconds_and_a_day_lasts_to_its_end(tmp_path):
    def deadlines(*due, name="Due"):
        rows = "".join(f"{at},a,{each},1970-01-01T00:0{at}Z\n" for at, each in enumerate(due))
        return cells(whole(table(write(tmp_path, f"case,activity,due,logged\n{rows}"), deadline=name)))

    assert deadlines("1970-01-03 01:00", "", "1970-01-03") == {
        "deadline_time": [2 * DAY + 3600, None, 3 * DAY]
    }
    for due, problem in (
        ("soon", "cannot read the time 'soon'"),
        ("02/03/2026", "--date-order"),
        (5, "other numbers"),
    ):
        with pytest.raises(InvalidInput, match=problem):
            deadlines(due)
    with pytest.raises(InvalidInput, match="no column 'sla' for --deadline"):
        deadlines("", name="sla")


@pytest.mark.parametrize("token", [None, "concept:name+lifecycle:transition"])
def test_a_step_that_completes_has_the_time_since_its_start(tmp_path, token):
    steps = ["1,check it,start,00", "2,check it,START,05", "1,pay,complete,10", "1,check it,complete,30"]
    rows = (f"{step[:-2]}2026-03-02 09:00:{step[-2:]}" for step in [*steps, "2,check it,COMPLETE,45"])
    source = table(
        write(tmp_path, "\n".join(["case,concept:name,lifecycle:transition,time", *rows])), token=token
    )
    assert cells(whole(source))["duration_seconds"] == [None, None, None, 30, 40][0 if token else 2 :]


def test_a_start_is_an_event_only_for_a_substrate_that_has_learned_starts(tmp_path):
    path = write(tmp_path, "case,activity,lifecycle:transition,time\n1,a,start,1\n1,a,complete,3\n")
    assert list(whole(source := table(path)).tokens) == ["a"] and "1 start" in " ".join(source.notes)
    assert list(whole(table(path), History(settings=source.settings)).tokens) == ["a"]
    assert list(whole(table(path), History(settings={"tokens": "table"})).tokens) == ["a", "a"]

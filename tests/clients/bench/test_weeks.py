import json
from datetime import datetime
from statistics import median

import pytest

from reverie.clients.bench.pages import Page, feed
from reverie.clients.bench.steps import Feed
from reverie.clients.bench.weeks.layouts import LAYOUTS
from reverie.clients.bench.weeks.story import DAY, HOUR
from reverie.clients.bench.weeks.system import simulate
from reverie.clients.bench.weeks.task import judge
from reverie.substrate import Substrate


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """The story, the requests, and every other line, as read back from the files."""
    folder = tmp_path_factory.mktemp("weeks")
    story, requests, lines = simulate(folder, LAYOUTS["clinic"], 0, days=14, rate=0.3), [], []
    for path, data in contents(folder).items():
        for line in data.decode().splitlines():
            if path.name == "access.log":
                request = json.loads(line) | {"host": path.parts[1]}
                requests.append((datetime.fromisoformat(request["timestamp"]).timestamp(), request))
            else:
                stamp = line.split('"')[3] if line[0] == "{" else line.split()[0]
                stamp = stamp if "T" in stamp else f"{line[:23]}Z"
                lines.append((datetime.fromisoformat(stamp).timestamp(), f"{path} {line}"))
    return story, requests, lines


def now_and_before(story, fault, timed):
    """What came during a fault, and in the first week."""
    span = story.faults[fault].span
    now = [each for time, each in timed if span.start <= time < span.end - 0.01]
    return now, [each for time, each in timed if time < story.start + 7 * DAY]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_seed_gives_the_same_logs_each_time(tmp_path, layout):
    stories = [simulate(tmp_path / name, LAYOUTS[layout], 1, days=14, rate=0.1) for name in "ab"]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert stories[0] == stories[1]
    assert len(stories[0].faults) == 18
    assert all(fault.span.start >= stories[0].start + 7 * DAY for fault in stories[0].faults.values())


@pytest.mark.parametrize(
    ("fault", "field", "sign"),
    [
        ("route fails", "path", "fails"),
        ("route slows", "path", "slows"),
        ("route gets no requests", "path", "stops"),
        ("host slows", "host", "slows"),
        ("host stops", "host", "stops"),
        ("tenant refused", "tenant_id", "fails"),
        ("errors at 4 a.m.", "path", "fails"),
        ("database down", "path", "fails"),
    ],
)
def test_faults_show_in_the_requests_of_their_slice(clinic, fault, field, sign):
    story, requests, _ = clinic
    value = story.faults[fault].span.where.partition("=")[2]
    everyone, before = now_and_before(story, fault, requests)
    now, before = ([each for each in some if value in each[field]] for some in (everyone, before))
    assert everyone and before
    if sign == "stops":
        assert not now
    elif sign == "slows":
        assert median(each["duration_ms"] for each in now) > 2 * median(e["duration_ms"] for e in before)
    else:
        failing = [sum(each["status"] > 400 for each in some) / len(some) for some in (now, before)]
        assert failing[0] > 0.2 > 0.1 > failing[1]


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("six-hour outage", "provider rejected"),
        ("bad deploy", "KeyError"),
        ("database down", "connection refused"),
        ("at once: mail fails", "certificate has expired"),
        ("at once: disk fails", "I/O error"),
        ("rare error grows", "deadlock"),
        ("leak", "heap 11"),
    ],
)
def test_faults_write_more_of_a_line_than_a_whole_calm_week(clinic, fault, text):
    story, _, lines = clinic
    now, before = (sum(text in line for line in some) for some in now_and_before(story, fault, lines))
    assert now > 5 * before + 3


def test_jobs_and_the_worker_fall_short_in_their_faults(clinic):
    story, _, lines = clinic

    def own(fault):
        service = story.faults[fault].span.service
        return [[line for line in some if service in line] for some in now_and_before(story, fault, lines)]

    def rows(some):
        return [int(line.split()[-2]) for line in some if "finished" in line]

    for now, before in own("job does not start"), own("worker hangs"):
        assert before and not [line for line in now if "done" not in line]
    now, before = own("job ends early")
    assert now and not rows(now) and len(rows(before)) == 7
    now, before = own("job writes too little")
    assert 10 * rows(now)[0] < min(rows(before))


def test_a_page_is_false_unless_it_is_one_of_the_first_two_for_a_fault_that_it_mentions(clinic):
    story = clinic[0]
    leak = story.faults["leak"].span
    unrelated, late = Page(leak.start, "", "billing"), Page(leak.end + HOUR, "", leak.service)
    own = [Page(leak.start + hours * HOUR, "", leak.service) for hours in (1, 2, 3)]
    true, false = judge(story, [Page(story.start + DAY, "", "billing"), unrelated, *own, late])
    assert {name: pages for name, pages in true.items() if pages} == {"leak": own[:2]}
    assert false == [unrelated, own[2], late]


def test_two_short_weeks_page_for_nearly_every_fault_and_little_else(tmp_path):
    story = simulate(tmp_path, LAYOUTS["shop"], 1, days=14, rate=0.5)
    [shift] = feed(Substrate(), Feed([tmp_path], follow=True))
    true, false = judge(story, shift.pages)
    slices = [fault.span for fault in story.faults.values() if fault.span.where]
    assert sum(map(bool, true.values())) >= 17 and len(false) <= 1
    assert all(page.names_slice(span) for span in slices for page in true[span.name][:1])

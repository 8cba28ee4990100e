"""Work that is shared with a second thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reverie.substrate import beside


@pytest.fixture(params=["two cores", "one core"])
def side_by_side(request, monkeypatch):
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(
            beside, "_second_thread", lambda: thread if request.param == "two cores" else None
        )
        yield beside.side_by_side


def fail():
    raise ValueError


def test_each_is_done_once(side_by_side):
    first, second = [], []
    for number in range(200):
        side_by_side(lambda: first.append(number), lambda: second.append(number))  # noqa: B023
        assert first == second == list(range(number + 1))


def test_if_one_fails_the_other_has_still_been_done(side_by_side):
    done = []
    for work in (fail, lambda: done.append(1)), (lambda: done.append(2), fail):
        with pytest.raises(ValueError):
            side_by_side(*work)
    assert done == [1, 2]


def test_a_thread_that_is_busy_for_another_substrate_is_not_waited_for(monkeypatch):
    released, done = threading.Event(), []
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(beside, "_second_thread", lambda: thread)
        thread.submit(released.wait)
        beside.side_by_side(lambda: done.append(1), lambda: done.append(2))
        released.set()
    assert done == [1, 2]

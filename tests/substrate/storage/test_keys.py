"""Keys that time out, and keys that are forgotten."""

import pytest
from stores import cases, crashed, file_contents, raise_alert

from reverie.substrate import END, Substrate
from reverie.substrate.errors import InvalidInput
from reverie.substrate.mentions import ERASED, Mentions
from reverie.substrate.storage.errors import DiskFull
from reverie.substrate.storage.files import Draft
from reverie.substrate.storage.remains import find_remains

SECRET = "patient-8f3a1c"


def closed_at(stored, clock, seconds):
    clock.now = seconds
    closed = stored.close_quiet_keys()
    return list(closed[0].keys) if closed else []


def test_a_quiet_key_gets_a_journalled_end_and_returns_fresh(directory, clock):
    with directory.create("s", key_timeout_seconds=10) as stored:
        stored.observe(["begin", "begin", "unkeyed"], ["quiet", "busy", ""])
        assert closed_at(stored, clock, 1) == []
        clock.now = 8
        stored.observe(["work"], ["busy"])
        assert closed_at(stored, clock, 10.5) == []
        assert closed_at(stored, clock, 11) == ["quiet"]
        assert stored.awaits_timeouts
        model = Substrate(key_timeout_seconds=10)
        model.observe(["begin", "begin", "unkeyed", "work", END], ["quiet", "busy", "", "busy", "quiet"])
        with crashed(directory).open("s") as recovered:
            assert recovered.digest() == model.digest()
            assert recovered.observe(["work", "work"], ["quiet", "busy"]).fresh.tolist() == [True, False]


def test_time_while_it_was_not_open_does_not_count(directory, clock):
    with directory.create("s", key_timeout_seconds=10) as stored:
        stored.observe(["begin"], ["key"])
    clock.now = 1000
    with directory.open("s") as stored:
        assert closed_at(stored, clock, 1009) == []
        assert closed_at(stored, clock, 1010) == ["key"]
        assert not stored.awaits_timeouts


def test_a_timeout_teaches_nothing_to_a_substrate_that_only_scores(directory, clock):
    with directory.create("s", key_timeout_seconds=10) as stored:
        stored.observe(["begin"], ["key"], learn=False)
        closed_at(stored, clock, 1)
        assert closed_at(stored, clock, 11) == ["key"]
        assert stored.stats().learned_tokens == 0


def test_keys_stay_open_without_a_timeout(stored, clock):
    stored.observe(["begin"], ["key"])
    assert closed_at(stored, clock, 1) == closed_at(stored, clock, 1e9) == []


def holds_secret(directory):
    return any(SECRET.encode() in content for content in file_contents(directory.path).values())


def test_a_forgotten_key_is_in_no_file(directory, stored):
    assert raise_alert(stored, SECRET).key == SECRET
    stored.checkpoint()
    stored.observe(["pack", "ship"], [SECRET, "bystander"], top_k=3, writer="w")
    stored.observe(*cases(500))
    assert holds_secret(directory)
    stored.forget([SECRET])
    assert not holds_secret(directory)
    with crashed(directory).open("s") as recovered:
        assert recovered.digest() == stored.digest()
        assert "bystander" in recovered.open_keys()


def test_forgetting_that_was_cut_short_is_finished_at_the_next_opening(directory, stored, monkeypatch):
    def no_room(_draft):
        raise DiskFull("no room")

    stored.observe(["open"], [SECRET])
    with monkeypatch.context() as patch, pytest.raises(DiskFull, match="still on disk"):
        patch.setattr(Draft, "sync", no_room)
        stored.forget([SECRET])
    image = crashed(directory)
    with image.open("s"):
        assert not holds_secret(image)


def test_one_string_is_not_taken_for_a_list_of_keys(stored):
    with pytest.raises(InvalidInput):
        stored.forget(SECRET)


def test_an_end_is_observed_as_its_own_key_was(directory, clock):
    with directory.create("s", key_timeout_seconds=10) as stored:
        model = Substrate(key_timeout_seconds=10)
        manners = {"history": {"normal": True}, "live": {}, "trial": {"learn": False}}
        for key, manner in manners.items():
            for each in stored, model:
                each.observe(["begin"], [key], **manner)
        for key, manner in manners.items():
            model.observe([END], [key], **manner)
    with directory.open("s") as stored:
        assert closed_at(stored, clock, 11) == list(manners)
        assert stored.digest() == model.digest()


def test_a_key_is_erased_inside_tokens_alerts_and_held_predictions(directory, stored):
    raise_alert(stored)
    mention = f"chart of {SECRET} opened"
    stored.observe(["open", mention], ["bystander"] * 2, source=f"/logs/{SECRET}.log", lines=[1, 2])
    assert stored.alerts()[-1].token == mention
    held = stored.observe(["open", mention] * 3, top_k=9, writer="w")
    assert mention in dict(held.predictions[-2])
    stored.forget([SECRET])
    assert not holds_secret(directory)
    assert stored.predict(["check"])[0].token == "approve"
    assert stored.predict(key="new")[0].token == "open"


@pytest.mark.parametrize(
    ("key", "text", "erased"),
    [
        ("ann", "/home/ann/ann_1 anna joann", "/home/…/…_1 anna joann"),
        ("a@b.org", "to <a@b.org>, aa@b.org, a@b.orgs", "to <…>, aa@b.org, a@b.orgs"),
        ("-zoë-", "a-zoë-b -zoë", "a…b -zoë"),
        ("404", "status 404", "status 404"),
        ("123456", "order 123456 of 1234567", "order … of 1234567"),
    ],
)
def test_a_mention_is_the_whole_of_a_telling_key(key, text, erased):
    mentions = Mentions([key, "", "--"])
    assert mentions.erase(text) == erased.replace("…", ERASED)
    assert mentions.found_in(text) == (text != erased)


def test_what_is_left_is_found(stored, tmp_path):
    stored.observe(
        ["malice", "hello alice"], ["alice2", "alice"], writer="alice's feed", bookmark=b"at alice"
    )
    stored.forget(["alice"])
    stored.save(tmp_path / "export")
    assert find_remains(tmp_path / "export", ["alice"]) == {
        "tokens": ["malice"],
        "other open keys": ["alice2"],
        "writers and bookmarks": ["alice's feed", "at alice"],
    }
    assert not find_remains(tmp_path / "export", [f"user-{number}" for number in range(100)])

"""The journal and snapshots: what was acknowledged is there after a crash."""

import itertools
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
from stores import STEPS, cases, crashed, directory_at, disk_full, raise_alert
from wire import assert_same_scores

from reverie.substrate import END, Substrate
from reverie.substrate.errors import InvalidInput, NotFound
from reverie.substrate.storage import codec, journalled, state
from reverie.substrate.storage.errors import DiskFull, StorageFailed, TokeniserMismatch
from reverie.substrate.storage.files import Draft, open_file

NEXT_THOUSAND = """
import os, sys, numpy
from stores import cases, directory_at
stored = directory_at(sys.argv[1]).open("s")
start = stored.tokens
tokens, keys = (column[start : start + 1000] for column in cases(5000))
numpy.save(f"{sys.argv[1]}/{start}.npy", stored.observe(tokens, keys).surprise)
if start % 2000:
    stored.close()
os._exit(0)
"""


def journal_length(directory):
    with open_file(directory.file("s")) as contents:
        return contents.journal_length


def test_a_new_process_every_thousand_events_scores_as_an_unbroken_run(directory, request):
    directory.create("s").close()
    for _ in range(5):
        command = [sys.executable, "-c", NEXT_THOUSAND, directory.path]
        subprocess.run(command, cwd=request.config.rootpath / "tests/support", check=True)
    found = np.concatenate([np.load(directory.path / f"{start}.npy") for start in range(0, 5000, 1000)])
    np.testing.assert_array_equal(found, Substrate().observe(*cases(5000)).surprise)


@pytest.mark.parametrize(("preset", "seed"), [("default", 0), ("default", 1), ("full", 2), ("worth", 3)])
def test_any_mix_of_changes_and_crashes_matches_a_plain_substrate(directory, preset, seed):
    rng = random.Random(seed)
    model, stored = Substrate(preset), directory.create("s", preset)
    for step in range(40):
        tokens, keys = cases(rng.choice([1, 30, 400]), step)
        options = {"learn": rng.random() < 0.8, "source": "a.log", "lines": list(range(len(tokens)))}
        options["normal"] = options["learn"] and rng.random() < 0.2
        assert_same_scores(stored.observe(tokens, keys, **options), model.observe(tokens, keys, **options))
        match rng.randrange(6):
            case 0:
                assert stored.excite(5) == model.excite(5)
            case 1:
                assert stored.dream(2) + stored.dream(1) == model.excite(3)
            case 2:
                stored.forget(keys[:1])
                model.forget(keys[:1])
            case 3:
                stored.checkpoint()
        if step % 5 == 4:
            stored.digest()
            directory = crashed(directory)
            stored.close()
            stored = directory.open("s")
            assert stored.digest() == model.digest()
    stored.close()


def test_any_text_survives_the_journal(directory, stored):
    tokens = ["", "\0", "a\nb", '"\\', "\U0001f600", "END", END, "x" * 4096]
    stored.observe(tokens, [str(token)[:9] for token in tokens], lines=[2**40] * 8, source="caf\xe9.log")
    with crashed(directory).open("s") as recovered:
        assert recovered.digest() == stored.digest()


def test_a_batch_too_large_for_one_record_is_still_one_commit(directory, stored, monkeypatch):
    monkeypatch.setattr(codec, "RECORD_TOKENS", 500)
    monkeypatch.setattr(codec, "MAX_RECORD_BYTES", 2000)
    scores = stored.observe(*cases(1200), writer="w", bookmark=b"end")
    assert journal_length(directory) > 3
    with crashed(directory).open("s") as recovered:
        assert recovered.digest() == stored.digest()
        assert recovered.position("w") == (1200, b"end")
        assert_same_scores(recovered.observe(*cases(1200), writer="w", offset=0), scores)


def test_an_accepted_alert_stays_accepted(directory, stored):
    alert = raise_alert(stored)
    stored.accept(alert.id)
    with pytest.raises(NotFound):
        stored.accept(alert.id + 1)
    with crashed(directory).open("s") as recovered:
        assert recovered.alerts()[-1].accepted
        assert recovered.digest() == stored.digest()


def test_a_journal_of_another_engine_is_relearned_without_its_ticks(directory, stored, monkeypatch):
    tokens, keys = cases(3000)
    with monkeypatch.context() as patch:
        patch.setattr(state, "ENGINE_VERSION", state.ENGINE_VERSION + 1)
        stored.observe(tokens[:2000], keys[:2000], writer="w")
        assert stored.excite(20)
        stored.observe(tokens[2000:], keys[2000:], writer="w", bookmark=b"end")
    model = Substrate()
    model.observe(tokens, keys)
    with crashed(directory).open("s") as recovered:
        assert recovered.digest() == model.digest()
        assert recovered.position("w") == (3000, b"end")


@pytest.mark.parametrize("limit", ["time", "bytes"])
def test_the_journal_stays_short_by_itself(tmp_path, monkeypatch, limit):
    if limit == "bytes":
        monkeypatch.setattr(journalled, "MAX_JOURNAL_BYTES", 10_000)
    directory = directory_at(tmp_path / "data", itertools.count(0, 0.2 if limit == "time" else 0).__next__)
    with directory.create("s") as stored:
        for step in range(40):
            stored.observe(*cases(200, step))
            for thread in threading.enumerate():
                if thread.name == "snapshot":
                    thread.join()
            assert journal_length(directory) < 12


def test_batches_that_arrive_during_a_snapshot_are_kept(directory, stored, monkeypatch):
    def arrive(_draft):
        writer = threading.Thread(target=stored.observe, args=cases(50, 1))
        writer.start()
        writer.join()  # which would never end if the lock were held

    stored.observe(*cases(500))
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "sync", arrive)
        stored.checkpoint()
    assert journal_length(directory) == 1
    with crashed(directory).open("s") as recovered:
        assert (recovered.tokens, recovered.digest()) == (550, stored.digest())


def test_a_crash_in_the_middle_of_a_snapshot_leaves_no_draft(directory, stored, monkeypatch):
    stored.observe(*cases(500))
    images = []
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "sync", lambda _: images.append(crashed(directory)))
        stored.checkpoint()
    with images[0].open("s") as recovered:
        assert recovered.digest() == stored.digest()
    assert [file.name for file in images[0].file("s").parent.iterdir()] == ["s.reverie"]


def test_a_full_disk_refuses_the_batch_and_keeps_the_state(directory, stored):
    model = Substrate()
    for each in (model, stored):
        each.observe(*cases(3000))
    assert stored.dream(2) == model.excite(2)
    with disk_full():
        with pytest.raises(DiskFull):
            stored.observe(*cases(100, 1), writer="w")
        with pytest.raises(DiskFull):
            stored.checkpoint()
        assert stored.digest() == model.digest()
    assert stored.position("w").offset == 0
    assert_same_scores(stored.observe(*cases(100, 1), writer="w"), model.observe(*cases(100, 1)))
    with crashed(directory).open("s") as recovered:
        assert recovered.digest() == model.digest()


def test_closing_on_a_full_disk_loses_nothing(directory, stored):
    stored.observe(*cases(3000))
    digest = stored.digest()
    with disk_full():
        stored.close()
    with directory.open("s") as reopened:
        assert reopened.digest() == digest


def test_an_interrupted_call_is_undone(directory, stored, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    stored.observe(["a", "b"], writer="w")
    digest = stored.digest()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(state.Writers, "advance", interrupt)
        stored.observe(["c"], writer="w")
    assert (stored.digest(), stored.position("w").offset) == (digest, 2)


def test_a_closed_substrate_refuses_calls(stored):
    stored.close()
    with pytest.raises(StorageFailed, match="closed"):
        stored.observe(["a"])


def test_other_tokeniser_settings_are_refused_by_name(directory, stored):
    stored.use_tokeniser({"tokens": "log", "key pattern": "blk_\\d+"})
    stored.use_tokeniser({"key pattern": "blk_\\d+", "tokens": "log"})
    with crashed(directory).open("s") as recovered, pytest.raises(TokeniserMismatch) as refusal:
        recovered.use_tokeniser({"tokens": "words"})
    assert "tokens was 'log' and is now 'words'; key pattern was 'blk_\\d+' and is now unset" in str(
        refusal.value
    )


def test_new_options_are_stored_and_keep_what_was_learned(directory, stored):
    stored.observe(STEPS * 50, writer="w")
    stored.configure(key_timeout_seconds=30)
    with pytest.raises(InvalidInput):
        stored.configure(no_such_option=1)
    with crashed(directory).open("s") as recovered:
        assert recovered.options["key_timeout_seconds"] == 30
        assert recovered.position("w").offset == 250
        assert recovered.predict(["open"])[0].token == "check"


def test_a_reset_is_stored(directory, stored):
    stored.use_tokeniser({"tokens": "log"})
    stored.observe(*cases(100))
    stored.reset("frozen", seed=3)
    with crashed(directory).open("s") as recovered:
        assert (recovered.digest(), recovered.tokeniser) == (Substrate("frozen", seed=3).digest(), None)

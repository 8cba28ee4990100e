"""A journal that lost acknowledged changes is refused, and what is intact of it can be salvaged."""

import random
import signal
import subprocess
import sys

import pytest
from stores import cases, crashed, directory_at, file_contents

from reverie.substrate import DamagedFile, InvalidInput, Substrate
from reverie.substrate.storage.database import log_of
from reverie.substrate.storage.log_scan import scan_log

BATCHES, TOKENS = 10, 300
WRITE_UNTIL_KILLED = """
import itertools, sys
from stores import cases, directory_at
stored = directory_at(sys.argv[1]).open("s")
for seed in itertools.count():
    stored.observe(*cases(300, seed))
    print(stored.tokens, flush=True)
"""


def feed(substrate, batches):
    for seed in batches:
        substrate.observe(*cases(TOKENS, seed), writer="w", bookmark=b"%d" % seed)


@pytest.fixture
def image(directory, stored):
    feed(stored, range(BATCHES))
    image = crashed(directory)
    image.file("s").with_suffix(".lock").unlink()
    return image


def flip(path, at, bit=0):
    content = bytearray(path.read_bytes())
    content[at] ^= 1 << bit
    path.write_bytes(content)


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


HARMS = {
    "flipped early": lambda log: flip(log, log.stat().st_size // 4),
    "flipped in the last commit": lambda log: flip(log, -1),
    "flipped in the header": lambda log: flip(log, 17),
    "cut in half": lambda log: cut(log, log.stat().st_size // 2),
    "cut by a byte": lambda log: cut(log, -1),
    "emptied": lambda log: cut(log, 0),
    "missing": lambda log: log.unlink(),
}


@pytest.mark.parametrize("harm", HARMS)
def test_it_is_refused_untouched_and_salvaged_up_to_the_damage(image, stored, tmp_path, harm):
    HARMS[harm](log_of(image.file("s")))
    before = file_contents(image.path)
    for attempt in image.open, image.read, image.summary, lambda name: Substrate.load(image.file(name)):
        with pytest.raises(DamagedFile, match=r"s\.reverie-wal.*reverie salvage"):
            attempt("s")
    tokens, lost = image.salvage("s", tmp_path / "saved")
    assert file_contents(image.path) == before
    assert lost and tokens == (BATCHES - lost) * TOKENS
    assert lost == 1 or harm not in ("cut by a byte", "flipped in the last commit")
    image.delete("s")
    with image.import_file("s", tmp_path / "saved") as salvaged:
        assert salvaged.position("w").offset == tokens
        feed(salvaged, range(BATCHES - lost, BATCHES))
        assert salvaged.digest() == stored.digest()


def test_no_flipped_bit_in_the_log_goes_unnoticed(image):
    rng, log = random.Random(0), log_of(image.file("s"))
    for at in [*range(0, 56, 3), *rng.sample(range(log.stat().st_size), 30)]:
        flip(log, at, bit := rng.randrange(8))
        with pytest.raises(DamagedFile):
            image.summary("s")
        flip(log, at, bit)
    assert image.summary("s").tokens == BATCHES * TOKENS


@pytest.mark.parametrize("written", [0.01, 0.5, 0.99, 1])
def test_a_last_write_that_was_never_acknowledged_is_no_damage(image, directory, stored, written):
    log = log_of(image.file("s"))
    size = log.stat().st_size
    stored.observe(*cases(5000, 99))
    longer = log_of(directory.file("s")).read_bytes()
    log.write_bytes(longer[: size + int(written * (len(longer) - size))])
    with image.open("s") as recovered:
        assert recovered.tokens == BATCHES * TOKENS + 5000 * (written == 1)


def test_the_log_alone_tells_damage_from_a_torn_last_commit(image, directory, stored):
    """As it must for format 1, and after a power cut that lost the receipt's last updates."""
    size = log_of(image.file("s")).stat().st_size
    stored.observe(*cases(20_000, 99))
    log = log_of(crashed(directory).file("s"))
    flip(log, size + 100)  # the disk may write a commit's frames in any order
    assert not scan_log(log).is_corrupt
    flip(log, size // 2)
    assert scan_log(log).is_corrupt


def test_a_log_that_has_started_over_is_told_from_its_old_frames(directory, stored, tmp_path):
    for number in range(200):  # SQLite starts over after 1,000 pages
        stored.observe(["a"], writer="w", bookmark=bytes([number]) * 50_000)
    image = crashed(directory)
    assert image.read("s").substrate.tokens == 200
    flip(log_of(image.file("s")), 100)
    tokens, lost = image.salvage("s", tmp_path / "saved")
    assert tokens + lost == 200 and 100 < tokens < 200


def test_a_bad_row_in_the_main_file_costs_only_what_follows_it(directory, stored, tmp_path):
    for number in range(200):
        stored.observe([f"token-{number}-"], writer="w", bookmark=bytes(50_000))
    image = crashed(directory)
    flip(image.file("s"), image.file("s").read_bytes().index(b"token-70-"))
    with pytest.raises(DamagedFile, match="salvage"):
        image.open("s")
    assert image.salvage("s", tmp_path / "saved") == (70, 130)


def test_salvage_does_not_write_over_the_evidence(image):
    log_of(image.file("s")).unlink()
    with pytest.raises(InvalidInput):
        image.salvage("s", image.file("s"))


def test_a_real_kill_is_no_damage_but_losing_its_log_is(directory, request):
    directory.create("s").close()
    command, support = [sys.executable, "-c", WRITE_UNTIL_KILLED, directory.path], "tests/support"
    with subprocess.Popen(command, cwd=request.config.rootpath / support, stdout=subprocess.PIPE) as child:
        first = [child.stdout.readline() for _ in range(20)]
        child.send_signal(signal.SIGKILL)
        acknowledged = int([*first, *child.stdout][-1])
    assert directory.read("s").substrate.tokens - acknowledged in (0, TOKENS)
    log_of(directory.file("s")).unlink()
    with pytest.raises(DamagedFile, match="missing"):
        directory_at(directory.path).open("s")

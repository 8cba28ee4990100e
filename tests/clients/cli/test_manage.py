"""What `salvage` and `forget` tell their user."""

from stores import cases, crashed, directory_at

from reverie.clients.cli.main import run
from reverie.substrate.storage.database import log_of


def test_a_damaged_journal_points_to_salvage_which_tells_the_loss(tmp_path, capsys):
    with (directory := directory_at(tmp_path / "data")).create("s") as stored:
        stored.observe(*cases(1000))
        stored.checkpoint()
        stored.observe(["late"])
        image = crashed(directory)
    log_of(image.file("s")).unlink()
    where, saved = ["--data-dir", str(image.path)], str(tmp_path / "saved")
    assert run(["inspect", "s", *where]) == 1
    assert "reverie salvage" in capsys.readouterr().err
    assert run(["salvage", "s", saved, *where]) == 0
    told = capsys.readouterr().err
    assert "first 1,000 tokens" in told and "lost: 1." in told
    assert run(["delete", "s", "--yes", *where]) == run(["import", saved, "s", *where]) == 0
    assert image.summary("s").tokens == 1000


def test_forget_says_just_what_is_left(tmp_path, capsys):
    with directory_at(tmp_path).create("s") as stored:
        stored.observe(["alice logged in", "bobby logged in"], ["alice", "bob"])
    assert run(["forget", "alice", "--data-dir", str(tmp_path)]) == 0
    told = capsys.readouterr().err
    assert "erased too: 1." in told and "nowhere in it now" in told
    assert run(["forget", "bob", "--data-dir", str(tmp_path)]) == 0
    assert "still inside 1 of its tokens, such as: bobby logged in" in capsys.readouterr().err

from functools import partial

import pytest
from feeds import command, jobs


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.delenv("REVERIE_SERVER", raising=False)
    return tmp_path / "data"


@pytest.fixture
def reverie(capsys):
    return partial(command, capsys)


@pytest.fixture
def feed(reverie):
    return partial(reverie, "feed")


@pytest.fixture
def log(tmp_path):
    """A log that is long enough to finish the warm-up."""
    (path := tmp_path / "app.log").write_text(jobs(400))
    return path

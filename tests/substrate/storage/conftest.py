import pytest
from stores import Clock, directory_at


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def directory(tmp_path, clock):
    return directory_at(tmp_path / "data", clock)


@pytest.fixture
def stored(directory):
    with directory.create("s") as substrate:
        yield substrate

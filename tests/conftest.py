"""One server for all the tests that need no server of their own."""

import uuid
from contextlib import suppress

import pytest


def pytest_sessionstart(session):
    """Compile once, before each worker would."""
    if not hasattr(session.config, "workerinput"):
        import reverie.clients.feed.target  # noqa: F401  (it adds the kernels of feeds)
        from reverie.substrate import Substrate

        Substrate()


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("tests", "services", "bench"))


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test may find the developer's own server or substrates."""
    for variable in "REVERIE_SERVER", "REVERIE_TOKEN", "REVERIE_CA_FILE", "REVERIE_PLAINTEXT":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path_factory.getbasetemp() / "default-data"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    from servers import Server

    with Server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def name(server):
    """A substrate name that is free, and is deleted afterwards."""
    from reverie.substrate import NotFound

    fresh = f"test-{uuid.uuid4().hex[:12]}"
    yield fresh
    with server.client() as connected, suppress(NotFound):
        connected.delete(fresh)

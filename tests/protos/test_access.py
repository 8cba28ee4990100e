from concurrent.futures import ThreadPoolExecutor

import pytest

from reverie.protos import access
from reverie.substrate import InvalidInput
from reverie.substrate.storage.errors import InUse


def test_racing_starters_get_one_private_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(access.ensure_token, [tmp_path / "data"] * 8))
    assert tokens == {access.read_token(tmp_path / "data")}
    assert [(f.name, f.stat().st_mode & 0o777) for f in (tmp_path / "data").iterdir()] == [("token", 0o600)]


def test_a_token_from_the_environment_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("REVERIE_TOKEN", "given\n")
    assert access.ensure_token(tmp_path) == "given"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("token", ["", "sécret", "sec\nret"])
def test_an_unusable_token_is_refused_without_being_shown(token):
    with pytest.raises(InvalidInput) as refusal:
        access.authorization(token)
    assert "ret" not in str(refusal.value)


def test_a_server_is_found_only_while_it_owns_the_directory(tmp_path):
    (tmp_path / "server.address").write_text("127.0.0.1:11111\n")  # as a killed server leaves it
    assert access.find_server(tmp_path) is None
    with access.own_directory(tmp_path, "127.0.0.1:2"):
        assert access.find_server(tmp_path) == "127.0.0.1:2"
        with pytest.raises(InUse, match=r"127\.0\.0\.1:2"), access.own_directory(tmp_path, "127.0.0.1:3"):
            pass
    assert access.find_server(tmp_path) is None


def test_addresses():
    assert all(map(access.is_loopback, ["127.0.0.1:1", "[::1]:1", "LOCALHOST:1"]))
    assert not any(map(access.is_loopback, ["0.0.0.0:1", "[::]:1", "localhost.example:1"]))
    for wrong in "7878", "host:", "host:99999", "http://host:1":
        with pytest.raises(InvalidInput, match="HOST:PORT"):
            access.split_address(wrong)

"""Whatever befalls the cache of compiled kernels, they still run."""

import importlib.util
import os
import signal
import subprocess
import sys
import tempfile

import numba
import pytest
from stores import disk_full

SOURCE = """
from reverie.substrate.compiled import kernel

@kernel
def double(number):
    return 2 * number
"""


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Defines and runs a kernel as a new process would, and tells whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "doubling.py").write_text(SOURCE)

    def run():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(sys.modules, "doubling", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return bool(module.double.stats.cache_hits)

    return run


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "harm",
    [lambda _: b"", lambda data: bytes(len(data)), lambda data: data[:-9], lambda data: data[:-9] + bytes(9)],
    ids=["empty", "zeros", "cut", "changed"],
)
def test_a_bad_file_is_written_again(run_anew, tmp_path, ending, harm):
    assert not run_anew()
    [file] = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(harm(file.read_bytes()))
    assert [run_anew(), run_anew()] == [False, True]


def test_a_full_disk_only_keeps_it_from_being_cached(run_anew):
    with disk_full():
        assert not run_anew()
    assert [run_anew(), run_anew()] == [False, True]


@pytest.mark.parametrize("is_private", [True, False])
def test_with_no_folder_to_write_to_it_takes_a_temporary_one_that_is_its_own(
    run_anew, tmp_path, monkeypatch, is_private
):
    for blocked in "__pycache__", "home":
        (tmp_path / blocked).touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if not is_private:
        (folder := tmp_path / f"reverie-compiled-{os.geteuid()}").mkdir()
        folder.chmod(0o777)
    assert [run_anew(), run_anew()] == [False, is_private]


# A compilation that never ends, under a handler that only takes note, as that of `feed` does.
ENDLESS = """
import signal, threading
from numba.core import event
from reverie.clients.cli.main import exit_if_stopped_while_compiling
from reverie.substrate.arithmetic import mix

exit_if_stopped_while_compiling()
signal.signal(signal.SIGINT, lambda *_: None)
with event.trigger_event("numba:compile", data={"dispatcher": mix}):
    threading.Event().wait()
"""


def test_a_command_exits_on_ctrl_c_while_it_compiles():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stderr=subprocess.PIPE) as child:
        try:
            assert b"Compiling" in child.stderr.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 128 + signal.SIGINT
        finally:
            child.kill()

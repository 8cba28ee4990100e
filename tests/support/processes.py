"""Child processes for tests: started with a log, and ended with all that they started."""

import socket
import subprocess
import time
from contextlib import suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60, what="the condition"):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Child:
    """A command whose output goes to `log`."""

    def __init__(self, command, env, log):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def wait_for_output(self, text):
        def seen():
            running = self.process.poll() is None
            output = self.log.read_text()
            assert running or text in output, f"it exited with {self.process.returncode}:\n{output}"
            return text in output

        wait_until(seen, 120, f"{text!r} in {self.log}")

    def tree(self):
        if self.process.poll() is not None:
            return []
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def kill(self):
        """SIGKILL, for it and its descendants."""
        tree = self.tree()
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, tree)), what="killed processes to go")

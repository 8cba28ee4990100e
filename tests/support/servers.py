"""A real `reverie serve`, as a child process."""

import os
import re
import signal
import sys
import urllib.request
from pathlib import Path
from shutil import rmtree

import psutil
from processes import Child, free_port

from reverie.clients import Client

REVERIE = str(Path(sys.executable).with_name("reverie"))


def clean_env():
    return {name: value for name, value in os.environ.items() if not name.startswith("REVERIE_")}


class Server:
    def __init__(self, data_dir, *arguments, env=None):
        self.data_dir = Path(data_dir)
        self.address = f"127.0.0.1:{free_port()}"
        self.metrics_address = f"127.0.0.1:{free_port()}"
        self.log = self.data_dir.with_name(f"server-{self.address.split(':')[1]}.log")
        self.arguments = [*map(str, arguments)]
        self.extra_env = env or {}
        self.child = None

    @property
    def token(self):
        return self.extra_env.get("REVERIE_TOKEN") or (self.data_dir / "token").read_text().strip()

    @property
    def env(self):
        return {
            "REVERIE_DATA_DIR": str(self.data_dir),
            "REVERIE_SERVER": self.address,
            "REVERIE_TOKEN": self.token,
        }

    def client(self, **options):
        return Client(self.address, self.token, **options)

    def start(self, wait=True):
        command = [REVERIE, "serve", "--data-dir", str(self.data_dir), "--listen", self.address]
        command += ["--metrics", self.metrics_address, *self.arguments]
        self.child = Child(command, clean_env() | self.extra_env, self.log)
        if wait:
            self.child.wait_for_output("Reverie is ready")
        return self

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.child.process.send_signal(number)
        return self.child.process.wait(60)

    def kill(self):
        """SIGKILL, for the gateway and all of its own Ray."""
        arguments = " ".join(word for process in self.child.tree() for word in _arguments(process))
        self.child.kill()
        if "--ray-address" not in self.arguments:
            for scratch in set(re.findall(r"(/tmp/reverie-\w+)/session", arguments)):
                rmtree(scratch, ignore_errors=True)

    def http(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}{path}") as response:
            return response.read().decode()

    def metric(self, name):
        """The value of one series, such as `reverie_tokens_total{substrate="a"}`; None if it is absent."""
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.http("/metrics"), re.MULTILINE)
        return float(found[1]) if found else None

    def actors(self):
        """The processes of substrate actors, spares included."""
        return [process for process in self.child.tree() if "SubstrateActor" in " ".join(_arguments(process))]

    def scheduler_pid(self):
        """As of the gateway's last check, at most a second ago."""
        return int(self.metric("reverie_scheduler_pid"))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []

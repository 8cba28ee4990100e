"""A real Ray cluster on loopback. Each node has one CPU and a data directory of its own."""

import os
import secrets
import shutil
import sys
import tempfile

from processes import Child, free_port

OWN_HOST_NAME = ["unshare", "--map-root-user", "--uts"]


class Cluster:
    def __init__(self, folder, nodes=2, head_cpus=1):
        self.folder, self.size, self.head_cpus = folder, nodes, head_cpus
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.scratch = tempfile.mkdtemp(prefix="reverie-", dir="/tmp")  # socket paths must be short
        self.env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.nodes = {}

    def data_dir(self, node):
        return self.folder / f"node-{node}"

    def add_node(self, node, host=None, memory_mb=None, **env):
        """Start node number `node`, or bring it back with its data. Node 0 is the head.

        A `host` name needs a namespace of its own.
        """
        role = [f"--address={self.address}"] if node else ["--head", f"--port={self.port}", "--no-monitor"]
        command = [sys.executable, "-m", "reverie.services.cluster", *role, "--block"]
        command += [f"--num-cpus={1 if node else self.head_cpus}"]
        command += ["--node-ip-address=127.0.0.1", f"--temp-dir={self.scratch}"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        command += [f"--memory={memory_mb << 20}"] if memory_mb else []
        if host:
            command = [*OWN_HOST_NAME, "sh", "-c", 'hostname "$0" && exec "$@"', host, *command]
        env = {
            **os.environ,
            **self.env,
            "REVERIE_DATA_DIR": str(self.data_dir(node)),
            "PYTHONUNBUFFERED": "1",
            # Notice a lost node in three seconds, not seventeen.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
            **env,
        }
        self.nodes[node] = Child(command, env, self.folder / f"node-{node}.log")
        self.nodes[node].wait_for_output("Ray runtime started")

    def remove_node(self, node):
        self.nodes.pop(node).kill()

    def node_of(self, pid):
        return next(node for node, child in self.nodes.items() if pid in {p.pid for p in child.tree()})

    def __enter__(self):
        try:
            for node in range(self.size):
                self.add_node(node)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in sorted(self.nodes, reverse=True):
            self.remove_node(node)
        shutil.rmtree(self.scratch, ignore_errors=True)

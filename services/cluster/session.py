"""The one way to start Ray, or to join it.

Left to itself, Ray looks toward a public address to learn its own, and probes cloud metadata addresses
even with its dashboard and usage statistics off. Everything here exists to stop that.
"""

import argparse
import logging
import os
import re
import secrets
import signal
import socket
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from reverie.protos.access import split_address
from reverie.services.memory import ARENAS
from reverie.substrate.errors import InvalidInput, ReverieError

NAMESPACE = "reverie"
_OBJECT_STORE_BYTES = 100 * 2**20  # tokens never travel through it
_LOG_FILE_BYTES = 2 * 2**20
_ENVIRONMENT = {
    "MALLOC_ARENA_MAX": str(ARENAS),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: an unknown own address is loopback, not probed
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` uploads the working directory
    "RAY_worker_niceness": "0",  # at Ray's 15, any busy neighbour starves the actors
    "RAY_memory_monitor_refresh_ms": "0",  # it kills actors for memory that other programs use
    "RAY_kill_worker_timeout_milliseconds": "200",  # a hung actor's successor is waiting for its file
    # Else Ray keeps an idle process for each core.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_num_workers_soft_limit": "1",
    # Else each of its processes logs pages of statistics every minute, into files of up to 3 GB.
    "RAY_event_stats_print_interval_ms": "0",
    "RAY_ROTATION_MAX_BYTES": str(_LOG_FILE_BYTES),
    "RAY_ROTATION_BACKUP_COUNT": "1",
}

log = logging.getLogger("reverie")
_WORKER_FILE = re.compile(r"(?:(?:python-core-)?worker-.*|event_CORE_WORKER|event_EXPORT_TASK)[-_](\d+)\..*")
_KEPT_PROCESSES = 10  # the latest to have died, whose last words may be wanted


def _import_ray(**environment: str) -> Any:
    """Ray reads its settings from the environment on import, and hands them to its processes."""
    assert "ray" not in sys.modules or _ENVIRONMENT.items() <= os.environ.items(), "Ray was imported too soon"
    os.environ.update(_ENVIRONMENT, **environment)
    if "RAY_AUTH_TOKEN" in os.environ or "RAY_AUTH_TOKEN_PATH" in os.environ:
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    ray: Any = __import__("ray._private.node")
    ray._private.node.Node.start_api_server = lambda *_, **__: None  # the process that probes for a cloud
    # Ray prints its notices on standard output, which belongs to the command's results.
    ray._private.worker.print_to_stdstream = lambda notice, **_: log.info("Ray: %.200s", *notice["lines"][:1])
    return ray


@contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[Any]:
    """Join the cluster at `address`, or run a private one on loopback. Yields the `ray` module.

    Call it on the main thread, before anything else imports Ray.
    """
    on_sigterm = signal.getsignal(signal.SIGTERM) or _exit  # the default action would skip the clean-up
    with ExitStack() as stack:
        ray = _join(stack, address) if address else _embed(stack, cpus)
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own there
        yield ray


def _exit(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _init(ray: Any, **options: Any) -> None:
    ray.init(namespace=NAMESPACE, logging_level=logging.ERROR, log_to_driver=False, **options)


def _embed(stack: ExitStack, cpus: int | None) -> Any:
    ray = _import_ray(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_enable_metrics_collection="0",  # only Ray's dashboard would read these two
        RAY_task_events_report_interval_ms="0",
    )
    # Two processes with no use here: one adds nodes, and one forwards logs that we never print.
    ray._private.node.Node.start_monitor = ray._private.node.Node.start_log_monitor = lambda _: None
    # Ray's sockets live here, and a socket's path must be short.
    scratch = tempfile.TemporaryDirectory(prefix="reverie-", dir="/tmp", ignore_cleanup_errors=True)
    stack.enter_context(scratch)
    stack.callback(_shut_down, ray, scratch.name)
    _init(
        ray,
        address="local",
        _node_ip_address="127.0.0.1",
        _temp_dir=scratch.name,
        include_dashboard=False,
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},
        object_store_memory=_OBJECT_STORE_BYTES,
    )
    return ray


def _shut_down(ray: Any, scratch: str) -> None:
    """Ray's agents can outlive it by a minute. They descend from children that name its private folder."""
    started = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if scratch in " ".join(child.cmdline()):
                started += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in started:
        with suppress(psutil.Error):
            process.kill()


def _join(stack: ExitStack, address: str) -> Any:
    if "://" in address:
        raise InvalidInput(f"give the Ray head as HOST:PORT, and run on one of its nodes; not {address!r}")
    ray = _import_ray()
    stack.callback(ray.shutdown)
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            socket.create_connection(split_address(address), timeout=10).close()
        _init(ray, address=address)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ReverieError(f"cannot join the Ray cluster at {address}: {cause}") from error
    return ray


def _end_with_raylet(ray: Any) -> None:
    """`ray start --block` takes a clean exit for a wish to stay, and then nothing would restart the node."""
    dead_processes = ray._private.node.Node.dead_processes

    def check(node: Any) -> Any:
        dead = dead_processes(node)
        if any(kind == ray._private.ray_constants.PROCESS_TYPE_RAYLET for kind, _ in dead):
            node.kill_all_processes(check_alive=False, allow_graceful=False)
            sys.exit("The raylet has exited, so this node stops.")
        return dead

    ray._private.node.Node.dead_processes = check


def logs_folder() -> Path:
    """Ray's, on this node."""
    return Path(sys.modules["ray"]._private.worker._global_node.get_logs_dir_path())


def start_node(arguments: list[str]) -> None:
    """Run `ray start`. A node's address is `--node-ip-address`, or else that of its host name."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--node-ip-address")
    node_address = parser.parse_known_args(arguments)[0].node_ip_address
    node_address = node_address or socket.gethostbyname(socket.gethostname())

    ray = _import_ray(RAY_AUTH_MODE=os.environ.get("RAY_AUTH_MODE", "token"))
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = True  # `ray start --address` insists on it
    ray._private.services.get_node_ip_address = lambda *_: node_address
    # A way to run code that nothing here uses.
    ray._private.node.Node.start_ray_client_server = lambda _: None
    _end_with_raylet(ray)
    from ray.scripts.scripts import start

    defaults = ["--num-gpus=0", '--resources={"TPU": 0}', f"--object-store-memory={_OBJECT_STORE_BYTES}"]
    if "--head" in arguments:
        defaults.append("--include-dashboard=false")
    start([*defaults, f"--node-ip-address={node_address}", *arguments])


def remove_old_logs(folder: Path) -> None:
    """Ray keeps five log files for each process that it ever ran. This removes those of the long dead."""
    files: dict[int, list[Path]] = defaultdict(list)
    written_at: dict[int, float] = defaultdict(float)
    for file in folder.rglob("*"):
        if (match := _WORKER_FILE.fullmatch(file.name)) and not psutil.pid_exists(pid := int(match[1])):
            with suppress(FileNotFoundError):  # another process is at the same work
                written_at[pid] = max(written_at[pid], file.stat().st_mtime)
                files[pid].append(file)
    for pid in sorted(files, key=written_at.__getitem__)[:-_KEPT_PROCESSES]:
        for file in files[pid]:
            file.unlink(missing_ok=True)

"""All the measurements, in order."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from reverie.clients import AsyncClient, Client, RemoteSubstrate
from reverie.clients.speed import commands, crowd, latency, memory, sources, tenants, throughput, workloads
from reverie.clients.speed.processes import REVERIE, running
from reverie.clients.speed.rows import SpeedFigure
from reverie.substrate import InvalidInput, Substrate, warm_up


def _emptied(substrate: RemoteSubstrate) -> RemoteSubstrate:
    substrate.reset()
    return substrate


def run(files: Sequence[Path], parts: Collection[str], quick: bool) -> Iterator[SpeedFigure]:
    if set(parts) - {"sources"} and not all(map(find_spec, ("vowpalwabbit", "pyppmd", "pandas"))):
        raise InvalidInput("the peers are not installed: run `pip install '.[peers]'` in a checkout")
    streams = [workload for path in files for workload in workloads.from_file(path)]
    scale, repeats = (50, 1) if quick else (1, 3)
    warm_up()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reverie-speed-")))
        if "commands" in parts:
            yield from commands.measure(5_000_000 // scale, repeats, scratch)
        if "sources" in parts:
            yield from sources.measure(1_024_000 // scale, scratch)
        if "first-run" in parts:
            yield from commands.first_run(scratch)
        makers: dict[str, throughput.Maker] = {}
        if "library" in parts:
            yield from memory.measure(2_000_000 // scale)
            yield from latency.in_process(20_000 // scale)
            makers[throughput.IN_PROCESS] = Substrate
            makers["in process, predict_only"] = partial(Substrate, predict_only=True)
        if "service" in parts:
            data_dir = scratch / "data"
            serve = ["serve", "--listen", "127.0.0.1:0", "--metrics", "off", "--data-dir", str(data_dir)]
            pid, address = stack.enter_context(running([*REVERIE, *serve]))
            token = (data_dir / "token").read_text().strip()
            client = stack.enter_context(Client(address, token, tls=False))
            makers["served"] = partial(_emptied, client.create("stream", dream=False))
        made_up = () if files else workloads.all_made_up(20_000 // scale, 500_000 // scale)
        for workload in chain(streams, made_up) if makers else ():
            yield from throughput.measure(workload, makers, repeats, scratch)
        if "service" in parts:
            client.delete("stream")
            yield from latency.round_trip(client, 5000 // scale)
            yield from latency.in_a_dream(client, 2 if quick else 30)
            connect = partial(AsyncClient, address, token, tls=False)
            yield from tenants.small_calls(connect, 400, 2 * repeats + 1)
            yield from tenants.in_turn(client, pid, 200 // scale)
            yield from crowd.measure(client, connect, pid, 0.5 if quick else 8)

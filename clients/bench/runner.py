"""Makes a plan's runs: as Ray tasks that are gRPC clients of substrate actors, or in this process."""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

from reverie.clients.bench.own import is_own_file, own_modules
from reverie.clients.bench.plan import Plan, Run
from reverie.clients.bench.play import Subject, play
from reverie.clients.bench.results import Result, Results, versions
from reverie.clients.bench.steps import Task
from reverie.clients.bench.variants import Baseline, PresetVariant, Variant
from reverie.protos.errors import Unavailable
from reverie.substrate import PRESETS, InvalidInput, ReverieError, Substrate, warm_up

RETRIES = 3  # after the loss of a run's worker, actor or node
MUST_MATCH = ("reverie-substrate", "engine")
_SHIPPED_PRESETS = ("default", "frozen", "lru", "full", "worth")  # an actor knows no others


def run_plan(
    plan: Plan,
    ray_address: str | None = None,
    workers: int | None = None,
    on_result: Callable[[], None] = lambda: None,
) -> Results:
    """Make every run. By default there is a worker for each core; with 0 workers, Ray is not used."""
    tasks = {task.name: task for task in plan.tasks}
    variants = {variant.name: variant for variant in plan.variants}
    jobs = [(run, tasks[run.task], variants[run.variant]) for run in plan.runs()]
    if workers == 0:
        finished = ((job[0], attempt(*job, Substrate)) for job in jobs)
        with redirect_stdout(sys.stderr):  # what a learner prints must not mix with the results
            return collect(plan, finished, on_result)

    from reverie.services.cluster.session import ray_session

    if any(isinstance(variant, PresetVariant) for variant in plan.variants):
        warm_up()  # compile once, not in every actor
    # Ray reports a lost worker on standard output, where the results go.
    with redirect_stdout(sys.stderr), ray_session(ray_address, workers) as ray:
        return collect(plan, on_ray(ray, jobs, workers), on_result)


def collect(plan: Plan, finished: Iterator[tuple[Run, Result]], on_result: Callable[[], None]) -> Results:
    by_run = {}
    for run, result in finished:
        by_run[run] = result
        on_result()
    return Results(plan, by_run)


def on_ray(
    ray: Any, jobs: list[tuple[Run, Task, Variant]], workers: int | None
) -> Iterator[tuple[Run, Result]]:
    remote = ray.remote(num_cpus=1, max_retries=RETRIES, retry_exceptions=[Unavailable])(work)
    for module in own_modules():  # the nodes need not have them
        ray.cloudpickle.register_pickle_by_value(module)
    # A task may hold a whole file, so it is sent once.
    tasks, variants = {task.name: task for _, task, _ in jobs}, {each.name: each for _, _, each in jobs}
    sent_tasks = {name: send(ray, name, task) for name, task in tasks.items()}
    sent_variants = {name: send(ray, name, (each, own_preset(each))) for name, each in variants.items()}
    ours = versions()
    # Ray lends out the core of a task that waits for its actor, so a long queue would start many workers.
    workers = workers or int(ray.cluster_resources().get("CPU", 0))
    if not workers:
        raise ReverieError("the Ray cluster has no CPUs; give --workers to wait for nodes that have some")
    waiting = jobs[::-1]
    running: dict[Any, Run] = {}
    while waiting or running:
        while waiting and len(running) < workers:
            run, task, variant = waiting.pop()
            running[remote.remote(run, sent_tasks[task.name], sent_variants[variant.name], ours)] = run
        [done], _ = ray.wait(list(running))
        try:
            result = ray.get(done)
        except ray.exceptions.RayError as error:
            result = failure(getattr(error, "cause", error))
        yield running.pop(done), result


def own_preset(variant: Variant) -> Any:
    """The definition of a preset that a script has added, or None."""
    return (
        PRESETS[variant.name]
        if isinstance(variant, PresetVariant) and variant.name not in _SHIPPED_PRESETS
        else None
    )


def send(ray: Any, name: str, thing: Any) -> Any:
    """As bytes, so that a worker which cannot read it can say why."""
    try:
        return ray.put(ray.cloudpickle.dumps(thing))
    except Exception as error:
        raise InvalidInput(f"{name} cannot be sent to a worker ({error}); --workers 0 runs it here") from None


def work(run: Run, sent_task: bytes, sent_variant: bytes, driver_versions: dict[str, str]) -> Result:
    """The Ray task."""
    for name in MUST_MATCH:
        if (here := node_versions()[name]) != driver_versions[name]:
            raise ReverieError(f"a node has {name} {here}, not {driver_versions[name]}")
    import ray  # this is one of its workers

    try:
        task, (variant, preset) = pickle.loads(sent_task), pickle.loads(sent_variant)
    except Exception as error:
        return failure(error)
    if preset:
        PRESETS[variant.name] = preset
    try:
        result = attempt(run, task, variant, Substrate if preset else served_substrate, passing=Unavailable)
    except Unavailable:
        own_actor.cache_clear()
        raise
    result.host["node"] = ray.get_runtime_context().get_node_id()
    return result


node_versions = cache(versions)


@cache
def own_actor() -> Any:
    from reverie.clients import Client
    from reverie.services.cluster.scratch import scratch_substrate

    address, token, name = scratch_substrate()
    return Client(address, token, tls=False, retry_seconds=0).substrate(name)


def served_substrate(preset: str, **options: Any) -> Any:
    substrate = own_actor()
    substrate.reset(preset, **options)
    return substrate


def attempt(
    run: Run,
    task: Task,
    variant: Variant,
    new_substrate: Callable[..., Any],
    passing: type[Exception] | tuple[()] = (),
) -> Result:
    """Make one run. Any error but `passing` becomes a failed result."""
    started = time.perf_counter()
    is_baseline = isinstance(variant, Baseline)
    build = variant.build if isinstance(variant, Baseline) else partial(new_substrate, variant.name)
    latest: Any = None

    def new_subject() -> Subject:
        nonlocal latest
        subject: Subject = build(seed=run.seed, **run.options)
        latest = subject
        return subject

    try:
        outcome = play(task, new_subject, run.seed, run.conditions, run.parameters)
        result = Result(outcome, digest=None if is_baseline else latest.digest())
    except passing:
        raise
    except (Exception, SystemExit) as error:
        result = failure(error)
    result.host.update(pid=os.getpid(), seconds=round(time.perf_counter() - started, 3))
    return result


def failure(error: BaseException) -> Result:
    """The place given is the last in the user's own code, if the error passed through any."""
    first_line = str(error).strip().partition("\n")[0]
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line}, in {frame.f_code.co_name})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("reverie.")
        and is_own_file(frame.f_code.co_filename)
    ]
    trace = "".join(traceback.format_exception(error)) if places else ""
    return Result(None, f"{type(error).__name__}: {first_line}{''.join(places[-1:])}", trace)

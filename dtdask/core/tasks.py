"""Running tasks on the current dask client or, without one, on this process's threads."""

import itertools
import math
import operator
import queue
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import dask
import dask.threaded
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

import dtdask
from dtdask.core.errors import InputError
from dtdask.core.stalls import StallWatch

Job = TypeVar("Job")

CRASHED = object()
"""The result of a job that kills any worker that runs it."""

_blas_lock = threading.Lock()
_blas_users: list[Any] = []


def current_client() -> Any:
    """The client that dask would compute on, or None."""
    if "distributed" not in sys.modules:
        return None
    scheduler = getattr(dask.base.get_scheduler(), "__self__", None)
    return scheduler if isinstance(scheduler, sys.modules["distributed"].Client) else None


def _scheduler() -> Any:
    """None leaves the choice to dask, which would import all of `distributed` just to learn that there is no client."""
    return None if "distributed" in sys.modules or dask.config.get("scheduler", None) else dask.threaded.get


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Nested thread pools cost a factor of ten, and BLAS rounds differently on different numbers of threads."""
    with _blas_lock:
        _blas_users.append(_blas_users[0] if _blas_users else _blas_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limiter = _blas_users.pop()
            if not _blas_users:
                limiter.restore_original_limits()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401 - Numba calls SciPy's copy, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _machine_memory() -> int:
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT


def current_worker() -> Any:
    """The dask worker that is running this task, or None."""
    try:
        return sys.modules["distributed"].get_worker() if "distributed" in sys.modules else None
    except ValueError:
        return None


def task_memory() -> int:
    """The bytes that the worker running this task, or else this machine, allows."""
    if "distributed" not in sys.modules:
        import psutil

        return psutil.virtual_memory().total
    worker = current_worker()
    return (worker and worker.memory_manager.memory_limit) or _machine_memory()


def shared(value: Any) -> Any:
    """A task that stands for `value`, so that it is sent to the cluster once however many tasks use it."""
    if current_client() is None:
        return call(_itself, value)
    # Through the graph, unlike scattered data, it survives the loss of the worker that holds it.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GiB"}):
        return kept(call(_itself, value))


def _itself(value: Any) -> Any:
    return value


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """A task that calls `function`. Arguments that are tasks give their results; dask looks inside no others.

    Its key is new each time, so a running cluster never answers from a file that has since been replaced.
    """
    key = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"
    inputs = [argument for argument in arguments if isinstance(argument, Delayed)]
    nodes = (TaskRef(a.key) if isinstance(a, Delayed) else DataNode(None, a) for a in arguments)
    layer = {key: Task(key, _run, DataNode(None, (function, dtdask.__version__)), *nodes)}
    return Delayed(key, HighLevelGraph.from_collections(key, layer, dependencies=inputs))


def _run(sent: tuple[Callable[..., Any], str], *arguments: Any) -> Any:
    function, version = sent
    if version != dtdask.__version__:  # one that joined after the cluster was checked
        raise InputError(f"a worker has dtdask {dtdask.__version__}, and the client {version}; install the same")
    with one_blas_thread():
        return function(*arguments)


def kept(task: Any) -> Any:
    """The task, computed once for all who use it. A cluster starts it in the background."""
    return dask.persist(task, optimize_graph=False, scheduler=_scheduler())[0]


def tree(merge: Callable[..., Any], leaves: Sequence[Any], *leading: Any, fan_in: int = 8) -> Any:
    """A task that calls `merge(*leading, *neighbours)` level by level, in a shape that the leaves alone decide."""
    while len(leaves) > 1:
        leaves = [call(merge, *leading, *leaves[first : first + fan_in]) for first in range(0, len(leaves), fan_in)]
    return leaves[0]


def stacked_rows(parts: Iterable[tuple[Any, tuple[int, ...]]], dtype: Any, item: Any = Ellipsis) -> Any:
    """A dask array from tasks that each give rows of a known shape, or that give something with those as its `item`.

    Building its graph by hand takes a tenth of the time of joining delayed arrays.
    """
    import dask.array as da

    sources, shapes = zip(*parts, strict=True)
    name, axes = f"rows-{uuid.uuid4().hex}", len(shapes[0])
    keys = [(name, *(number, *(0,) * axes)[:axes]) for number in range(len(sources))]
    layer = {key: Task(key, operator.getitem, TaskRef(own.key), item) for key, own in zip(keys, sources, strict=True)}
    chunks = (tuple(shape[0] for shape in shapes), *((size,) for size in shapes[0][1:])) if axes else ()
    graph = HighLevelGraph.from_collections(name, layer, dependencies=sources)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * axes, dtype))


def map_chunks(function: Callable[[Any], Any], rows: Any, width: int, dtype: Any) -> Any:
    """`function` of each chunk of a dask array of rows. It is sent once, however large the model inside it."""
    sent, chunks = call(_itself, function), zip(rows.to_delayed().ravel(), rows.chunks[0], strict=True)
    return stacked_rows(((call(operator.call, sent, chunk), (count, width)) for chunk, count in chunks if count), dtype)


def result(task: Any) -> Any:
    return next(run_in_order([task], _itself))[1]


def map_in_batches(
    function: Callable[[Job], Any], items: Sequence[Job], most: int = 64, may_crash: bool = False
) -> list[Any]:
    """`function` of each item, in tasks of at most so many. With `may_crash`, an item may give `CRASHED`."""
    size = max(1, min(most, math.ceil(len(items) / 4)))
    batches = (items[first : first + size] for first in range(0, len(items), size))
    split = (lambda batch: [[item] for item in batch]) if may_crash else None
    results = run_in_order(batches, lambda batch: call(_map, function, batch), split)
    return [value for _, values in results for value in ([CRASHED] if values is CRASHED else values)]


def _map(function: Callable[[Job], Any], items: Sequence[Job]) -> list[Any]:
    return [function(item) for item in items]


def run_in_order(
    jobs: Iterable[Job],
    build: Callable[[Job], Any],
    split: Callable[[Job], Sequence[Job]] | None = None,
    ahead: int = 1000,
) -> Iterator[tuple[Job, Any]]:
    """Each job with the result of its task, `build(job)`. At most `ahead` results for each thread wait their turn.

    If a job kills its workers, the jobs of `split(job)` take its place, each run alone, and one that
    still does so gives `CRASHED`.
    """
    client = current_client()
    if client is not None:
        yield from _run_on_cluster(client, iter(jobs), build, split, ahead)
        return
    waiting = iter(jobs)
    while wave := list(itertools.islice(waiting, min(ahead, 8) * CPU_COUNT)):
        results = dask.compute(*map(build, wave), optimize_graph=False, scheduler=_scheduler())
        yield from zip(wave, results, strict=True)


def _run_on_cluster(
    client: Any,
    jobs: Iterator[Job],
    build: Callable[[Job], Any],
    split: Callable[[Job], Sequence[Job]] | None,
    ahead: int,
) -> Iterator[tuple[Job, Any]]:
    from distributed import KilledWorker

    running: dict[Any, tuple[int, Job]] = {}
    finished: dict[int, list[tuple[Job, Any]]] = {}
    completions: queue.SimpleQueue[Any] = queue.SimpleQueue()
    waiting: deque[tuple[int, Job]] = deque()
    numbered, turn, threads, counted_at = enumerate(jobs), 0, 1, -1.0
    crashed: list[tuple[int, Job]] = []

    try:
        while True:
            if time.monotonic() - counted_at > 1:  # workers come and go
                threads, counted_at = max(1, sum(client.nthreads().values())), time.monotonic()
            waiting.extend(itertools.islice(numbered, max(0, 16 * threads - len(waiting))))
            # An adaptive cluster grows with its queue. Near the end, a short queue spreads the work more evenly.
            queued = (4 if len(waiting) >= 16 * threads else 2) * threads + 1
            room = 0 if crashed else min(queued, ahead * threads + 1 - len(finished)) - len(running)
            if batch := [waiting.popleft() for _ in range(min(room, len(waiting)))]:
                futures = client.compute([build(job) for _, job in batch], optimize_graph=False)
                running.update(zip(futures, batch, strict=True))
                for future in futures:
                    future.add_done_callback(completions.put)
            if not (running or crashed or waiting):
                return
            for future in _completed(client, completions) if running else ():
                number, job = running.pop(future)
                try:
                    finished[number] = [(job, future.result())]
                except KilledWorker:
                    if split is None:
                        raise
                    crashed.append((number, job))
            while split and crashed and not running:  # so that a crash can have only one cause
                number, job = crashed.pop()
                finished[number] = [(part, _run_alone(build(part))) for part in split(job)]
            while turn in finished:
                yield from finished.pop(turn)
                turn += 1
    finally:
        if running and client.status == "running":
            client.cancel(list(running))


def _run_alone(task: Any) -> Any:
    from distributed import KilledWorker

    try:
        return result(task)
    except KilledWorker:
        return CRASHED


def _completed(client: Any, completions: queue.SimpleQueue[Any]) -> list[Any]:
    """The futures that have ended since the last call, of which there is at least one."""
    watch = StallWatch(client)
    while True:
        try:
            return [completions.get(timeout=1), *(completions.get() for _ in range(completions.qsize()))]
        except queue.Empty:
            watch.check()

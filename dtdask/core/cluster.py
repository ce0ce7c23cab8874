"""Starting a local cluster, or joining one that is running."""

import asyncio
import contextlib
import logging
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import psutil

import dtdask
from dtdask.core import urls
from dtdask.core.errors import DtdaskError, InputError, OutageError

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Otherwise each new Python imports from the current folder, which may be a downloaded data set.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}
_SILENT = logging.CRITICAL + 1
_CAN_FORK = sys.platform == "linux"


def prepare_workers(*modules: str) -> None:
    """Start, in the background, the process from which local workers are forked.

    It imports `modules` once for all of them, while this process is still importing its own.
    """
    os.environ.update(dict.fromkeys(_ONE_THREAD, "1"), **_SAFE_PATH)
    if _CAN_FORK:
        multiprocessing.set_forkserver_preload(["distributed", *modules])
        # Ctrl-C reaches every process of the terminal's group. The workers inherit deafness, and we stop them.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            multiprocessing.forkserver.ensure_running()
        finally:
            signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def local_cluster(workers: int | None = None, gpus: int = 0) -> Iterator[Any]:
    """A client of one single-threaded process for each core, or of `workers` of them, on loopback only.

    With `gpus`, there is a process for each, and as many threads in all. They decode, and share its network.
    """
    import dask
    import distributed

    os.environ.update(_SAFE_PATH)
    cores = workers or dask.system.CPU_COUNT
    processes = min(gpus, cores) or cores
    settings = {
        "distributed.worker.multiprocessing-method": "forkserver" if _CAN_FORK else "spawn",
        "distributed.nanny.pre-spawn-environ": dict.fromkeys(_ONE_THREAD, 1),  # not dask's own, which slows malloc
        "distributed.comm.require-encryption": False,  # the user's TLS settings are for their own cluster
        "distributed.worker.profile.enabled": False,
        "distributed.worker.memory.pause": False,  # a network's weights cannot be freed, so it would never resume
        "distributed.scheduler.allowed-failures": 1,
        "distributed.scheduler.http.routes": ["distributed.http.health"],
        "distributed.worker.http.routes": [],
    }
    with (
        tempfile.TemporaryDirectory(prefix="dtdask-", ignore_cleanup_errors=True) as scratch,
        dask.config.set(settings),
        # The cluster ends its own silence before its loop stops, when messages to the dead may still be failing.
        distributed.utils.silence_logging_cmgr(_SILENT),
    ):
        cluster = distributed.LocalCluster(
            n_workers=processes, threads_per_worker=cores // processes, processes=True, host="127.0.0.1",
            protocol="tcp://", dashboard_address="127.0.0.1:0", worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False}, local_directory=scratch, silence_logs=_SILENT,
        )  # fmt: skip
        with cluster:
            try:
                with distributed.Client(cluster) as client, _explaining_loss(client, "the local cluster"):
                    yield client
            finally:
                cluster.sync(_stop_at_once, list(cluster.workers.values()))


async def _stop_at_once(nannies: list[Any]) -> None:
    """Workers hold nothing that outlives the run, and a polite stop would wait for their tasks.

    They and their nannies must be gone before the cluster closes, or they meet its closed connections.
    """
    alive = [nanny for nanny in nannies if nanny.is_alive()]
    for nanny in alive:
        nanny.close_gracefully()  # so that it starts no replacement
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(nanny.pid).kill()
    await asyncio.gather(*(nanny.finished() for nanny in alive))


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[Any]:
    """A client of a running cluster, with TLS from dask's own settings. It checks that the cluster can run dtdask."""
    import dask
    import distributed

    from dtdask.core import tasks

    name = urls.redact(address)
    try:
        client = distributed.Client(address, timeout=_connect_seconds())
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        cause = urls.redact(error.__cause__ or error)
        raise InputError(
            f"{name}: cannot join this scheduler; check its address and the TLS settings ({cause})"
        ) from None
    with client, _explaining_loss(client, name):
        _check_installed({"the scheduler": client.run_on_scheduler(eval, _VERSION_THERE)})
        if not client.nthreads():  # an adaptive cluster starts a worker only for a task
            _check_installed({"a worker": tasks.result(dask.delayed(eval)(_VERSION_THERE))})
        _check_installed({f"the worker {w}": found for w, found in client.run(eval, _VERSION_THERE).items()})
        yield client


def dashboard_of(client: Any) -> str | None:
    """A scheduler always has a web server, and a dashboard on it only if it was asked for one and has Bokeh."""
    return urls.redact(client.dashboard_link) if client.run_on_scheduler(_has_dashboard) else None


def _has_dashboard(dask_scheduler: Any) -> bool:
    return any("bokeh" in type(each).__module__ for each in dask_scheduler.http_application.applications)


# Evaluated where dtdask may be absent, so it cannot be one of its functions.
_VERSION_THERE = "__import__('importlib.util').util.find_spec('dtdask') and __import__('dtdask').__version__"


def _connect_seconds() -> Any:
    import dask

    configured = dask.config.get("distributed.comm.timeouts.connect")
    return 10 if configured == "30s" else configured  # dask's default is a long wait for a typing mistake


def _check_installed(versions: dict[str, str | None]) -> None:
    for who, version in versions.items():
        if version != dtdask.__version__:
            has = f"has dtdask {version}" if version else "does not have dtdask"
            raise InputError(f"{who} {has}, and this is dtdask {dtdask.__version__}; install the same version there")


@contextlib.contextmanager
def _explaining_loss(client: Any, name: str) -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker:
        raise OutageError(f"{name}: workers keep dying, perhaps for lack of memory; try fewer --workers") from None
    except Exception as error:  # whichever call meets a lost scheduler first has its own way of failing
        is_lost = client.status != "running" or isinstance(error, CancelledError | CommClosedError)
        if isinstance(error, DtdaskError) or not is_lost:
            raise
        raise OutageError(f"{name}: the scheduler was lost; run the command again") from None

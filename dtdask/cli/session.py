"""What surrounds a command's work: where it runs, and its progress."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from dtdask.cli import output
from dtdask.cli.options import RunOptions
from dtdask.cli.progress_display import showing_progress
from dtdask.core.errors import InputError

_MOST_WORKERS = 1024
_ONE_CLIP_BYTES = 1 << 20
_NETWORK_METHODS = {"fused-deep", "network"}


@dataclass
class _Held:
    """A cluster that is open, and the address or the numbers of workers and GPUs that it was opened for."""

    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    asked: tuple[str | int | None, int] | None = None


_held: ContextVar[_Held | None] = ContextVar("held", default=None)


@contextlib.contextmanager
def one_cluster() -> Iterator[_Held]:
    """Sessions inside this share a cluster, so long as they ask for the same one."""
    if outer := _held.get():
        yield outer
        return
    token = _held.set(held := _Held())
    try:
        with held.stack:
            yield held
    finally:
        _held.reset(token)


@contextlib.contextmanager
def session(
    run: RunOptions,
    source: str = "",
    threads_suffice: bool = False,
    model: str | None = None,
    methods: Iterable[str | None] = (),
    learns: bool = False,
) -> Iterator[None]:
    """Make a cluster current. Unless one is asked for, light work stays on this process's threads.

    The `model` or the `methods` tell whether the workers will run a network, and `learns` whether they will need
    scikit-learn. They import what they need while this process does.
    """
    address = run.scheduler or (None if run.workers else os.environ.get("DASK_SCHEDULER_ADDRESS"))
    if run.scheduler and run.workers is not None:
        raise InputError("--workers starts a local cluster, and --scheduler joins a running one; give only one")
    if run.workers is not None and not 1 <= run.workers <= _MOST_WORKERS:
        raise InputError(f"workers must be from 1 to {_MOST_WORKERS}, not {run.workers}")
    run.storage()
    with contextlib.ExitStack() as stack:
        if hidden := os.environ.pop("DASK_SCHEDULER_ADDRESS", None):  # dask would join it behind our back
            stack.callback(os.environ.update, {"DASK_SCHEDULER_ADDRESS": hidden})
        held = stack.enter_context(one_cluster())
        if address:
            _join(held, address)
        elif run.workers or not (threads_suffice or _is_one_short_clip(source)):
            runs_network = model == "builtin" or not _NETWORK_METHODS.isdisjoint(methods)
            modules = ["s3fs"] if source.startswith("s3://") else []
            if learns:
                modules.append("sklearn.utils.validation")
            _start(held, run, modules, model, runs_network)
        for plugin in run.plugin or ():
            from dtdask.methods.plugins import load_plugin

            load_plugin(plugin)
        stack.enter_context(showing_progress())
        yield


def _join(held: _Held, address: str) -> None:
    from dtdask.core import cluster

    if held.asked != (address, 0):
        held.stack.close()
        client, held.asked = held.stack.enter_context(cluster.joined_cluster(address)), (address, 0)
        if link := cluster.dashboard_of(client):
            output.say(f"The cluster's dashboard is at {link}")


def _start(held: _Held, run: RunOptions, modules: list[str], model: str | None, runs_network: bool) -> None:
    from dtdask.core import cluster

    if runs_network:
        modules = [*modules, "dtdask.cli.preload_network"]
    cluster.prepare_workers("dtdask.cli.preload", *modules)
    # These are imported now, while the workers' parent imports the same.
    from dtdask.descriptors.network import gpu_count
    from dtdask.methods.model import names_network

    gpus = gpu_count() if runs_network or model else 0
    if gpus and not runs_network and not names_network(str(model), run.storage()):
        gpus = 0
    if held.asked != (run.workers, gpus):
        held.stack.close()
        held.stack.enter_context(cluster.local_cluster(run.workers, gpus))
        held.asked = run.workers, gpus


def _is_one_short_clip(source: str) -> bool:
    is_list = source.lower().endswith((".csv", ".tsv", ".txt", ".zip", ".mat"))
    return not is_list and os.path.isfile(source) and os.path.getsize(source) < _ONE_CLIP_BYTES

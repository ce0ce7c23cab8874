"""What surrounds a command's work: where it runs, and its progress on a terminal."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from dtdask.cli.options import RunOptions
from dtdask.core import progress
from dtdask.core.errors import InputError

_MOST_WORKERS = 1024
_ONE_CLIP_BYTES = 1 << 20


@contextlib.contextmanager
def session(run: RunOptions, source: str = "", threads_suffice: bool = False) -> Iterator[None]:
    """Make a cluster current. Unless one is asked for, light work stays on this process's threads."""
    from dtdask.core import cluster

    address = run.scheduler or (None if run.workers else os.environ.get("DASK_SCHEDULER_ADDRESS"))
    if run.scheduler and run.workers is not None:
        raise InputError("--workers starts a local cluster, and --scheduler joins a running one; give only one")
    if run.workers is not None and not 1 <= run.workers <= _MOST_WORKERS:
        raise InputError(f"workers must be from 1 to {_MOST_WORKERS}, not {run.workers}")
    run.storage()
    os.environ.pop("DASK_SCHEDULER_ADDRESS", None)  # dask would join it behind our back
    with contextlib.ExitStack() as stack:
        if address:
            stack.callback(os.environ.update, {"DASK_SCHEDULER_ADDRESS": address} if not run.scheduler else {})
            stack.enter_context(cluster.joined_cluster(address))
        elif run.workers or not (threads_suffice or _is_one_short_clip(source)):
            cluster.prepare_workers("dtdask.cli.preload", *["s3fs"] * source.startswith("s3://"))
            import dtdask.methods.inputs  # noqa: F401 - now, while the workers' parent imports the same

            stack.enter_context(cluster.local_cluster(run.workers))
        stack.enter_context(_progress_bars())
        yield


def _is_one_short_clip(source: str) -> bool:
    is_list = source.lower().endswith((".csv", ".tsv", ".txt", ".zip", ".mat"))
    return not is_list and os.path.isfile(source) and os.path.getsize(source) < _ONE_CLIP_BYTES


@contextlib.contextmanager
def _progress_bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def watch(stage: str, total: float) -> Any:
            task = bars.add_task(stage, total=total)
            return lambda done: bars.advance(task, done)

        token = progress.watcher.set(watch)
        try:
            yield
        finally:
            progress.watcher.reset(token)

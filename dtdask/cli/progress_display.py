"""Progress on standard error: bars on a terminal, and otherwise a line for the log every half minute."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from dtdask.cli import output
from dtdask.core import progress

_LOG_SECONDS = 30.0
Watcher = Callable[[str, float], progress.Advance]


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    with _bars() if sys.stderr.isatty() else _log_lines() as watch:
        token = progress.watcher.set(watch)
        try:
            yield
        finally:
            progress.watcher.reset(token)


@contextlib.contextmanager
def _bars() -> Iterator[Watcher]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def watch(stage: str, total: float) -> progress.Advance:
            for ended in (task for task in bars.tasks if task.percentage > 99.9 or not task.total):
                bars.remove_task(ended.id)
            task = bars.add_task(stage, total=total)
            return lambda done: bars.advance(task, done) if task in bars.task_ids else None

        yield watch


@dataclass
class _Stage:
    name: str
    total: float
    done: float = 0
    began: float = field(default_factory=time.monotonic)

    def advance(self, done: float) -> None:
        self.done += done

    def line(self) -> str:
        share, spent = self.done / self.total, time.monotonic() - self.began
        left = f"about {output.duration(spent * (1 - share) / share)} left" if share else "time left not yet known"
        return f"{self.name}: {int(100 * share)}% done in {output.duration(spent)}, {left}"


@contextlib.contextmanager
def _log_lines() -> Iterator[Watcher]:
    latest: list[_Stage] = []
    stopped = threading.Event()

    def watch(stage: str, total: float) -> progress.Advance:
        latest[:] = [_Stage(stage, total)]
        return latest[0].advance

    def log() -> None:
        while not stopped.wait(_LOG_SECONDS):
            unfinished = [stage for stage in latest if stage.done < stage.total * (1 - 1e-9)]
            if unfinished or not latest:
                output.say(unfinished[0].line() if unfinished else "Listing the files and planning the work")

    threading.Thread(target=log, daemon=True).start()
    try:
        yield watch
    finally:
        stopped.set()

"""Noticing a cluster that has tasks and will never run them."""

import logging
import time
from typing import Any

from dtdask.core.errors import OutageError

_PATIENCE_FOR_WORKERS = 600  # seconds
_PATIENCE_WITH_PAUSES = 20  # a worker that can free its memory does so within seconds

_log = logging.getLogger("dtdask")


class StallWatch:
    """Call `check` every second or so while no task ends."""

    def __init__(self, client: Any) -> None:
        self._client, self._last_busy, self._has_said = client, time.monotonic(), False

    def check(self) -> None:
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        is_busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers.values())
        if is_busy or (workers and not paused):
            self._last_busy = time.monotonic()
        idle = time.monotonic() - self._last_busy
        if paused and idle > _PATIENCE_WITH_PAUSES:
            raise OutageError(
                f"dask has paused the worker {paused[0]}, which is near its limit of "
                f"{workers[paused[0]]['memory_limit'] / 1e9:.1f} GB, and no task can run; give each worker more "
                "memory, and run the command again"
            )
        if idle > _PATIENCE_FOR_WORKERS:
            raise OutageError(f"no worker joined the scheduler in {_PATIENCE_FOR_WORKERS} seconds")
        if not workers and not self._has_said:
            _log.warning("The scheduler has no workers yet; waiting for one.")
            self._has_said = True

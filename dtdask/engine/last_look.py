"""Sparing the network a glance at a scene that has not changed since the last one that it saw."""

import numpy as np

# Gray levels of a block's mean. A camera's noise and a clock in the picture stay under them.
_PLAIN_CHANGE, _FAINT_CHANGE, _FAINT_BLOCKS = 12, 4, 3


class LastLook:
    """The glances at one clip share it. Each is set against the last that was scored, so a slow change adds up."""

    def __init__(self) -> None:
        self._means = np.empty(0)
        self._tables: list[np.ndarray] = []

    def recall(self, means: np.ndarray) -> list[np.ndarray] | None:
        """The earlier results, if the blocks' mean gray levels are as they were, but for the exposure."""
        if means.shape != self._means.shape:
            return None
        changes = np.abs(means - self._means - np.median(means - self._means))
        is_same = changes.max() <= _PLAIN_CHANGE and np.count_nonzero(changes > _FAINT_CHANGE) < _FAINT_BLOCKS
        return self._tables if is_same else None

    def keep(self, means: np.ndarray, tables: list[np.ndarray]) -> None:
        self._means, self._tables = means, tables

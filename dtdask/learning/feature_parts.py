"""Features that come in parts of several kinds, and the scale that gives each part its say."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dtdask.core import tasks
from dtdask.kernels.shares import roots
from dtdask.learning.rows import is_lazy

Parts = Sequence[tuple[str, int]] | None
"""The kind and width of each run of features: a `histogram`, a `number` or an `embedding`."""

_PART_WEIGHTS = {"histogram": 1.0, "number": 0.3, "embedding": 3.0}


class Layout(NamedTuple):
    """For each feature, the number of its part and that part's kind."""

    part: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, parts: Parts, width: int) -> Self:
        kinds, widths = zip(*(parts or [("number", 1)] * width), strict=True)
        if sum(widths) != width:
            raise ValueError(f"the parts add up to {sum(widths)} features, and the rows have {width}")
        return cls(np.repeat(np.arange(len(kinds)), widths), np.repeat(kinds, widths))

    @property
    def weights(self) -> np.ndarray:
        return np.array([_PART_WEIGHTS[kind] for kind in self.kinds])

    def scale(self, variances: np.ndarray, means: np.ndarray) -> np.ndarray:
        """What gives each part the same variance within classes, times its weight.

        Some of the variance between classes is added, so that a part that happens not to vary within them does not
        drown the rest.
        """
        variance = np.bincount(self.part, variances + 0.01 * means.var(axis=0))[self.part]
        return np.where(variance > 1e-12, self.weights / np.sqrt(np.maximum(variance, 1e-12)), 0)

    @property
    def usual_variance(self) -> float:
        """That of a feature, once it is scaled."""
        return float(np.mean(self.weights**2 / np.bincount(self.part)[self.part]))


def rooted(is_histogram: np.ndarray, x: Any) -> Any:
    """The rows, with square roots in place of their histograms. Lazy in, lazy out."""
    if is_lazy(x):
        return tasks.map_chunks(lambda rows: rooted(is_histogram, rows), x, x.shape[1], x.dtype)
    return roots(x, is_histogram)


def has_colour(x: np.ndarray, colour_width: int) -> Any:
    """The last `colour_width` features are zero for a gray source."""
    return np.any(x[:, x.shape[1] - colour_width :], axis=1)

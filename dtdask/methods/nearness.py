"""How `search` measures the distance from a query to stored features."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dtdask.core import tasks
from dtdask.descriptors.deep import Tokens
from dtdask.kernels.distances import chord, hellinger
from dtdask.methods.inputs import StoreInput

EMBEDDING_SHARE = 0.7
"""The embedding's share of the squared distance, where there are histograms too. It ranked unseen cameras best."""


class Distance(NamedTuple):
    name: str
    to_rows: Callable[[np.ndarray], np.ndarray]


def distance_from(query: np.ndarray, frames: int, source: StoreInput) -> Distance:
    """The distance that suits a store, from the features of a query of so many frames."""
    descriptor = source.stored.descriptor
    columns = descriptor.histograms(query, frames)
    embedding = query[: descriptor.token_width] if isinstance(descriptor, Tokens) else None
    if columns is None:
        if embedding is not None:
            return Distance("chord", partial(chord, embedding))
        return Distance("standardised Euclidean", partial(_standardised, query, _variances(source)))
    runs = np.array([(run[0], run[-1] + 1) for run in np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)])
    by_histograms = partial(hellinger, query, runs=runs)
    if embedding is None:
        return Distance("Hellinger", by_histograms)
    return Distance("Hellinger and chord", partial(_blended, by_histograms, embedding))


def _blended(by_histograms: Callable[[np.ndarray], np.ndarray], embedding: np.ndarray, rows: np.ndarray) -> np.ndarray:
    by_embedding = chord(embedding, rows[:, : len(embedding)])
    return np.sqrt(EMBEDDING_SHARE * by_embedding**2 + (1 - EMBEDDING_SHARE) * by_histograms(rows) ** 2)


def _standardised(query: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The root mean square gap, in standard deviations, so that no feature wins by its unit.

    A feature that is the same throughout the store cannot rank its samples, and is left out.
    """
    varies = variances > 0
    return np.sqrt(np.square((rows - query)[:, varies], dtype=float) @ (1 / variances[varies]) / max(1, varies.sum()))


class _Moments(NamedTuple):
    rows: int
    means: np.ndarray
    squares: np.ndarray  # of the gaps from the means, summed


def _variances(source: StoreInput) -> np.ndarray:
    leaves = [tasks.call(_moments, source.reader(batch)) for batch in source.batches()]
    rows, _, squares = tasks.result(tasks.tree(_merge_moments, leaves))
    return squares / rows


def _moments(read: Callable[[], np.ndarray]) -> _Moments:
    features = read().astype(np.float64)
    return _Moments(len(features), features.mean(axis=0), len(features) * features.var(axis=0))


def _merge_moments(*parts: _Moments) -> _Moments:
    rows, means, squares = map(np.array, zip(*parts, strict=True))
    mean = rows @ means / rows.sum()
    return _Moments(int(rows.sum()), mean, squares.sum(axis=0) + rows @ (means - mean) ** 2)

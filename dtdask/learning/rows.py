"""Feature rows, whether they are in memory or in a dask array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dtdask.core import tasks

_FLOATS = [np.float64, np.float32]


def is_lazy(rows: Any) -> bool:
    return hasattr(rows, "dask") and hasattr(rows, "numblocks")


def unwrapped(x: Any) -> Any:
    """An xarray's data, and any other input as it is."""
    return x.data if hasattr(x, "dims") and hasattr(x, "data") else x


def _flat(x: Any) -> Any:
    x = unwrapped(x)
    if getattr(x, "ndim", 2) > 2:
        x = x.rechunk(dict.fromkeys(range(1, x.ndim), -1)) if is_lazy(x) else x
        return x.reshape(len(x), -1)
    return x.rechunk({1: -1}) if is_lazy(x) else x


def training_rows(estimator: Any, x: Any, y: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """The rows, the classes, and each row's place among the classes. Axes after the first are flattened."""
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import column_or_1d, validate_data

    x = _flat(x)
    if is_lazy(x):
        validate_data(estimator, x, y, skip_check_array=True)
        y = column_or_1d(y)
        if len(y) != len(x):
            raise ValueError(f"there are {len(y)} labels for features of shape {x.shape}")
    else:
        x, y = validate_data(estimator, x, y, dtype=_FLOATS)
    check_classification_targets(y)
    return x, *np.unique(y, return_inverse=True)


def map_rows(estimator: Any, function: Callable[[np.ndarray], np.ndarray], x: Any, width: Callable[[], int]) -> Any:
    """`function` of new rows for a fitted estimator. Lazy in, lazy out."""
    from sklearn.utils.validation import check_is_fitted, validate_data

    check_is_fitted(estimator)
    x = _flat(x)
    if not is_lazy(x):
        return function(validate_data(estimator, x, reset=False, dtype=_FLOATS))
    validate_data(estimator, x, reset=False, skip_check_array=True)
    empty = function(np.zeros((1, x.shape[1]), x.dtype))[:0]
    return tasks.map_chunks(function, x, width(), empty.dtype)


def take(rows: Any, chosen: np.ndarray) -> np.ndarray:
    """The rows with these ascending numbers, in memory."""
    picked = rows if len(chosen) == len(rows) else rows[chosen]
    return np.asarray(picked)


def balanced_sample(codes: np.ndarray, size: int, seed: int | None) -> np.ndarray:
    """The ascending numbers of at most `size` rows, or two a class. Large classes give way first."""
    if len(codes) <= size:
        return np.arange(len(codes))
    turns = places_within(codes, seed)
    return np.sort(np.argsort(turns, kind="stable")[: max(size, (turns < 2).sum())])


def places_within(keys: np.ndarray, seed: int | list[int] | None) -> np.ndarray:
    """Each row's place, from 0, in a seeded shuffle of the rows with its key."""
    order = np.lexsort((np.random.default_rng(seed).random(len(keys)), keys))
    places = np.empty(len(keys), np.int64)
    places[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return places

"""Learning BSIF's filters: whitening, then independent components. Each needs only moments, which add in a tree."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dtdask.core import tasks
from dtdask.kernels.bsif import BITS
from dtdask.kernels.lbp import PLANE_AXES

_PATCHES, _VIDEOS_A_TASK, _ITERATIONS = 50_000, 16, 200
_FLOOR = 1e-3  # the least variance of a component, in squared gray levels

Bank = tuple[str, int]
"""The plane and the side of a set of filters."""


def learn_filters(videos: Sequence[np.ndarray], banks: Sequence[Bank], seed: int) -> list[np.ndarray]:
    """For each bank, filters (bit, row, column) whose responses on the videos are white and most independent."""
    each = -(-_PATCHES // len(videos))
    sent = {
        first: tasks.shared(videos[first : first + _VIDEOS_A_TASK]) for first in range(0, len(videos), _VIDEOS_A_TASK)
    }
    batches = [tasks.kept(tasks.call(_patches_of, own, banks, each, [seed, first])) for first, own in sent.items()]

    def mean(moments: Callable[..., list[np.ndarray]], *arguments: Any) -> list[np.ndarray]:
        sums = tasks.result(tasks.tree(_add, [tasks.call(moments, batch, *arguments) for batch in batches]))
        return [total / (each * len(videos)) for total in sums]

    whiteners = list(map(_whitener, mean(_second_moments)))
    turns = [_independent_axes(moments, seed) for moments in mean(_fourth_moments, whiteners)]
    filters = [turn @ whitener for turn, whitener in zip(turns, whiteners, strict=True)]
    return [bank.reshape(BITS, side, side) for bank, (_, side) in zip(filters, banks, strict=True)]


def _patches_of(videos: Sequence[np.ndarray], banks: Sequence[Bank], each: int, seed: list[int]) -> list[np.ndarray]:
    """For each bank, random patches as rows, each less its own mean."""
    random, found = np.random.default_rng(seed), []
    for plane, side in banks:
        views = [sliding_window_view(video, (side, side), PLANE_AXES[plane]) for video in videos]
        drawn = [view[*(random.integers(size, size=each) for size in view.shape[:3])] for view in views]
        patches = np.concatenate(drawn, dtype=np.float64).reshape(-1, side * side)
        found.append(patches - patches.mean(axis=1, keepdims=True))
    return found


def _add(*sums: list[np.ndarray]) -> list[np.ndarray]:
    return [np.sum(terms, axis=0) for terms in zip(*sums, strict=True)]


def _second_moments(banks: list[np.ndarray]) -> list[np.ndarray]:
    return [patches.T @ patches for patches in banks]


def _fourth_moments(banks: list[np.ndarray], whiteners: list[np.ndarray]) -> list[np.ndarray]:
    whites = (patches @ whitener.T for patches, whitener in zip(banks, whiteners, strict=True))
    pairs = ((white[:, :, None] * white[:, None]).reshape(len(white), -1) for white in whites)
    return [(products.T @ products).reshape((BITS,) * 4) for products in pairs]


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """The leading principal axes as rows, each scaled to give unit variance. None sees a patch's mean."""
    values, vectors = np.linalg.eigh(covariance - 1 / len(covariance))  # which puts the constant patch last
    return (vectors / np.sqrt(np.maximum(values, _FLOOR))).T[::-1][:BITS]


def _independent_axes(moments: np.ndarray, seed: int) -> np.ndarray:
    """Symmetric FastICA by kurtosis (Hyvärinen, 1999), whose step is w ← E[z (wᵀz)³] - 3w."""
    axes = np.random.default_rng(seed).standard_normal((BITS, BITS))
    for step in range(_ITERATIONS):
        if step:
            cubes = np.einsum("aj,ak,al->ajkl", axes, axes, axes).reshape(BITS, -1)
            axes = cubes @ moments.reshape(BITS, -1).T - 3 * axes
        left, _, right = np.linalg.svd(axes)
        axes = left @ right
    return axes

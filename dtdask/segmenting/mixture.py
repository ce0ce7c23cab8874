"""The mixture of dynamic textures (Chan and Vasconcelos, 2008), fitted by EM to the patches of a video.

Each E step maps over batches of patches, whose statistics add in a tree. The batches depend on the video and the seed
alone, so the result is the same on any cluster.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import logsumexp, softmax

from dtdask.core import progress, tasks
from dtdask.segmenting.kalman import (
    DynamicTexture,
    Statistics,
    expected_statistics,
    first_guess,
    kalman_filter,
    maximised,
)
from dtdask.segmenting.pixel_features import Burst

_SIDE, _ORDER = 5, 10  # of a patch, and of its state
_BATCH, _MOST_BATCHES = 256, 16
_MOST_STEPS, _TOLERANCE = 15, 1e-3  # EM has settled when a step gains less than this for each value of a patch
_NUDGE = 1.5  # when a texture is split, its variances are divided and multiplied by this
_STRIDE, _VOTE = 2, 5  # pixels between the patches that are labelled, and patches along the side of a vote


class Mixture(NamedTuple):
    weights: np.ndarray
    textures: list[DynamicTexture]


class Expectation(NamedTuple):
    log_likelihood: float
    values: int  # how many numbers the patches hold
    statistics: list[Statistics]


def mixture_regions(bursts: Sequence[Any], shape: tuple[int, int], count: int, seed: int) -> Any:
    """A task that gives the chances (y, x, region) on a coarser grid. `bursts` are tasks, of frames of `shape`."""
    patches = min(len(bursts) * math.prod(shape) // _SIDE**2, _BATCH * _MOST_BATCHES)
    numbers = range(max(len(bursts), math.ceil(patches / _BATCH)))
    batches = [tasks.kept(tasks.call(_drawn_patches, bursts[n % len(bursts)], [seed, n])) for n in numbers]
    mixture = fit_mixture(batches, count)
    return tasks.call(_voted, mixture.weights, *(tasks.call(_log_likelihoods, mixture, burst) for burst in bursts))


def fit_mixture(batches: Sequence[Any], count: int, order: int = _ORDER) -> Mixture:
    """Grow a mixture from one texture, by splitting the largest and running EM again. `batches` may be tasks."""
    mixture = Mixture(np.ones(1), [tasks.result(tasks.call(first_guess, batches[0], order))])
    for size in progress.counted("Fitting textures", range(1, count + 1), count):
        *_, (mixture, _) = em_steps(_split(mixture) if size > 1 else mixture, batches)
    return mixture


def em_steps(mixture: Mixture, batches: Sequence[Any]) -> Iterator[tuple[Mixture, float]]:
    """Each new mixture, with the log-likelihood of the one before it."""
    last = -math.inf
    for _ in range(_MOST_STEPS):
        total = tasks.tree(_added, [tasks.call(expectation, mixture, batch) for batch in batches])
        found = tasks.result(total)
        with tasks.one_blas_thread():
            mixture = _maximised(mixture, found.statistics)
        yield mixture, found.log_likelihood
        if found.log_likelihood - last < _TOLERANCE * found.values:
            return
        last = found.log_likelihood


def expectation(mixture: Mixture, patches: np.ndarray) -> Expectation:
    filtered = [kalman_filter(texture, patches) for texture in mixture.textures]
    joint = np.array([each.log_likelihoods for each in filtered]) + np.log(mixture.weights)[:, None]
    statistics = [
        expected_statistics(texture, patches, states, chances)
        for texture, states, chances in zip(mixture.textures, filtered, softmax(joint, axis=0), strict=True)
    ]
    return Expectation(float(logsumexp(joint, axis=0).sum()), patches.size, statistics)


def _added(*parts: Expectation) -> Expectation:
    log_likelihoods, values, statistics = zip(*parts, strict=True)
    sums = [Statistics._make(map(sum, zip(*own, strict=True))) for own in zip(*statistics, strict=True)]
    return Expectation(sum(log_likelihoods), sum(values), sums)


def _maximised(mixture: Mixture, statistics: list[Statistics]) -> Mixture:
    """A texture that no patch has chosen stays as it was."""
    patches = np.array([max(sums.patches, 1e-12) for sums in statistics])
    textures = [maximised(s) if s.patches > 1e-6 else old for s, old in zip(statistics, mixture.textures, strict=True)]
    return Mixture(patches / patches.sum(), textures)


def _split(mixture: Mixture) -> Mixture:
    """The commonest texture becomes a calmer one and a livelier one."""
    largest = int(mixture.weights.argmax())
    old, weight = mixture.textures[largest], mixture.weights[largest]
    halves = [old._replace(q=old.q * factor, s=old.s * factor) for factor in (1 / _NUDGE, _NUDGE)]
    others = [texture for number, texture in enumerate(mixture.textures) if number != largest]
    return Mixture(np.append(np.delete(mixture.weights, largest), [weight / 2] * 2), others + halves)


def _patches(burst: Burst, tops: np.ndarray, lefts: np.ndarray) -> np.ndarray:
    """(time, patch, pixel), less each pixel's mean."""
    squares = np.lib.stride_tricks.sliding_window_view(burst.gray, (_SIDE, _SIDE), (1, 2))
    patches = squares[:, tops, lefts].reshape(len(squares), len(tops), -1).astype(np.float64, order="C")
    return patches - patches.mean(axis=0)


def _drawn_patches(burst: Burst, seed: list[int]) -> np.ndarray:
    random = np.random.default_rng(seed)
    return _patches(burst, *(random.integers(side - _SIDE + 1, size=_BATCH) for side in burst.gray.shape[1:]))


def _log_likelihoods(mixture: Mixture, burst: Burst) -> np.ndarray:
    """(y, x, texture), for the patches about the points of a grid."""
    corners = (np.clip(np.arange(0, side, _STRIDE) - _SIDE // 2, 0, side - _SIDE) for side in burst.gray.shape[1:])
    tops, lefts = np.meshgrid(*corners, indexing="ij")
    found = np.empty((tops.size, len(mixture.textures)))
    for first in range(0, tops.size, 2 * _BATCH):
        run = slice(first, first + 2 * _BATCH)
        patches = _patches(burst, tops.flat[run], lefts.flat[run])
        found[run] = np.transpose([kalman_filter(texture, patches).log_likelihoods for texture in mixture.textures])
    return found.reshape(*tops.shape, -1)


def _voted(weights: np.ndarray, *log_likelihoods: np.ndarray) -> np.ndarray:
    chances = softmax(np.sum(log_likelihoods, axis=0) + np.log(weights), axis=-1)
    return ndimage.uniform_filter(chances, (_VOTE, _VOTE, 1))

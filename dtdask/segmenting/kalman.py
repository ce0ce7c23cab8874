"""The E and M steps for one dynamic texture of a mixture (Chan and Vasconcelos, 2008).

    x[1] ~ N(mu, S),    x[t + 1] = A x[t] + N(0, Q),    y[t] = C x[t] + N(0, r I)

Patches are (time, patch, pixel). The covariances of the Kalman filter do not depend on the data, so all patches share
them, and their means are filtered together as one matrix.
"""

from typing import NamedTuple

import numpy as np

# Without floors, a component that takes only still patches would have an infinite likelihood.
_LEAST_NOISE = 1 / 12  # that of rounding to whole gray levels
_LEAST_VARIANCE = 1e-3


class DynamicTexture(NamedTuple):
    a: np.ndarray
    c: np.ndarray
    q: np.ndarray
    r: float
    mu: np.ndarray
    s: np.ndarray


class Filtered(NamedTuple):
    """The state at each time, given the frames before it (`predicted`), and given that frame too."""

    log_likelihoods: np.ndarray  # (patch,)
    means: np.ndarray  # (time, patch, state)
    covariances: np.ndarray  # (time, state, state)
    predicted_covariances: np.ndarray


class Statistics(NamedTuple):
    """Expected sums over patches, each weighted by its chance of being of this texture. Those of two batches add."""

    patches: float
    frames: float
    yy: float  # of y[t]' y[t]
    yx: np.ndarray  # of y[t] x[t]'
    xx: np.ndarray  # of x[t] x[t]'
    lagged: np.ndarray  # of x[t + 1] x[t]'
    first: np.ndarray  # of x[1]
    first_xx: np.ndarray
    last_xx: np.ndarray


def kalman_filter(texture: DynamicTexture, patches: np.ndarray) -> Filtered:
    """Filter the patches forwards. This works in the space of the states, which is smaller than the pixels'."""
    a, c, q, r, mu, s = texture
    frames, count, pixels = patches.shape
    information, seen = c.T @ c / r, patches @ (c / r)
    means, (covariances, predictions) = np.empty_like(seen), np.empty((2, frames, *a.shape))
    mean, predicted = np.tile(mu, (count, 1)), s
    deviance = np.einsum("tpm,tpm->p", patches, patches) / r + frames * pixels * np.log(2 * np.pi * r)
    for time in range(frames):
        growth = np.eye(len(a)) + predicted @ information
        covariance = _symmetric(np.linalg.solve(growth, predicted))
        surprise = seen[time] - mean @ information
        means[time], covariances[time], predictions[time] = mean + surprise @ covariance, covariance, predicted
        # With the sum of squares above, this is the innovation's squared length, by Woodbury's identity.
        deviance -= np.einsum("pn,pn->p", mean, seen[time]) + np.einsum("pn,pn->p", means[time], surprise)
        deviance += np.linalg.slogdet(growth)[1]
        mean, predicted = means[time] @ a.T, a @ covariance @ a.T + q
    return Filtered(-deviance / 2, means, covariances, predictions)


def expected_statistics(
    texture: DynamicTexture, patches: np.ndarray, filtered: Filtered, weights: np.ndarray
) -> Statistics:
    """Smooth the filtered states backwards, as Rauch, Tung and Striebel do, and sum their moments."""
    means, covariances, a = filtered.means.copy(), filtered.covariances.copy(), texture.a
    lagged = np.zeros_like(a)
    for time in reversed(range(len(means) - 1)):
        predicted = filtered.predicted_covariances[time + 1]
        gain = np.linalg.solve(predicted, a @ covariances[time]).T
        means[time] += (means[time + 1] - means[time] @ a.T) @ gain.T
        covariances[time] += gain @ (covariances[time + 1] - predicted) @ gain.T
        lagged += covariances[time + 1] @ gain.T
    total, weighted = float(weights.sum()), means * weights[:, None]
    moments = weighted.swapaxes(1, 2) @ means + total * covariances
    return Statistics(
        patches=total,
        frames=total * len(means),
        yy=float(np.einsum("tpm,tpm->p", patches, patches) @ weights),
        yx=(patches.swapaxes(1, 2) @ weighted).sum(axis=0),
        xx=moments.sum(axis=0),
        lagged=(weighted[1:].swapaxes(1, 2) @ means[:-1]).sum(axis=0) + total * lagged,
        first=weighted[0].sum(axis=0),
        first_xx=moments[0],
        last_xx=moments[-1],
    )


def maximised(sums: Statistics) -> DynamicTexture:
    """The texture under which these expectations are likeliest, among those that keep to the floors."""
    c = np.linalg.solve(sums.xx, sums.yx.T).T
    a = np.linalg.solve(sums.xx - sums.last_xx, sums.lagged.T).T
    q = (sums.xx - sums.first_xx - a @ sums.lagged.T) / (sums.frames - sums.patches)
    r = float(sums.yy - np.sum(c * sums.yx)) / (sums.frames * len(c))
    mu = sums.first / sums.patches
    s = sums.first_xx / sums.patches - np.outer(mu, mu)
    return DynamicTexture(a, c, _floored(q), max(r, _LEAST_NOISE), mu, _floored(s))


def first_guess(patches: np.ndarray, order: int) -> DynamicTexture:
    """States with no memory, along the principal components of the frames."""
    frames = patches.reshape(-1, patches.shape[-1])
    variances, axes = np.linalg.eigh(frames.T @ frames / len(frames))
    spread, noise = _floored(np.diag(variances[-order:])), max(float(variances[:-order].mean()), _LEAST_NOISE)
    return DynamicTexture(np.zeros((order, order)), axes[:, -order:], spread, noise, np.zeros(order), spread)


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2


def _floored(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(_symmetric(covariance))
    return (axes * np.maximum(variances, _LEAST_VARIANCE)) @ axes.T

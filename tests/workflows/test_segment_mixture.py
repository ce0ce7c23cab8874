"""The mixture of dynamic textures, against one large Gaussian over all the states and pixels of a patch."""

import dask
import distributed
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import dtdask as dt
from dtdask.segmenting import mixture
from dtdask.segmenting.kalman import DynamicTexture
from dtdask.segmenting.mixture import Mixture, em_steps, fit_mixture
from tests.workflows.test_segment import DISC, scene

FRAMES, STATES, PIXELS = 6, 2, 4


def random_texture(seed):
    random = np.random.default_rng(seed)
    a, q, s = random.normal(size=(3, STATES, STATES))
    c, mu = random.normal(size=(PIXELS, STATES)), random.normal(size=STATES)
    return DynamicTexture(0.4 * a, c, q @ q.T + np.eye(STATES), 1 + random.random(), mu, s @ s.T + np.eye(STATES))


def joint(texture):
    """The mean and covariance of all states, the matrix that shows them, and the Gaussian of all pixels."""
    a, c, q, r, mu, s = texture
    steps = range(FRAMES)
    carry = np.block([[np.linalg.matrix_power(a, max(t - u, 0)) * (t >= u) for u in steps] for t in steps])
    mean, covariance = carry[:, :STATES] @ mu, carry @ block_diag(s, *[q] * (FRAMES - 1)) @ carry.T
    shows = np.kron(np.eye(FRAMES), c)
    seen = multivariate_normal(shows @ mean, shows @ covariance @ shows.T + r * np.eye(len(shows)))
    return mean, covariance, shows, seen


def drawn(textures, count):
    """Rows of patches from each texture, and the same as (time, patch, pixel)."""
    rows = np.concatenate([joint(texture)[3].rvs(count, seed) for seed, texture in enumerate(textures)])
    return rows, rows.reshape(-1, FRAMES, PIXELS).swapaxes(0, 1)


def plain_update(texture, rows, weights):
    """The M step, from states that are conditioned on a whole patch at once."""
    mean, covariance, shows, seen = joint(texture)
    gain = covariance @ shows.T @ np.linalg.inv(seen.cov)
    x = (mean + (rows - seen.mean) @ gain.T).reshape(-1, FRAMES, STATES)
    v = (covariance - gain @ shows @ covariance).reshape(FRAMES, STATES, FRAMES, STATES)
    y, n = rows.reshape(-1, FRAMES, PIXELS), weights.sum()

    def moment(t, u):
        return sum(w * (v[t, :, u] + np.outer(own[t], own[u])) for w, own in zip(weights, x, strict=True))

    later = range(1, FRAMES)
    cross, lagged = np.einsum("i,itm,itn->mn", weights, y, x), sum(moment(t, t - 1) for t in later)
    c = cross @ np.linalg.inv(sum(moment(t, t) for t in range(FRAMES)))
    a = lagged @ np.linalg.inv(sum(moment(t - 1, t - 1) for t in later))
    q = (sum(moment(t, t) for t in later) - a @ lagged.T) / ((FRAMES - 1) * n)
    r = np.trace(np.einsum("i,itm,itk->mk", weights, y, y) - c @ cross.T) / (FRAMES * n * PIXELS)
    mu = weights @ x[:, 0] / n
    return a, c, q, r, mu, moment(0, 0) / n - np.outer(mu, mu)


def test_a_step_of_em_follows_the_equations():
    start = Mixture(np.array([0.3, 0.7]), [random_texture(0), random_texture(1)])
    rows, patches = drawn(start.textures, 20)
    new, log_likelihood = next(em_steps(start, np.array_split(patches, 11, axis=1)))
    densities = np.array([weight * joint(texture)[3].pdf(rows) for weight, texture in zip(*start, strict=True)])
    chances = densities / densities.sum(axis=0)
    assert log_likelihood == pytest.approx(np.log(densities.sum(axis=0)).sum(), rel=1e-10)
    np.testing.assert_allclose(new.weights, chances.mean(axis=1))
    for old, found, weights in zip(start.textures, new.textures, chances, strict=True):
        for ours, plain in zip(found, plain_update(old, rows, weights), strict=True):
            np.testing.assert_allclose(ours, plain, atol=1e-9)


@pytest.mark.parametrize("still", [0, 30], ids=["moving", "with still patches"])
def test_the_likelihood_never_falls(monkeypatch, still):
    monkeypatch.setattr(mixture, "_TOLERANCE", -np.inf)
    patches = drawn([random_texture(2), random_texture(3)], 40)[1].copy()
    patches[:, :still] = 0
    start = Mixture(np.full(3, 1 / 3), [random_texture(seed) for seed in (4, 5, 6)])
    gains = np.diff([log_likelihood for _, log_likelihood in em_steps(start, [patches])])
    assert len(gains) > 10
    assert gains.min() > 0


def test_any_number_of_workers_gives_the_same_bits(scheduler, monkeypatch):
    monkeypatch.setattr(mixture, "_MOST_STEPS", 2)
    batches = np.array_split(drawn([random_texture(2), random_texture(3)], 45)[1], 9, axis=1)
    with dask.config.set(scheduler="sync"):
        alone = fit_mixture(batches, 2, STATES)
    with distributed.Client(scheduler):
        np.testing.assert_equal(fit_mixture(batches, 2, STATES), alone)


def test_it_segments_a_video():
    found = dt.segment(scene(DISC), method="mixture")
    assert found.max() == 1
    assert (found.values == DISC).mean() > 0.88

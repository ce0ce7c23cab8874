import numpy as np
import pytest
from sklearn.metrics.pairwise import additive_chi2_kernel

import dtdask as dt
from dtdask.kernels.distances import chi_square
from dtdask.kernels.eigen import leading_eigenpairs
from dtdask.kernels.lds import fit_blocks
from dtdask.kernels.martin import Observables, martin_distances, observables
from dtdask.kernels.responses import response_invariants, trajectory_votes
from tests.support import oracles
from tests.support.media import texture


@pytest.mark.parametrize(
    ("frames", "side", "order"), [(22, 16, 10), (100, 16, 10), (200, 16, 30), (120, 16, 50), (90, 4, 5), (40, 24, 10)]
)
@pytest.mark.parametrize("center", [True, False])
def test_fits_equal_the_svd(frames, side, order, center):
    block = texture(frames, side, side, seed=frames)
    fits = fit_blocks(block.reshape(1, frames, -1), order, center, keep_c=True)
    assert fits.rank[0] == order
    for name, expected in oracles.lds(block, order, center).items():
        np.testing.assert_allclose(getattr(fits, name)[0], expected, atol=2e-4 * np.abs(expected).max(), err_msg=name)


def test_real_blocks_are_sane_and_the_well_conditioned_ones_match(footage):
    compared = 0
    for path in sorted(footage.glob("scenes/*.[am]*")) + sorted(footage.glob("traffic/video/*"))[::25]:
        video = dt.open_video(path, frames="0:60")[:, :288, :416].values
        fit = dt.fit_lds(video)
        assert all(np.isfinite(fit[name]).all() for name in fit), path
        assert np.abs(fit["A"]).max() < 2e3, path
        for row, column in [(0, 0), (1, 2), (-2, -2)]:
            one = fit.isel(block_y=row, block_x=column)
            block = video[:, int(one.top) : int(one.top) + 16, int(one.left) : int(one.left) + 16]
            values = oracles.lds(block, 11)["singular_values"]
            if values[10] > 2e-3 * values[0] and (values[1:] < 0.99 * values[:-1]).all():
                np.testing.assert_allclose(np.abs(one["A"]), np.abs(oracles.lds(block, 10)["A"]), atol=1e-3)
                compared += 1
    assert compared > 40


def test_flat_and_stepwise_blocks_have_a_lower_rank():
    steps = np.repeat(texture(3, 16, 16), 10, axis=0)
    blocks = np.stack([np.zeros_like(steps), np.full_like(steps, 77), steps]).reshape(3, 30, -1)
    for pixels in (blocks, blocks / 255):
        fits = fit_blocks(pixels, 10, keep_c=True)
        assert fits.rank.tolist() == [0, 0, 2]
        assert np.abs(fits.A).max() < 2
        assert not fits.A[2, 2:].any()


def test_a_state_seen_only_in_the_last_frame_gives_the_pseudo_inverse():
    block = np.zeros((6, 4, 4))
    block[:5, 0, 0], block[5, 0, 0], block[5, 1, 1] = [9, 5, 7, 3, 8], 4, 6
    np.testing.assert_allclose(
        fit_blocks(block.reshape(1, 6, -1), 2, False).A[0], oracles.lds(block, 2, False)["A"], atol=1e-6
    )


@pytest.mark.parametrize("spectrum", [[9, 9, 4, 4, 1], np.linspace(1.1, 1, 120), 0.5 ** np.arange(30)])
def test_eigenpairs_of_hard_spectra(spectrum):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(120, len(spectrum))))[0]
    gram = basis * spectrum @ basis.T
    values, vectors = leading_eigenpairs(gram, 10, 1e-6)
    np.testing.assert_allclose(values, spectrum[:10], rtol=1e-8)
    np.testing.assert_allclose(vectors @ gram, values[:, None] * vectors, atol=1e-5)


def random_system(seed, order=4, rank=4):
    random = np.random.default_rng(seed)
    a, c = np.zeros((order, order)), np.zeros((12, order))
    a[:rank, :rank], c[:, :rank] = random.normal(size=(rank, rank)), random.normal(size=(12, rank))
    return a * 0.93 / np.abs(np.linalg.eigvals(a)).max(), c


def test_martin_distances_come_from_the_subspace_angles():
    systems = [random_system(seed) for seed in range(35)]
    stacked = tuple(map(np.stack, zip(*systems, strict=True)))
    distances = dt.martin_distance(stacked, stacked)
    for first, second in [(0, 1), (2, 34), (33, 5)]:
        assert distances[first, second] == pytest.approx(oracles.martin(systems[first], systems[second]), rel=1e-3)
    np.testing.assert_allclose(distances.diagonal(), 0, atol=1e-4)


def test_martin_distance_ignores_the_basis_and_survives_bad_systems():
    (a, c), turn = random_system(0), np.random.default_rng(1).normal(size=(4, 4))
    assert dt.martin_distance((a, c), (np.linalg.solve(turn, a @ turn), c @ turn)) < 1e-4
    assert 0 < dt.martin_distance((np.diag([1.02, 0.5]), np.eye(2)), (np.diag([0.9, 0.5]), np.eye(2))) < 10
    low = random_system(2, rank=2)
    assert dt.martin_distance(low, low) < 1e-4
    assert 10 < dt.martin_distance(low, (a, c)) < np.inf


def test_responses_and_their_invariants():
    a = np.stack([random_system(seed)[0] for seed in range(40)])
    powers = np.stack([np.linalg.matrix_power(a, k) for k in range(21)], axis=1)
    np.testing.assert_allclose(dt.impulse_response(a), powers[:, :20].sum(axis=3), atol=1e-9)
    singular_values = np.random.default_rng(0).uniform(0, 50, (40, 4))
    invariants = response_invariants(a, singular_values, 20)
    np.testing.assert_allclose(invariants[:, 40:], np.log(singular_values + 0.1), atol=1e-4)
    np.testing.assert_allclose(invariants[:, :20], np.arcsinh(np.trace(powers[:, 1:], axis1=2, axis2=3)), atol=1e-4)
    np.testing.assert_allclose(
        invariants[:, 20:40], np.log((powers[:, 1:] ** 2).sum(axis=(2, 3)) + 1e-4) / 2, atol=1e-4
    )


def test_the_vote_is_equation_8():
    novel, stored = np.random.default_rng(0).normal(size=(2, 9, 20, 2)).astype(np.float32)
    z = (np.linalg.norm(novel[:, None, :, None] - stored[None, :, None], axis=4).min(axis=3) <= 0.8).sum(axis=2)
    votes = trajectory_votes(novel, stored.transpose(1, 2, 0).copy(), np.float32([0.8]), 16)[0]
    assert votes.tolist() == np.maximum(z - 16, 0).sum(axis=1).tolist()
    assert votes.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 59, 256])
def test_chi_square(dtype, width):
    x = np.random.default_rng(0).random((300, width)).astype(dtype)
    x[x < 0.4] = 0
    np.testing.assert_allclose(chi_square(x[:7], x), -additive_chi2_kernel(x[:7], x), rtol=1e-5)
    signed = x[:5] - dtype(0.5)
    expected = ((signed[:, None] - signed) ** 2 / (np.abs(signed[:, None]) + np.abs(signed))).sum(axis=2)
    np.testing.assert_allclose(chi_square(signed, signed), expected, rtol=1e-5)


def test_martin_distances_in_single_precision_find_the_same_neighbours(footage):
    fit = dt.fit_lds(dt.open_video(footage / "scenes/steam.avi", frames=22).values)
    systems = observables(fit["A"].values.reshape(-1, 10, 10), fit["C"].values.reshape(-1, 256, 10))
    queries, gallery = (Observables(*(part[half::2] for part in systems)) for half in (0, 1))
    single, double = (martin_distances(queries, gallery, dtype) for dtype in (np.float32, np.float64))
    assert (single.argmin(axis=1) == double.argmin(axis=1)).all()
    np.testing.assert_allclose(single.min(axis=1), double.min(axis=1), rtol=1e-3)

"""Intervals and paired tests, against SciPy's exact answers and against simulations."""

import numpy as np
import pytest
from scipy import stats

from dtdask.learning.significance import group_interval, holm, sign_flip_test


@pytest.mark.parametrize(("right", "count"), [(0, 5), (1, 2), (17, 30), (30, 30), (99_990, 100_000)])
def test_lone_clips_get_the_interval_of_clopper_and_pearson(right, count):
    found = group_interval(np.ones(count), (np.arange(count) < right) * 1.0, np.zeros(count))
    assert found == pytest.approx(stats.binomtest(right, count).proportion_ci(), abs=1e-8)


@pytest.mark.parametrize("groups", [4, 20, 100])
@pytest.mark.parametrize("shape", [(4, 1), (0.19, 0.01), (0.3, 0.3)], ids=["alike", "a few fail wholly", "two kinds"])
def test_the_interval_covers_the_truth_when_groups_are_correlated_and_unequal(groups, shape):
    random, truth = np.random.default_rng(0), shape[0] / sum(shape)
    sizes = np.ceil(20 * random.lognormal(0, 0.7, (600, groups)))
    rates = random.binomial(sizes.astype(int), random.beta(*shape, sizes.shape)) / sizes
    low, high = np.array([group_interval(*each, np.zeros(groups)) for each in zip(sizes, rates, strict=True)]).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.935
    if groups == 100:  # and it is not much wider than it must be
        assert np.mean(high - low) < 1.5 * 2 * 1.96 * np.average(rates, axis=1, weights=sizes).std()


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (3, 3), (9, 21), (5100, 4900)])
def test_lone_clips_get_mcnemars_exact_test(wins, losses):
    differences = np.repeat([1, -1, 0], [wins, losses, 50]) / 7
    assert sign_flip_test(differences) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@pytest.mark.parametrize("seed", range(4))
def test_few_groups_get_the_share_of_all_sign_patterns(seed):
    random = np.random.default_rng(seed)
    for differences, error in ((np.append(random.integers(-3, 7, 11), 1), 1e-9), (random.normal(0.5, 1, 12), 0.02)):
        exact = stats.permutation_test([differences], np.sum, permutation_type="samples", n_resamples=np.inf)
        assert sign_flip_test(differences / 254) == pytest.approx(exact.pvalue, rel=error)


@pytest.mark.parametrize("large", [0, 3])
def test_many_groups_agree_with_random_sign_flips_even_if_a_few_outweigh_them(large):
    random = np.random.default_rng(1)
    differences = np.append(random.normal(0.12, 1, 300), [15.0] * large)
    sums = random.choice([-1.0, 1.0], (30_000, len(differences))) @ differences
    assert sign_flip_test(differences) == pytest.approx(np.mean(np.abs(sums) >= abs(differences.sum())), abs=0.008)


@pytest.mark.parametrize("groups", [8, 30, 150])
def test_equal_methods_that_suit_different_groups_seldom_differ(groups):
    random = np.random.default_rng(2)
    sizes = random.integers(5, 60, (600, groups))
    first, second = random.binomial(sizes, random.beta(4, 1, (2, *sizes.shape)))
    assert 0.02 < np.mean([sign_flip_test(each) <= 0.05 for each in first - second]) < 0.07


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.005, 0.6])), [0.09, 0.04, 0.09, 0.025, 0.6])
    assert holm(np.array([0.7, 0.8])).tolist() == [1, 1]

"""Confidence intervals and paired tests whose unit is the group. They draw no random numbers."""

import numpy as np
from scipy import special

CONFIDENCE = 0.95

_COUNTED_GROUPS = 100  # the sign patterns of so many are counted; smaller differences beside them sum to a normal
_LATTICE_STEPS = 1 << 13


def group_interval(weights: np.ndarray, rates: np.ndarray, scatter: np.ndarray) -> tuple[float, float]:
    """The confidence interval of the weighted mean of the groups' rates.

    The lower end allows for one more group that is wholly wrong, and the upper for one that is wholly right. So the
    interval has a width even if every group scores 100%. Each end is a quantile of a beta distribution with the mean
    and the variance that a Bayesian bootstrap of those groups would have. For equal groups that are each right or
    wrong, that is exactly the interval of Clopper and Pearson.

    `scatter` is, for each group, the variance that averaging repeated tests of its samples took out of its rate.
    """
    weights = np.append(weights, weights @ weights / weights.sum())
    shares, tail = weights / weights.sum(), (1 - CONFIDENCE) / 2
    effective_groups = 1 / (shares @ shares)

    def end(added: int, quantile: float) -> float:
        all_rates = np.append(rates, added)
        mean = shares @ all_rates
        if np.allclose(all_rates, added, rtol=0, atol=1e-12):
            return float(added)
        variance = shares**2 @ ((all_rates - mean) ** 2 + np.append(scatter, 0))
        variance *= effective_groups / (effective_groups + 1)
        # With very unequal weights, the variance may exceed that of any beta distribution.
        size = max(mean * (1 - mean) / variance - 1, 1)
        return float(special.betaincinv(size * mean, size * (1 - mean), quantile))

    return end(0, tail), end(1, 1 - tail)


def sign_flip_test(differences: np.ndarray) -> float:
    """The two-sided p-value of the groups' summed differences, if each were as likely to have the other sign.

    Where the differences all have one size, as when each clip is its own group, this is McNemar's exact test.
    """
    differences = differences[differences != 0]
    sizes = np.abs(differences)
    if not len(sizes):
        return 1.0
    if np.ptp(sizes) <= 1e-9 * sizes.max():
        rarer = min(np.count_nonzero(differences > 0), np.count_nonzero(differences < 0))
        return min(1.0, 2 * float(special.bdtr(rarer, len(sizes), 0.5)))

    order = np.argpartition(-sizes, min(_COUNTED_GROUPS, len(sizes) - 1))
    large, small = differences[order[:_COUNTED_GROUPS]], differences[order[_COUNTED_GROUPS:]]
    step = _lattice_step(np.abs(large))
    # The rounding does not look at the signs, so the test of the rounded sizes is still exact.
    steps = np.maximum(1, np.rint(np.abs(large) / step)).astype(int)
    sums, chances = _signed_sums(steps)
    observed = abs(steps @ np.sign(large) + small.sum() / step)
    reaches = special.ndtr((sums - observed) * step / np.linalg.norm(small)) if len(small) else sums >= observed
    return min(1.0, 2 * float(chances @ reaches))


def _lattice_step(sizes: np.ndarray) -> float:
    """A step that divides the smallest size if it can, so that whole numbers of clips tie as they should."""
    step = sizes.sum() / _LATTICE_STEPS
    return sizes.min() / (sizes.min() // step) if sizes.min() >= step else step


def _signed_sums(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value that ±steps[0] ± steps[1] ± ... might have, and its chance."""
    patterns, reach = np.zeros(steps.sum() + 1), 0
    patterns[0] = 1
    for step in np.sort(steps).tolist():
        patterns[step : step + reach + 1] += patterns[: reach + 1].copy()
        reach += step
    return 2 * np.arange(reach + 1) - reach, patterns / patterns.sum()


def least_p_value(groups: int) -> float:
    """What the test gives if one side is ahead in every group."""
    return 2.0 ** (1 - groups)


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values corrected for their number by Holm's method, which holds however the tests depend on each other."""
    order, corrected = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected

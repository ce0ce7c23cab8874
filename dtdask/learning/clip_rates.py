"""How often each clip was answered rightly. Intervals and paired tests gather these rates by group."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dtdask.learning.copies import components
from dtdask.learning.protocols import Labelled
from dtdask.learning.significance import group_interval, sign_flip_test
from dtdask.learning.trials import Answers

METRICS = ("accuracy", "balanced_accuracy")


class ClipRates(NamedTuple):
    """Each array has a place for every clip of the corpus, so the rates of any two samplings line up."""

    groups: np.ndarray  # -1 for a clip with no sample
    rates: np.ndarray
    scatter: np.ndarray  # the variance that averaging repeated tests of its samples took out of its rate
    weights: dict[str, np.ndarray]  # for each metric; they sum to 1, and are 0 for a clip that was never tested

    @classmethod
    def of(cls, data: Labelled, trials: Sequence[Answers], clip_count: int) -> Self:
        rows = np.concatenate([trial.rows for trial in trials])
        predicted = np.concatenate([trial.predicted for trial in trials])
        clips, tests = data.samples["clip"], np.bincount(rows, minlength=len(data.codes))
        right = _ratio(np.bincount(rows, predicted == data.codes[rows], len(tests)), tests)
        weights = data.weights * tests
        balanced = _ratio(weights, np.bincount(data.codes, weights)[data.codes])

        def by_clip(values: np.ndarray) -> np.ndarray:
            return np.bincount(clips, values, clip_count)

        groups = np.full(clip_count, -1)
        groups[clips] = data.origins.groups
        within = _ratio(weights, by_clip(weights)[clips])
        shares = {name: by_clip(each) / each.sum() for name, each in zip(METRICS, (weights, balanced), strict=True)}
        return cls(groups, by_clip(within * right), by_clip(within**2 * right * (1 - right)), shares)

    @property
    def is_tested(self) -> np.ndarray:
        return self.weights["accuracy"] > 0

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups[self.is_tested]))

    def interval(self, metric: str) -> tuple[float, float] | None:
        """None if only one group was tested, since one cannot show how groups differ."""
        tested = self.is_tested
        groups, weights = np.unique(self.groups[tested], return_inverse=True)[1], self.weights[metric][tested]
        if not groups.any():
            return None
        totals = np.bincount(groups, weights)
        rates = np.bincount(groups, weights * self.rates[tested]) / totals
        return group_interval(totals, rates, np.bincount(groups, weights**2 * self.scatter[tested]) / totals**2)


def common_groups(results: Sequence[ClipRates]) -> np.ndarray:
    """Each clip's group. Samplings may find different copies, so clips that any of them joins are one group."""
    count = len(results[0].groups)
    clips, firsts = [], []
    for groups in {result.groups.tobytes(): result.groups for result in results}.values():
        known = np.flatnonzero(groups >= 0)
        _, first, group = np.unique(groups[known], return_index=True, return_inverse=True)
        clips.append(known)
        firsts.append(known[first][group])
    return components(np.concatenate(clips), np.concatenate(firsts), count)


class PairedTest(NamedTuple):
    lead: float  # of the first result over the second; NaN if they share no tested clip
    groups: int
    p_value: float  # NaN if they share fewer than two groups
    is_reweighted: bool  # whether they tested other clips, or weighed them otherwise


def paired_test(first: ClipRates, second: ClipRates, groups: np.ndarray, metric: str) -> PairedTest:
    """On the clips that both tested. Each has one weight for both, or unlike weights would pass for a difference."""
    mine, theirs = first.weights[metric], second.weights[metric]
    weights = (mine + theirs) * (first.is_tested & second.is_tested)
    is_reweighted = bool(np.abs(mine - theirs).sum() > 1e-9)
    if not (count := int(np.count_nonzero(np.bincount(groups, weights)))):
        return PairedTest(np.nan, 0, np.nan, is_reweighted)
    differences = np.bincount(groups, weights * (first.rates - second.rates)) / weights.sum()
    differences[np.abs(differences) < 1e-13] = 0  # gains and losses that cancel leave a rounding error
    p_value = sign_flip_test(differences) if count > 1 else np.nan
    return PairedTest(round(float(differences.sum()), 12), count, p_value, is_reweighted)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, 1)

"""Chooses settings, and calibrates confidence, by cross-validation inside the training rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from dtdask.learning.folds import as_origins, group_folds, lone_classes
from dtdask.learning.rows import balanced_sample, take

Settings = dict[str, Any]
Audition = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterable[tuple[Settings, np.ndarray]]]
"""Trains on rows and their codes, and gives each candidate's settings with its class scores for other rows."""

_FOLDS = 3
_FEWEST_TESTS = 6


class Verdict(NamedTuple):
    """`held_out` says what the pretrial could test on: other `groups`, other `places` of the same, or `nothing`."""

    settings: Settings | None
    sharpness: float
    held_out: str


def pretrial(audition: Audition, x: Any, codes: np.ndarray, groups: Any, size: int, seed: int | None) -> Verdict:
    """The candidate with the best balanced accuracy on a sample of `size` rows; among equals, the best calibrated."""
    rows = balanced_sample(codes, size, seed)
    origins, codes = as_origins(groups, len(codes)).of(rows), codes[rows]
    folds = group_folds(codes, origins, _FOLDS, seed)
    if codes.max() == 0 or sum(len(test) for _, test in folds) < _FEWEST_TESTS:
        return Verdict(None, 1.0, "nothing")
    x, tried = take(x, rows), defaultdict(list)
    for train, test in folds:
        for settings, scores in audition(x[train], codes[train], x[test]):
            tried[tuple(settings.items())].append(scores)
    truth = np.concatenate([codes[test] for _, test in folds])
    weights = 1 / np.bincount(truth)[truth]
    scored = {key: np.concatenate(scores) for key, scores in tried.items() if len(scores) == len(folds)}
    if not scored:
        return Verdict(None, 1.0, "nothing")
    rates = {key: round(weights @ (decide(scores) == truth), 9) for key, scores in scored.items()}
    best = {key: _calibrate(scored[key], truth, weights) for key, rate in rates.items() if rate == max(rates.values())}
    winner = min(best, key=lambda key: round(best[key][1], 6))
    return Verdict(dict(winner), best[winner][0], "places" if len(lone_classes(codes, origins.groups)) else "groups")


def decide(scores: np.ndarray) -> np.ndarray:
    """The best class of each row, or -1 where the row is NaN because the method declines."""
    return np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    return softmax(scores.astype(np.float64) * sharpness, axis=1)


def _calibrate(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The sharpness at which confidence best predicts whether the answer is right, and its log loss.

    As in Platt's scaling the targets stop short of 1, so that a few flawless tests do not license certainty.
    """
    answered = ~np.isnan(scores[:, 0])
    scores, truth, weights = scores[answered].astype(np.float64), truth[answered], weights[answered]
    if not len(scores):
        return 1.0, np.inf
    scores -= scores.max(axis=1, keepdims=True)
    is_right = scores.argmax(axis=1) == truth
    targets = np.where(is_right, (is_right.sum() + 1) / (is_right.sum() + 2), 0)
    margin = max(-np.partition(scores, -2, axis=1)[:, -2].mean(), 1e-9)

    def loss(octave: float) -> float:
        log_sure = np.minimum(log_softmax(scores * 2**octave / margin, axis=1).max(axis=1), -1e-12)
        return -weights @ (targets * log_sure + (1 - targets) * np.log(-np.expm1(log_sure))) / weights.sum()

    coarse = min(np.arange(-4.0, 7), key=loss)
    fine = min(coarse + np.linspace(-0.75, 0.75, 13), key=loss)
    return float(2**fine / margin), float(loss(fine))

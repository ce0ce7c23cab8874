"""Chooses settings, and calibrates confidence, by cross-validation inside the training rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dtdask.learning.folds import as_origins, group_folds, lone_classes
from dtdask.learning.rows import balanced_sample, take

Settings = dict[str, Any]
CandidateScores = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterable[tuple[Settings, np.ndarray]]]
"""Trains on rows and their codes, and gives each candidate's settings with its class scores for other rows."""

_FOLDS = 3
_FEWEST_TESTS = 6


class Verdict(NamedTuple):
    """`held_out` says what the pretrial could test on: other `groups`, other `places` of the same, or `nothing`."""

    settings: Settings | None
    sharpness: float
    held_out: str


def pretrial(
    try_candidates: CandidateScores, x: Any, codes: np.ndarray, groups: Any, size: int, seed: int | None
) -> Verdict:
    """The candidate with the best class-balanced Brier score, on a sample of `size` rows."""
    rows = balanced_sample(codes, size, seed)
    origins, codes = as_origins(groups, len(codes)).of(rows), codes[rows]
    folds = group_folds(codes, origins, _FOLDS, seed)
    if codes.max() == 0 or sum(len(test) for _, test in folds) < _FEWEST_TESTS:
        return Verdict(None, 1.0, "nothing")
    x, tried = take(x, rows), defaultdict(list)
    for train, test in folds:
        for settings, scores in try_candidates(x[train], codes[train], x[test]):
            tried[tuple(settings.items())].append(scores)
    truth = np.concatenate([codes[test] for _, test in folds])
    weights = 1 / np.bincount(truth)[truth]
    scored = {key: np.concatenate(scores) for key, scores in tried.items() if len(scores) == len(folds)}
    if not scored:
        return Verdict(None, 1.0, "nothing")
    # The Brier score would rather decline than err, and a method is judged by its right answers.
    loss = _errors if any(np.isnan(scores[:, 0]).any() for scores in scored.values()) else _brier
    winner = min(scored, key=lambda key: loss(scored[key], truth, weights)) if len(scored) > 1 else next(iter(scored))
    held_out = "places" if len(lone_classes(codes, origins.groups)) else "groups"
    return Verdict(dict(winner), _sharpness(scored[winner], truth, weights), held_out)


def decide(scores: np.ndarray) -> np.ndarray:
    """The best class of each row, or -1 where the row is NaN because the method declines."""
    return np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    scaled = scores.astype(np.float64) * sharpness
    odds = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _in_margins(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """The scores below each row's best, in units of the mean gap to the second best; and that gap."""
    below = scores.astype(np.float64) - scores.max(axis=1, keepdims=True)
    margin = max(-np.partition(below, -2, axis=1)[:, -2].mean(), 1e-9)
    return below / margin, margin


def _brier(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The squared error of the probabilities at their best sharpness. On few rows it is steadier than accuracy."""
    below, _ = _in_margins(scores)
    chances = (probabilities(below, 2**octave) for octave in np.arange(-1, 5, 0.7))
    return round(min(weights @ ((p * p).sum(axis=1) - 2 * p[np.arange(len(p)), truth]) for p in chances), 6)


def _errors(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    return round(weights @ (decide(scores) != truth), 6)


def _sharpness(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The sharpness at which confidence best predicts whether the answer is right.

    As in Platt's scaling the targets stop short of 1, so that a few flawless tests do not license certainty.
    """
    answered = ~np.isnan(scores[:, 0])
    if not answered.any():
        return 1.0
    below, margin = _in_margins(scores[answered])
    is_right = below.argmax(axis=1) == truth[answered]
    targets = np.where(is_right, (is_right.sum() + 1) / (is_right.sum() + 2), 0)

    def log_loss(octave: float) -> float:
        log_sure = np.minimum(-np.log(np.exp(below * 2**octave).sum(axis=1)), -1e-12)
        return -weights[answered] @ (targets * log_sure + (1 - targets) * np.log(-np.expm1(log_sure)))

    coarse = min(np.arange(-4.0, 7), key=log_loss)
    return float(2 ** min(coarse + np.linspace(-0.75, 0.75, 13), key=log_loss) / margin)

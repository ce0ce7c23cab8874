"""Platt's scaling: from how sure an answer is to how often such answers were right on held-out footage."""

from typing import Any, NamedTuple

import numpy as np
import scipy

_SUREST = 1 - 1e-7
_FLATTEST = 0.05  # a surer answer always stays surer


def log_odds(confidence: Any) -> Any:
    return scipy.special.logit(np.clip(np.asarray(confidence, np.float64), 1 - _SUREST, _SUREST))


class Calibration(NamedTuple):
    """A straight line on the log odds."""

    slope: float = 1.0
    bias: float = 0.0

    def of_odds(self, odds: Any) -> Any:
        return scipy.special.expit(self.slope * odds + self.bias)

    def __call__(self, confidence: Any) -> Any:
        return confidence if self == Calibration() else self.of_odds(log_odds(confidence))


def fit_calibration(odds: np.ndarray, is_right: np.ndarray, weights: np.ndarray) -> Calibration:
    """A weight of 1 is one independent test. The targets stop short of 0 and 1, so few tests license no certainty."""
    right, wrong = weights[is_right].sum(), weights[~is_right].sum()
    targets = np.where(is_right, (right + 1) / (right + 2), 1 / (wrong + 2))

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        margins = line[0] * odds + line[1]
        errors = weights * (scipy.special.expit(margins) - targets)
        value = -weights @ (
            targets * scipy.special.log_expit(margins) + (1 - targets) * scipy.special.log_expit(-margins)
        )
        return value, np.array([errors @ odds, errors.sum()])

    best = scipy.optimize.minimize(loss, [0.5, 0], jac=True, bounds=[(_FLATTEST, 4), (None, None)]).x
    return Calibration(*best.round(4).tolist())

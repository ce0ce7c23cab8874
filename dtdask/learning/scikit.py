"""Any scikit-learn classifier or pipeline, as one of dtdask's own."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from dtdask.core.errors import InputError
from dtdask.core.packing import pack, unpack
from dtdask.core.portable import Portable
from dtdask.core.user_code import explained
from dtdask.learning.classifier import Classifier
from dtdask.learning.pretrial import Settings
from dtdask.learning.rows import balanced_sample, take

_TRAINED_VALUES = 1 << 27
_LEAST_CHANCE, _LEAST_LEAD = 1e-4, 0.01


class ScikitClassifier(Classifier):
    """Its answers are those of the estimator's own `predict`. The pretrial only calibrates their confidence."""

    def __init__(self, estimator: Portable | None = None, random_state: int | None = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def estimator_(self) -> Any:
        """The fitted estimator. Its classes are numbers, in the order of the model's."""
        return self._fitted.value

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        from sklearn.base import clone

        assert self.estimator
        estimator = clone(self.estimator.value)
        unseeded = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.random_state for name in unseeded if name.endswith("random_state")})
        rows = balanced_sample(codes, _TRAINED_VALUES // x.shape[1], self.random_state)
        if len(rows) < len(codes):
            self.settings_ = {"trained_on_a_sample_of": len(rows)}
        with _blaming(estimator):
            estimator.fit(take(x, rows), codes[rows])
        self._fitted, self.n_classes_ = Portable(estimator), int(codes.max()) + 1
        return self

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        # The pretrial has fewer rows than the estimator was set up for. If they are too few, it goes uncalibrated.
        with contextlib.suppress(InputError):
            yield from super().try_candidates(x, codes, unseen)

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        with _blaming(self.estimator_):
            answers, scores = np.reshape(self.estimator_.predict(x), (-1, 1)), self._scores(x)
        is_answer = answers == np.arange(self.n_classes_)
        if scores is None or scores.shape != is_answer.shape or not np.isfinite(scores).all():
            return is_answer.astype(float)
        runners_up = np.where(is_answer, -np.inf, scores).max(axis=1, keepdims=True)
        return np.where(is_answer, np.maximum(scores, runners_up + _LEAST_LEAD), scores)

    def _scores(self, x: np.ndarray) -> np.ndarray | None:
        if hasattr(self.estimator_, "predict_proba"):
            return np.log(np.maximum(self.estimator_.predict_proba(x), _LEAST_CHANCE))
        if not hasattr(self.estimator_, "decision_function"):
            return None
        margins = np.asarray(self.estimator_.decision_function(x))
        return np.stack([-margins, margins], axis=1) if margins.ndim == 1 else margins

    def packed(self) -> Self:
        """A copy for a model file, which holds the fitted estimator as plain bytes."""
        if not hasattr(self, "packed_"):
            self.packed_ = np.frombuffer(pack(self.estimator_, type(self.estimator_).__name__), np.uint8)
        stored = copy.copy(self)
        stored.estimator = None
        return stored

    def unpack(self, unfitted: Portable | None) -> None:
        """`unfitted` is the estimator of the user's method, if that is defined."""
        self.estimator = unfitted
        self._fitted = Portable(unpack(self.packed_.tobytes(), unfitted and unfitted.value, "its estimator"))


@contextlib.contextmanager
def _blaming(estimator: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"{type(estimator).__name__} raised {explained(error)}") from error

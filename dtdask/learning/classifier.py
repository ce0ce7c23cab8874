"""What every classifier shares: scikit-learn's interface, the pretrial, and calibrated confidence."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from dtdask.learning.estimator import Estimator, clone
from dtdask.learning.pretrial import Settings, decide, pretrial, probabilities
from dtdask.learning.rows import is_lazy, map_rows, training_rows


def own_answer(word: str, classes: Iterable[Any]) -> str:
    """`unknown` or `static`, in brackets if a class has that very name."""
    taken = {str(name).lower() for name in classes}
    while word in taken:
        word = f"({word})"
    return word


def named(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Class names, with `unknown` for -1."""
    return np.array([*classes.tolist(), own_answer("unknown", classes)], object)[codes]


class Classifier(Estimator, ABC):
    """A subclass gives `learn` and `class_scores`, which see plain rows and class codes from 0.

    After `fit`, `settings_` holds what the pretrial chose, and `held_out_` what it was able to test on.
    """

    random_state: int | None
    n_features_in_: int
    pretrial_rows: ClassVar[int] = 1500
    trial_rows: ClassVar[int] = 4000  # each of the trials that score a model trains on at most so many

    def candidates(self) -> list[Settings]:
        """The settings to choose from. The first is used when there can be no pretrial."""
        return [{}]

    @abstractmethod
    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self: ...

    @abstractmethod
    def class_scores(self, x: np.ndarray) -> np.ndarray:
        """(row, class), higher for a likelier class. A row of NaN declines to answer."""

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        """Each candidate's scores for the unseen rows. Override it to share work between candidates."""
        for settings in self.candidates():
            yield settings, clone(self).learn(x, codes, settings).class_scores(unseen)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """X is NumPy, dask or xarray, with a row for each sample. The pretrial keeps `groups` apart."""
        x, self.classes_, codes = training_rows(self, X, y)
        rows = self._pretrial_size(x)
        chosen, self.sharpness_, self.held_out_ = pretrial(
            self.try_candidates, x, codes, groups, rows, self.random_state
        )
        self.settings_ = self.candidates()[0] if chosen is None else chosen
        return self.learn(x, codes, dict(self.settings_))

    def _pretrial_size(self, x: Any) -> int:
        return min(self.pretrial_rows, (1 << 26) // x.shape[1])

    def predict_proba(self, X: Any) -> Any:
        """The calibrated probability of each class; NaN where the method declines."""
        return map_rows(self, self.class_probabilities, X, lambda: len(self.classes_))

    def class_probabilities(self, x: np.ndarray) -> np.ndarray:
        return probabilities(self.class_scores(x), self.sharpness_)

    def predict(self, X: Any) -> Any:
        chances = self.predict_proba(X)
        if is_lazy(chances):
            return chances.map_blocks(self._labels, drop_axis=1, meta=self.classes_[:0])
        return self._labels(chances)

    def _labels(self, chances: np.ndarray) -> np.ndarray:
        codes = decide(chances)
        return self.classes_[codes] if (codes >= 0).all() else named(codes, self.classes_)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

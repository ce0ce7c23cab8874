"""The part of scikit-learn's interface that dtdask needs. Importing scikit-learn takes longer than predicting does."""

import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

Cloned = TypeVar("Cloned")
Prepared = TypeVar("Prepared")


class Estimator:
    """Its settings are the arguments of `__init__`, and the names of what it learns end with an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name. With `deep`, those of an inner estimator are there too, as `inner__name`."""
        settings = {name: getattr(self, name) for name in sorted(inspect.signature(type(self)).parameters)}
        inner = [(name, value) for name, value in settings.items() if deep and isinstance(value, Estimator)]
        return {f"{name}__{key}": own for name, value in inner for key, own in value.get_params().items()} | settings

    def set_params(self, **settings: Any) -> Self:
        """Change settings, which are named as by `get_params`."""
        for key in sorted(settings):
            name, _, inner = key.partition("__")
            if name not in self.get_params(deep=False):
                raise ValueError(f"{type(self).__name__} has no setting {name!r}")
            if inner:
                getattr(self, name).set_params(**{inner: settings[key]})
            else:
                setattr(self, name, settings[key])
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(three_d_array=True))


_prepared: WeakKeyDictionary[Estimator, tuple[object, Any]] = WeakKeyDictionary()


def prepared(estimator: Estimator, learnt: object, prepare: Callable[[], Prepared]) -> Prepared:
    """What `prepare` works out from something that was `learnt`, once for each fit.

    It is kept apart from the estimator, which predicting must not change, and is never saved.
    """
    if estimator not in _prepared or _prepared[estimator][0] is not learnt:
        _prepared[estimator] = learnt, prepare()
    return _prepared[estimator][1]


def clone(value: Cloned) -> Cloned:
    """An unfitted estimator with the same settings."""
    if not isinstance(value, Estimator):
        return value
    return type(value)(**{name: clone(setting) for name, setting in value.get_params(deep=False).items()})

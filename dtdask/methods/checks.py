"""Checking the options that a user gives for some methods."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dtdask.core.errors import InputError, suggestion
from dtdask.methods.registry import CLASSIFIERS, METHODS, SAMPLING_OPTIONS, Recipe

_WHOLE_NUMBERS = ("neighbors", "dimensions", "discriminants", "order", "words")
_POSITIVE_NUMBERS = (*_WHOLE_NUMBERS, "radius", "time_radius", "epsilon")


def checked_options(methods: Sequence[Recipe], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given. One that applies to none of the methods is an error."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    for name, value in given.items():
        takers = [method.name for method in METHODS.values() if name in method.options]
        if name in SAMPLING_OPTIONS:
            continue
        if not takers:
            known = {option: None for entry in METHODS.values() for option in entry.options}
            raise InputError(f"there is no option {name!r}; {suggestion(name, [*known, *SAMPLING_OPTIONS])}")
        if not any(name in method.options for method in methods):
            shown, asked = name.replace("_", "-"), ", ".join(method.name for method in methods)
            raise InputError(f"{shown} does not apply to {asked}; it applies to {', '.join(takers)}")
        _check_value(name, value)
    return given


def _check_value(name: str, value: Any) -> None:
    if name == "classifier" and value not in CLASSIFIERS:
        raise InputError(f"classifier must be nn or svm, not {value!r}")
    if name in _POSITIVE_NUMBERS:
        is_positive = not isinstance(value, str) and 0 < value < math.inf
        if not is_positive or (name in _WHOLE_NUMBERS and not hasattr(value, "__index__")):
            kind = "whole number" if name in _WHOLE_NUMBERS else "number"
            raise InputError(f"{name.replace('_', '-')} must be a positive {kind}, not {value!r}")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 1 << 32:
        raise InputError(f"the seed must be a whole number from 0 and under 2³², not {seed}")


def feature_options(method: Recipe, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given for work that trains no classifier, and so takes no option of one."""
    given = checked_options([method], options)
    if unused := sorted(set(given).intersection(method.estimator_options)):
        raise InputError(f"{unused[0]} does not change the features; give it to train or evaluate")
    return given

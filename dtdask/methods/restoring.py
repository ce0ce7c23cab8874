"""From what a model or a store records to the descriptor that made it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from dtdask.core.errors import InputError
from dtdask.descriptors.custom import CustomFeatures
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.methods.registry import DEFINED, METHODS, defined_method


def restore(stored: Mapping[str, Any], name: str) -> Pipeline:
    """The descriptor and the sampling that a model or a store records."""
    recorded, kinds = stored["descriptor"], {method.descriptor.name: method.descriptor for method in METHODS.values()}
    known = CustomFeatures if recorded["name"] == CustomFeatures.name else kinds.get(recorded["name"])
    if known is None or recorded["version"] > known.version:
        raise InputError(
            f"{name}: it needs version {recorded['version']} of the descriptor {recorded['name']}, which this "
            "release of dtdask does not have; upgrade dtdask"
        )
    descriptor = known(**recorded["settings"], version=recorded["version"])
    if isinstance(descriptor, CustomFeatures):
        descriptor = _with_its_code(descriptor, stored["method"])
    return Pipeline(descriptor, Sampling(**stored["sampling"]))


def _with_its_code(recorded: CustomFeatures, method: str) -> CustomFeatures:
    """The code is that of a defined method, if one has the same. Without it, stored features can still be read."""
    for defined in filter(None, [defined_method(method), *DEFINED.values()]):
        if defined.is_custom:
            descriptor = CustomFeatures(**defined.recipe.fixed).continuing(recorded)
            if descriptor == recorded:
                return descriptor
    return dataclasses.replace(recorded, code=None, fitted_code=None)

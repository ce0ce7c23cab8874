"""The table of methods. Each is a descriptor and an estimator; no workflow knows any of them by name."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dtdask.core.errors import InputError, suggestion
from dtdask.descriptors.deep import FusedDeep, Tokens
from dtdask.descriptors.descriptor import Descriptor
from dtdask.descriptors.dynamics import BlockFits, Invariants, Systems, Transitions
from dtdask.descriptors.fused import Fused
from dtdask.descriptors.histograms import (
    FrameHistograms,
    MeanImageHistogram,
    PatchHistograms,
    SuperHistogram,
    ThreePlanes,
)
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.learning.classifier import Classifier
from dtdask.learning.discriminant import SceneDiscriminant
from dtdask.learning.dynamics import ImpulseVote, InvariantClassifier, MartinNeighbors
from dtdask.learning.fused import FusedClassifier, FusedHead
from dtdask.learning.neighbors import ChiSquareNeighbors, FrameToFrameNeighbors
from dtdask.learning.novelty import Novelty
from dtdask.learning.projection import PrincipalHistogramAnalysis, ProjectedClassifier
from dtdask.learning.svm import RbfSvm

DEFAULT_METHOD = "fused"
SAMPLING_OPTIONS = tuple(setting.name for setting in dataclasses.fields(Sampling) if setting.name != "lenient")

_CLASSIFIERS = {"nn": ChiSquareNeighbors, "svm": RbfSvm}
_LBP = ("radius", "neighbors", "mapping", "patches")
_PROJECTED = ("classifier", "dimensions", "discriminants")
_WHOLE_NUMBERS = ("neighbors", "dimensions", "discriminants", "order")
_POSITIVE_NUMBERS = (*_WHOLE_NUMBERS, "radius", "time_radius", "epsilon")


@dataclass(frozen=True)
class Method:
    """`estimator` is called with the descriptor and those of `estimator_options` that were given."""

    descriptor: type[Descriptor]
    descriptor_options: tuple[str, ...]
    estimator: Callable[..., Classifier]
    estimator_options: tuple[str, ...] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict)  # settings of the descriptor that define the method
    block_estimator: Callable[..., Classifier] | None = None  # takes the place of `estimator` if samples are blocks

    @property
    def options(self) -> tuple[str, ...]:
        return self.descriptor_options + self.estimator_options

    def pipeline(self, options: Mapping[str, Any]) -> Pipeline:
        given, sampling = picked(options, self.descriptor_options), Sampling(**picked(options, SAMPLING_OPTIONS))
        suited = _suited_to_blocks(self.descriptor, sampling.block) if sampling.block else {}
        return Pipeline(self.descriptor(**suited | given | dict(self.fixed)).identified(), sampling)

    def classify_with(self, options: Mapping[str, Any], pipeline: Pipeline, seed: int) -> Classifier:
        build = (self.block_estimator if pipeline.sampling.block else None) or self.estimator
        estimator = build(pipeline.descriptor, **picked(options, self.estimator_options))
        return estimator.set_params(**{name: seed for name in estimator.get_params() if name.endswith("random_state")})


def _suited_to_blocks(descriptor: type[Descriptor], block: int) -> dict[str, Any]:
    """The defaults when a sample is one small block."""
    if issubclass(descriptor, PatchHistograms):
        return {"radius": 1, "patches": 1}  # as the paper has for DynTex++
    if issubclass(descriptor, BlockFits):
        return {"block": block, "votes": 1}
    return {"context": True} if issubclass(descriptor, Tokens) else {}


def _plain(descriptor: Descriptor, classifier: str = "nn") -> Classifier:
    return _CLASSIFIERS[classifier]()


def _projected(
    kind: str, descriptor: Any, classifier: str = "nn", dimensions: int | None = None, discriminants: int | None = None
) -> Classifier:
    projection = PrincipalHistogramAnalysis(
        dimensions, kind, math.prod(descriptor.patches), n_discriminants=discriminants
    )
    return ProjectedClassifier(projection, _plain(descriptor, classifier))


def _three_planes(descriptor: Any, classifier: str = "") -> Classifier:
    if classifier:
        return _plain(descriptor, classifier)
    return FusedClassifier([("histogram", descriptor.width // 3)] * 3)


def _fused(descriptor: Any) -> Classifier:
    return FusedClassifier(descriptor.parts, descriptor.colour_width)


def _discriminant(descriptor: Any) -> Classifier:
    return SceneDiscriminant(descriptor.parts, descriptor.colour_width)


METHODS = {
    "fused": Method(Fused, (), _fused, block_estimator=_discriminant),
    "fused-deep": Method(FusedDeep, ("network",), _fused, block_estimator=_discriminant),
    "network": Method(Tokens, ("network",), _discriminant),
    "lbp": Method(SuperHistogram, _LBP, _plain, ("classifier",)),
    "ulbp": Method(SuperHistogram, ("radius", "neighbors", "patches"), _plain, ("classifier",), {"mapping": "uniform"}),
    "pca-clbp": Method(SuperHistogram, _LBP, partial(_projected, "concatenated"), _PROJECTED),
    "pi-lbp": Method(SuperHistogram, _LBP, partial(_projected, "independent"), _PROJECTED),
    "pd-lbp": Method(SuperHistogram, _LBP, partial(_projected, "dependent"), _PROJECTED),
    "lbp-mean-image": Method(MeanImageHistogram, _LBP, _plain, ("classifier",)),
    "lbp-frames": Method(FrameHistograms, _LBP, lambda d: FrameToFrameNeighbors(d.length)),
    "lbp-top": Method(ThreePlanes, (*_LBP, "time_radius"), _three_planes, ("classifier",)),
    "martin": Method(Systems, ("order",), lambda d: MartinNeighbors(d.order, d.votes)),
    "impulse": Method(
        Transitions,
        ("order",),
        lambda d, **given: ImpulseVote(d.order, votes=d.votes, **given),
        ("epsilon", "dimensions"),
    ),
    "impulse-invariant": Method(Invariants, ("order",), lambda d: InvariantClassifier(d.votes)),
}

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (
        ChiSquareNeighbors, FrameToFrameNeighbors, FusedClassifier, FusedHead, ImpulseVote, InvariantClassifier,
        MartinNeighbors, Novelty, PrincipalHistogramAnalysis, ProjectedClassifier, RbfSvm, SceneDiscriminant,
    )
}  # fmt: skip
"""The classes that a model file may name. Their names and fitted attributes are part of its format."""


def picked(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; {suggestion(str(name), METHODS)}")
    return METHODS[name]


def checked_options(methods: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given. One that applies to none of the methods is an error."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    for name, value in given.items():
        takers = [method for method, entry in METHODS.items() if name in entry.options]
        if name in SAMPLING_OPTIONS:
            continue
        if not takers:
            known = {option: None for entry in METHODS.values() for option in entry.options}
            raise InputError(f"there is no option {name!r}; {suggestion(name, [*known, *SAMPLING_OPTIONS])}")
        if not any(name in method_named(method).options for method in methods):
            shown = name.replace("_", "-")
            raise InputError(f"{shown} does not apply to {', '.join(methods)}; it applies to {', '.join(takers)}")
        _check_value(name, value)
    return given


def _check_value(name: str, value: Any) -> None:
    if name == "classifier" and value not in _CLASSIFIERS:
        raise InputError(f"classifier must be nn or svm, not {value!r}")
    if name in _POSITIVE_NUMBERS:
        is_positive = not isinstance(value, str) and 0 < value < math.inf
        if not is_positive or (name in _WHOLE_NUMBERS and not hasattr(value, "__index__")):
            kind = "whole number" if name in _WHOLE_NUMBERS else "number"
            raise InputError(f"{name.replace('_', '-')} must be a positive {kind}, not {value!r}")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 1 << 32:
        raise InputError(f"the seed must be a whole number from 0, not {seed}")


def feature_pipeline(method: str, options: Mapping[str, Any]) -> Pipeline:
    """For work that learns nothing, and so takes no option of a classifier."""
    options = checked_options([method], options)
    if unused := sorted(set(options).intersection(method_named(method).estimator_options)):
        raise InputError(f"{unused[0]} does not change the features; give it to train or evaluate")
    return method_named(method).pipeline(options)


def restore(stored: Mapping[str, Any], name: str) -> Pipeline:
    """The descriptor and the sampling that a model or a store records."""
    recorded = stored["descriptor"]
    known = {method.descriptor.name: method.descriptor for method in METHODS.values()}.get(recorded["name"])
    if known is None or recorded["version"] > known.version:
        raise InputError(
            f"{name}: it needs version {recorded['version']} of the descriptor {recorded['name']}, which this "
            "release of dtdask does not have; upgrade dtdask"
        )
    return Pipeline(known(**recorded["settings"], version=recorded["version"]), Sampling(**stored["sampling"]))

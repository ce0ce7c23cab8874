"""The table of methods. Each is a descriptor and an estimator; no workflow knows any of them by name."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dtdask.core.errors import InputError, suggestion
from dtdask.descriptors.bsif import BsifPlanes
from dtdask.descriptors.deep import FusedDeep, Tokens
from dtdask.descriptors.descriptor import Descriptor
from dtdask.descriptors.dynamics import BlockFits, Invariants, SystemBags, Systems, Transitions
from dtdask.descriptors.fused import Fused
from dtdask.descriptors.histograms import (
    FrameHistograms,
    MeanImageHistogram,
    PatchHistograms,
    SuperHistogram,
    ThreePlanes,
    VolumeHistogram,
)
from dtdask.descriptors.stand_ins import Precomputed
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.learning.bag_of_systems import BagOfSystems
from dtdask.learning.classifier import Classifier
from dtdask.learning.discriminant import SceneDiscriminant
from dtdask.learning.dynamics import ImpulseVote, InvariantClassifier, MartinNeighbors
from dtdask.learning.fused import FusedClassifier, FusedHead
from dtdask.learning.neighbors import ChiSquareNeighbors, FrameToFrameNeighbors
from dtdask.learning.novelty import Novelty
from dtdask.learning.projection import PrincipalHistogramAnalysis, ProjectedClassifier
from dtdask.learning.scikit import ScikitClassifier
from dtdask.learning.svm import RbfSvm
from dtdask.methods.plugins import installed_methods, load_installed

DEFAULT_METHOD = "fused"
SAMPLING_OPTIONS = tuple(setting.name for setting in dataclasses.fields(Sampling) if setting.name != "lenient")

CLASSIFIERS = {"nn": ChiSquareNeighbors, "svm": RbfSvm}
_LBP = ("radius", "neighbors", "mapping", "patches")
_UNMAPPED_LBP = ("radius", "neighbors", "patches")
_PROJECTED = ("classifier", "dimensions", "discriminants")


@dataclass(frozen=True)
class Recipe:
    """`estimator` is called with the descriptor and those of `estimator_options` that were given."""

    name: str
    descriptor: type[Descriptor]
    descriptor_options: tuple[str, ...]
    estimator: Callable[..., Classifier]
    estimator_options: tuple[str, ...] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict)  # settings of the descriptor that define the method
    block_estimator: Callable[..., Classifier] | None = None  # takes the place of `estimator` if samples are blocks
    given: Any = None  # precomputed features

    @property
    def options(self) -> tuple[str, ...]:
        return self.descriptor_options + self.estimator_options

    def pipeline(self, options: Mapping[str, Any]) -> Pipeline:
        given, sampling = picked(options, self.descriptor_options), Sampling(**picked(options, SAMPLING_OPTIONS))
        if self.descriptor is Precomputed and sampling.cuts:
            raise InputError(f"{self.name} has features of whole clips, so they cannot be cut into windows or blocks")
        suited = _suited_to_blocks(self.descriptor, sampling.block) if sampling.block else {}
        return Pipeline(self.descriptor(**suited | given | dict(self.fixed)).identified(), sampling)

    def classify_with(self, options: Mapping[str, Any], pipeline: Pipeline, seed: int) -> Classifier:
        build = (self.block_estimator if pipeline.sampling.block else None) or self.estimator
        estimator = build(pipeline.descriptor, **picked(options, self.estimator_options))
        return estimator.set_params(**{name: seed for name in estimator.get_params() if name.endswith("random_state")})


def _suited_to_blocks(descriptor: type[Descriptor], block: int) -> dict[str, Any]:
    """The defaults when a sample is one small block."""
    if issubclass(descriptor, VolumeHistogram):
        return {"neighbors": 2}  # a block has too few pixels to fill 16,384 bins
    if issubclass(descriptor, SystemBags):
        return {"votes": min(descriptor.votes, max(1, block // descriptor.block) ** 2)}
    if issubclass(descriptor, PatchHistograms):
        return {"radius": 1, "patches": 1}  # as the paper has for DynTex++
    if issubclass(descriptor, BlockFits):
        return {"block": block, "votes": 1}
    return {"context": True} if issubclass(descriptor, Tokens) else {}


def _plain(descriptor: Descriptor, classifier: str = "nn") -> Classifier:
    return CLASSIFIERS[classifier]()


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


def _impulse_vote(descriptor: Any, **given: Any) -> Classifier:
    return ImpulseVote(descriptor.order, votes=descriptor.votes, **given)


def _bag_of_systems(descriptor: Any, **given: int) -> Classifier:
    return BagOfSystems(descriptor.order, descriptor.votes, **given)


def _fused(descriptor: Any) -> Classifier:
    return FusedClassifier(descriptor.parts, descriptor.colour_width)


def _discriminant(descriptor: Any) -> Classifier:
    return SceneDiscriminant(descriptor.parts, descriptor.colour_width)


_RECIPES = (
    Recipe("fused", Fused, (), _fused, block_estimator=_discriminant),
    Recipe("fused-deep", FusedDeep, ("network",), _fused, block_estimator=_discriminant),
    Recipe("network", Tokens, ("network",), _discriminant),
    Recipe("lbp", SuperHistogram, _LBP, _plain, ("classifier",)),
    Recipe("ulbp", SuperHistogram, _UNMAPPED_LBP, _plain, ("classifier",), {"mapping": "uniform"}),
    Recipe("pca-clbp", SuperHistogram, _LBP, partial(_projected, "concatenated"), _PROJECTED),
    Recipe("pi-lbp", SuperHistogram, _LBP, partial(_projected, "independent"), _PROJECTED),
    Recipe("pd-lbp", SuperHistogram, _LBP, partial(_projected, "dependent"), _PROJECTED),
    Recipe("lbp-mean-image", MeanImageHistogram, _LBP, _plain, ("classifier",)),
    Recipe("lbp-frames", FrameHistograms, _LBP, lambda d: FrameToFrameNeighbors(d.length)),
    Recipe("lbp-top", ThreePlanes, (*_LBP, "time_radius"), _three_planes, ("classifier",)),
    Recipe("vlbp", VolumeHistogram, (*_UNMAPPED_LBP, "time_radius"), _plain, ("classifier",)),
    Recipe("bsif-top", BsifPlanes, ("scales",), _three_planes, ("classifier",)),
    Recipe("martin", Systems, ("order",), lambda d: MartinNeighbors(d.order, d.votes)),
    Recipe("impulse", Transitions, ("order",), _impulse_vote, ("epsilon", "dimensions")),
    Recipe("impulse-invariant", Invariants, ("order",), lambda d: InvariantClassifier(d.votes)),
    Recipe("bos", SystemBags, ("order",), _bag_of_systems, ("words",)),
)
METHODS = {recipe.name: recipe for recipe in _RECIPES}
PRECOMPUTED = Recipe("precomputed", Precomputed, (), lambda d: FusedClassifier())

DEFINED: dict[str, Any] = {}
"""The latest `Method` that the user has made under each name."""

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (
        BagOfSystems, ChiSquareNeighbors, FrameToFrameNeighbors, FusedClassifier, FusedHead, ImpulseVote,
        InvariantClassifier, MartinNeighbors, Novelty, PrincipalHistogramAnalysis, ProjectedClassifier, RbfSvm,
        SceneDiscriminant, ScikitClassifier,
    )
}  # fmt: skip
"""The classes that a model file may name. Their names and fitted attributes are part of its format."""


def picked(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def method_named(method: Any) -> Recipe:
    """The recipe of a name or of a `Method`."""
    if isinstance(method, str):
        found = METHODS.get(method) or (PRECOMPUTED if method == PRECOMPUTED.name else defined_method(method))
        if found is None:
            known = dict.fromkeys([*METHODS, *DEFINED, *installed_methods()])
            raise InputError(f"there is no method {method!r} (your own needs --plugin); {suggestion(method, known)}")
        method = found
    if not isinstance(recipe := getattr(method, "recipe", method), Recipe):
        raise InputError(f"a method is a name or a dt.Method(function, estimator), not a {type(method).__name__}")
    return recipe


def defined_method(name: str) -> Any:
    """The user's `Method` of this name, from this process or from an installed package; or None."""
    return DEFINED.get(name) or load_installed(name)


def describing_method(method: Any) -> Recipe:
    """The recipe, for work that must describe new footage."""
    recipe = method_named(method)
    if recipe.descriptor is Precomputed:
        raise InputError(f"{recipe.name} has only precomputed features, so it can be evaluated and nothing else")
    return recipe

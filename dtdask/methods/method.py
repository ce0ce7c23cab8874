"""A user's own method."""

import dataclasses
from functools import partial
from typing import Any

from dtdask.core.code_identity import identity_of
from dtdask.core.errors import InputError
from dtdask.core.portable import Portable, check_portable
from dtdask.descriptors.custom import CustomDescriptor, CustomFeatures
from dtdask.descriptors.descriptor import Descriptor
from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import clone
from dtdask.learning.fused import FusedClassifier
from dtdask.learning.scikit import ScikitClassifier
from dtdask.methods.registry import DEFINED, METHODS, PRECOMPUTED, Recipe, method_named


class Method:
    """Your own features, your own classifier, or both. Give it wherever the name of a method goes.

    Parameters
    ----------
    features : function, CustomDescriptor, str or array
        A function takes one whole sample as a (time, y, x) array, and gives a vector of a fixed length. Its pixels are
        those of `open_video`, so they are uint8 for most video: convert them before you subtract. A `CustomDescriptor`
        can work in pieces, and can learn. The name of one of dtdask's methods stands for its features. An array has
        precomputed features, with a row for each clip of the corpus, and serves only `evaluate`.
    estimator : scikit-learn classifier or pipeline, optional
        It is cloned for each trial. By default it is a `FusedClassifier`, or that of the method that you name.
    name : str, optional
        How commands and results call the method. By default it is the name of the function or of its class.
    color : bool
        Give the function RGB, as uint8 (time, y, x, 3).
    version : str or int, optional
        Stores and models notice any change in the function, and in the code and values of yours that it uses. If you
        give a version, they go by that alone, and you must change it whenever the features change.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> def changes(video):
    ...     return np.log1p([np.diff(video.astype(float), axis=axis).std() for axis in range(3)])
    >>> mine = dt.Method(changes, LogisticRegression(), name="mine")
    >>> dt.evaluate("clips", [mine, "lbp"]).to_pandas()["method"].tolist()
    ['mine', 'lbp']
    """

    def __init__(
        self,
        features: Any,
        estimator: Any = None,
        *,
        name: str | None = None,
        color: bool = False,
        version: str | int | None = None,
    ) -> None:
        self.features, self.estimator, self.color, self.version = features, estimator, color, version
        self.name = _usual_name(features) if name is None else name
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"the name of a method must be some text, not {name!r}")
        if self.name in METHODS or self.name == PRECOMPUTED.name:
            raise InputError(f"{self.name} is the name of one of dtdask's own methods; give yours another, with name=")
        _check_features(features, self.name)
        _check_estimator(estimator, self.name)
        DEFINED[self.name] = self

    @property
    def is_custom(self) -> bool:
        """Whether its features come from the user's code."""
        return not isinstance(self.features, str) and not hasattr(self.features, "shape")

    @property
    def recipe(self) -> Recipe:
        """It is made afresh for each use, since a notebook may have changed a value that the function reads."""
        if isinstance(self.features, str):
            recipe = dataclasses.replace(method_named(self.features), name=self.name)
        elif not self.is_custom:
            recipe = dataclasses.replace(PRECOMPUTED, name=self.name, given=self.features)
        else:
            check_portable(self.features, self.name)
            settings = CustomFeatures.settings_of(self.features) | {"color": bool(self.color)}
            settings["is_versioned"] = self.version is not None
            stated = (self.name, str(self.version))
            settings["identity"] = identity_of(self.features if self.version is None else stated)
            recipe = Recipe(self.name, CustomFeatures, (), lambda descriptor: FusedClassifier(), fixed=settings)
        if self.estimator is None:
            return recipe
        check_portable(self.estimator, self.name)
        estimator = partial(_as_classifier, self.estimator)
        return dataclasses.replace(recipe, estimator=estimator, estimator_options=(), block_estimator=None)

    def __repr__(self) -> str:
        return f"<Method {self.name}>"


def _as_classifier(estimator: Any, descriptor: Descriptor) -> Classifier:
    is_ours = isinstance(estimator, Classifier) and type(estimator).__module__.startswith("dtdask.")
    return clone(estimator) if is_ours else ScikitClassifier(Portable(estimator))


def _usual_name(features: Any) -> str:
    if isinstance(features, str):
        return features
    return "given" if hasattr(features, "shape") else getattr(features, "__name__", type(features).__name__).strip("<>")


def _check_features(features: Any, name: str) -> None:
    if isinstance(features, type):
        raise InputError(f"{name}: give an instance of the descriptor, as in {features.__name__}(), and not its class")
    if isinstance(features, str):
        method_named(features)
    elif not (callable(features) or isinstance(features, CustomDescriptor) or hasattr(features, "shape")):
        raise InputError(
            f"{name}: its features must be a function, a CustomDescriptor, an array or the name of a method; "
            f"not a {type(features).__name__}"
        )


def _check_estimator(estimator: Any, name: str) -> None:
    is_classifier = all(hasattr(estimator, needed) for needed in ("fit", "predict", "get_params"))
    if estimator is None or (is_classifier and not isinstance(estimator, type)):
        kind = getattr(estimator, "__sklearn_tags__", lambda: None)()
        if getattr(kind, "estimator_type", None) in (None, "classifier"):
            return
    raise InputError(f"{name}: its estimator must be a scikit-learn classifier, such as LogisticRegression()")

"""A trained method."""

import dataclasses
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.caching import cached
from dtdask.core.errors import InputError
from dtdask.core.portable import Portable
from dtdask.core.provenance import Notes
from dtdask.descriptors.custom import CustomFeatures
from dtdask.descriptors.deep import Tokens
from dtdask.descriptors.descriptor import Descriptor
from dtdask.descriptors.network import check_installed
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.learning.classifier import Classifier
from dtdask.learning.novelty import Novelty
from dtdask.learning.scikit import ScikitClassifier
from dtdask.methods.detection import Detection
from dtdask.methods.registry import ESTIMATORS, defined_method
from dtdask.methods.restoring import restore
from dtdask.storage.model_file import contents_digest, is_model, read_model, write_model

BUILTIN = "builtin"
"""The name of the model of smoke, fire and water that comes with dtdask."""

_LONGEST_USUAL_WINDOW = 100
_UNCALIBRATED = {
    "places": "Confidence is calibrated on other places of the training files only: some class has too few groups "
    "to hold one out. Expect it to be too high on new footage.",
    "seen": "Confidence is calibrated on clips from which the descriptor learnt, so expect it to be too high.",
    "nothing": "Confidence is not calibrated, and default settings were used: too few clips to hold any out.",
}


@dataclass(eq=False, repr=False)
class Model:
    """A trained method, as `train` and `load_model` give it. Pass it to `predict` or `label`.

    Attributes
    ----------
    method : str
        The name of the method.
    classes : list of str
        The names of its classes.
    descriptor, sampling
        The settings with which footage is cut and described.
    estimator
        The fitted classifier. If it is your own, `estimator.estimator_` is the scikit-learn object.
    training : dict
        What `train` measured and noted, with its seed and the versions of the libraries.

    Examples
    --------
    >>> model = dt.train("clips", "lbp")
    >>> len(model.classes)
    5
    >>> model.save("lbp.model")
    """

    method: str
    descriptor: Descriptor
    sampling: Sampling
    classes: list[str]
    estimator: Classifier
    training: dict[str, Any]
    file_name: str = ""
    novelty: Novelty | None = None
    detection: Detection = field(default_factory=Detection)

    @property
    def calibrated(self) -> bool:
        """Whether confidence was calibrated on held-out groups."""
        return self.estimator.held_out_ == "groups"

    @property
    def usual_window(self) -> int:
        return self.sampling.window or min(self.training["usual_frames"], _LONGEST_USUAL_WINDOW)

    @cached
    def digest(self) -> str:
        """A name for all that decides its scores."""
        learnt = {"classes": self.classes, "estimator": self._stored_estimator}
        return contents_digest(learnt | ({"novelty": self.novelty} if self.novelty else {}) | self._features.to_dict())

    @property
    def name(self) -> str:
        """How results name it: by its file or else its method, and by the start of its digest."""
        return f"{self.file_name or self.method}:{self.digest[:8]}"

    @property
    def _features(self) -> Pipeline:
        return Pipeline(self.descriptor, self.sampling)

    @property
    def _stored_estimator(self) -> Classifier:
        return self.estimator.packed() if isinstance(self.estimator, ScikitClassifier) else self.estimator

    def save(self, out: urls.Location, storage_options: files.Options = None) -> None:
        """Write one file, whole or not at all. It replaces an earlier model, and nothing else."""
        url = model_target(out, storage_options)
        self.descriptor.check_storable()
        contents = {"method": self.method, "classes": self.classes, "training": self.training}
        contents |= {"estimator": self._stored_estimator, "novelty": self.novelty}  # type: ignore[dict-item]
        if isinstance(self.estimator, ScikitClassifier):  # so that no file is written that could not be opened
            self.estimator.packed().unpack(self.estimator.estimator)
        write_model(url, contents | {"detection": self.detection.to_dict()} | self._features.to_dict(), storage_options)
        self.file_name = _file_name(url)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """NaN for a sample that is `unknown`. Blocks are judged together, so they must all be of one window."""
        chances = self.estimator.class_probabilities(features).astype(np.float32)
        if self.novelty and (points := self.descriptor.likeness(features)) is not None:
            chances[self.novelty.is_foreign(points)] = np.nan
        return chances

    def pipeline(self, network: str | None = None, **sampling: Any) -> Pipeline:
        """The pipeline that scores features. It samples as training did, but for the given changes."""
        changes = {name: value for name, value in sampling.items() if value is not None and value is not False}
        if "step" in changes and "window" not in changes:
            raise InputError("step is the distance between windows, so it needs a window")
        # Windows cover a whole video, whichever of its frames trained.
        defaults: dict[str, Any] = {"frames": None} if self.sampling.window or "window" in changes else {}
        if "window" in changes or (self.sampling.step or 0) < (self.sampling.window or 0):
            defaults["step"] = None
        if changes.keys() & {"resize", "side"}:
            defaults |= {"resize": None, "side": None}
        descriptor = self.descriptor
        if network is not None:
            if not isinstance(descriptor, Tokens):
                raise InputError(f"network does not apply to {self.method}")
            descriptor = dataclasses.replace(descriptor, network=network)
        return Pipeline(descriptor, dataclasses.replace(self.sampling, **defaults | changes), self)

    def for_video(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline, bringing footage to the size and down to the rate of that which trained, unless it sets any.

        A model of whole clips knows the size of a clip, which says nothing when it is applied to blocks.
        """
        sampling, rates = pipeline.sampling, self.training["frame_rates"]
        if not (sampling.resize or sampling.side) and bool(sampling.block) == bool(self.sampling.block):
            sampling = dataclasses.replace(sampling, side=self.training.get("side"))
        if not sampling.fps and rates and "side" in self.training:  # the first release's models only note a rate
            sampling = dataclasses.replace(sampling, fps=rates[1], lenient=True)
        return dataclasses.replace(pipeline, sampling=sampling)

    def note_calibration(self, notes: Notes) -> None:
        if not self.calibrated:
            notes.add(_UNCALIBRATED[self.estimator.held_out_])

    def __repr__(self) -> str:
        return f"<Model {self.method}: {', '.join(self.classes)}>"


def _file_name(url: str) -> str:
    return urls.redact(url).rpartition("/")[2]


def model_target(out: urls.Location, options: files.Options) -> str:
    url = urls.absolute(out)
    if files.exists(url, options) and files.size_of(url, options) != 0 and not is_model(url, options):
        raise InputError(f"{urls.redact(out)}: it exists and is not a dtdask model, so it was left alone")
    return url


def load_model(source: "urls.Location | Model", storage_options: files.Options = None) -> Model:
    """Open a model file. No code in it is ever run, and it names none to import.

    Parameters
    ----------
    source : str, path or Model
        A file at any fsspec URL, or "builtin". A model of your own `Method` opens once that method is defined.
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True}.

    Returns
    -------
    Model

    Examples
    --------
    >>> _ = dt.train("clips", "lbp", out="lbp.model")
    >>> dt.load_model("lbp.model").method
    'lbp'
    """
    if isinstance(source, Model):
        if isinstance(source.descriptor, CustomFeatures):
            source.descriptor.check_unchanged()
        return source
    if source == BUILTIN:
        check_installed(f"the model {BUILTIN}")
        with resources.as_file(resources.files(__package__) / f"{BUILTIN}.model") as path:
            return dataclasses.replace(load_model(path), file_name=BUILTIN)
    url = urls.absolute(source)
    stored, name = read_model(url, ESTIMATORS, storage_options), urls.redact(url)
    try:
        features, estimator = restore(stored, name), stored["estimator"]
        if isinstance(features.descriptor, CustomFeatures):
            features.descriptor.check_installed()
        if isinstance(estimator, ScikitClassifier):
            defined = getattr(defined_method(stored["method"]), "estimator", None)
            estimator.unpack(None if defined is None else Portable(defined))
        learnt = stored["classes"], estimator, stored["training"], _file_name(url)
        judgement = stored.get("novelty"), Detection.from_dict(stored.get("detection"))
        model = Model(stored["method"], features.descriptor, features.sampling, *learnt, *judgement)
        _check(model)
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    except Exception as error:  # a value of the wrong kind can make any of the estimator's steps fail
        raise InputError(f"{name}: it is damaged, or is not a dtdask model ({error!r})") from None
    return model


def names_network(source: str, storage_options: files.Options) -> bool:
    return "network" in read_model(urls.absolute(source), ESTIMATORS, storage_options)["descriptor"]["settings"]


def _check(model: Model) -> None:
    """Raise for a model that would fail later, in the middle of the work."""
    training, width = model.training, model.descriptor.width
    rates = training["frame_rates"]
    is_sound = {
        "method": isinstance(model.method, str),
        "classes": isinstance(model.classes, list) and all(isinstance(name, str) for name in model.classes),
        "descriptor": model.descriptor.is_ready,
        "sampling": isinstance(model.sampling.gray, bool),
        **{key: type(training[key]) is int for key in ("seed", "usual_frames", "usual_side")},
        "frame_rates": rates is None or (isinstance(rates, list) and [type(rate) for rate in rates] == [float] * 2),
        "side": training.get("side") is None or type(training["side"]) is int,
        "still_confidence": isinstance(training.get("still_confidence"), float | None),
        "estimator": width == model.estimator.n_features_in_
        and model.estimator.held_out_ in ("groups", *_UNCALIBRATED),
    }
    for key in is_sound:
        if not is_sound[key]:
            raise ValueError(f"its {key} is not as dtdask writes it")
    Pipeline(model.descriptor, model.sampling).pieces(1)
    if isinstance(model.estimator, ScikitClassifier):  # it may not take the made-up rows below
        classes = model.estimator.n_classes_
    else:  # a row of ones is a sample with colour, and one of zeros a sample without
        _, classes = model.probabilities(np.repeat(np.eye(2, 1, dtype=np.float32), width, axis=1)).shape
    if classes != len(set(model.classes)):
        raise ValueError("its estimator does not fit its classes")

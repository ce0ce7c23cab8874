"""A trained method."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.caching import cached
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes
from dtdask.descriptors.deep import FusedDeep
from dtdask.descriptors.descriptor import Descriptor
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.learning.classifier import Classifier
from dtdask.methods.registry import ESTIMATORS, restore
from dtdask.storage.model_file import contents_digest, is_model, read_model, write_model

_UNCALIBRATED = {
    "places": "Confidence is calibrated on other places of the training files only: some class has too few groups "
    "to hold one out. Expect it to be too high on new footage.",
    "nothing": "Confidence is not calibrated, and default settings were used: too few clips to hold any out.",
}


@dataclass(eq=False, repr=False)
class Model:
    """`training` holds what `train` measured and noted, with its seed and the versions of the libraries."""

    method: str
    descriptor: Descriptor
    sampling: Sampling
    classes: list[str]
    estimator: Classifier
    training: dict[str, Any]
    file_name: str = ""

    @property
    def calibrated(self) -> bool:
        """Whether confidence was calibrated on held-out groups."""
        return self.estimator.held_out_ == "groups"

    @cached
    def digest(self) -> str:
        """A name for all that decides its answers."""
        return contents_digest({"classes": self.classes, "estimator": self.estimator, **self._features.to_dict()})

    @property
    def name(self) -> str:
        """How results name it: by its file or else its method, and by the start of its digest."""
        return f"{self.file_name or self.method}:{self.digest[:8]}"

    @property
    def _features(self) -> Pipeline:
        return Pipeline(self.descriptor, self.sampling)

    def save(self, out: urls.Location, storage_options: files.Options = None) -> None:
        """Write one file, whole or not at all. It replaces an earlier model, and nothing else."""
        url = model_target(out, storage_options)
        contents = {name: getattr(self, name) for name in ("method", "classes", "training", "estimator")}
        write_model(url, contents | self._features.to_dict(), storage_options)
        self.file_name = _file_name(url)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return self.estimator.class_probabilities(features).astype(np.float32)

    def pipeline(self, network: str | None = None, **sampling: Any) -> Pipeline:
        """The pipeline that scores video. It samples as training did, but for the given changes."""
        changes = {name: value for name, value in sampling.items() if value is not None and value is not False}
        if "step" in changes and "window" not in changes:
            raise InputError("step is the distance between windows, so it needs a window")
        # Windows cover a whole video, whichever of its frames trained.
        defaults: dict[str, Any] = {"step": None, "frames": None} if self.sampling.window or "window" in changes else {}
        descriptor = self.descriptor
        if network is not None:
            if not isinstance(descriptor, FusedDeep):
                raise InputError(f"network does not apply to {self.method}")
            descriptor = dataclasses.replace(descriptor, network=network)
        return Pipeline(descriptor, dataclasses.replace(self.sampling, **defaults | changes), self)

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
    """Open a model file at any fsspec URL. No code in it is ever run."""
    if isinstance(source, Model):
        return source
    url = urls.absolute(source)
    stored, name = read_model(url, ESTIMATORS, storage_options), urls.redact(url)
    try:
        features, estimator = restore(stored, name), stored["estimator"]
        learnt = stored["classes"], estimator, stored["training"]
        model = Model(stored["method"], features.descriptor, features.sampling, *learnt, _file_name(url))
        _check(model)
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    except Exception as error:  # a value of the wrong kind can make any of the estimator's steps fail
        raise InputError(f"{name}: it is damaged, or is not a dtdask model ({error!r})") from None
    return model


def _check(model: Model) -> None:
    """Raise for a model that would fail later, in the middle of the work."""
    training, width = model.training, model.descriptor.width
    rates = training["frame_rates"]
    is_sound = {
        "method": isinstance(model.method, str),
        "classes": isinstance(model.classes, list) and all(isinstance(name, str) for name in model.classes),
        "sampling": isinstance(model.sampling.gray, bool),
        **{key: type(training[key]) is int for key in ("seed", "usual_frames", "usual_side")},
        "frame_rates": rates is None or (isinstance(rates, list) and [type(rate) for rate in rates] == [float] * 2),
        "estimator": width == model.estimator.n_features_in_
        and model.estimator.held_out_ in ("groups", *_UNCALIBRATED),
    }
    for key in is_sound:
        if not is_sound[key]:
            raise ValueError(f"its {key} is not as dtdask writes it")
    Pipeline(model.descriptor, model.sampling).pieces(1)
    # A row of ones is a sample with colour, and one of zeros a sample without.
    rows = np.repeat(np.eye(2, 1, dtype=np.float32), width, axis=1)
    if model.probabilities(rows).shape != (2, len(set(model.classes))):
        raise ValueError("its estimator does not fit its classes")

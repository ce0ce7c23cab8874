"""A trained method, and how it is applied inside the tasks that decode."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes
from dtdask.descriptors.deep import FusedDeep
from dtdask.descriptors.descriptor import Cells, Descriptor, Pieces
from dtdask.engine.sampling import Sampling, frame_rates
from dtdask.learning.classifier import Classifier
from dtdask.methods.registry import ESTIMATORS, record, restore
from dtdask.storage.model_file import is_model, read_model, write_model

_SAME_RATE = 1.08  # 24 and 25 frames a second are alike; 25 and 30 are not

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

    @property
    def calibrated(self) -> bool:
        """Whether confidence was calibrated on held-out groups."""
        return self.estimator.held_out_ == "groups"

    def save(self, out: urls.Location, storage_options: files.Options = None) -> None:
        """Write one file, whole or not at all. It replaces an earlier model, and nothing else."""
        url = model_target(out, storage_options)
        contents = {name: getattr(self, name) for name in ("method", "classes", "training", "estimator")}
        write_model(url, contents | record(self.descriptor, self.sampling), storage_options)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return self.estimator.class_probabilities(features).astype(np.float32)

    def scorer(self, network: str | None = None) -> "Scorer":
        if network is None:
            return Scorer(self.descriptor, self)
        if not isinstance(self.descriptor, FusedDeep):
            raise InputError(f"network does not apply to {self.method}")
        return Scorer(dataclasses.replace(self.descriptor, network=network), self)

    def note_calibration(self, notes: Notes) -> None:
        if not self.calibrated:
            notes.add(_UNCALIBRATED[self.estimator.held_out_])

    def __repr__(self) -> str:
        return f"<Model {self.method}: {', '.join(self.classes)}>"


def model_target(out: urls.Location, options: files.Options) -> str:
    url = urls.absolute(out)
    if files.exists(url, options) and not is_model(url, options) and not files.is_empty_file(url, options):
        raise InputError(f"{urls.redact(out)}: it exists and is not a dtdask model, so it was left alone")
    return url


def load_model(source: "urls.Location | Model", storage_options: files.Options = None) -> Model:
    """Open a model file at any fsspec URL. No code in it is ever run."""
    if isinstance(source, Model):
        return source
    url = urls.absolute(source)
    stored, name = read_model(url, ESTIMATORS, storage_options), urls.redact(url)
    try:
        (descriptor, sampling), estimator = restore(stored, name), stored["estimator"]
        model = Model(stored["method"], descriptor, sampling, stored["classes"], estimator, stored["training"])
        if len(model.classes) != len(estimator.classes_) or descriptor.width != estimator.n_features_in_:
            raise ValueError("its estimator does not fit its classes or its descriptor")
        if missing := {"seed", "frame_rates", "usual_frames", "usual_side"} - model.training.keys():
            raise KeyError(min(missing))
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{name}: it is damaged, or is not a dtdask model ({error!r})") from None
    return model


def rate_range(samples: np.ndarray) -> list[float] | None:
    """The lowest and highest frame rates of the clips, if any has a clock."""
    rates = pd.Series(frame_rates(samples)).groupby(samples["clip"]).median().dropna()
    return [round(rates.min(), 3), round(rates.max(), 3)] if len(rates) else None


def are_alike(lowest: float, highest: float) -> bool:
    return highest <= _SAME_RATE * lowest


class RateCheck:
    """Gathers the clips whose frame rate is not one that the model was trained on."""

    def __init__(self, model: Model) -> None:
        self._trained = model.training["frame_rates"]
        self._odd: dict[int, float] = {}

    def add(self, samples: np.ndarray) -> None:
        if self._trained:
            rates = frame_rates(samples)
            odd = (rates * _SAME_RATE < self._trained[0]) | (rates > self._trained[1] * _SAME_RATE) | ~samples["timed"]
            self._odd |= dict(zip(samples["clip"][odd].tolist(), rates[odd].tolist(), strict=True))

    def report(self, paths: Any, notes: Notes) -> None:
        if self._odd:
            (low, high), (clip, rate) = self._trained, next(iter(self._odd.items()))
            trained = f"{high:.3g}" if are_alike(low, high) else f"{low:.3g} to {high:.3g}"
            others = f" (and {len(self._odd) - 1:,} more differ)" if len(self._odd) > 1 else ""
            advice = f"give --fps {high:.3g}" if rate > high else f"train again with --fps {rate:.3g}"
            found = "has no frame rate" if np.isnan(rate) else f"has {rate:.3g} frames a second"
            ending = "" if np.isnan(rate) else f" Motion looks different at another rate: {advice}."
            notes.add(f"{paths.iat[clip]} {found}{others}, and the model was trained at {trained} fps.{ending}")


@dataclass(frozen=True, eq=False)
class Scorer(Descriptor):
    """A descriptor whose features are a model's probabilities, so that real features never leave their task."""

    inner: Descriptor
    model: Model

    def __post_init__(self) -> None:
        vars(self).update(name=self.inner.name, uses_chroma=self.inner.uses_chroma, cost=self.inner.cost + 1)

    @property
    def width(self) -> int:
        return len(self.model.classes)

    @property
    def smallest(self) -> tuple[int, int, int]:
        return self.inner.smallest

    def pieces(self, area: int) -> Pieces:
        return self.inner.pieces(area)

    def summarise(self, cells: Cells) -> np.ndarray:
        return self.inner.summarise(cells)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return self.inner.merge(earlier, later)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return self.model.probabilities(self.inner.finish(summaries, frames))

    def check_installed(self) -> None:
        self.inner.check_installed()

"""Teaching a model a few more examples, with none of the footage that it was trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import tasks
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, listed, versions
from dtdask.engine.table import FeatureTable
from dtdask.learning.discriminant import SceneDiscriminant
from dtdask.learning.pretrial import decide
from dtdask.learning.protocols import camera_numbers
from dtdask.learning.rows import balanced_sample, take
from dtdask.methods.detection import is_background
from dtdask.methods.model import Model

_CHECKED_VALUES = 1 << 25
_FOUND_SHARE = 0.25


def check_teachable(base: Model) -> None:
    if not isinstance(base.estimator, SceneDiscriminant):
        raise InputError(
            f"{base.name}: this model keeps no scatter statistics, so it cannot learn more. Those that do are builtin, "
            "and models that this release trained with --block by fused, fused-deep or network"
        )


def adapted(base: Model, table: FeatureTable, corpus_name: str, notes: Notes) -> Model:
    """The base's thresholds and calibration stay, since a few examples cannot tell better ones."""
    assert isinstance(base.estimator, SceneDiscriminant)
    classes, codes = _class_codes(base.classes, table.column("label"))
    clips, cameras = table.samples["clip"].astype(np.int64), camera_numbers(table.clips)[table.samples["clip"]]
    rows = balanced_sample(codes, _CHECKED_VALUES // table.features.shape[1], 0)
    features = take(table.features, rows)
    with tasks.one_blas_thread():
        before = decide(base.estimator.class_scores(features))
        is_backdrop = _is_backdrop(classes, before, codes[rows], clips[rows])
        kept = np.setdiff1d(np.arange(len(codes)), rows[is_backdrop])
        features, rows, before = features[~is_backdrop], rows[~is_backdrop], before[~is_backdrop]
        estimator = base.estimator.taught(table.features[kept], codes[kept], cameras[kept], clips[kept])
        right = [np.mean(answers == codes[rows]) for answers in (before, decide(estimator.class_scores(features)))]
    points = base.descriptor.likeness(features)
    novelty = base.novelty.extended(points, clips[rows]) if base.novelty and points is not None else None
    if new := [name for name in classes[len(base.classes) :] if not is_background(name)]:
        notes.add(f"No held-out camera has tested the new class {listed(new)}, so its events have the usual threshold.")
    training: dict[str, Any] = base.training | {
        "corpus": corpus_name, "samples": len(kept), "from": base.name, "notes": notes, "versions": versions(),
        "examples_right": dict(zip(("before", "after"), map(float, right), strict=True)),
    }  # fmt: skip
    learnt = {"classes": classes, "estimator": estimator, "novelty": novelty, "training": training}
    return replace(base, descriptor=table.pipeline.descriptor, file_name="", **learnt)  # type: ignore[arg-type]


def _is_backdrop(classes: list[str], answers: np.ndarray, codes: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """The box of an event holds some of what is behind it too, which must not be learnt as the event's class.

    So where the model finds much of an example already, the blocks that it calls background are left out.
    """
    is_target = np.array([not is_background(name) for name in classes])
    found_share = pd.Series(is_target[answers]).groupby(clips).transform("mean").to_numpy()
    return is_target[codes] & ~is_target[answers] & (found_share >= _FOUND_SHARE)


def _class_codes(known: list[str], labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The known classes and then the new, and each label's place among them. Capitals make no new class."""
    places, distinct = pd.factorize(labels, sort=True)
    classes, codes = list(known), []
    for label in distinct.tolist():
        alike = [name for name in classes if name.casefold() == label.casefold()]
        classes += [] if alike else [label]
        codes.append(classes.index(label if label in classes else alike[0]))
    return classes, np.array(codes)[places]

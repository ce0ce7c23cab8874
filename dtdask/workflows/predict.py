"""A label and a confidence for each clip, or for each window of a long one."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, versions
from dtdask.engine.failures import Errors, Failures
from dtdask.engine.sampling import Sampling, View
from dtdask.engine.table import harvests
from dtdask.kernels.pixels import STILL
from dtdask.learning.pretrial import decide
from dtdask.methods.inputs import CorpusInput, StoreInput, open_input
from dtdask.methods.model import Model, RateCheck, load_model
from dtdask.methods.rows import named, where_and_when
from dtdask.storage.store import Store

_SPANNED = {"start": "min", "stop": "max", "start_time": "min", "stop_time": "max", "top": "min", "left": "min"}
_SPANNED |= {"bottom": "max", "right": "max", "samples": "sum"}


def predict(
    model: urls.Location | Model,
    corpus: Any,
    *,
    window: int | None = None,
    step: int | None = None,
    frames: Any = None,
    resize: Any = None,
    fps: float | None = None,
    gray: bool = False,
    network: str | None = None,
    errors: Errors = "raise",
    storage_options: files.Options = None,
) -> pd.DataFrame:
    """A row for each clip of a corpus or store or, with `window`, for every `step` frames of each.

    Clips are sampled as in training, unless an option says otherwise. A model of blocks or windows gives the
    mean of their probabilities, over the moving ones if there are any. `attrs` holds `skipped` and `notes`.
    """
    model = load_model(model, storage_options)
    source = open_input(corpus, storage_options)
    sampling = sampling_for(model, window=window, step=step, frames=frames, resize=resize, fps=fps, gray=gray)
    failures = Failures()
    if isinstance(source, StoreInput):
        given = {"window": window, "step": step, "frames": frames, "resize": resize, "fps": fps, "gray": gray}
        lots = _from_store(model, source, sampling, [name for name, value in given.items() if value], errors)
    else:
        lots = _from_video(source, View(model.scorer(network), sampling), errors, failures)
    keys, rates, sums = ["clip", "offset"] if window else ["clip"], RateCheck(model), []
    for samples, chances in lots:
        rates.add(samples)
        sums.append(_summed(samples, chances, keys))
    totals = pd.concat(sums)
    if totals.empty:
        failures.explain_empty(source.clips, source.name)

    notes = Notes()
    rates.report(source.clips["path"], notes)
    model.note_calibration(notes)
    result = _table(model, source.clips, _merged(totals).sort_index())
    settings = {"method": model.method, "sampling": dataclasses.asdict(sampling), "seed": model.training["seed"]}
    result.attrs = {
        "skipped": source.skipped(failures),
        "notes": list(notes),
        "settings": settings | {"versions": versions()},
    }
    return result


def sampling_for(model: Model, **given: Any) -> Sampling:
    """The model's sampling, less its range of frames if it is a model of windows, with the given changes."""
    changes = {name: value for name, value in given.items() if value is not None and value is not False}
    if "step" in changes and "window" not in changes:
        raise InputError("step is the distance between windows, so it needs a window")
    defaults: dict[str, Any] = {"step": None, "frames": None} if model.sampling.window or "window" in changes else {}
    return dataclasses.replace(model.sampling, **defaults | changes)


def _from_video(
    source: CorpusInput, view: View, errors: Errors, failures: Failures
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _, harvest in harvests(source.corpus, [view], errors):
        failures.add(harvest.failures)
        yield harvest.samples[0], harvest.features[0]


def _from_store(
    model: Model, source: StoreInput, sampling: Sampling, given: list[str], errors: Errors
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    # Which frames were described is the store's choice, unless the caller names some.
    free = {name: getattr(source.stored.sampling, name) for name in ("frames", "window", "step") if name not in given}
    source.check(View(model.descriptor, dataclasses.replace(sampling, **free)))
    source.raise_if_asked(errors)
    chunks, sent, samples = source.chunks(), tasks.shared(model), source.samples
    results = tasks.run_in_order(chunks, lambda rows: tasks.call(_classify_chunk, sent, source.store, rows))
    for rows, chances in progress.counted("Classifying", results, len(chunks)):
        yield samples[rows], chances


def _classify_chunk(model: Model, store: Store, rows: slice) -> np.ndarray:
    return model.probabilities(store.read("features", rows))


def _summed(samples: np.ndarray, chances: np.ndarray, keys: list[str]) -> pd.DataFrame:
    """Probabilities added up by the keys, with the span of the samples. Still samples only break a silence."""
    weighted = np.nan_to_num(chances.astype(float)) * np.where(samples["motion"] < STILL, 1e-12, 1)[:, None]
    span: dict[str, Any] = where_and_when(samples)
    span |= {"bottom": span["top"] + span.pop("height"), "right": span["left"] + span.pop("width"), "samples": 1}
    rows = pd.DataFrame(dict(enumerate(weighted.T)) | span | {key: samples[key] for key in keys})
    return _merged(rows.set_index(keys))


def _merged(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each value of the index."""
    if rows.index.is_unique:
        return rows
    return rows.groupby(level=rows.index.names).agg(dict.fromkeys(rows, "sum") | _SPANNED)


def _table(model: Model, clips: pd.DataFrame, totals: pd.DataFrame) -> pd.DataFrame:
    sums = totals[list(range(len(model.classes)))].to_numpy()
    chances = sums / np.where(sums.any(axis=1), sums.sum(axis=1), np.nan)[:, None]
    clips = clips.take(totals.index.get_level_values("clip"))
    columns = {name: totals[name].to_numpy() for name in _SPANNED}
    columns |= {"height": columns.pop("bottom") - columns["top"], "width": columns.pop("right") - columns["left"]}
    return pd.DataFrame({
        "path": clips["path"].array,
        "label": named(decide(chances), np.array(model.classes)).astype(str),
        "confidence": np.nan_to_num(chances.max(axis=1)),
        "calibrated": model.calibrated & (columns.pop("samples") == 1),
        **columns,
        **({"true_label": clips["label"].array} if (clips["label"] != "").any() else {}),
    })  # fmt: skip

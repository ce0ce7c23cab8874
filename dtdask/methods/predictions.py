"""From the scores of samples to a row for each clip or window. Scores are added up where they are made or stored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core.provenance import Notes
from dtdask.engine.jobs import Sink
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.work import Result
from dtdask.kernels.grid import window_keys
from dtdask.kernels.pixels import is_still
from dtdask.learning.classifier import named
from dtdask.learning.pretrial import decide
from dtdask.methods.dated_predictions import with_clocks
from dtdask.methods.detection import is_background
from dtdask.methods.frame_rates import note_odd_rates, odd_rates
from dtdask.methods.model import Model
from dtdask.storage.parts import Parts
from dtdask.storage.samples import SAMPLE, frame_rates, where_and_when
from dtdask.storage.spans import Span, read_spans

_MERGED_BY = {"start": "min", "stop": "max", "start_time": "min", "stop_time": "max", "top": "min", "left": "min"}
_MERGED_BY |= {"bottom": "max", "right": "max", "samples": "sum", "is_odd": "sum", "odd_rate": "last"}
_STILL_WEIGHT = 1e-12  # still samples count only when nothing else in the row moves


@dataclass
class Totals(Sink):
    """Adds scores up by clip, or by window. The totals of any parts of a corpus merge."""

    by_window: bool
    training: Mapping[str, Any]
    classes: Sequence[str]
    knows_novelty: bool

    def take(self, results: list[Result], pipelines: Sequence[Pipeline]) -> pd.DataFrame:
        return self.of_samples(*super().take(results, pipelines)[0])

    def of_parts(self, parts: Parts, clips: dict[Span, int]) -> pd.DataFrame:
        grids = [(grid.samples(clips[span]), grid.rows) for span, grid in read_spans(parts, clips)]
        if not grids:
            return pd.DataFrame()
        samples, chances = zip(*grids, strict=True)
        return self.of_samples(np.concatenate(samples, dtype=SAMPLE), np.concatenate(chances))

    def of_features(self, model: Model, samples: np.ndarray, read: Callable[[], np.ndarray]) -> pd.DataFrame:
        firsts: Any = np.flatnonzero(np.diff(window_keys(samples))) + 1 if model.sampling.block else []
        return self.of_samples(samples, np.concatenate([model.probabilities(own) for own in np.split(read(), firsts)]))

    def of_samples(self, samples: np.ndarray, chances: np.ndarray) -> pd.DataFrame:
        weights = np.where(is_still(samples["motion"]), 0 if self.ignores_still else _STILL_WEIGHT, 1)
        sums: dict[Any, Any] = dict(enumerate(np.nan_to_num(chances.astype(float)).T * weights))
        sums |= {"weight": weights, **self.columns_of(samples, chances)}
        place, is_odd = where_and_when(samples), odd_rates(samples, self.training["frame_rates"])
        far = {"bottom": place["top"] + place.pop("height"), "right": place["left"] + place.pop("width")}
        rates = {"is_odd": is_odd.astype(int), "odd_rate": np.where(is_odd, frame_rates(samples), np.nan)}
        keys = {name: samples[name] for name in (("clip", "offset") if self.by_window else ("clip",))}
        return _merged(pd.DataFrame({**sums, **place, **far, **rates, **keys, "samples": 1}).set_index(list(keys)))

    @property
    def ignores_still(self) -> bool:
        """Whether all of the model's classes move, but for the background."""
        return self.training.get("still_confidence") is not None

    def columns_of(self, samples: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        """Anything else that is to be added up."""
        return {}

    def answers(self, totals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, or -1 for `unknown`, and its confidence."""
        sums, weights = totals[list(range(len(self.classes)))].to_numpy(), totals["weight"].to_numpy()
        is_answered = sums.sum(axis=1) > (weights / 2 if self.knows_novelty else 0)
        chances = sums / np.where(is_answered, sums.sum(axis=1), np.nan)[:, None]
        codes, confidence = decide(chances), np.nan_to_num(chances.max(axis=1))
        background = [code for code, name in enumerate(self.classes) if is_background(name)]
        if background and (sure := self.training.get("still_confidence")):
            codes[weights == 0], confidence[weights == 0] = background[0], sure
        return codes, confidence


def _merged(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each value of the index."""
    if rows.index.is_unique:
        return rows
    return rows.groupby(level=rows.index.names).agg(dict.fromkeys(rows, "sum") | _MERGED_BY)


def predictions(
    model: Model, adder: Totals, clips: pd.DataFrame, parts: Iterable[pd.DataFrame], notes: Notes
) -> pd.DataFrame:
    totals = _merged(pd.concat(part for part in parts if len(part))).sort_index()
    by_clip = totals.groupby(level="clip").agg({"is_odd": "sum", "samples": "sum", "odd_rate": "median"})
    odd = by_clip["odd_rate"][2 * by_clip["is_odd"] > by_clip["samples"]]
    note_odd_rates(zip(clips["path"].take(odd.index), odd, strict=True), model.training["frame_rates"], notes)
    model.note_calibration(notes)

    codes, confidence = adder.answers(totals)
    clips = clips.take(totals.index.get_level_values("clip"))
    table = pd.DataFrame({
        "path": clips["path"].array,
        "label": named(codes, np.array(model.classes)),
        "confidence": confidence,
        "calibrated": model.calibrated & (totals["samples"].to_numpy() == 1),
        **{name: totals[name].to_numpy() for name in ("start", "stop", "start_time", "stop_time", "top", "left")},
        "height": (totals["bottom"] - totals["top"]).to_numpy(),
        "width": (totals["right"] - totals["left"]).to_numpy(),
        **({"true_label": clips["label"].array} if (clips["label"] != "").any() else {}),
    })  # fmt: skip
    return with_clocks(table, clips) if "began" in clips else table

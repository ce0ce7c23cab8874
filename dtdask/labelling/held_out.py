"""Choosing each class's threshold from the events that models raise on cameras that they never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.engine.jobs import Sink
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.engine.work import Result
from dtdask.labelling.clip_labels import as_rows_and_columns, label_windows
from dtdask.labelling.events import Box, EventFinder
from dtdask.labelling.rules import THRESHOLDS, Judge
from dtdask.learning.calibration import fit_calibration
from dtdask.learning.rows import balanced_sample
from dtdask.methods.detection import Detection, is_background

_MOST_FILES, _MOST_FRAMES = 400, 1800  # so many files are labelled, and so many frames of each
_FALSE_COST = 4  # a false event in 1% of the quiet files is as bad as missing 4% of the true ones
_INSIDE = 0.8  # the share of its box that an event must have in a quiet rectangle, to be false
_EVENT_COLUMNS = ["file", "threshold", "label", "start", "stop", *Box._fields, "strength"]


def marked_places(corpus: Corpus, samples: np.ndarray) -> pd.DataFrame:
    """The file, label, frames and pixels of each clip that has samples, by its number.

    A long file is cut off some way past its first mark, and so are its marks.
    """
    drawn = pd.DataFrame({name: samples[name] for name in ("clip", "start", "stop")})
    drawn = drawn.groupby("clip").agg({"start": "min", "stop": "max"})
    clips = corpus.clips.assign(file=source_numbers(corpus.clips)).iloc[drawn.index].set_axis(drawn.index)
    start = clips["start"].where(clips["start_time"].isna(), drawn["start"])
    stop = clips["stop"].where(clips["stop"] >= 0, np.inf).where(clips["stop_time"].isna(), drawn["stop"])
    limit = start.groupby(clips["file"]).transform("min") + _MOST_FRAMES
    far = {
        edge: (clips[near] + clips[size]).where(clips[size] > 0, np.inf)
        for edge, near, size in (("bottom", "top", "height"), ("right", "left", "width"))
    }
    places = clips[["file", "label", "top", "left"]].assign(start=start, stop=np.minimum(stop, limit), **far)
    return places[start < limit]


@dataclass
class _EventsAtEachThreshold(Sink):
    judge: Judge
    takes_shares = False

    def take(self, results: list[Result], pipelines: Sequence[Pipeline]) -> tuple[list[Any], list[Any]]:
        """The events of each clip; and its frames and seconds."""
        events, lengths = [], []
        for clip in sorted({result.clip for result in results if result.grid and not result.failure}):
            grids = [result.grid for result in results if result.clip == clip and result.grid]
            blocks = as_rows_and_columns(grids[0].blocks)
            windows = list(label_windows(grids, np.zeros(blocks.shape, bool), self.judge))
            for threshold in THRESHOLDS:
                finder = EventFinder(blocks, self.judge.thresholds_by_code(threshold), self.judge.rules)
                for event in [*(event for window in windows for event in finder.add(window)), *finder.finish()]:
                    label = self.judge.classes[event.code]
                    events.append((clip, threshold, label, event.start, event.stop, *event.box, event.strength))
            first, last = windows[0], windows[-1]
            lengths.append(
                (clip, first.start, last.stop, (last.stop_time - first.start_time) / (last.stop - first.start))
            )
        return events, lengths


def label_held_out(
    corpus: Corpus, places: pd.DataFrame, folds: Sequence[tuple[Pipeline, np.ndarray]], judge: Judge
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each fold is a pipeline with a model, and the clips that it never saw. Their files are labelled, whole frames.

    Gives the events at each threshold, and the places that were looked at, with the `first` and `last` of their frames
    that were seen, and the `interval` between frames in seconds.
    """
    by_file = (
        places.reset_index().groupby("file").agg({"clip": "first", "start": "min", "stop": "max", "label": "last"})
    )
    by_file = by_file.iloc[balanced_sample(pd.factorize(by_file["label"])[0], _MOST_FILES, 0)]
    events, lengths = [], []
    for pipeline, unseen in folds:
        files = by_file[by_file.index.isin(places["file"][places.index.isin(unseen)])]
        by_file = by_file.drop(files.index)
        if len(files):
            for found, looked_at in _label_files(corpus, files, pipeline, judge):
                events += [(files.index[clip], *rest) for clip, *rest in found]
                lengths += [(files.index[clip], *rest) for clip, *rest in looked_at]
    spans = pd.DataFrame(lengths, columns=["file", "first", "last", "interval"])
    seen = places.merge(spans.groupby("file").agg({"first": "min", "last": "max", "interval": "mean"}), on="file")
    seen = seen.assign(first=np.maximum(seen["start"], seen["first"]), last=np.minimum(seen["stop"], seen["last"]))
    return pd.DataFrame(events, columns=_EVENT_COLUMNS), seen[seen["last"] > seen["first"]]


def seconds_covered(places: pd.DataFrame) -> float:
    """A frame counts once, however many of the places lie on it."""
    places = places.sort_values("first")
    reached = places.groupby("file")["last"].cummax().groupby(places["file"]).shift(fill_value=0)
    return float(((places["last"] - np.maximum(places["first"], reached)).clip(lower=0) * places["interval"]).sum())


def _label_files(corpus: Corpus, files: pd.DataFrame, pipeline: Pipeline, judge: Judge) -> Iterator[Any]:
    whole = corpus[files["clip"].to_numpy()]
    # A file may end before the cut, which is an error in a clip's own `stop`, but not in the sampling's.
    is_cut = (files["stop"] - files["start"] >= _MOST_FRAMES).to_numpy()
    bounds = {"start": files["start"].to_numpy(int), "stop": np.where(is_cut, -1, files["stop"].to_numpy(int))}
    clips = whole.clips.assign(**bounds, start_time=np.nan, stop_time=np.nan, top=0, left=0, height=0, width=0)
    sampling = replace(pipeline.sampling, frames=(0, _MOST_FRAMES))
    run = Run(replace(whole, clips=clips), [replace(pipeline, sampling=sampling)], "record")
    return run.receipts(_EventsAtEachThreshold(judge))


def choose_thresholds(judge: Judge, events: pd.DataFrame, places: pd.DataFrame) -> tuple[Detection, dict[str, Any]]:
    """The judge's detection, with thresholds and a calibration of events; and what to expect of each class.

    Quiet footage is that of the background classes or, if there are none, that of every other class.
    """
    pairs = events.reset_index(names="event").merge(
        places.reset_index(names="place"), on="file", suffixes=("", "_place")
    )
    shared = {
        near: _overlap(pairs, near, far) for near, far in (("start", "stop"), ("top", "bottom"), ("left", "right"))
    }
    is_met, is_inside = np.min(list(shared.values()), axis=0) > 0, shared["top"] * shared["left"] >= _INSIDE
    has_background = places["label"].map(is_background).any()
    thresholds, expected, examples = {}, {}, []
    for name in judge.thresholds:
        marked = places[places["label"] == name]
        quiet = places[places["label"].map(is_background) if has_background else places["label"] != name]
        if len(marked) and len(quiet):
            own = pairs[is_met & (pairs["label"] == name)]
            true = own[own["place"].isin(marked.index)]
            false = own[own["place"].isin(quiet.index) & is_inside[own.index] & ~own["event"].isin(true["event"])]
            recall, alarmed = _shares_of_files(true, marked), _shares_of_files(false, quiet)
            # Among few quiet files, one odd one must not outweigh several true events.
            cost = min(_FALSE_COST, quiet["file"].nunique() / marked["file"].nunique())
            thresholds[name] = chosen = _best_threshold(recall, cost * alarmed, judge.detection.threshold(name))
            false_events = false["event"][false["threshold"] == chosen].nunique()
            seconds = seconds_covered(quiet)
            expected[name] = {
                "threshold": chosen, "recall": float(recall[chosen]), "files": marked["file"].nunique(),
                "false_per_hour": 3600 * false_events / seconds, "quiet_minutes": seconds / 60,
            }  # fmt: skip
            examples += [true.assign(is_true=True), false.assign(is_true=False)]
    return _with_calibrated_events(replace(judge.detection, thresholds=thresholds), examples), expected


def _overlap(pairs: pd.DataFrame, near: str, far: str) -> pd.Series:
    """The share of each event, along one axis, that lies in its place."""
    shared = np.minimum(pairs[far], pairs[f"{far}_place"]) - np.maximum(pairs[near], pairs[f"{near}_place"])
    return (shared.clip(lower=0) / (pairs[far] - pairs[near])).astype(float)


def _shares_of_files(pairs: pd.DataFrame, places: pd.DataFrame) -> pd.Series:
    """For each threshold, the share of these places' files that have an event."""
    return pairs.groupby("threshold")["file"].nunique().reindex(THRESHOLDS, fill_value=0) / places["file"].nunique()


def _best_threshold(recall: pd.Series, loss: pd.Series, usual: float) -> float:
    """Of those that find anything and do equally well, the middle one has the most room on both sides."""
    worth = (recall - loss)[recall > 0].round(6)
    if worth.empty:
        return min(THRESHOLDS, key=lambda threshold: abs(threshold - usual))
    best = worth.index[worth == worth.max()]
    return float(best[(len(best) - 1) // 2])


def _with_calibrated_events(detection: Detection, examples: list[pd.DataFrame]) -> Detection:
    """Few events pass their threshold and are false, so weaker ones help to fit the line."""
    if not examples or (events := pd.concat(examples).drop_duplicates("event")).empty:
        return detection
    chosen = events["label"].map(detection.thresholds)
    events = events[
        (events["threshold"] == chosen) | ((events["threshold"] == THRESHOLDS[0]) & (events["strength"] < chosen))
    ]
    margins = np.array([detection.margin(*event) for event in zip(events["label"], events["strength"], strict=True)])
    return replace(detection, events=fit_calibration(margins, events["is_true"].to_numpy(bool), np.ones(len(events))))

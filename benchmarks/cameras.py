"""The marked rectangles of smoke, fire and water: blocks, and events on cameras that a model never saw."""

import numpy as np
import pandas as pd

import dtdask as dt
from benchmarks.measure import DATA, fresh, row
from dtdask.core.cluster import local_cluster

REGIONS = DATA / "scenes/regions.csv"
SAMPLING = {"block": 16, "window": 22}
METHODS = ("fused", "fused-deep")
ALARMS = ["fire", "smoke"]
UNMARKED_FIRE = ["field.avi", "forestfire-7.avi"]  # from a set of fire videos, though no rectangle of theirs is fire


def blocks():
    with local_cluster():
        for result in dt.evaluate(REGIONS, METHODS, **SAMPLING).results:
            rates = ", ".join(f"{name} {100 * rate:.0f}" for name, rate in result.class_rates.items())
            scores = (result.same_cameras["balanced_accuracy"], result.balanced_accuracy, result.calibration_error)
            row(result.method, *(f"{100 * score:.1f}" for score in scores), rates)


def events():
    """Each video is labelled, whole, by a model trained on the other folds' cameras."""
    corpus = dt.open_corpus(REGIONS)
    marks = corpus.clips
    with local_cluster():
        for method in METHODS:
            found, seconds, store = [], {}, fresh("store")
            for fold in marks["fold"].unique():
                marks["split"] = np.where(marks["fold"] == fold, "test", "train")
                model = dt.train(dt.extract(corpus, store, method, **SAMPLING).store)
                labelling = dt.label(
                    model, marks["url"][marks["fold"] == fold].unique().tolist(), fresh("labels"), overlay=False
                )
                found.append(labelling.events)
                seconds |= {clip.path: clip.stop_time for clip in labelling.clips}
            _report(method, pd.concat(found), marks, seconds)


def _report(method, events, marks, seconds):
    """A video's fire or smoke is found if an event of that class meets one of its rectangles."""
    alarms = marks[marks["label"].isin(ALARMS)]
    pairs = alarms.merge(events, left_on=["url", "label"], right_on=["path", "label"], suffixes=("", "_event"))
    for start, size in (("top", "height"), ("left", "width")):
        pairs = pairs.query(f"{start} < {start}_event + {size}_event and {start}_event < {start} + {size}")
    counts = [
        f"{pairs['url'][pairs['label'] == name].nunique()} of {alarms['url'][alarms['label'] == name].nunique()}"
        for name in ALARMS
    ]
    quiet = set(marks["url"][~marks["path"].isin(UNMARKED_FIRE)]) - set(alarms["url"])
    false, hours = events["label"].isin(ALARMS) & events["path"].isin(quiet), sum(seconds[url] for url in quiet) / 3600
    row(
        method,
        *counts,
        f"{false.sum()} in {60 * hours:.1f} min of {len(quiet)} videos: {false.sum() / hours:.0f} an hour",
    )


PARTS = [blocks, events]

"""`events`: other rules for the stored scores of a label folder, and how well they do."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from dtdask.core import files, urls
from dtdask.core.provenance import Notes
from dtdask.labelling.masks import Masks
from dtdask.labelling.rejudging import StoredLabels
from dtdask.labelling.rules import THRESHOLDS
from dtdask.labelling.truth import Truth
from dtdask.storage.results import replaceable_table, write_whole_table


def events(
    folder: urls.Location,
    *,
    truth: urls.Location | None = None,
    out: urls.Location | None = None,
    classes: str | Sequence[str] | None = None,
    smooth: bool | None = None,
    still: float | None = None,
    mask: Any = None,
    min_area: int | None = None,
    min_duration: float | None = None,
    min_confidence: float | None = None,
    since: Any = None,
    until: Any = None,
    storage_options: files.Options = None,
) -> pd.DataFrame:
    """The events of a folder that `label` wrote, with the columns of its events.csv. No video is read.

    The rules are those of `label`, and each that is not given stays as it was. A `mask` adds to the earlier one. The
    folder is not changed; `out` is a CSV or Parquet file to write.

    `truth` is a CSV file of the true events, by file or by camera and clock time. `attrs["scores"]` then has each
    class's recall, false events an hour and delay, and `attrs["curve"]` has the same for each of many thresholds.
    """
    url = None if out is None else replaceable_table(out, "events", truth, storage_options)
    stored, notes = StoredLabels(urls.absolute(folder), storage_options, since, until), Notes()
    rules = {"classes": classes, "smooth": smooth, "still": still, "min_area": min_area}
    rules |= {"min_duration": min_duration, "min_confidence": min_confidence}
    judges = stored.with_rules({name: rule for name, rule in rules.items() if rule is not None}, notes)
    masks = Masks(mask, storage_options)
    masks.check_cameras({clip.camera for clip in stored.clips})
    known = None if truth is None else Truth(urls.absolute(truth), stored.clips, storage_options, notes)
    found = stored.events(judges, masks, [None, *(THRESHOLDS if known else ())], notes)
    table, attrs = stored.table(found.pop(None), judges), dict[str, Any](notes=list(notes))
    if known:
        thresholds = {name: own for judge in judges.values() for name, own in judge.thresholds.items()}
        scores = known.score(table, list(thresholds))
        attrs["scores"] = [score | {"threshold": thresholds[score["label"]]} for score in scores]
        curves = ((each, known.score(stored.table(clips, judges), list(thresholds))) for each, clips in found.items())
        curve = [score | {"threshold": threshold} for threshold, scores in curves for score in scores]
        attrs["curve"] = [{name: value for name, value in point.items() if name != "false_ids"} for point in curve]
    if url is not None:
        write_whole_table(url, [table], storage_options)
    table.attrs = attrs
    return table

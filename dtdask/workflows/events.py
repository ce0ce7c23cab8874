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
    """Find events again in the scores that `label` stored, by other rules.

    No video is read, and the folder is not changed. Each rule that is not given stays as it was for `label`.

    Parameters
    ----------
    folder : str or path
        A folder that `label` wrote, on disk or at any fsspec URL.
    truth : str or path, optional
        A CSV file of the true events, by which to score those that are found. It has the columns `camera`, `class`,
        `begin` and `end`, with clock times, or it is a manifest.
    out : str or path, optional
        A CSV or Parquet file to which the events are written.
    classes : str or sequence of str, optional
        The classes that raise events.
    smooth : bool, optional
        Whether neighbouring blocks and windows sway each other.
    still : float, optional
        A block that moves by fewer gray levels than this is `static`.
    mask : tuple, str, list or dict, optional
        What to leave out, beside the earlier mask: a rectangle (top, left, height, width) in pixels, or the black parts
        of an image. A list gives several, and a dictionary gives each camera its own.
    min_area : int, optional
        The number of touching blocks that an event needs.
    min_duration : float, optional
        The number of seconds that an event must last. Without clock times, all of a shorter clip is enough.
    min_confidence : float, optional
        The confidence, from 0 to 1, that each block of an event needs.
    since, until : str or datetime, optional
        Only the files that begin at `since` or later, and before `until`, are used. Each is a date, a time, "today" or
        "yesterday".
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    pandas.DataFrame
        A row for each event, with the columns of events.csv. With `truth`, `attrs["scores"]` has each class's recall,
        false events an hour and delay, and `attrs["curve"]` has the same for each of many thresholds.

    Examples
    --------
    >>> model = dt.train("clips/[fs]*/*", "lbp-top", block=16, window=12)
    >>> _ = dt.label(model, "camera.mp4", "labels", overlay=False)
    >>> dt.events("labels")[["label", "height", "width"]]
        label  height  width
    0  stream      64     96
    >>> dt.events("labels", mask=(0, 0, 32, 96))[["label", "top", "height"]]
        label  top  height
    0  stream   32      32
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

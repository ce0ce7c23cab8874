"""Scoring events against a list of the true ones. Both are placed on streams: a camera's, or a lone file's."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, listed
from dtdask.corpus import manifest
from dtdask.corpus.corpus import complete
from dtdask.corpus.wall_clock import instant_of, parse_moment
from dtdask.labelling.records import LabelledClip

_COLUMNS = ["stream", "label", "begin", "end", "top", "left", "bottom", "right", "required", "item"]
_NAMES = {"label": ("label", "class"), "begin": ("begin", "start", "from"), "end": ("end", "stop", "to")}
_YES, _NO = ("yes", "y", "true", "1", ""), ("no", "n", "false", "0")
_KIN = {"fire": "smoke", "smoke": "fire"}  # a list often names only the plainer of the two


class Truth:
    """`rows` are the true events, and `covered` the footage of which the list speaks."""

    def __init__(self, url: str, clips: Sequence[LabelledClip], options: files.Options, notes: Notes) -> None:
        name, cells = urls.redact(url), manifest.read_cells(url, options, keys=("path", "camera"))
        cells = cells.rename(columns=lambda column: column.lower() if column.lower() == "required" else column)
        rows, clips = (_of_files if "path" in cells else _of_cameras)(cells, clips, name, notes)
        self.covered = pd.DataFrame([_span(clip) for clip in clips], columns=["stream", "begin", "end"])
        rows = pd.DataFrame(rows, columns=_COLUMNS).astype({"begin": float, "end": float, "required": bool})
        rows = rows[rows["label"] != ""].assign(label=lambda kept: kept["label"].astype(str).str.casefold())
        is_covered = rows.index.isin(_pairs(rows, self.covered)["first"])
        if not is_covered.all():
            notes.add(f"{name}: {(~is_covered).sum():,} rows are of times that were not labelled, and are left out.")
        self.rows = rows[is_covered]

    def score(self, events: pd.DataFrame, classes: Sequence[str]) -> list[dict[str, Any]]:
        """For each class: the true events that are found, the false ones, and the seconds until the former are."""
        placed = _placed(events)
        placed = placed[placed.index.isin(_pairs(placed, self.covered)["first"])]
        return [self._score_class(name, placed[placed["label"] == name]) for name in classes]

    def _score_class(self, name: str, events: pd.DataFrame) -> dict[str, Any]:
        required = self.rows[(self.rows["label"] == name.casefold()) & self.rows["required"]]
        met = _pairs(required, events).query("top < bottom_other and top_other < bottom")
        met = met.query("left < right_other and left_other < right")
        delays = (met["begin_other"] - met["begin"]).clip(lower=0).groupby(met["item"]).min()
        excusing = self.rows[self.rows["label"].isin([name.casefold(), _KIN.get(name.casefold(), "")])]
        false = events[~events.index.isin(_pairs(events, excusing)["first"])]
        quiet = _seconds(pd.concat([self.covered, excusing])) - _seconds(excusing)
        true, eventful = required["item"].nunique(), _pairs(self.covered, excusing)["first"].nunique()
        return {
            "label": name, "true": true, "found": len(delays), "recall": len(delays) / true if true else None,
            "false": len(false), "quiet_hours": quiet / 3600,
            "false_per_hour": 3600 * len(false) / quiet if quiet else None,
            "quiet_clips": len(self.covered) - eventful, "false_ids": false["id"].tolist(),
            "delay": float(delays.median()) if len(delays) else None,
        }  # fmt: skip


def _span(clip: LabelledClip) -> tuple[str, float, float]:
    began = clip.began or 0
    return clip.path if clip.began is None else clip.camera, began + clip.start_time, began + clip.stop_time


def _placed(events: pd.DataFrame) -> pd.DataFrame:
    placed = events.assign(bottom=events["top"] + events["height"], right=events["left"] + events["width"])
    if not (events["begin"] != "").any():
        return placed.assign(stream=events["path"], begin=events["start_time"], end=events["stop_time"])
    clocks = {name: [parse_moment(cell).timestamp() for cell in events[name]] for name in ("begin", "end")}
    return placed.assign(stream=events["camera"], **clocks)


def _pairs(first: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """The rows of the two that are on one stream at one time. `first` has the index of the former."""
    firsts: list[int] = []
    others: list[int] = []
    by_stream = other.reset_index(drop=True).groupby("stream").indices
    begins, ends = other["begin"].to_numpy(float), other["end"].to_numpy(float)
    for number, (stream, begin, end) in enumerate(first[["stream", "begin", "end"]].itertuples(index=False)):
        own = by_stream.get(stream, np.empty(0, int))
        others += own[(begins[own] <= end) & (begin < ends[own])].tolist()
        firsts += [number] * (len(others) - len(firsts))
    partners = other.iloc[others].reset_index(drop=True).add_suffix("_other")
    return pd.concat([first.iloc[firsts].reset_index(names="first"), partners], axis=1)


def _seconds(spans: pd.DataFrame) -> float:
    """The time that they cover, counting overlaps once."""
    spans = spans.sort_values(["stream", "begin"], ignore_index=True)
    reached = spans.groupby("stream")["end"].cummax().groupby(spans["stream"]).shift(fill_value=-np.inf)
    return float((spans["end"] - np.maximum(spans["begin"], reached)).clip(lower=0).sum())


def _required(cells: pd.DataFrame, name: str) -> list[bool]:
    words = cells["required"].str.lower() if "required" in cells else pd.Series("", cells.index)
    if len(odd := words[~words.isin(_YES + _NO)]):
        raise InputError(f"{name}, row {odd.index[0]}: required is {odd.iat[0]!r}; it must be yes or no")
    return words.isin(_YES).tolist()


def _of_files(
    cells: pd.DataFrame, clips: Sequence[LabelledClip], name: str, notes: Notes
) -> tuple[list[Any], list[LabelledClip]]:
    """A manifest, in which a row with no label is a file with no events."""
    marks = complete(manifest.parse_cells(cells, name)).assign(required=_required(cells, name))
    by_name: dict[str, list[LabelledClip]] = defaultdict(list)
    for clip in clips:
        by_name[posixpath.basename(clip.path)].append(clip)
    own = {path: _clip_at(path, by_name[posixpath.basename(path)], name) for path in marks["path"].unique()}
    found = {path: clip for path, clip in own.items() if clip}
    if not found:
        raise InputError(f"{name}: none of its files is in the folder, such as {next(iter(own), 'any')}")
    if absent := [path for path in own if path not in found]:
        notes.add(f"{name}: these files were not labelled, and are left out: {listed(absent, 3)}.")
    rows = []
    for mark in marks[marks["path"].isin(list(found))].itertuples():
        clip = found[mark.path]
        (stream, begin, end), interval = _span(clip), (clip.stop_time - clip.start_time) / (clip.stop - clip.start)
        zero = begin - clip.start_time
        start = zero + mark.start_time if mark.start_time >= 0 else begin + (mark.start - clip.start) * interval
        stop = zero + mark.stop_time if mark.stop_time >= 0 else begin + (mark.stop - clip.start) * interval
        far = mark.top + (mark.height or np.inf), mark.left + (mark.width or np.inf)
        stop = end if mark.stop < 0 and not mark.stop_time >= 0 else min(stop, end)
        rows.append((stream, mark.label, start, stop, mark.top, mark.left, *far, mark.required, mark.row))
    return rows, list({clip.name: clip for clip in found.values()}.values())


def _clip_at(path: str, candidates: list[LabelledClip], name: str) -> LabelledClip | None:
    """The two may start from different folders, so the clip whose path ends most like this one is meant."""

    def shared(clip: LabelledClip) -> int:
        return len(posixpath.commonprefix([path.split("/")[::-1], clip.path.split("/")[::-1]]))

    most = max(map(shared, candidates), default=0)
    best = [clip for clip in candidates if shared(clip) == most]
    if len({clip.path for clip in best}) > 1:
        raise InputError(f"{name}: {path} could be {best[0].path} or {best[1].path}; give more of its folders")
    return best[0] if best else None


def _of_cameras(
    cells: pd.DataFrame, clips: Sequence[LabelledClip], name: str, notes: Notes
) -> tuple[list[Any], list[LabelledClip]]:
    """A list of camera, class and clock times. It speaks of all the footage, since a quiet camera has no row."""
    zones = {clip.camera: clip.zone for clip in clips if clip.began is not None}
    if not zones:
        raise InputError(f"{name}: it gives clock times, and the clips have none; label them with --names")
    typed = {column.lower(): column for column in cells}
    columns = {key: next((typed[word] for word in words if word in typed), "") for key, words in _NAMES.items()}
    if absent := [key for key, column in columns.items() if not column]:
        raise InputError(f"{name}: it needs a column named {' or '.join(_NAMES[absent[0]][:2])}")
    if unknown := sorted(set(cells["camera"]) - zones.keys()):
        notes.add(f"{name}: these cameras were not labelled, and are left out: {listed(unknown)}.")
    rows = []
    for (row, mark), required in zip(cells.iterrows(), _required(cells, name), strict=True):
        if mark["camera"] in zones and mark[columns["label"]]:
            try:
                begin, end = (
                    instant_of(parse_moment(mark[columns[key]]), zones[mark["camera"]]) for key in ("begin", "end")
                )
            except ValueError as error:
                raise InputError(f"{name}, row {row}: a time cannot be read; {error}") from None
            if end < begin:
                raise InputError(f"{name}, row {row}: it ends before it begins")
            rows.append((mark["camera"], mark[columns["label"]], begin, end, 0, 0, np.inf, np.inf, required, row))
    return rows, list(clips)

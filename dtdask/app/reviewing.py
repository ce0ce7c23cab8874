"""What the review view asks of the server. A verdict is kept by its event's id, and as a row of the manifest."""

import shlex
import threading
from functools import lru_cache
from typing import Any

import pandas as pd

from dtdask.app.drawing import BOX, Drawing, typed, whole
from dtdask.app.footage import Footage
from dtdask.app.labelled import Labelled
from dtdask.app.regions import Regions
from dtdask.app.sheet import Sheet
from dtdask.core import files, urls
from dtdask.core.errors import ClipError, DtdaskError, InputError
from dtdask.core.provenance import Notes
from dtdask.labelling.event_clips import pictures_of
from dtdask.labelling.events import Box
from dtdask.labelling.streams import Showing
from dtdask.labelling.verdicts import FALSE, TRUE
from dtdask.methods.detection import is_background
from dtdask.report.colours import as_hex, class_colours
from dtdask.video.clip_pixels import naming
from dtdask.video.sources import reading

_LISTED, _MOST_CAMERAS, _MOST_DAYS = 100, 100, 92
_TABLE_DELAY = 0.5  # seconds after a verdict at which events.csv is written, so that quick ones share a write
_SHOWN = ["number", "label", "path", "camera", "begin", "end", "start_time", "stop_time", "confidence", "verdict"]


class Reviewing:
    def __init__(self, labelled: Labelled, footage: Footage, regions: Regions, drawing: Drawing) -> None:
        self._labelled, self._footage, self._regions, self._drawing = labelled, footage, regions, drawing
        self._events = labelled.events
        self._overruled: dict[str, tuple[int, str]] = {}  # for each change, its event and the verdict that it had
        self._table_timer: threading.Timer | None = None
        self.clip = lru_cache(32)(self._clip)

    def overview(self) -> dict[str, Any]:
        labelled, manifest = self._labelled, shlex.quote(self._regions.name)
        models = self._events["model"].value_counts()
        base = shlex.quote(models.index[0].rpartition(":")[0]) if len(models) else "builtin"
        return {
            "folder": labelled.name, "cameras": sorted(set(self._events["camera"].unique()) - {""}),
            "classes": list(zip(labelled.classes, map(as_hex, class_colours(labelled.classes)), strict=True)),
            "next": [
                f"dtdask train {manifest} --from {base} --out taught.model",
                f"dtdask label taught.model FOOTAGE --out {shlex.quote(labelled.name)}",
            ],
        }  # fmt: skip

    def events(self, offset: str = "0", when: str = "", **filters: str) -> dict[str, Any]:
        """`when` is the start of a clock time: a day, or an hour of one. The timeline shows the others beside it."""
        events = self._filtered(**filters)
        chosen = events[events["begin"].str.startswith(when)] if when else events
        listed = chosen[chosen["number"] >= whole(offset)][_SHOWN]
        return {
            "total": len(chosen), "judged": int((chosen["verdict"] != "").sum()), "more": max(0, len(listed) - _LISTED),
            "events": listed.head(_LISTED).to_dict("records"), "timeline": _timeline(events, when[:10]),
        }  # fmt: skip

    def _filtered(self, label: str = "", camera: str = "", confidence: str = "0", unjudged: str = "") -> pd.DataFrame:
        events = self._events
        is_kept = events["confidence"] >= whole(confidence) / 100
        for column, wanted in (("label", label), ("camera", camera)):
            is_kept &= (events[column] == wanted) if wanted else True
        return events[is_kept & ((events["verdict"] == "") if unjudged else True)]

    def place(self, event: int) -> dict[str, Any]:
        """The video, frames and pixels that show the event."""
        row = self._row(event)
        showing = self._labelled.showings.get(row["id"])
        video = self._labelled.video_number(showing.path if showing else row["path"], row["camera"])
        index = self._footage.index(video)
        if showing and len(index) > 1:
            (top, left, bottom, right), frames = showing.box, [showing.start, showing.stop]
            box = [top, left, bottom - top, right - left]
        else:
            box = row[list(BOX)].tolist()
            frames = index.times.searchsorted([row["start_time"] - 1e-3, row["stop_time"] - 1e-3]).tolist()
        start = min(int(frames[0]), len(index) - 1)
        region = {"start": start, "stop": min(max(int(frames[1]), start + 1), len(index))}
        return {"video": video, "region": region | dict(zip(BOX, map(int, box), strict=True))}

    def thumbnail(self, event: int) -> bytes:
        return self._stored(self._row(event)["thumbnail"]) or self._pictures(event)[".jpg"]

    def _clip(self, event: int) -> bytes:
        return self._stored(self._row(event)["clip"]) or self._pictures(event)[".mp4"]

    def _stored(self, name: str) -> bytes:
        url, options = urls.join(self._labelled.url, name), self._labelled.options
        is_ours = url.startswith(f"{self._labelled.url}/events/") and ".event." in name
        return files.read_bytes(url, options) if is_ours and files.is_file(url, options) else b""

    def _pictures(self, event: int) -> dict[str, bytes]:
        video, region = self.place(event).values()
        box = Box(region["top"], region["left"], region["top"] + region["height"], region["left"] + region["width"])
        with naming(self._footage.videos[video].name), reading(self._footage.source(video)) as reader:
            if not (pictures := pictures_of(reader, Showing("", "", region["start"], region["stop"], 0, box))):
                raise ClipError("the frames of this event cannot be read")
        return pictures

    def judge(self, event: int, change: dict[str, Any]) -> dict[str, Any]:
        """Give a `verdict`. If the footage is gone, the verdict is kept all the same, and the reason is given."""
        row, verdict, key = self._row(event), typed(change.get("verdict")), typed(change.get("key"))
        if self._regions.has_made(key):
            return {"warning": ""}
        background = next(filter(is_background, self._labelled.classes), "other")
        label, values, warning = {TRUE: row["label"], FALSE: background}.get(verdict, verdict), None, ""
        try:
            video, region = self.place(event).values()
            values = label and self._drawing.checked(video, region | {"label": label}) | {
                "group": self._drawing.camera(video)
            }
        except ClipError as error:
            warning = f"The verdict is kept, but it is no example for training: {error}"

        def edit(sheet: Sheet) -> None:
            rows = sheet.rows()
            earlier = rows["id"][rows["event"] == row["id"]].tolist()
            if earlier and label:
                sheet.change(earlier[0], {"label": label})
            elif earlier:
                sheet.remove(earlier[0])
            elif values:
                sheet.add(values | {"event": row["id"]})

        self._regions.edit(key, edit)
        self._give(key, event, verdict)
        return {"warning": warning}

    def revert(self, key: str, reverted: str) -> dict[str, Any]:
        """Undo the verdict of a change, if it gave one, and say which."""
        if reverted not in self._overruled:
            return {}
        event, verdict = self._overruled[reverted]
        if key not in self._overruled:
            self._give(key, event, verdict)
        return {"event": event, "verdict": verdict}

    def _give(self, key: str, event: int, verdict: str) -> None:
        self._labelled.verdicts.give(self._events["id"].iat[event], verdict)
        self._overruled[key] = event, self._events["verdict"].iat[event]
        self._events.loc[event, "verdict"] = verdict
        if self._table_timer:
            self._table_timer.cancel()
        self._table_timer = threading.Timer(_TABLE_DELAY, self._write_table)  # the process waits for it at exit
        self._table_timer.daemon = False
        self._table_timer.start()

    def _write_table(self) -> None:
        try:
            self._labelled.verdicts.show_in_table()
        except (DtdaskError, ValueError) as error:
            Notes().add(f"The verdicts are kept, and will show in events.csv after the next run of `label`: {error}")

    def _row(self, event: int) -> pd.Series:
        if event >= len(self._events):
            raise InputError(f"there is no event {event}")
        return self._events.iloc[event]


def _timeline(events: pd.DataFrame, day: str) -> dict[str, Any] | None:
    """The events of each camera and class in each day; or in each hour, if there is one day or one is chosen."""
    events = events[events["begin"].str.startswith(day) & (events["begin"] != "")]
    days = sorted(events["begin"].str[:10].unique()) or [day]
    if not days[0]:
        return None
    if len(days) == 1:
        columns = [f"{days[0]}T{hour:02}" for hour in range(24)]
    else:
        columns = pd.date_range(days[0], days[-1]).strftime("%Y-%m-%d").tolist()
    cameras, shown = events["camera"].value_counts().index, columns[-_MOST_DAYS:]
    events = events.assign(column=events["begin"].str[: len(columns[0])])
    events = events[events["camera"].isin(cameras[:_MOST_CAMERAS]) & events["column"].isin(shown)]
    counts = events.groupby(["camera", "column", "label"]).size().sort_values(ascending=False, kind="stable")
    return {
        "columns": shown, "cameras": sorted(cameras[:_MOST_CAMERAS]), "counts": counts.reset_index().values.tolist(),
        "left_out": {"earlier days": len(columns) - len(shown), "quieter cameras": len(cameras[_MOST_CAMERAS:])},
    }  # fmt: skip

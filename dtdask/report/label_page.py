"""`results.json` and `report.html` of a label folder. They speak of all of its clips, from whichever run."""

from typing import Any

import pandas as pd

from dtdask.core import files, urls
from dtdask.corpus.corpus import Corpus
from dtdask.corpus.folders import natural_order
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.records import LabelledClip, read_timelines
from dtdask.labelling.result import summary
from dtdask.labelling.rules import OWN_ANSWERS
from dtdask.labelling.tables import all_names
from dtdask.report.colours import OWN_COLOURS, as_hex, class_colours
from dtdask.report.playing import Player
from dtdask.report.rendering import LISTED, PICTURES, as_json, data_url, path_cutter, render
from dtdask.report.timeline import as_time, bands, marks
from dtdask.report.tracks import Track, camera_tracks, video_tracks, with_places

_CLIPS_IN_SUMMARY, _MOST_TRACKS, _MOST_MARKS, _MOST_LISTED = 500, 1000, 10_000, 1000


def write_summaries(
    folder: LabelFolder, corpus: Corpus, skipped: list[dict[str, str]], notes: list[str], settings: dict[str, Any]
) -> None:
    """`corpus` is the run's, which knows where the sources are."""
    clips = sorted(folder.clips.values(), key=lambda clip: (natural_order(clip.path), clip.name))
    events, told = folder.events(), {"skipped": skipped, "notes": notes, "settings": settings}
    left_out = {"clips_left_out": folder.clip_count - len(clips[:_CLIPS_IN_SUMMARY])}
    results = as_json(summary(clips[:_CLIPS_IN_SUMMARY], events, settings["maps"]) | left_out | told)
    shown = _shown(folder, Player(folder, corpus), clips, with_places(events, folder.is_dated))
    page = render("labelling.html", report=told | {"clips": clips, "events": events}, **shown)
    for name, content in (("results.json", results), ("report.html", page)):
        files.write_bytes(urls.join(folder.url, name), content, folder.options)


def _shown(folder: LabelFolder, player: Player, clips: list[LabelledClip], events: pd.DataFrame) -> dict[str, Any]:
    tracks = (camera_tracks if folder.is_dated else video_tracks)(clips, events)
    rows = _rows(folder, tracks, events)
    lanes = [lane for row in rows for lane in row["lanes"].items()]
    listed = _surest_of_each_class(events, _MOST_LISTED)
    needed = events.loc[sorted({*listed, *(mark.event for _, lane in lanes for mark in lane)})]
    owners = [row["track"].clip for row in rows] + [player.clip_of(name) for name in needed["id"][needed["clip"] == ""]]
    player.look_for_overlays(filter(None, owners))
    details = {n: _described(event, player) for n, event in zip(needed.index, needed.to_dict("records"), strict=True)}
    pictured = [details[number] for number in listed[:PICTURES]]
    for event, picture in zip(pictured, _thumbnails(folder, pictured), strict=True):
        event["picture"] = picture
    colours = _colours(clips, events)
    drawn = {name for name, _ in lanes}.union(*(row["bands"] for row in rows))
    totals = events["label"].value_counts()
    groups: dict[str, list[dict[str, Any]]] = {name: [] for name in colours if name in totals}
    for number in sorted(listed):
        groups[details[number]["label"]].append(details[number])
    return {
        "is_dated": folder.is_dated,
        "clip_count": folder.clip_count,
        "rows": rows,
        "tracks_left_out": len(tracks) - len(rows),
        "events_left_out": sum(len(track.events) for track in tracks[len(rows) :]),
        "colours": colours,
        "legend": [name for name in colours if name in drawn],
        "events": details,
        "groups": groups,
        "totals": totals,
        "overlay_of": player.overlay,
        "cut": path_cutter(details[number]["path"] for number in listed),
    }


def _rows(folder: LabelFolder, tracks: list[Track], events: pd.DataFrame) -> list[dict[str, Any]]:
    """The first tracks, and any more that have events. The first videos also get a chart of their shares."""
    rows: list[dict[str, Any]] = []
    room = _MOST_MARKS
    for track in tracks[:_MOST_TRACKS]:
        if len(rows) >= LISTED and (room <= 0 or not track.events):
            break
        lanes = {name: marks(track.axis, own) for name, own in events.iloc[list(track.events)].groupby("label")}
        room -= sum(map(len, lanes.values()))
        rows.append({"track": track, "lanes": lanes, "bands": {}, "bands_left_out": 0})
    charted = [row for row in rows[:LISTED] if row["track"].clip]
    for row, timeline in zip(charted, read_timelines(folder.records, (r["track"].clip for r in charted)), strict=True):
        row["bands"], row["bands_left_out"] = bands(row["track"].axis, timeline, row["track"].clip.names)
    return rows


def _surest_of_each_class(events: pd.DataFrame, count: int) -> list[int]:
    """The classes take turns, so that a rare one is seen."""
    surest = events.sort_values("confidence", ascending=False, kind="stable")
    return surest.index[surest.groupby("label").cumcount().to_numpy().argsort(kind="stable")[:count]].tolist()


def _described(event: dict[str, Any], player: Player) -> dict[str, Any]:
    def span(lead: float = 0) -> str:
        return " to ".join(as_time(event[name] - lead, is_clock=bool(event["day"])) for name in ("since", "until"))

    clip = None if event["day"] else player.clip_of(event["id"])
    in_overlay = span(clip.start_time) if clip and player.overlay(clip) else span()
    when = f"{event['day']} {span()}".strip() + f" ({in_overlay} in the overlay)" * (in_overlay != span())
    return event | {"link": player.link(event), "when": when}


def _thumbnails(folder: LabelFolder, events: list[dict[str, Any]]) -> list[str]:
    def read(event: dict[str, Any]) -> str:
        url = urls.join(folder.url, event["thumbnail"])
        is_there = event["thumbnail"] and files.is_file(url, folder.options)
        return data_url(files.read_bytes(url, folder.options), "jpeg") if is_there else ""

    return files.concurrently(read, events, folder.url)


def _colours(clips: list[LabelledClip], events: pd.DataFrame) -> dict[str, str]:
    """The events of days that are not open may be of other classes."""
    own = {name: c for clip in clips for name, c in zip(clip.names[-len(OWN_ANSWERS) :], OWN_COLOURS, strict=False)}
    classes = list(dict.fromkeys([*(n for n in all_names(clips) if n not in own), *sorted(set(events["label"]))]))
    colours = dict(zip(classes, class_colours(classes), strict=True))
    return {name: as_hex(colour) for name, colour in (colours | own).items()}

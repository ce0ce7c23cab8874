"""`results.json` and `report.html` of a label folder. They speak of all of its clips, from whichever run."""

from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, urls
from dtdask.corpus.folders import natural_order
from dtdask.labelling.clip_labels import WHEN
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.records import LabelledClip, read_timelines
from dtdask.labelling.result import summary
from dtdask.labelling.rules import OWN_ANSWERS
from dtdask.labelling.tables import all_names
from dtdask.report.colours import OWN_COLOURS, as_hex, palette
from dtdask.report.rendering import LISTED, PICTURES, as_json, data_url, render

_CLIPS_IN_SUMMARY, _OUTLINE_POINTS = 500, 256


def write_summaries(
    folder: LabelFolder, skipped: list[dict[str, str]], notes: list[str], settings: dict[str, Any]
) -> None:
    clips = sorted(folder.clips.values(), key=lambda clip: (natural_order(clip.path), clip.name))
    events, told = folder.events(), {"skipped": skipped, "notes": notes, "settings": settings}
    left_out = {"clips_left_out": folder.clip_count - len(clips[:_CLIPS_IN_SUMMARY])}
    results = as_json(summary(clips[:_CLIPS_IN_SUMMARY], events, settings["maps"]) | left_out | told)
    charts, legend = _charts(folder, clips[:LISTED])
    report = told | {"clips": clips, "events": events}
    page = render("labelling.html", report=report, events=_pictured(folder, events), clips=charts, legend=legend)
    for name, content in (("results.json", results), ("report.html", page)):
        files.write_bytes(urls.join(folder.url, name), content, folder.options)


def _pictured(folder: LabelFolder, events: pd.DataFrame) -> list[dict[str, Any]]:
    """The most confident events of each class, with their thumbnails."""

    def with_picture(event: dict[str, Any]) -> dict[str, Any]:
        url = urls.join(folder.url, event["thumbnail"])
        is_there = event["thumbnail"] and files.is_file(url, folder.options)
        return event | {"picture": data_url(files.read_bytes(url, folder.options), "jpeg") if is_there else ""}

    surest = events.sort_values("confidence", ascending=False, kind="stable")
    by_turns = surest.iloc[surest.groupby("label").cumcount().argsort(kind="stable")]  # so that a rare class is seen
    return files.concurrently(with_picture, by_turns.head(PICTURES).sort_index().to_dict("records"), folder.url)


def _charts(folder: LabelFolder, clips: list[LabelledClip]) -> tuple[list[dict[str, Any]], list[tuple[str, str]]]:
    """Each clip's chart, and the legend of them all."""
    names, own = all_names(clips), len(OWN_ANSWERS)
    colours = dict(zip(names, map(as_hex, palette(len(names))), strict=True))
    colours |= {n: as_hex(colour) for clip in clips for n, colour in zip(clip.names[-own:], OWN_COLOURS, strict=True)}
    overlays = files.concurrently(
        lambda c: files.exists(urls.join(folder.url, c.overlay), folder.options), clips, folder.url
    )
    charts, used = [], pd.Series(0.0, names)
    for clip, timeline, has_overlay in zip(clips, read_timelines(folder.records, clips), overlays, strict=True):
        shares = timeline[:: 1 + len(timeline) // _OUTLINE_POINTS, len(WHEN) :]
        used[list(clip.names)] += shares.sum(axis=0)
        charts.append(
            {"clip": clip, "bands": _bands(shares, [colours[n] for n in clip.names]), "has_overlay": has_overlay}
        )
    return charts, [(name, colours[name]) for name in used[used > 0].nlargest(LISTED).index]


def _bands(shares: np.ndarray, colours: list[str]) -> list[tuple[str, str]]:
    """A stacked chart of the timeline, as SVG paths in a square of 100, to be painted in order."""
    tops = 100 - 100 * shares.cumsum(axis=1)
    edges = np.linspace(0, 100, len(shares) + 1)[1:]
    shown = np.sort(np.argsort(-shares.sum(axis=0))[:12])[::-1]

    def path(code: int) -> str:
        return "M0 100" + "".join(f"V{y:.0f}H{x:.1f}" for x, y in zip(edges, tops[:, code], strict=True)) + "V100Z"

    return [(colours[code], path(code)) for code in shown if shares[:, code].any()]

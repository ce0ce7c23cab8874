"""Self-contained HTML reports. Each stays small however many classes or clips there are."""

import base64
import io
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from PIL import Image

from dtdask.core import files, urls
from dtdask.core.spreadsheets import write_table
from dtdask.corpus.corpus import Corpus
from dtdask.learning.classifier import own_answer
from dtdask.report.colours import as_hex, label_colours
from dtdask.report.previews import preview, sample_as_clip, worst_mistakes
from dtdask.storage.results import publishing
from dtdask.workflows.evaluate import Evaluation, Result
from dtdask.workflows.label import Labelling
from dtdask.workflows.search import Matches

_TABLED_CLASSES, _LISTED, _DETAILED, _MISTAKES, _PICTURES = 24, 30, 6, 6, 60


def write_report(result: Evaluation | Matches, out: urls.Location, storage_options: files.Options = None) -> None:
    """Write results.json, a CSV table and report.html, for `evaluate` or `search`, into the folder `out`."""
    names = ("results.json", "matches.csv" if isinstance(result, Matches) else "predictions.csv", "report.html")
    with publishing(urls.absolute(out), names, storage_options) as folder:
        write_json(result.to_dict(), folder / names[0])
        with (folder / names[1]).open("wb") as file:
            write_table(result.table if isinstance(result, Matches) else result.predictions, file)
        _render(folder, **(_search_page(result) if isinstance(result, Matches) else _evaluation_page(result)))


def write_json(data: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(data, indent=1) + "\n")


def _render(folder: Path, template: str, **values: Any) -> None:
    page = _templates().get_template(template).render(most=_LISTED, **values)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("dtdask.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": lambda rate: "" if rate is None else f"{100 * rate:.1f}", "quote": quote}
    return environment


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _moving_picture(corpus: Corpus, number: int = 0) -> str:
    frames = [Image.fromarray(frame) for frame in preview(corpus, number)]
    if not frames:
        return ""
    file = io.BytesIO()
    frames[0].save(file, "WEBP", save_all=True, append_images=frames[1:], duration=80, loop=0, quality=55, method=2)
    return _data_url(file.getvalue(), "webp")


def _evaluation_page(evaluation: Evaluation) -> dict[str, Any]:
    @cache
    def picture(result: Result, sample: int) -> str:
        return _moving_picture(sample_as_clip(evaluation.corpus, result.data.samples[sample]))

    varied = list(dict.fromkeys(name for result in evaluation.results for name in result.varied))
    chart = ""
    if varied:
        from dtdask.report.plots import sweep_plot

        chart = _data_url(sweep_plot(evaluation.to_pandas(), varied), "png")
    best = {result.method: result for result in sorted(evaluation.results, key=lambda result: result.accuracy)}
    details = [_details(result, picture) for result in evaluation.results if best[result.method] is result][:_DETAILED]
    chosen = {result.name: result.settings for result in evaluation.results[:_LISTED]}
    return {"template": "evaluation.html", "report": evaluation, "chart": chart, "details": details, "chosen": chosen}


def _details(result: Result, picture: Callable[[Result, int], str]) -> dict[str, Any]:
    names, confusion = [*result.classes, own_answer("unknown", result.classes)], result.confusion
    heatmap = ""
    if len(result.classes) > _TABLED_CLASSES:
        from dtdask.report.plots import confusion_plot

        heatmap = _data_url(confusion_plot(confusion), "png")
    errors = np.triu(confusion, 1) + np.tril(confusion, -1)
    commonest = np.argsort(-errors, axis=None, kind="stable")[: _LISTED // 2]
    pairs = zip(*np.unravel_index(commonest, errors.shape), strict=True)

    def shown(sample: int) -> dict[str, Any]:
        path = result.table.clips["path"].iat[result.data.samples["clip"][sample]]
        return {"path": path, "label": names[result.data.codes[sample]], "picture": picture(result, sample)}

    return {
        "result": result,
        "columns": names if confusion[:, -1].any() else names[:-1],
        "heatmap": heatmap,
        "confused": [
            (names[true], names[answer], errors[true, answer]) for true, answer in pairs if errors[true, answer]
        ],
        "rates": sorted(result.class_rates.items(), key=lambda item: item[1]),
        "mistakes": [
            {
                "test": shown(m.sample),
                "answer": names[m.predicted],
                "confidence": m.confidence,
                "nearest": shown(m.nearest),
            }
            for m in worst_mistakes(result, _MISTAKES)
        ],
    }


def _search_page(matches: Matches) -> dict[str, Any]:
    rows = matches.table.head(_PICTURES).to_dict("records")
    found = [row | {"picture": _moving_picture(matches.corpus, number)} for number, row in enumerate(rows)]
    return {"template": "search.html", "report": matches, "query": _moving_picture(matches.query), "found": found}


def write_label_page(result: Labelling, folder: Path, has_overlays: bool) -> None:
    colours = [as_hex(colour) for colour in label_colours(result.names)]
    surest = result.events.sort_values("confidence", ascending=False, kind="stable")
    by_turns = surest.iloc[surest.groupby("label").cumcount().argsort(kind="stable")]  # so that a rare class is seen
    events = by_turns.head(_PICTURES).sort_index().to_dict("records")
    for event in events:
        event["picture"] = _data_url((folder / event["thumbnail"]).read_bytes(), "jpeg")
    clips = [{"clip": clip, "bands": _bands(clip.outline, colours)} for clip in result.clips[:_LISTED]]
    used = np.sum([shares for clip in result.clips[:_LISTED] for _, shares in clip.outline], axis=0)
    legend = [(result.names[code], colours[code]) for code in np.argsort(-used)[:_LISTED] if used[code]]
    _render(
        folder, "labelling.html", report=result, events=events, clips=clips, legend=legend, has_overlays=has_overlays
    )


def _bands(outline: list[tuple[float, np.ndarray]], colours: list[str]) -> list[tuple[str, str]]:
    """A stacked chart of the timeline, as SVG paths in a square of 100, to be painted in order."""
    shares = np.stack([shares for _, shares in outline])
    tops = 100 - 100 * shares.cumsum(axis=1)
    edges = np.linspace(0, 100, len(shares) + 1)[1:]
    shown = np.sort(np.argsort(-shares.sum(axis=0))[:12])[::-1]

    def path(code: int) -> str:
        return "M0 100" + "".join(f"V{y:.0f}H{x:.1f}" for x, y in zip(edges, tops[:, code], strict=True)) + "V100Z"

    return [(colours[code], path(code)) for code in shown if shares[:, code].any()]

"""The reports of `evaluate` and `search`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.spreadsheets import write_table
from dtdask.core.typesetting import percent_range
from dtdask.corpus.corpus import Corpus
from dtdask.learning.classifier import own_answer
from dtdask.methods.evaluation import Evaluation
from dtdask.methods.matches import Matches
from dtdask.methods.result import Result
from dtdask.report.previews import animation, preview, sample_as_clip, worst_mistakes
from dtdask.report.rendering import LISTED, PICTURES, as_json, data_url, name_cutter, path_cutter, render
from dtdask.storage.results import publishing
from dtdask.storage.samples import where_and_when

_TABLE_FILES = tuple(f"{table}.{kind}" for table in ("results", "classes", "comparison") for kind in ("md", "tex"))
REPORT_FILES = {
    "evaluate": ("results.json", "predictions.csv", "report.html", *_TABLE_FILES),
    "search": ("results.json", "matches.csv", "report.html"),
}
_TABLED_CLASSES, _DETAILED, _MISTAKES, _LONGEST_HEAD = 24, 6, 6, 20


def write_report(result: Evaluation | Matches, out: urls.Location, storage_options: files.Options = None) -> None:
    """Write what `evaluate` or `search` gave into a folder, with a page that stands alone.

    Both get `results.json` and `report.html`. A search adds `matches.csv`. An evaluation adds `predictions.csv`, and
    the tables `results`, `classes` and `comparison`, each as `.md` and as `.tex`.

    Parameters
    ----------
    result : Evaluation or Matches
        What `evaluate` or `search` returned.
    out : str or path
        A folder, at any fsspec URL. An earlier report of the same kind is replaced, and no other file is.
    storage_options : dict, optional
        Options for fsspec, such as credentials.

    Returns
    -------
    None

    Examples
    --------
    >>> from pathlib import Path
    >>> dt.write_report(dt.evaluate("clips", "lbp-top"), "report")
    >>> sorted(path.name for path in Path("report").glob("re*"))
    ['report.html', 'results.json', 'results.md', 'results.tex']
    """
    command = "search" if isinstance(result, Matches) else "evaluate"
    with publishing(urls.absolute(out), REPORT_FILES[command], command, storage_options) as folder:
        summary, table, page, *typeset = (folder / name for name in REPORT_FILES[command])
        summary.write_bytes(as_json(result.to_dict()))
        with table.open("wb") as file:
            write_table(result.table if isinstance(result, Matches) else result.predictions, file)
        page.write_bytes(render(**_search_page(result) if isinstance(result, Matches) else _evaluation_page(result)))
        if isinstance(result, Evaluation):
            for path in typeset:
                path.write_bytes(_typeset(result, path.stem, path.suffix).encode())


def _typeset(evaluation: Evaluation, table: str, suffix: str) -> str:
    """A lone result gets an empty comparison, which replaces that of any earlier run."""
    if table == "comparison":
        return evaluation.compare().to_markdown() if suffix == ".md" else evaluation.compare().to_latex()
    return evaluation.to_markdown(table) if suffix == ".md" else evaluation.to_latex(table)


def _moving_picture(corpus: Corpus, number: int = 0) -> str:
    return animation(preview(corpus, number))


def _evaluation_page(evaluation: Evaluation) -> dict[str, Any]:
    @cache
    def picture(result: Result, sample: int) -> str:
        return _moving_picture(sample_as_clip(evaluation.corpus, result.data.samples[sample]))

    varied = list(dict.fromkeys(name for result in evaluation.results for name in result.varied))
    chart = ""
    if varied:
        from dtdask.report.plots import sweep_plot

        chart = data_url(sweep_plot(evaluation.to_pandas(), varied), "png")
    best = {result.method: result for result in sorted(evaluation.results, key=lambda result: result.accuracy)}
    leaders = [result for result in evaluation.results if best[result.method] is result]
    chosen = {result.name: result.settings for result in evaluation.results[:LISTED]}
    return {
        "template": "evaluation.html",
        "report": evaluation,
        "comparison": evaluation.compare(),
        "as_range": percent_range,
        "chart": chart,
        "details": [_details(result, picture) for result in leaders[:_DETAILED]],
        "undetailed": leaders[_DETAILED:],
        "is_sweep": len(leaders) < len(evaluation.results),
        "chosen": chosen,
    }


def _details(result: Result, picture: Callable[[Result, int], str]) -> dict[str, Any]:
    names, confusion = [*result.classes, own_answer("unknown", result.classes)], result.confusion
    heatmap = ""
    if len(result.classes) > _TABLED_CLASSES:
        from dtdask.report.plots import confusion_plot

        heatmap = data_url(confusion_plot(confusion), "png")
    errors = np.triu(confusion, 1) + np.tril(confusion, -1)
    commonest = np.argsort(-errors, axis=None, kind="stable")[: LISTED // 2]
    pairs = zip(*np.unravel_index(commonest, errors.shape), strict=True)

    def shown(sample: int) -> dict[str, Any]:
        path = result.table.clips["path"].iat[result.data.samples["clip"][sample]]
        place = {name: values[0] for name, values in where_and_when(result.data.samples[[sample]]).items()}
        return place | {"path": path, "label": names[result.data.codes[sample]], "picture": picture(result, sample)}

    mistakes: list[dict[str, Any]] = [
        {"test": shown(m.sample), "answer": names[m.predicted], "confidence": m.confidence, "nearest": shown(m.nearest)}
        for m in worst_mistakes(result, _MISTAKES)
    ]
    return {
        "result": result,
        "columns": names if confusion[:, -1].any() else names[:-1],
        "heatmap": heatmap,
        "confused": [
            (names[true], names[answer], errors[true, answer]) for true, answer in pairs if errors[true, answer]
        ],
        "rates": sorted(result.class_rates.items(), key=lambda item: item[1]),
        "confused_count": np.count_nonzero(errors),
        "mistakes": mistakes,
        "head": name_cutter(names, _LONGEST_HEAD),
        "cut": path_cutter(mistake[side]["path"] for mistake in mistakes for side in ("test", "nearest")),
    }


def _search_page(matches: Matches) -> dict[str, Any]:
    rows = matches.table.head(PICTURES).to_dict("records")
    found = [row | {"picture": _moving_picture(matches.corpus, number)} for number, row in enumerate(rows)]
    query, cut = _moving_picture(matches.query), path_cutter(row["path"] for row in rows)
    return {"template": "search.html", "report": matches, "query": query, "found": found, "cut": cut}

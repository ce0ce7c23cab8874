"""Figures, drawn without pyplot so that no window or global state is involved."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dtdask.report.colours import as_hex, class_colours, palette

_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A figure, inside which users' text is never read as a formula."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure((width, height), dpi=110, layout="constrained")


def as_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": "made by dtdask"})
    return file.getvalue()


def sweep_plot(table: pd.DataFrame, varied: list[str]) -> bytes:
    """Accuracy, and the rate of `unknown` if there is any, against the last of the varied settings."""
    across = varied[-1]
    rates = ["accuracy", "unknown_rate"] if table["unknown_rate"].any() else ["accuracy"]
    ticks = list(dict.fromkeys(table[across].dropna()))
    lines = table.dropna(subset=across).groupby(["method", *varied[:-1]], sort=False, dropna=False)
    with drawing(4.2 * len(rates) + 2.5, 3.4) as figure:
        for axes, rate in zip(figure.subplots(1, len(rates), squeeze=False)[0], rates, strict=True):
            for colour, (key, rows) in zip(palette(len(lines)), lines, strict=True):
                name = " ".join([key[0], *(f"{n}={v}" for n, v in zip(varied, key[1:], strict=False) if pd.notna(v))])
                axes.plot(rows[across].map(ticks.index), 100 * rows[rate], "o-", color=as_hex(colour), label=name)
            axes.set_xticks(
                range(len(ticks)), [f"{tick:g}" if isinstance(tick, float) else str(tick) for tick in ticks]
            )
            axes.set(xlabel=across.replace("_", " "), ylabel=f"{rate.replace('_', ' ')}, %")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
        return as_png(figure)


def confusion_plot(confusion: np.ndarray) -> bytes:
    with drawing(6, 5) as figure:
        axes = figure.subplots()
        image = axes.imshow(
            confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1
        )
        axes.set(xlabel="answer (classes in alphabetical order, then unknown)", ylabel="true class")
        figure.colorbar(image, label="share of the class")
        return as_png(figure)


def responses_plot(responses: dict[str, np.ndarray]) -> bytes:
    """For each class, impulse responses (block, step, state): one block's states, and all trajectories."""
    with drawing(3 * len(responses), 5.6) as figure:
        for column, (name, blocks) in enumerate(responses.items(), start=1):
            axes: Any = figure.add_subplot(2, len(responses), column, title=name, xlabel="k", ylabel="x(k)")
            axes.plot(blocks[0], linewidth=0.9)
            points = blocks.reshape(-1, blocks.shape[2])
            space = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:3].T
            axes = figure.add_subplot(2, len(responses), len(responses) + column, projection="3d")
            for number, block in enumerate(blocks):
                style = {"color": "#d55e00", "marker": "."} if number == 0 else {"color": "#0072b2", "alpha": 0.25}
                axes.plot(*(block @ space).T, **style)
        return as_png(figure)


def histograms_plot(histograms: dict[str, np.ndarray]) -> bytes:
    with drawing(4.5 * len(histograms), 3) as figure:
        panels, colours = figure.subplots(1, len(histograms), sharey=True), class_colours(list(histograms))
        for axes, colour, (name, shares) in zip(panels, colours, histograms.items(), strict=True):
            axes.bar(np.arange(len(shares)), shares, width=1, color=as_hex(colour))
            axes.set(title=f"{name}: {(shares == 0).sum()} empty bins", xlabel="LBP code", ylabel="share")
        return as_png(figure)

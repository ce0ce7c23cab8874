"""The papers' figures that show features, not rates."""

from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.corpus.corpus import Corpus
from dtdask.descriptors.lds import fit_lds, impulse_response
from dtdask.methods.inputs import open_footage
from dtdask.report.plots import histograms_plot, responses_plot
from dtdask.workflows.histograms import mean_image_histogram, super_histogram
from dtdask.workflows.mosaic import central_blocks

_CLASSES, _CLIPS, _BLOCK = 6, 8, 16


def plot(figure: str, corpus: Any, out: urls.Location, storage_options: files.Options = None) -> None:
    """Write a PNG of `histograms` (the first clip's first patch) or `responses` (a few clips of each class)."""
    if figure not in _FIGURES:
        raise InputError(f"figure must be {' or '.join(_FIGURES)}, not {figure!r}")
    files.write_bytes(urls.absolute(out), _FIGURES[figure](open_footage(corpus, storage_options)), storage_options)


def _histograms(corpus: Corpus) -> bytes:
    kinds = {"super histogram": super_histogram, "histogram of the mean image": mean_image_histogram}
    return histograms_plot({name: histogram(corpus[:1]).values[0, 0] for name, histogram in kinds.items()})


def _responses(corpus: Corpus) -> bytes:
    def responses(numbers: np.ndarray) -> np.ndarray:
        blocks = central_blocks(corpus, numbers[:_CLIPS], _BLOCK)
        return np.stack([impulse_response(fit_lds(block)).values[0, 0] for block in blocks])

    classes = list(corpus.clips.groupby("label", sort=False).indices.items())[:_CLASSES]
    return responses_plot({str(name): responses(numbers) for name, numbers in classes})


_FIGURES = {"histograms": _histograms, "responses": _responses}

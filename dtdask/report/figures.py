"""The papers' figures that show features, not rates."""

from typing import Any

import numpy as np

from dtdask import files
from dtdask.errors import InputError
from dtdask.features.lbp import mean_image_histogram, super_histogram
from dtdask.features.lds import fit_lds, impulse_response
from dtdask.report.plots import histograms_plot, responses_plot
from dtdask.video.corpus import Corpus
from dtdask.video.framing import Framing
from dtdask.workflows.inputs import open_footage

_CLASSES, _CLIPS, _BLOCK, _FRAMES = 6, 8, 16, 200


def plot(figure: str, corpus: Any, out: files.Location, storage_options: files.Options = None) -> None:
    """Write a PNG of `histograms` (the first clip's first patch) or `responses` (a few clips of each class)."""
    if figure not in _FIGURES:
        raise InputError(f"figure must be {' or '.join(_FIGURES)}, not {figure!r}")
    files.write_bytes(files.absolute(out), _FIGURES[figure](open_footage(corpus, storage_options)), storage_options)


def _histograms(corpus: Corpus) -> bytes:
    kinds = {"super histogram": super_histogram, "histogram of the mean image": mean_image_histogram}
    return histograms_plot({name: histogram(corpus[:1]).values[0, 0] for name, histogram in kinds.items()})


def _responses(corpus: Corpus) -> bytes:
    def central_block(number: int) -> np.ndarray:
        pixels = corpus.pixels(number, Framing((0, _FRAMES)))
        top, left = (max(0, (side - _BLOCK) // 2) for side in pixels.shape[1:])
        return impulse_response(fit_lds(pixels[:, top : top + _BLOCK, left : left + _BLOCK])).values[0, 0]

    classes = list(corpus.clips.groupby("label", sort=False).indices.items())[:_CLASSES]
    return responses_plot(
        {str(name): np.stack([central_block(n) for n in numbers[:_CLIPS]]) for name, numbers in classes}
    )


_FIGURES = {"histograms": _histograms, "responses": _responses}

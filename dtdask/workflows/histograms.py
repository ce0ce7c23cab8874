"""The LBP paper's two histograms, of a video or of each clip of a corpus. Lazy in, lazy out."""

from typing import Any

import xarray as xr

from dtdask.core.errors import InputError
from dtdask.corpus.corpus import Corpus
from dtdask.descriptors.histograms import MeanImageHistogram, PatchHistograms, SuperHistogram
from dtdask.descriptors.lbp import pooled_histograms
from dtdask.engine.failures import Errors, check_errors
from dtdask.engine.lazy import lazy_table
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.video.framing import Frames, Resize


def super_histogram(
    source: Any,
    radius: float = 2,
    patches: Any = (3, 3),
    neighbors: int = 8,
    mapping: str = "plain",
    *,
    frames: Frames = None,
    resize: Resize = None,
    fps: float | None = None,
    errors: Errors = "raise",
) -> xr.DataArray:
    """The mean over frames of each patch's histogram, which sums to 1: equation 8 of Ren, Jiang and Yuan (2013).

    It is (patch, bin) for a video and (clip, patch, bin) for a corpus, to which the last four options apply.
    With `errors="record"`, a clip that cannot be read is NaN, and the coordinate `error` gives the cause.
    """
    descriptor = SuperHistogram(radius, neighbors, mapping, patches)
    return _histogram(source, descriptor, Sampling(frames, resize, fps), errors)


def mean_image_histogram(
    source: Any,
    radius: float = 2,
    patches: Any = (3, 3),
    neighbors: int = 8,
    mapping: str = "plain",
    *,
    frames: Frames = None,
    resize: Resize = None,
    fps: float | None = None,
    errors: Errors = "raise",
) -> xr.DataArray:
    """The histograms of the mean frame, which the paper sets against `super_histogram`. It takes the same options."""
    descriptor = MeanImageHistogram(radius, neighbors, mapping, patches)
    return _histogram(source, descriptor, Sampling(frames, resize, fps), errors)


def _histogram(source: Any, descriptor: PatchHistograms, sampling: Sampling, errors: Errors) -> xr.DataArray:
    check_errors(errors)
    if not isinstance(source, Corpus):
        if sampling != Sampling():
            raise InputError("frames, resize and fps apply to a corpus; for one video, give them to open_video")
        return pooled_histograms(source, descriptor)
    table = lazy_table(source, Pipeline(descriptor, sampling), errors)
    histograms = table.values.reshape(len(source), -1, descriptor.pattern.bins)
    coords = source.coordinates() | ({"error": ("clip", table.errors)} if errors == "record" else {})
    return xr.DataArray(histograms, coords, ("clip", "patch", "bin"), descriptor.name)

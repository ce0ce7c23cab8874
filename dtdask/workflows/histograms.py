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
    """Average the LBP histogram of each patch over all frames.

    For T frames whose histograms h(t) each sum to 1, it is Σ h(t) / T. That is equation 8 of the paper.

    Parameters
    ----------
    source : array of shape (time, y, x), or Corpus
        One video, as a NumPy, dask or xarray array, or a corpus from `open_corpus`. The last four options apply only to
        a corpus.
    radius : float, default=2
        The radius R of the ring of neighbours, in pixels.
    patches : tuple of (int, int), str or int, default=(3, 3)
        The rows and columns of patches, each of which has a histogram of its own. A string is ROWSxCOLUMNS.
    neighbors : int, default=8
        The number P of neighbours, from 4 to 16, or to 24 with a uniform mapping.
    mapping : {"plain", "uniform", "rotation-invariant", "rotation-invariant-uniform"}, default="plain"
        How codes are put in bins. With 8 neighbours, these give 256, 59, 36 and 10 bins.
    frames : str or tuple of (int, int), optional
        The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left out.
    resize : str, tuple of (int, int) or float, optional
        A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width), so "320x240"
        and (240, 320) are the same size.
    fps : float, optional
        Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
    errors : {"raise", "record"}, default="raise"
        With "record", a clip that cannot be read gives NaN, and the coordinate `error` holds the cause.

    Returns
    -------
    xarray.DataArray of shape (patch, bin), or (clip, patch, bin) for a corpus
        Each patch sums to 1. It is lazy, unless the source is an array in memory.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    >>> histograms = dt.super_histogram(dt.open_corpus("clips"), radius=1, patches=(2, 2))
    >>> histograms.shape
    (30, 4, 256)
    >>> np.allclose(histograms.sum("bin"), 1)
    True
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
    """Average the frames first, and then take the LBP histogram of each patch of that one image.

    Averaging blurs whatever moves. The paper sets this against `super_histogram` to show what is lost.

    Parameters
    ----------
    source : array of shape (time, y, x), or Corpus
        One video, as a NumPy, dask or xarray array, or a corpus from `open_corpus`. The last four options apply only to
        a corpus.
    radius : float, default=2
        The radius R of the ring of neighbours, in pixels.
    patches : tuple of (int, int), str or int, default=(3, 3)
        The rows and columns of patches, each of which has a histogram of its own. A string is ROWSxCOLUMNS.
    neighbors : int, default=8
        The number P of neighbours, from 4 to 16, or to 24 with a uniform mapping.
    mapping : {"plain", "uniform", "rotation-invariant", "rotation-invariant-uniform"}, default="plain"
        How codes are put in bins. With 8 neighbours, these give 256, 59, 36 and 10 bins.
    frames : str or tuple of (int, int), optional
        The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left out.
    resize : str, tuple of (int, int) or float, optional
        A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width), so "320x240"
        and (240, 320) are the same size.
    fps : float, optional
        Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
    errors : {"raise", "record"}, default="raise"
        With "record", a clip that cannot be read gives NaN, and the coordinate `error` holds the cause.

    Returns
    -------
    xarray.DataArray of shape (patch, bin), or (clip, patch, bin) for a corpus
        Each patch sums to 1. It is lazy, unless the source is an array in memory.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    >>> video = dt.open_video("camera.mp4").values
    >>> np.allclose(dt.mean_image_histogram(video), dt.super_histogram(video.mean(axis=0, keepdims=True)))
    True
    """
    descriptor = MeanImageHistogram(radius, neighbors, mapping, patches)
    return _histogram(source, descriptor, Sampling(frames, resize, fps), errors)


def _histogram(source: Any, descriptor: PatchHistograms, sampling: Sampling, errors: Errors) -> xr.DataArray:
    check_errors(errors)
    if not isinstance(source, Corpus):
        if sampling != Sampling():
            raise InputError("frames, resize and fps apply to a corpus; for one video, give them to open_video")
        return pooled_histograms(source, descriptor)
    table = lazy_table(source, Pipeline(descriptor, sampling, features_only=True), errors)
    histograms = table.values.reshape(len(source), -1, descriptor.pattern.bins)
    coords = source.coordinates() | ({"error": ("clip", table.errors)} if errors == "record" else {})
    return xr.DataArray(histograms, coords, ("clip", "patch", "bin"), descriptor.name)

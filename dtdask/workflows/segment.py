"""`segment`: the regions of like texture in one video."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from dtdask.core import files, progress, tasks, urls
from dtdask.core.errors import InputError, suggestion
from dtdask.core.provenance import Notes, count, versions
from dtdask.corpus.opening import open_one
from dtdask.methods.checks import check_seed
from dtdask.methods.inputs import open_footage
from dtdask.report.colours import as_hex, class_colours
from dtdask.report.region_pictures import region_names, write_mask, write_region_overlay
from dtdask.report.rendering import as_json
from dtdask.segmenting.borders import likeliest
from dtdask.segmenting.bursts import SMALLEST_SIDE, read_burst, spread_bursts, working_shape
from dtdask.segmenting.merging import merged_regions
from dtdask.segmenting.mixture import mixture_regions
from dtdask.segmenting.pixel_features import averaged, describe_pixels
from dtdask.storage.results import check_folder, publishing
from dtdask.video.clip_pixels import ClipPixels
from dtdask.video.framing import Frames, Framing, Resize

_METHODS = ("merging", "mixture")
_MASK, _OVERLAY, _SUMMARY = _OUTPUTS = ("regions.png", "regions.mp4", "results.json")
_MOST_REGIONS, _FEWEST_FRAMES = 32, 5


def segment(
    video: Any,
    regions: int | None = None,
    *,
    method: Literal["merging", "mixture"] = "merging",
    out: urls.Location | None = None,
    seed: int = 0,
    frames: Frames = None,
    resize: Resize = None,
    fps: float | None = None,
    gray: bool = False,
    storage_options: files.Options = None,
) -> xr.DataArray:
    """Split a video from a fixed camera into regions of like texture.

    At most four runs of 64 frames are read, spread over the video, and they are studied at no more than 384 pixels
    along their longer side. So memory is bounded for any video.

    Parameters
    ----------
    video
        A path or URL, or a NumPy, dask or xarray array of (time, y, x) or (time, y, x, 3).
    regions
        How many regions there are, up to 32. By default, as many as are distinct, up to 8.
    method
        "merging" merges superpixels whose statistics over time are alike. "mixture" is the mixture of dynamic
        textures of Chan and Vasconcelos (2008), which is slower and uses no colour.
    out
        A folder, on disk or in a bucket, for `regions.png`, `regions.mp4` and `results.json`.
    seed
        The seed of the mixture's draw of patches. Merging makes no random choice.
    frames
        (start, stop) of the frames to choose from.
    resize
        (height, width), or a factor. The result has this size.
    fps
        Drop frames down to this rate.
    gray
        Leave colour out.
    storage_options
        For fsspec.

    Returns
    -------
    xarray.DataArray
        The region of each pixel (y, x), numbered from 0 by falling area. Its attributes give the `shares` of the
        regions, the `bursts` of frames that were read as (start, stop), the `working_shape`, and any `notes`.

    Examples
    --------
    >>> video = np.random.default_rng(0).normal(128, 4, (30, 32, 48))
    >>> video[:, :, 32:] += 40 * np.sin(np.arange(30))[:, None, None]
    >>> found = dt.segment(video.astype(np.uint8))
    >>> found.sizes["y"], found.sizes["x"], found[16, 28:36].values.tolist()
    (32, 48, [0, 0, 0, 0, 1, 1, 1, 1])
    """
    _check_settings(regions, method, seed)
    framing, url = Framing(frames, resize, fps), None if out is None else urls.absolute(out)
    corpus = open_one(open_footage(video, storage_options))
    if url:
        _check_output(url, corpus.clips["url"].iat[0], storage_options)
    notes = Notes(corpus.notes)
    clip = corpus.with_levels((), notes).pixels(0, framing)
    _check_size(clip)
    sent, bursts, shape = tasks.shared(clip), spread_bursts(clip.numbers), clip.shape[1:]
    _note_sampling(clip, bursts, notes)

    reads = [tasks.kept(tasks.call(read_burst, sent, numbers, gray)) for numbers in bursts]
    labels = _labels(reads, shape, regions, method, seed)
    shares = np.bincount(labels.ravel()) / labels.size
    if regions and len(shares) < regions:
        notes.add(f"{clip.name} gave only {count(len(shares), 'region')} of the {regions} that were asked for.")
    attributes = {
        "path": clip.name,
        "method": method,
        "shares": shares.tolist(),
        "bursts": [[int(numbers[0]), int(numbers[-1]) + 1] for numbers in bursts],
        "working_shape": list(working_shape(shape)),
        "notes": list(notes),
    }
    found = xr.DataArray(labels, dims=("y", "x"), name="region", attrs=attributes)
    if url:
        settings = {"regions": regions and int(regions), "seed": int(seed), **vars(framing), "gray": bool(gray)}
        with publishing(url, _OUTPUTS, "segment", storage_options) as draft:
            write_mask(draft / _MASK, labels)
            write_region_overlay(draft / _OVERLAY, clip, sent, bursts, labels)
            (draft / _SUMMARY).write_bytes(as_json(summary(found) | {"settings": settings | {"versions": versions()}}))
    return found


def summary(found: xr.DataArray) -> dict[str, Any]:
    """What `results.json` and the command say of a result."""
    attributes, colours = dict(found.attrs), class_colours(region_names(found.values))
    regions = [
        {"region": number, "share": share, "colour": as_hex(colour)}
        for number, (share, colour) in enumerate(zip(attributes.pop("shares"), colours, strict=True))
    ]
    return attributes | {"shape": list(found.shape), "regions": regions, "mask": _MASK, "overlay": _OVERLAY}


def _labels(reads: list[Any], shape: tuple[int, ...], regions: int | None, method: str, seed: int) -> np.ndarray:
    if method == "mixture":
        # A likelihood of so many values always prefers one more texture, so merging says how many there are.
        wanted = regions or int(_labels(reads, working_shape(shape), None, "merging", seed).max()) + 1
        chances = mixture_regions(reads, working_shape(shape), wanted, seed)
    else:
        pixels = tasks.call(averaged, *(tasks.call(describe_pixels, read) for read in reads))
        chances = tasks.call(merged_regions, pixels, regions)
    advance = progress.stage("Finding regions", 1)
    labels = tasks.result(tasks.call(_numbered_by_area, chances, shape))
    advance(1)
    return labels


def _numbered_by_area(chances: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    labels = likeliest(chances, shape)
    largest_first = np.argsort(-np.bincount(labels.ravel()), kind="stable")
    return largest_first.argsort().astype(np.int16)[labels]


def _check_settings(regions: int | None, method: str, seed: int) -> None:
    check_seed(seed)
    if method not in _METHODS:
        raise InputError(f"there is no method {method!r} of segmenting; {suggestion(str(method), _METHODS)}")
    if regions is not None and not (isinstance(regions, int | np.integer) and 1 <= regions <= _MOST_REGIONS):
        raise InputError(f"regions must be a whole number from 1 to {_MOST_REGIONS}, not {regions!r}")


def _check_output(url: str, source_url: str, options: files.Options) -> None:
    check_folder(url, _OUTPUTS, "segment", options)
    if source_url == urls.join(url, _OVERLAY):
        raise InputError(f"{urls.redact(source_url)}: it is the input, and would be replaced; choose another folder")


def _check_size(clip: ClipPixels) -> None:
    frames, height, width = clip.shape
    if frames < _FEWEST_FRAMES:
        raise InputError(f"{clip.name}: it gives {count(frames, 'frame')}, and segmenting needs {_FEWEST_FRAMES}")
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(f"{clip.name}: its frames are {width}x{height}, and segmenting needs {SMALLEST_SIDE} each way")


def _note_sampling(clip: ClipPixels, bursts: Sequence[np.ndarray], notes: Notes) -> None:
    if (read := sum(map(len, bursts))) < len(clip.numbers):
        notes.add(
            f"{read} of the {len(clip.numbers):,} frames of {clip.name} were read, in {len(bursts)} runs that are "
            "spread over it; --frames chooses others."
        )
    height, width = working_shape(clip.shape[1:])
    if (height, width) != clip.shape[1:]:
        notes.add(f"{clip.name} was studied at {width}x{height}, and its mask was enlarged from that size.")

"""Videos whose regions are known: real textures that meet along curved borders, all of one mean brightness."""

import csv
import functools

import numpy as np
from scipy import ndimage

import dtdask as dt
from benchmarks.measure import CACHE, DATA

SHAPE, FRAMES = (112, 160), 60
_MANIFESTS = {"scenes": "scenes/regions.csv", "cameras": "cameras/examples.csv"}


@functools.cache
def textures(footage, folds="01234", others=False):
    """One marked rectangle of each camera that has a large enough one. A small one is mirrored out to the full size.

    `others` are the rectangles of machines, walls and the like, many of which are not of one texture.
    """
    kept = CACHE / f"textures-{footage}-{folds}-{others}.npz"
    if not kept.exists():
        CACHE.mkdir(exist_ok=True)
        np.savez(kept, *_cut_out(DATA / _MANIFESTS[footage], folds, others).values())
    return [_mirrored(pixels - pixels.mean()) for pixels in np.load(kept).values()]


def _mirrored(pixels):
    padding = [(0, 0), *((0, full - size) for full, size in zip(SHAPE, pixels.shape[1:], strict=True))]
    return np.pad(pixels, padding, "symmetric")


def _cut_out(manifest, folds, others):
    found = {}
    for row in csv.DictReader(manifest.read_text().splitlines()):
        top, left, height, width, first = (int(row[name] or 0) for name in ("top", "left", "height", "width", "start"))
        if height < 64 or width < 96 or row["fold"] not in folds or row["group"] in found:
            continue
        if (row["label"] == "other") != others:
            continue
        video = dt.open_video(manifest.parent / row["path"])[first : int(row["stop"] or 0) or None]
        if len(video) >= FRAMES:
            pixels = video[:FRAMES, top : top + min(height, SHAPE[0]), left : left + min(width, SHAPE[1])].values
            found[row["group"]] = pixels
    return found


def composite(sources, regions, seed, blur=0):
    """A video (time, y, x), its true regions (y, x), and the source of each. `blur` softens the borders."""
    random, truth = np.random.default_rng(seed), np.zeros(SHAPE, int)
    while np.bincount(truth.ravel(), minlength=regions).min() < 0.5 * truth.size / regions:
        truth = ndimage.gaussian_filter(random.normal(size=(regions, *SHAPE)), (0, 28, 28)).argmax(axis=0)
    chosen = random.permutation(len(sources))[:regions]
    shares = (ndimage.gaussian_filter(1.0 * (truth == region), blur) for region in range(regions))
    video = 128 + sum(share * sources[number] for share, number in zip(shares, chosen, strict=True))
    return video.clip(0, 255).astype(np.uint8), truth, chosen

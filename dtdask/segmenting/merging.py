"""The default way to segment: superpixels merge, the most alike first, and the borders then settle pixel by pixel."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from dtdask.segmenting.borders import VARIANCE_FLOOR, refined, smoothed
from dtdask.segmenting.pixel_features import PixelFeatures

_SUPERPIXELS = 300
_SPARE_REGIONS = 12  # the first merging stops at this many regions more than were asked for
_MOST_CHOSEN = 8  # the most regions that are found when their number is not given
# The weights of the three terms of `Regions._contrasts`. To end the merging, sizes and seams count for less: a fire is
# often small, and its border soft.
_FOR_ORDER, _FOR_ENDING = np.array([1, 0.85, 0.5]), np.array([1, 0.7, 0.25])
_DISTINCT = 1.65  # two regions are distinct if their contrasts, weighted by `_FOR_ENDING`, reach this
_USUAL_SEAM, _USUAL_LENGTH = 0.8, 8  # what is assumed of a short border, or of regions that do not touch


def merged_regions(pixels: PixelFeatures, count: int | None) -> np.ndarray:
    """The chances (y, x, region) of `count` regions, or of as many as are distinct."""
    calm = pixels._replace(values=smoothed(pixels.values, pixels.seams, reach=2))
    # While regions are many, only neighbours merge. The last few may be apart, as two patches of one lake are.
    rough = Regions(calm, superpixels(pixels), apart=False).merged((count or 0) + _SPARE_REGIONS)
    settled = refined(pixels, rough, rounds=1).argmax(axis=-1)
    regions = Regions(calm, settled if len(np.unique(settled)) >= (count or 1) else rough, apart=True)
    labels = regions.merged(count) if count else regions.merged_while_alike()
    chances = refined(pixels, labels, rounds=2)
    if count and len(np.unique(chances.argmax(axis=-1))) < count:  # more were asked for than the video has
        return np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return chances


def superpixels(pixels: PixelFeatures) -> np.ndarray:
    """Each pixel joins the nearest seed of a grid, where a path is long if it crosses seams or its features jump."""
    height, width = shape = pixels.values.shape[:2]
    first, second, seams = _neighbours(pixels)
    values = pixels.values.reshape(height * width, -1)
    jumps = np.sqrt(np.mean((values[first] - values[second]) ** 2, axis=1))
    graph = sparse.csr_array((1 + 8 * (seams**2 + jumps), (first, second)), shape=(len(values), len(values)))
    step = max(1, min(round(math.sqrt(len(values) / _SUPERPIXELS)), *shape))
    seeds = np.arange(len(values)).reshape(shape)[step // 2 :: step, step // 2 :: step].ravel()
    return dijkstra(graph, directed=False, indices=seeds, return_predecessors=True, min_only=True)[2].reshape(shape)


def _neighbours(pixels: PixelFeatures) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers of each two pixels that touch, and the seam between them."""
    height, width = pixels.values.shape[:2]
    numbers = np.arange(height * width, dtype=np.int32).reshape(height, width)
    return np.append(numbers[:-1], numbers[:, :-1]), np.append(numbers[1:], numbers[:, 1:]), np.append(*pixels.seams)


class Regions:
    """The sums that describe each region and each border. Merging two regions adds their sums.

    With `apart`, regions that do not touch may merge too.
    """

    def __init__(self, pixels: PixelFeatures, labels: np.ndarray, apart: bool) -> None:
        self._labels, self._apart = _renumbered(labels), apart
        flat = self._labels.ravel()
        self.count = count = int(flat.max()) + 1
        values = pixels.values.reshape(len(flat), -1).astype(np.float64)
        groups = np.split(values[flat.argsort(kind="stable")], np.bincount(flat).cumsum()[:-1])
        self._areas = np.array([len(group) for group in groups], float)
        self._sums = np.array([group.sum(axis=0) for group in groups])
        self._products = np.array([group.T @ group for group in groups])
        first, second, seams = _neighbours(pixels)
        pairs = flat[first] * count + flat[second]
        borders = np.array([np.bincount(pairs, w, count**2).reshape(count, count) for w in (None, seams)])
        self._lengths, self._seams = borders + borders.swapaxes(1, 2)
        self._owners, self._costs = np.arange(count), np.full((count, count), np.inf)
        may_merge = (self._lengths > 0) | apart
        self._update_costs(*np.nonzero(np.triu(may_merge, 1)))

    def merged(self, count: int) -> np.ndarray:
        """The labels, once no more than so many regions are left."""
        while self.count > count:
            self._merge_cheapest()
        return _renumbered(self._owners)[self._labels]

    def merged_while_alike(self) -> np.ndarray:
        """The labels, once even the two most alike regions are distinct."""
        self.merged(_MOST_CHOSEN)
        while self.count > 1 and _FOR_ENDING @ self._contrasts(*self._cheapest()[:, None]) < _DISTINCT:
            self._merge_cheapest()
        return self.merged(self.count)

    def _cheapest(self) -> np.ndarray:
        return np.array(np.unravel_index(self._costs.argmin(), self._costs.shape))

    def _merge_cheapest(self) -> None:
        kept, gone = self._cheapest()
        for sums in (self._areas, self._sums, self._products, self._lengths, self._seams):
            sums[kept] += sums[gone]
            sums[gone] = 0
        for borders in (self._lengths, self._seams):
            borders[:, kept], borders[:, gone] = borders[kept], 0
        self._owners[self._owners == gone] = kept
        self._costs[gone] = self._costs[:, gone] = np.inf
        self.count -= 1
        others = np.flatnonzero(self._areas if self._apart else self._lengths[kept])
        others = others[others != kept]
        self._update_costs(np.full_like(others, kept), others)

    def _update_costs(self, one: np.ndarray, other: np.ndarray) -> None:
        self._costs[one, other] = self._costs[other, one] = _FOR_ORDER @ self._contrasts(one, other)

    def _contrasts(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each pair: how far apart their means are for the spread within, how large both are, and their seam.

        A texture that varies by degrees, as a plume does, has a wide spread, and so stays whole.
        """
        area, other_area = self._areas[one], self._areas[other]
        gap = self._sums[one] / area[:, None] - self._sums[other] / other_area[:, None]
        spread = (self._scatter(one) + self._scatter(other)) / (area + other_area)[:, None, None]
        spread += VARIANCE_FLOOR * np.eye(gap.shape[1])
        distance = np.einsum("pf,pf->p", gap, np.linalg.solve(spread, gap[..., None])[..., 0])
        size = area * other_area / (area + other_area) / self._labels.size
        seam = (self._seams[one, other] + _USUAL_SEAM * _USUAL_LENGTH) / (self._lengths[one, other] + _USUAL_LENGTH)
        return np.array([np.log(distance + 1e-6), np.log(size), seam])

    def _scatter(self, regions: np.ndarray) -> np.ndarray:
        sums = self._sums[regions]
        return self._products[regions] - sums[:, :, None] * sums[:, None] / self._areas[regions, None, None]


def _renumbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)

"""Moving the borders of rough regions to the pixels at which the texture changes."""

import numpy as np

from dtdask.segmenting.pixel_features import PixelFeatures, Seams
from dtdask.video.framing import resized

VARIANCE_FLOOR = 0.1
"""Added to the variance of each feature, so that a very even region is not told from others by trifles."""

_SEAM_COST = 2  # a seam of 1 weakens the link between two pixels as much as this many reaches do
_TEMPERATURE = 4  # the features repeat each other, so their likelihood is surer than it should be
_LOYALTY = 0.3  # the weight of the labels around a pixel, beside its own features
_REACH = 3  # the pixels over which choices are smoothed


def smoothed(images: np.ndarray, seams: Seams, reach: float, passes: int = 2) -> np.ndarray:
    """Weighted means of (y, x, channel), whose weights fall by e in `reach` pixels, and steeply across a seam."""
    sums = np.concatenate([images, np.ones_like(images[..., :1])], axis=-1, dtype=np.float32)
    down, across = (np.exp(-1 / reach - _SEAM_COST * seam)[..., None] for seam in seams)
    for _ in range(passes):
        sums = _spread(_spread(sums, down).swapaxes(0, 1), across.swapaxes(0, 1)).swapaxes(0, 1)
    return sums[..., :-1] / sums[..., -1:]


def _spread(rows: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Each row gets all the others, each times the product of the links between the two."""
    from_above, from_below = rows.copy(), rows.copy()
    for row in range(1, len(rows)):
        from_above[row] += links[row - 1] * from_above[row - 1]
        from_below[-row - 1] += links[-row] * from_below[-row]
    return from_above + from_below - rows


def refined(pixels: PixelFeatures, labels: np.ndarray, rounds: int, allowed: np.ndarray | None = None) -> np.ndarray:
    """The chances (y, x, label) of each pixel, from rough labels (y, x) that are numbered from 0.

    Each round fits a Gaussian to the features of each label, and lets the pixels choose again, with their neighbours.
    `allowed` (y, x, label) limits their choice.
    """
    count = labels.max() + 1
    for _ in range(rounds):
        members = labels[..., None] == np.arange(count)
        evidence = np.stack([_log_densities(pixels.values, members[..., n]) for n in range(count)], axis=-1)
        evidence = evidence / _TEMPERATURE + _LOYALTY * np.log(smoothed(members, pixels.seams, 2 * _REACH, 1) + 1e-3)
        if allowed is not None:
            evidence[~allowed] = -np.inf
        chances = np.exp(evidence - evidence.max(axis=-1, keepdims=True))
        chances = smoothed(chances / chances.sum(axis=-1, keepdims=True), pixels.seams, _REACH)
        if allowed is not None:
            chances *= allowed
        labels = chances.argmax(axis=-1)
    return chances


def _log_densities(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The log density of every pixel, less a constant, under a Gaussian that is fitted to the `members`."""
    own = values[members]
    if not len(own):
        return np.full(members.shape, -np.inf, np.float32)
    root = np.linalg.cholesky(np.cov(own.T, bias=True) + VARIANCE_FLOOR * np.eye(own.shape[1]))
    white = (values.reshape(-1, own.shape[1]) - own.mean(axis=0)) @ np.linalg.inv(root).T.astype(np.float32)
    return -np.einsum("pf,pf->p", white, white).reshape(members.shape) / 2 - float(np.log(np.diag(root)).sum())


def likeliest(chances: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The label of each pixel of a picture of this shape. Enlarging the chances keeps the borders smooth."""
    labels, best = np.zeros(shape, np.int16), np.full(shape, -1, np.float32)
    for label in range(chances.shape[-1]):
        chance = resized(np.ascontiguousarray(chances[..., label], np.float32), shape)
        labels[chance > best] = label
        np.maximum(best, chance, out=best)
    return labels

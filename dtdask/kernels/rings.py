"""Where the neighbours of an LBP code lie, and the weights that interpolate them."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

TIE = 1e-9
"""An interpolated difference smaller than this is a tie, and sets its bit."""

_LARGEST_EXACT_RADIUS = 8


class Ring(NamedTuple):
    """Each neighbour as four pixels and their bilinear weights.

    A neighbour that falls on a pixel names that pixel four times. Its bit is set when the weighted
    sum of differences from the centre is at least its floor.
    """

    steps: np.ndarray  # (neighbour, corner, 2): rows and columns from the centre
    weights: np.ndarray  # (neighbour, corner)
    floors: np.ndarray  # (neighbour,)


@lru_cache(maxsize=64)
def ring(neighbors: int, row_radius: float, column_radius: float, eight_bit: bool, threshold: int = 0) -> Ring:
    """The ring of `neighbors` points, in scikit-image's order, that exceed the centre by `threshold`.

    For 8-bit pixels, 2, 4 or 8 neighbours and whole radii, the weights are int32 and decide every
    comparison exactly. Otherwise they are float64.
    """
    angles = 2 * np.pi * np.arange(neighbors) / neighbors
    places = np.stack([-row_radius * np.sin(angles), column_radius * np.cos(angles)], axis=1)
    places = np.where(np.abs(places - places.round()) < TIE, places.round(), places)
    low, high = np.floor(places).astype(np.int64), np.ceil(places).astype(np.int64)
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)], bool)
    steps = np.where(corners, high[:, None], low[:, None])

    radii = (row_radius, column_radius)
    if eight_bit and neighbors in (2, 4, 8) and all(r == int(r) and r <= _LARGEST_EXACT_RADIUS for r in radii):
        weights = np.array([_whole_weights(place, corners) for place in places], np.int32)
        return Ring(steps, weights, (threshold * weights.sum(axis=1)).astype(np.int32))
    fractions = (places - low)[:, None]
    weights = np.where(corners, fractions, 1 - fractions).prod(axis=2)
    return Ring(steps, weights, np.full(neighbors, threshold - TIE))


def _whole_weights(place: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Integer weights whose sum over 8-bit differences has the sign of the exact sum.

    On a diagonal each exact weight is a + b√2, with a and b whole after doubling, so the sum is
    A + B√2. A convergent p/q of √2 with q > |B| gives qA + pB the same sign, and zero only on a tie.
    """
    if (place == place.round()).all():
        return np.array([1, 0, 0, 0])
    roots = np.round(place * math.sqrt(2)) / 2  # place = roots * √2
    plain = np.where(corners, -np.floor(place), 1 + np.floor(place))
    rooted = np.where(corners, roots, -roots)
    a = 2 * (plain.prod(axis=1) + 2 * rooted.prod(axis=1))
    b = 2 * (plain * rooted[:, ::-1]).sum(axis=1)
    p, q = 1, 1
    while q <= 255 * np.abs(b).sum():
        p, q = p + 2 * q, p + q
    return a * q + b * p

"""Mappings from LBP codes to histogram bins (Ojala, Pietikäinen and Mäenpää, 2002)."""

from functools import lru_cache

import numpy as np

from dtdask.core.errors import InputError

MOST_NEIGHBORS = {"plain": 16, "uniform": 24, "rotation-invariant": 16, "rotation-invariant-uniform": 24}


def check_mapping(neighbors: int, mapping: str) -> None:
    if mapping not in MOST_NEIGHBORS:
        raise InputError(f"mapping must be one of {', '.join(MOST_NEIGHBORS)}, not {mapping!r}")
    if not 4 <= neighbors <= MOST_NEIGHBORS[mapping]:
        raise InputError(f"the {mapping} mapping takes 4 to {MOST_NEIGHBORS[mapping]} neighbors, not {neighbors}")


@lru_cache(maxsize=16)
def bin_count(neighbors: int, mapping: str) -> int:
    return int(bin_of_code(neighbors, mapping).max()) + 1


@lru_cache(maxsize=8)
def bin_of_code(neighbors: int, mapping: str) -> np.ndarray:
    """The bin of every code, as uint16.

    `uniform` numbers its bins as scikit-image's `nri_uniform` does, `rotation-invariant-uniform` as its
    `uniform`, and `rotation-invariant` ranks the values of its `ror`.
    """
    check_mapping(neighbors, mapping)
    size = 1 << neighbors
    if mapping == "plain":
        return np.arange(size).astype(np.uint16)
    turns = np.arange(neighbors)
    if mapping == "rotation-invariant":
        smallest = _rotate_right(np.arange(size)[:, None], turns, neighbors).min(axis=1)
        return np.unique(smallest, return_inverse=True)[1].astype(np.uint16)

    ones = np.arange(1, neighbors)[:, None]
    bins = 1 + (ones - 1) * neighbors + turns if mapping == "uniform" else ones
    table = np.full(size, bins.max() + 2, np.uint16)
    table[_rotate_right((1 << ones) - 1, turns, neighbors)] = bins
    table[0], table[-1] = 0, bins.max() + 1
    return table


def merge_bins(counts: np.ndarray, neighbors: int, mapping: str) -> np.ndarray:
    """Turn counts of plain codes, on the last axis, into counts of the mapping's bins."""
    order, starts = _codes_by_bin(neighbors, mapping)
    return np.add.reduceat(counts[..., order], starts, axis=-1)


@lru_cache(maxsize=8)
def _codes_by_bin(neighbors: int, mapping: str) -> tuple[np.ndarray, np.ndarray]:
    """The codes in the order of their bins, and the place at which each bin starts."""
    bins = bin_of_code(neighbors, mapping)
    order = np.argsort(bins, kind="stable")
    return order, np.flatnonzero(np.diff(bins[order], prepend=-1))


def _rotate_right(codes: np.ndarray, turns: np.ndarray, bits: int) -> np.ndarray:
    return ((codes >> turns) | (codes << (bits - turns))) & ((1 << bits) - 1)

"""Cross-validation folds that never test on what they trained on."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Fold = tuple[np.ndarray, np.ndarray]
"""The ascending numbers of the rows to train on and of the rows to test."""

_PAIRS = 1 << 22  # boxes are compared in tiles of this many pairs


class Origins(NamedTuple):
    """Where each row came from. Rows of one source whose boxes meet, in time, y and x, share pixels."""

    groups: np.ndarray
    sources: np.ndarray
    boxes: np.ndarray  # (row, axis, 2): start and stop

    def of(self, rows: np.ndarray) -> "Origins":
        return Origins(self.groups[rows], self.sources[rows], self.boxes[rows])


def as_origins(groups: Any, count: int) -> Origins:
    """Plain group names as origins whose groups cannot be split. With none, each row is its own group."""
    if isinstance(groups, Origins):
        return groups
    codes = np.arange(count) if groups is None else pd.factorize(np.asarray(groups))[0]
    if len(codes) != count:
        raise ValueError(f"there are {len(codes)} groups for {count} rows")
    return Origins(codes, codes, np.broadcast_to([0, 1], (count, 3, 2)))


def lone_classes(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The classes whose rows all lie in one group."""
    spread = pd.Series(groups).groupby(codes).nunique()
    return spread.index[spread == 1].to_numpy()


def group_folds(codes: np.ndarray, origins: Origins, count: int, seed: int | None) -> list[Fold]:
    """Stratified folds that keep each group on one side.

    A class of one group is split by source, time or place instead, less the training rows that overlap a
    test row. Where that leaves it nothing to train on, it is not tested.
    """
    lone = lone_classes(codes, origins.groups)
    free = ~np.isin(codes, lone)
    test = np.zeros((count, len(codes)), bool)
    test[:, free] = deal_groups(codes[free], origins.groups[free], count, seed) == np.arange(count)[:, None]
    train = ~test
    for code in lone:
        rows = np.flatnonzero(codes == code)
        train[:, rows], test[:, rows] = _split_one_group(origins.of(rows), count)
    return _as_folds(codes, train, test)


def folds_within_groups(codes: np.ndarray, origins: Origins, count: int) -> list[Fold]:
    """Folds that split each class of each group by source, time or place."""
    train, test = np.ones((count, len(codes)), bool), np.zeros((count, len(codes)), bool)
    for rows in pd.Series(codes).groupby([codes, origins.groups]).indices.values():
        if len(rows) > 1:
            train[:, rows], test[:, rows] = _split_one_group(origins.of(rows), count)
    return _as_folds(codes, train, test)


def _as_folds(codes: np.ndarray, train: np.ndarray, test: np.ndarray) -> list[Fold]:
    for seen, unseen in zip(train, test, strict=True):  # groups that mix classes can take all of one together
        absent = ~np.isin(codes, codes[seen])
        seen |= absent
        unseen &= ~absent
    return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in zip(train, test, strict=True) if b.any()]


def deal_groups(codes: np.ndarray, groups: np.ndarray, count: int, seed: int | None) -> np.ndarray:
    """Each row's fold. Largest first, each group goes to the fold that has least of its classes."""
    groups = pd.factorize(groups)[0]
    if not len(groups):
        return groups
    classes = codes.max() + 1
    pairs, sizes = np.unique(groups * classes + codes, return_counts=True)
    edges = np.searchsorted(pairs // classes, np.arange(groups.max() + 2)).tolist()
    members = list(zip((pairs % classes).tolist(), (sizes / np.bincount(codes)[pairs % classes]).tolist(), strict=True))
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)
    held, totals, fold_of = [[0.0] * classes for _ in range(count)], [0.0] * count, np.empty_like(shuffled)
    for group in shuffled[np.argsort(-np.bincount(groups)[shuffled], kind="stable")].tolist():
        shares = members[edges[group] : edges[group + 1]]
        _, _, fold = min((sum(held[f][code] * share for code, share in shares), totals[f], f) for f in range(count))
        fold_of[group] = fold
        for code, share in shares:
            held[fold][code] += share
            totals[fold] += share
    return fold_of[groups]


def _split_one_group(origins: Origins, count: int) -> tuple[np.ndarray, np.ndarray]:
    options = [_split_along(axis, origins, count) for axis in range(3)]
    return max(options, key=lambda masks: masks[0].sum(axis=1) @ masks[1].sum(axis=1))


def _split_along(axis: int, origins: Origins, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks (fold, row) for training and testing, from runs of rows along one axis."""
    places = np.column_stack([origins.sources, origins.boxes[:, axis, 0]])
    distinct, position = np.unique(places, axis=0, return_inverse=True)
    test = position.ravel() * count // len(distinct) == np.arange(count)[:, None]
    train = np.array([~unseen & ~overlapping(origins, unseen) for unseen in test])
    starved = ~train.any(axis=1)
    train[starved], test[starved] = True, False
    return train, test


def overlapping(origins: Origins, chosen: np.ndarray) -> np.ndarray:
    """Which other rows share a pixel of a frame with one of the chosen rows."""
    found = np.zeros(len(chosen), bool)
    for source in np.intersect1d(origins.sources[chosen], origins.sources[~chosen]):
        theirs = origins.boxes[chosen & (origins.sources == source)]
        hull = np.stack([theirs[:, :, 0].min(axis=0), theirs[:, :, 1].max(axis=0)], axis=1)[None]
        near = np.flatnonzero(~chosen & (origins.sources == source) & _meet(origins.boxes, hull))
        for rows in np.array_split(near, len(near) * len(theirs) // _PAIRS + 1):
            found[rows] = _meet(origins.boxes[rows], theirs)
    return found


def _meet(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    mine = boxes[:, None]
    overlaps: Any = (mine[..., 0] < others[..., 1]) & (others[..., 0] < mine[..., 1])
    return overlaps.all(axis=2).any(axis=1)

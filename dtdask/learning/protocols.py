"""Which samples train and which test."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, listed
from dtdask.corpus.corpus import clip_name, source_numbers
from dtdask.learning.copies import copies, joined
from dtdask.learning.folds import (
    Fold,
    Origins,
    deal_groups,
    folds_within_groups,
    group_folds,
    lone_classes,
    overlapping,
)
from dtdask.learning.rows import places_within

_FEWEST_PER_RECTANGLE = 48


class Labelled(NamedTuple):
    """What is known of each sample, besides its features."""

    samples: np.ndarray
    classes: np.ndarray
    codes: np.ndarray
    origins: Origins
    twins: np.ndarray  # equal for the samples of one clip and of its copies
    is_cut: bool

    def of(self, rows: np.ndarray) -> "Labelled":
        kept = {"samples": self.samples[rows], "codes": self.codes[rows], "twins": self.twins[rows]}
        return self._replace(origins=self.origins.of(rows), **kept)

    @property
    def weights(self) -> np.ndarray:
        """How much each counts in a score. Cut samples share their clip's weight, and clips their camera's."""
        if not self.is_cut:
            return np.ones(len(self.codes))
        rows = pd.DataFrame({"class": self.codes, "group": self.origins.groups, "clip": self.samples["clip"]})
        clips = rows.groupby(["class", "group"])["clip"].transform("nunique")
        return 1 / (clips * rows.groupby("clip")["clip"].transform("size")).to_numpy()

    def thinned(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Training rows in which no clip has many more samples than is usual in its class."""
        if not self.is_cut:
            return rows
        clips = pd.factorize(self.samples["clip"][rows])[0]
        sizes = pd.Series(np.bincount(clips))
        classes = self.codes[rows][np.unique(clips, return_index=True)[1]]
        usual = sizes.groupby(classes).transform("quantile", 0.5, "lower")
        return rows[places_within(clips, seed) < np.maximum(usual.to_numpy(), _FEWEST_PER_RECTANGLE)[clips]]


def camera_numbers(clips: pd.DataFrame) -> np.ndarray:
    """For each clip, a number for its group. A file with no group is its own."""
    files, named = source_numbers(clips), pd.factorize(clips["group"].str.casefold().where(clips["group"] != ""))[0]
    return np.where(named < 0, files, named + files.max() + 1)


def labelled(clips: pd.DataFrame, samples: np.ndarray, is_cut: bool, name: str) -> Labelled:
    names, distinct = pd.factorize(clips["label"], sort=True)
    present, codes = np.unique(names[samples["clip"]], return_inverse=True)
    if len(present) < 2:
        raise InputError(f"{name}: only clips of the class {distinct[present[0]]} are left, and two classes are needed")
    twins = copies(samples, codes)
    files = source_numbers(clips)[samples["clip"]]
    groups = camera_numbers(clips)[samples["clip"]]
    starts = np.stack([samples[field] for field in ("start", "top", "left")], axis=1)
    stops = np.stack([samples["stop"], samples["top"] + samples["height"], samples["left"] + samples["width"]], axis=1)
    origins = Origins(joined(joined(groups, twins), files), joined(files, twins), np.stack([starts, stops], axis=2))
    return Labelled(samples, np.array(distinct[present].tolist()), codes, origins, twins, is_cut)


def resolve_protocol(protocol: str | None, clips: pd.DataFrame, name: str) -> str:
    """The protocol to use, checked as far as it can be before any video is read."""
    has = {column: bool((clips[column] != "").any()) for column in ("split", "fold")}
    protocol = protocol or next((column for column in has if has[column]), "groups:5")
    if protocol in has and not has[protocol]:
        raise InputError(f"{name}: the protocol {protocol} needs a {protocol} column")
    if protocol == "split":
        if len(unplaced := np.flatnonzero(clips["split"] == "")):
            raise InputError(f"{name}: {clip_name(clips, unplaced[0])} is in neither train nor test")
        if empty_sides := {"train", "test"}.difference(clips["split"]):
            side = min(empty_sides)
            raise InputError(f"{name}: no clip has the split {side}; add some, or give a --protocol such as groups:5")
    elif protocol == "fold" and clips["fold"].nunique() < 2:
        raise InputError(f"{name}: every clip is in one fold, so nothing is left to train on")
    elif protocol != "fold":
        match = re.fullmatch(r"(groups|kfold|halves):(\d{1,4})", protocol)
        if match is None or int(match[2]) < 2 - (match[1] == "halves"):
            raise InputError(
                f"protocol must be split, fold, groups:K, kfold:K (K from 2) or halves:N; not {protocol!r}"
            )
    return protocol


def make_folds(protocol: str, clips: pd.DataFrame, data: Labelled, seed: int, notes: Notes, name: str) -> list[Fold]:
    kind, _, count = protocol.partition(":")
    if kind == "groups":
        folds = group_folds(data.codes, data.origins, int(count), seed)
        tested = np.concatenate([data.codes[test] for _, test in folds] or [np.empty(0)])
        if len(lone := np.intersect1d(lone_classes(data.codes, data.origins.groups), tested)):
            notes.add(f"One file or group holds all of {listed(data.classes[lone])}: tested on other parts of it.")
    else:
        if count:
            tests = _dealt_tests(kind, int(count), data, seed)
        else:
            tests = _given_tests(clips[kind].to_numpy(object)[data.samples["clip"]], kind)
        folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if test.any()]
    folds = [(train, test) for train, test in folds if len(np.unique(data.codes[train])) > 1]
    if not folds:
        raise InputError(
            f"{name}: too few clips to test on: each of {listed(data.classes)} needs two, and has only one"
        )
    untested = np.setdiff1d(data.codes, np.concatenate([data.codes[test] for _, test in folds]))
    if len(untested):
        notes.add(f"Never tested, having only one clip or none to test on: the class {listed(data.classes[untested])}.")
    for train, test in folds if not count else ():
        if len(unseen := np.setdiff1d(data.codes[test], data.codes[train])):
            notes.add(f"Tested without any training clip, so always wrong: the class {listed(data.classes[unseen])}.")
        if len(copied := np.unique(data.samples["clip"][test][np.isin(data.twins[test], data.twins[train])])):
            notes.add(f"The given {kind} tests on copies of training clips: {listed(clips['path'].iloc[copied])}.")
    return folds


def _given_tests(cells: np.ndarray, column: str) -> list[np.ndarray]:
    names = ["test"] if column == "split" else sorted(set(cells) - {""}, key=lambda name: (len(name), name))
    return [cells == name for name in names]


def _dealt_tests(kind: str, count: int, data: Labelled, seed: int) -> list[np.ndarray]:
    """The papers' protocols, clip by clip. A class of one clip only trains."""
    testable = ~np.isin(data.codes, lone_classes(data.codes, data.twins))
    if kind == "kfold":
        folds = deal_groups(data.codes, data.twins, count, seed)
        return [testable & (folds == fold) for fold in range(count)]
    codes = data.codes[np.unique(data.twins, return_index=True)[1]]
    halves = np.bincount(codes)[codes] // 2
    return [testable & (places_within(codes, [seed, trial]) < halves)[data.twins] for trial in range(count)]


def new_camera_folds(data: Labelled, seed: int) -> list[Fold]:
    """Five folds by camera. A class that only one camera shows is trained on, and never tested."""
    testable = ~np.isin(data.codes, lone_classes(data.codes, data.origins.groups))
    folds = ((train, test[testable[test]]) for train, test in group_folds(data.codes, data.origins, 5, seed))
    return [(train, test) for train, test in folds if len(test)]


def same_camera_folds(data: Labelled) -> list[Fold]:
    """Folds that test on other places and times of the cameras that they train on.

    Each quarter of a cut clip is tested after training on the opposite quarters. Whole clips are dealt out
    within their group, so there are no folds if each clip is its own.
    """
    if not data.is_cut:
        return folds_within_groups(data.codes, data.origins, 3)
    rows = pd.DataFrame({name: data.samples[name] for name in ("clip", "offset", "block_row", "block_column")})
    places = rows.groupby("clip").rank(method="dense") - 1
    sizes = places.groupby(rows["clip"]).transform("max") + 1
    is_wide = sizes["block_column"] >= sizes["block_row"]
    along = [
        (places["offset"], sizes["offset"]),
        tuple(f["block_column"].where(is_wide, f["block_row"]) for f in (places, sizes)),
    ]
    halves = [(2 * place // size).to_numpy() for place, size in along]
    splits = [(size > 1).to_numpy() for _, size in along]
    folds = []
    for quarter in np.ndindex(2, 2):
        test = (splits[0] | splits[1]) & (halves[0] == quarter[0]) & (halves[1] == quarter[1])
        opposite = [~split | (half != side) for split, half, side in zip(splits, halves, quarter, strict=True)]
        train = opposite[0] & opposite[1] & ~overlapping(data.origins, test)
        test &= np.isin(data.codes, data.codes[train])
        if test.any() and len(np.unique(data.codes[train])) > 1:
            folds.append((np.flatnonzero(train), np.flatnonzero(test)))
    return folds


def leaking(data: Labelled, fold: Fold) -> np.ndarray:
    """Which of a fold's tests share pixels with a training sample, or belong to a copy of a training clip."""
    train, test = fold
    rows = np.concatenate([train, test])
    shares_pixels = overlapping(data.origins.of(rows), np.arange(len(rows)) < len(train))[len(train) :]
    clips = data.samples["clip"]
    return shares_pixels | (np.isin(data.twins[test], data.twins[train]) & ~np.isin(clips[test], clips[train]))

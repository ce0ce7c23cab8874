"""When the clocks go back, an hour comes twice, and a file's name does not say which time it was recorded in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LATEST_UPLOAD = 1800  # seconds after the repeated hour, within which a file's time of change is its recorder's
_JOIN, _OVERLAP = 2.5, 5.0  # seconds by which consecutive files may miss each other, and overlap
_SET_BACK = 600  # names that fall by so many seconds from one file to the next


class Ambiguous(NamedTuple):
    first: float  # the instant at which it began, if that was before the clocks went back
    second: float
    seconds: float
    modified: float


def second_passes(files: Sequence[Ambiguous], before: float, after: float) -> tuple[list[bool], bool]:
    """Which of a camera's files in one repeated hour are of its second pass, and whether that is certain.

    The camera's last file before that hour ends at `before`, and its first one after it begins at `after`.
    """
    latest = max(file.second for file in files) + _LATEST_UPLOAD
    if all(file.first <= file.modified <= latest + file.seconds for file in files):
        return [file.modified >= file.second + file.seconds / 2 for file in files], True

    # Copies have lost their times. The files that follow on from either side still tell.
    by_name = sorted(range(len(files)), key=lambda n: (files[n].first, files[n].modified))
    is_second: dict[int, bool] = {}
    for number in by_name:
        if abs(files[number].first - before) <= _JOIN:
            is_second[number], before = False, files[number].first + files[number].seconds
    for number in reversed(by_name):
        if number not in is_second and abs(files[number].second + files[number].seconds - after) <= _JOIN:
            is_second[number], after = True, files[number].second
    if len(is_second) == len(files):
        return [is_second[number] for number in range(len(files))], True

    by_age = sorted(by_name, key=lambda number: files[number].modified)
    falls = np.flatnonzero(np.diff([files[number].first for number in by_age]) < 0)
    if len(falls) == 1 and files[by_age[falls[0]]].first - files[by_age[falls[0] + 1]].first > _SET_BACK:
        is_second = {number: place > falls[0] for place, number in enumerate(by_age)} | is_second
    for number in by_name:  # two files that overlap cannot be of one pass
        firsts = (files[other] for other, second in is_second.items() if not second)
        is_second.setdefault(number, any(_overlap(files[number], other) for other in firsts))
    return [is_second[number] for number in range(len(files))], False


def _overlap(one: Ambiguous, other: Ambiguous) -> bool:
    shared = min(one.first + one.seconds, other.first + other.seconds) - max(one.first, other.first)
    return shared > min(_OVERLAP, one.seconds / 2)

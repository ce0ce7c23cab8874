"""Which images of a folder are the frames of one clip, by the numbers or the times in their names."""

import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from dtdask.core import urls

IMAGE_SUFFIXES = frozenset([".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pnm", ".webp", ".jp2", ".tif", ".tiff"])

_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_HASH = re.compile(r"(?<=[._-])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{6,})$", re.IGNORECASE)
_DATED = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"(?:\D{0,4}?(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)(?:[.,]?(\d{3}|\d{6}))?)?)?(?!\d)"
)
_SINCE_1970 = re.compile(r"(?<!\d)(1\d{9})\.?(\d{3}|\d{6}|\d{9})?(?!\d)")


def sequences(names: Iterable[str]) -> dict[str, list[str]]:
    """Images that differ only in their time or their last number, in order, under a pattern such as `frame*.png`."""
    stems = _stems([name for name in names if not name.startswith(".") and urls.suffix(name) in IMAGE_SUFFIXES])
    dated: dict[str, list[tuple[float, list[int], str]]] = defaultdict(list)
    for name, stem in stems.items():
        if found := _time_in(stem):
            seconds, before, after = found
            counters = [int(number) for number in re.findall(r"\d+", after)]
            dated[f"{before}*{re.sub(r'[0-9]+', '*', after)}{urls.suffix(name)}"].append((seconds, counters, name))
    runs = {pattern: [name for *_, name in sorted(own)] for pattern, own in dated.items() if _are_snapshots(own)}
    numbered: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name in stems.keys() - {name for frames in runs.values() for name in frames}:
        if parts := _NUMBERED.fullmatch(stems[name]):
            numbered[f"{parts[1]}*{parts[3]}{urls.suffix(name)}"].append((int(parts[2]), name))
    return runs | {pattern: [name for _, name in sorted(own)] for pattern, own in sorted(numbered.items()) if own[1:]}


def frame_times(names: list[str]) -> np.ndarray | None:
    """Seconds from the first of a sequence's frames, if their names give them. Those of one second share it evenly."""
    found = [_time_in(stem) for stem in _stems(names).values()]
    seconds = [time[0] for time in found if time]
    if len(seconds) < len(names) or len(set(seconds)) == 1:
        return None
    counts = Counter(seconds)
    return np.array([time - seconds[0] + n / count for time, count in counts.items() for n in range(count)])


def _stems(names: list[str]) -> dict[str, str]:
    """Each name without its extension or a hash after its number. A hash may happen to be all digits."""
    stems = {name: name.rpartition(".")[0] for name in names}
    endings = {name: found[0] for name, stem in stems.items() if (found := _HASH.search(stem))}
    lettered = Counter(len(ending) for ending in endings.values() if not ending.isdigit())
    in_all = Counter(map(len, endings.values()))
    for name, ending in endings.items():
        bare = stems[name].removesuffix(ending)
        if 2 * lettered[len(ending)] > in_all[len(ending)] and re.search(r"\d", bare):
            stems[name] = bare
    return stems


def _time_in(stem: str) -> tuple[float, str, str] | None:
    """The seconds that a name gives, and the text before and after them."""
    if match := _DATED.search(stem):
        year, month, day, hour, minute, second = (int(field or 0) for field in match.groups()[:6])
        try:
            seconds = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        except ValueError:
            return None
    elif match := _SINCE_1970.search(stem):
        seconds = int(match[1])
    else:
        return None
    return seconds + float(f"0.{match.groups()[-1] or 0}"), stem[: match.start()], stem[match.end() :]


def _are_snapshots(frames: list[tuple[float, list[int], str]]) -> bool:
    """Numbered frames that share a time are a clip of their own, unless the times run on second by second."""
    times = sorted({seconds for seconds, _, _ in frames})
    if len(times) < 2:
        return False
    return len(times) == len(frames) or statistics.median(b - a for a, b in itertools.pairwise(times)) <= 1

"""Long names, cut to fit."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable


def short_names(names: Iterable[str], limit: int) -> dict[str, str]:
    """Each name, cut in the middle to `limit` characters. What tells it from the others is kept, even past that."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[_cut_in_the_middle(name, limit)].append(name)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        parting = len(list(itertools.takewhile(lambda column: len(set(column)) == 1, zip(*group, strict=False))))
        short |= {name: cut if len(group) == 1 else _cut_around(name, parting, limit) for name in group}
    uses = Counter(short.values())
    return {name: cut if uses[cut] == 1 else name for name, cut in short.items()}


def _cut_in_the_middle(name: str, limit: int) -> str:
    head = (limit - 1) // 2
    return name if len(name) <= limit else f"{name[:head]}…{name[head + 1 - limit :]}"


def _cut_around(name: str, place: int, limit: int) -> str:
    head = limit // 4
    first = place - head
    start = name[:first] if first <= head + 1 else name[:head] + "…"
    rest, room = name[max(first, 0) :], limit - len(start)
    return start + (rest if len(rest) <= room else rest[: room - 1] + "…")

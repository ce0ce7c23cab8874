"""How work tells whoever is watching how far it has come. By default nobody is."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Advance = Callable[[float], None]

watcher: ContextVar[Callable[[str, float], Advance]] = ContextVar(
    "watcher", default=lambda stage, total: lambda done: None
)


def stage(name: str, total: float) -> Advance:
    """Announce `total` units of work, and get the function to call as each lot is done."""
    return watcher.get()(name, total)


def counted(name: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """The items, each counted as it comes."""
    advance = stage(name, total)
    for item in items:
        advance(1)
        yield item

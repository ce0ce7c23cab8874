"""What a result records of how it was made, and what it tells its user."""

import logging
import platform
from collections.abc import Iterable
from functools import cache

import dtdask

_log = logging.getLogger("dtdask")


@cache
def versions() -> dict[str, str]:
    from importlib import metadata  # it is slow to import, and `dtdask --help` needs this module

    packages = {name: metadata.version(name) for name in ("av", "dask", "numba", "numpy", "scikit-learn", "scipy")}
    return {"dtdask": dtdask.__version__, "python": platform.python_version()} | packages


class Notes(list[str]):
    """Things that a user should know of a result. Each is logged, once, as a warning."""

    def add(self, note: str) -> None:
        if note not in self:
            self.append(note)
            _log.warning(note)


def count(number: int, noun: str) -> str:
    """`1 clip`, or `1,200 clips`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(names: Iterable[object], most: int = 5) -> str:
    """`a, b and 7 more`."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")

"""The failures that dtdask explains to its users. Anything else that is raised is a bug."""

import difflib
from collections.abc import Collection


class DtdaskError(Exception):
    """Base class. The message is complete: it names the file or setting, and the cause."""


class InputError(DtdaskError, ValueError):
    """A setting or an input file cannot be used."""


class ClipError(InputError):
    """One clip cannot be read or described. Other clips may be sound."""


class OutageError(DtdaskError):
    """The storage or the cluster failed. No clip is to blame, and the run can be repeated."""


def closest(name: str, known: Collection[str], likeness: float = 0.6) -> str | None:
    """The known name that this one is most likely a slip for."""
    return next(iter(difflib.get_close_matches(name, list(known), 1, likeness)), None)


def suggestion(name: str, known: Collection[str]) -> str:
    """How to end a message about a name that is not among the known ones."""
    meant = closest(name, known)
    return f"did you mean {meant}?" if meant else f"the choices are {', '.join(known)}"

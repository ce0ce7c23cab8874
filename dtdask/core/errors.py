"""The failures that dtdask explains to its users. Anything else that is raised is a bug."""

import difflib
from collections.abc import Collection


class DtdaskError(Exception):
    """The base of all the errors that dtdask explains. Its message names the file or the setting, and the cause.

    Examples
    --------
    >>> try:
    ...     dt.open_video("missing.mp4")
    ... except dt.DtdaskError as error:
    ...     print(error)
    missing.mp4: no such file or folder
    """


class InputError(DtdaskError, ValueError):
    """A setting or an input file cannot be used. It is also a ValueError, and ends a command with status 2.

    Examples
    --------
    >>> dt.open_video("camera.mp4", fps=-1)
    Traceback (most recent call last):
    dtdask.core.errors.InputError: fps must be a positive number, not -1
    """


class ClipError(InputError):
    """One clip cannot be read or described. Other clips may be sound.

    Functions that take `errors="record"` then finish the other clips, and list this one as skipped.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("clips/stream/broken.mp4").write_text("not a video")
    >>> dt.extract("clips/stream", "features.zarr")
    Traceback (most recent call last):
    dtdask.core.errors.ClipError: clips/stream/broken.mp4: ...
    >>> dt.extract("clips/stream", "features.zarr", errors="record").skipped[0]["path"]
    'clips/stream/broken.mp4'
    """


class OutageError(DtdaskError):
    """The storage or the cluster failed. No clip is to blame, and the run can be repeated.

    It ends a command with status 1. It is no InputError, so a caller can retry an outage and let bad input through.

    Examples
    --------
    >>> for attempt in range(3):
    ...     try:
    ...         done = dt.extract("clips/stream", "features.zarr")
    ...         break
    ...     except dt.OutageError:
    ...         continue  # the next attempt reads only what is missing
    >>> done.clips
    6
    """


def closest(name: str, known: Collection[str], likeness: float = 0.6) -> str | None:
    """The known name that this one is most likely a slip for."""
    return next(iter(difflib.get_close_matches(name, list(known), 1, likeness)), None)


def suggestion(name: str, known: Collection[str]) -> str:
    """How to end a message about a name that is not among the known ones."""
    meant = closest(name, known)
    return f"did you mean {meant}?" if meant else f"the choices are {', '.join(known)}"

"""The clips that could not be read, and how they are reported."""

from collections.abc import Mapping
from typing import Literal

import pandas as pd

from dtdask.core.errors import ClipError, InputError
from dtdask.corpus.corpus import clip_name

Errors = Literal["raise", "record"]

CRASH = "reading it crashes the worker, or takes all of its memory"


def check_errors(errors: str) -> None:
    if errors not in ("raise", "record"):
        raise InputError(f"errors must be 'raise' or 'record', not {errors!r}")


class Failures(dict[int, str]):
    """For each clip that was not read whole, by its row of `clips`, the first cause that was found."""

    def add(self, found: Mapping[int, str]) -> None:
        for clip, cause in found.items():
            self.setdefault(clip, cause)

    def skipped(self, clips: pd.DataFrame) -> list[dict[str, str]]:
        """The failures as results list them."""
        rows = [(clips["path"].iat[clip], clips["row"].iat[clip], cause) for clip, cause in sorted(self.items())]
        return [{"path": path, "reason": f"row {row}: {cause}" if row else cause} for path, row, cause in rows]

    def raise_first(self, clips: pd.DataFrame, opening: str = "") -> None:
        if self:
            raise ClipError(f"{opening}{clip_name(clips, min(self))}: {self[min(self)]}")

"""What `label` gives."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from dtdask.labelling.records import LabelledClip


@dataclass(eq=False, repr=False)
class Labelling:
    """The clips that `label` was given, and their events. A label map holds numbers that count `names`.

    The `described` clips were read in this run, and the `reused` were not. The folder also has `kept` clips that
    were not given, unless they were `pruned`. `unfinished` files are still being written, and wait for the next run,
    as do the `undelivered` events that could not be posted.
    """

    names: list[str]
    clips: list[LabelledClip]
    events: pd.DataFrame
    described: int
    reused: int
    kept: int
    pruned: int
    skipped: list[dict[str, str]]
    notes: list[str]
    settings: dict[str, Any]
    unfinished: list[str]
    notified: int
    undelivered: int

    def to_pandas(self) -> pd.DataFrame:
        return self.events

    def to_dict(self) -> dict[str, Any]:
        others = (
            "described",
            "reused",
            "kept",
            "pruned",
            "unfinished",
            "notified",
            "undelivered",
            "skipped",
            "notes",
            "settings",
        )
        return summary(self.clips, self.events, self.settings["maps"]) | {name: getattr(self, name) for name in others}

    def __repr__(self) -> str:
        return f"<Labelling: {len(self.clips):,} clips, {len(self.events):,} events>"

    def _repr_html_(self) -> str:
        return self.events.to_html(index=False, max_rows=20)


def summary(clips: list[LabelledClip], events: pd.DataFrame, has_maps: bool) -> dict[str, Any]:
    listed = [
        {"path": clip.path, "label_map": clip.label_map if has_maps else None, "model": clip.model} for clip in clips
    ]
    return {"clips": listed, "events": events["label"].value_counts().to_dict()}

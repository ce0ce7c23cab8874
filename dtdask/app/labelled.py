"""A label folder as the review view sees it: its events, and where their footage is."""

import io
import re
from functools import partial

import numpy as np
import pandas as pd

from dtdask.app.footage import Video
from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import GUARD
from dtdask.corpus.opening import open_one
from dtdask.corpus.own_tables import bases_of
from dtdask.labelling.rejudging import StoredLabels
from dtdask.labelling.rules import OWN_ANSWERS
from dtdask.labelling.tables import EVENT_COLUMNS, EVENTS
from dtdask.video.reader import Source

_NUMBERS = {
    "start_time": float,
    "stop_time": float,
    "confidence": float,
    "top": int,
    "left": int,
    "height": int,
    "width": int,
}


class Labelled:
    """`events` has the columns of events.csv, as it was when the server started. `videos` grows as they are needed."""

    def __init__(self, folder: str, options: files.Options) -> None:
        self.url, self.name, self.options = urls.absolute(folder), urls.redact(folder), options
        self._stored, table = StoredLabels(self.url, options), urls.join(self.url, EVENTS)
        self.verdicts, self.events = self._stored.verdicts, _read_events(table, options)
        self.events["verdict"] = self.events["id"].map(self.verdicts.read()).fillna(self.events["verdict"]).astype(str)
        self._bases = bases_of(table, self.events.columns, options)
        self.showings = self._stored.showings()
        self.videos: list[Video] = []
        self._numbers: dict[str, int] = {}
        known = (name for judge in self._stored.judges.values() for name in judge.names[: -len(OWN_ANSWERS)])
        self.classes = list(dict.fromkeys([*known, *self.events["label"].unique()]))

    def video_number(self, path: str, camera: str) -> int:
        if path not in self._numbers:
            self._numbers[path] = len(self.videos)
            url = urls.join(self._base_of(path), path)
            self.videos.append(Video(path, url, "", camera, partial(_source, url, self.options)))
        return self._numbers[path]

    def list_all_videos(self) -> None:
        for clip in sorted(self._stored.clips, key=lambda clip: clip.path):
            self.video_number(clip.path, clip.camera)

    def _base_of(self, path: str) -> str:
        """A path is as it was typed for `label`, which may have run in several places. The latest is tried first."""
        if not urls.is_url(path) and not path.startswith("/"):
            found = next((base for base in self._bases if files.exists(urls.join(base, path), self.options)), None)
            self._bases.sort(key=lambda base: base != found)
        return self._bases[0]


def _source(url: str, options: files.Options) -> Source:
    return open_one(url, options).sources([0])[0]


def _read_events(url: str, options: files.Options) -> pd.DataFrame:
    content = io.BytesIO(files.read_bytes(url, options))
    try:
        events = pd.read_csv(content, dtype=str, keep_default_na=False)[EVENT_COLUMNS].astype(_NUMBERS)
    except (ValueError, KeyError):
        raise InputError(f"{urls.redact(url)}: it is not as dtdask wrote it; run `dtdask label` again") from None
    for name in ("path", "label", "camera", "verdict"):
        events[name] = (
            events[name].str.replace(re.compile(GUARD), "", regex=True)
            if events[name].str.startswith("'").any()
            else events[name]
        )
    return events.assign(number=np.arange(len(events)))

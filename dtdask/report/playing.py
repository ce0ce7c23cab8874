"""Links from a label folder's page to the videos that show its events."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from dtdask.core import files, urls
from dtdask.corpus.corpus import Corpus
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.records import LabelledClip

_PLAYABLE = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".ogv"}


class Player:
    """An event plays in its own clip, or else in the overlay, or else in the source, if a browser can reach that."""

    def __init__(self, folder: LabelFolder, corpus: Corpus) -> None:
        self._folder = folder
        self._sources = dict(zip(corpus.clips["path"].tolist(), corpus.clips["url"].tolist(), strict=True))
        self._clip_of = {event.id: clip for clip in folder.clips.values() for event in clip.events}
        self._has_overlay: dict[str, bool] = {}

    def clip_of(self, event_id: str) -> LabelledClip | None:
        return self._clip_of.get(event_id)

    def look_for_overlays(self, clips: Iterable[LabelledClip]) -> None:
        """Several at a time, since the folder may be in a bucket."""
        folder, names = self._folder, sorted({clip.overlay for clip in clips} - self._has_overlay.keys())
        found = files.concurrently(lambda n: files.exists(urls.join(folder.url, n), folder.options), names, folder.url)
        self._has_overlay |= zip(names, found, strict=True)

    def overlay(self, clip: LabelledClip | None) -> str:
        return _relative(clip.overlay) if clip and self._has_overlay.get(clip.overlay) else ""

    def link(self, event: dict[str, Any]) -> str:
        """Empty if there is nothing to play."""
        if event["clip"]:
            return _relative(event["clip"])
        clip = self.clip_of(event["id"])
        video, lead = self.overlay(clip), clip.start_time if clip else 0  # an overlay starts at its clip's start
        if not video:
            video, lead = self._source(event["path"]), 0
        return video and f"{video}#t={max(event['start_time'] - lead, 0):.2f},{event['stop_time'] - lead:.2f}"

    def _source(self, path: str) -> str:
        url = self._sources.get(path, path)
        if urls.suffix(url) not in _PLAYABLE:
            return ""
        if url.startswith(("http://", "https://")):
            return url if urls.redact(url) == url else ""
        is_near = os.path.isabs(url) and not urls.is_url(self._folder.url)
        return _relative(os.path.relpath(url, self._folder.url)) if is_near else ""


def _relative(name: str) -> str:
    return "./" + quote(name, errors="surrogateescape")

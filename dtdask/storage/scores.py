"""The folder in which `predict` or `label` keeps class scores. Each pipeline has its own parts there."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from dtdask.core import files, limits, urls
from dtdask.core.errors import InputError
from dtdask.storage import lock
from dtdask.storage.parts import Parts
from dtdask.storage.spans import Catalogue

FORMAT, VERSION = "dtdask-scores", 1


@dataclass(frozen=True)
class ScoreFolder:
    root: Parts

    @property
    def signatures(self) -> Parts:
        return self.root.below("signatures")

    def recall(self, name: str) -> list[Any]:
        """A short list that earlier runs left."""
        return files.read_json(urls.join(self.root.url, name), list, self.root.options)

    def remember(self, name: str, items: Iterable[Any]) -> None:
        known = self.recall(name)
        if new := [item for item in json.loads(json.dumps(list(items))) if item not in known]:
            files.write_bytes(urls.join(self.root.url, name), json.dumps(known + new).encode(), self.root.options)

    def catalogue(self, pipeline: str) -> Catalogue:
        return Catalogue(self.root.below("scores").below(pipeline))

    def pipelines(self) -> list[str]:
        return files.visible_names_in(self.root.below("scores").url, self.root.options)

    def prune(self, needed: Mapping[str, Collection[str]]) -> None:
        """Delete all scores but those of these keys, which are given by pipeline."""
        for pipeline in self.pipelines():
            Catalogue(self.root.below("scores").below(pipeline).all_days()).keep_only(
                needed.get(pipeline, ()), exactly=True
            )


def reading_scores(url: str, options: files.Options, days: Iterable[str] = ("",)) -> ScoreFolder:
    """The folder as it is now. It need not exist."""
    if files.exists(marker := urls.join(url, files.MARKER), options):
        _check_marker(marker, options)
    return ScoreFolder(Parts(url, options=options, days=tuple(sorted(set(days)))))


@contextmanager
def writing_scores(
    url: str, options: files.Options, days: Iterable[str] = ("",), every_day: bool = False
) -> Iterator[ScoreFolder]:
    """Hold the folder. If it is new and the input is refused before anything is scored, it is removed again."""
    marker, names = urls.join(url, files.MARKER), files.visible_names_in(url, options)
    if files.MARKER in names:
        _check_marker(marker, options)
    elif any(name != lock.FOLDER for name in names):
        raise InputError(f"{urls.redact(url)}: dtdask keeps its scores here, and did not write what this folder holds")
    folder, is_alone = None, not files.exists(urls.parent(url), options)
    try:
        with lock.sole_writer(url, options) as held:
            if files.MARKER not in names:
                files.write_bytes(marker, json.dumps({"format": FORMAT, "version": VERSION}).encode(), options)
            root = Parts(url, held, options)
            days = {*days, *(root.below("records").all_days().days if every_day else ())}
            yield (folder := ScoreFolder(replace(root, days=tuple(sorted(days)))))
    except InputError:
        if folder and not names and not folder.pipelines() and not folder.root.below("records").names():
            files.remove(url, options)
            if is_alone and not urls.is_url(url):
                os.rmdir(urls.parent(url))
        raise


def _check_marker(url: str, options: files.Options) -> None:
    content = files.read_bytes(url, options, 1 << 24)
    try:
        marker = json.loads(content)
        version = int(marker["version"]) if marker["format"] == FORMAT else None
    except (ValueError, KeyError, TypeError):
        version = None
    if version is None:
        raise InputError(f"{urls.redact(url)}: it is damaged, or does not describe a folder of scores")
    limits.check_version(urls.redact(urls.parent(url)), "folder", version, VERSION)

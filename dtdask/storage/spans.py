"""Results by key and span of frames: writing them as parts, finding those that cover a clip, and reading them."""

import itertools
import math
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dtdask.core import tasks
from dtdask.core.digests import digest
from dtdask.storage.parts import Parts
from dtdask.storage.samples import Grid

END = 1 << 31
"""The `until` of a span that reaches the end of its clip. The span that starts a clip has a `first` of 0."""


class Span(NamedTuple):
    """The samples of one clip that start in the source's frames from `first` up to `until`."""

    key: str
    first: int = 0
    until: int = END
    is_sound: bool = True  # nothing went wrong, so it need not be read again
    is_summary: bool = False  # it is only a share of a whole clip, and has no features until all are merged
    slot: int = -1  # which of the part's grids it is; -1 if it has no samples
    stop: int = 0  # if it reaches the end of its clip: the frame and the second at which that is
    stop_time: float = 0
    part: str = ""


def write_spans(
    parts: Parts, results: Sequence[tuple[Span, Grid | None]], compress: bool = True, day: str = ""
) -> list[Span]:
    """Write one part. Its name comes from its spans, so a task that runs twice writes the same file."""
    grids, slots = [grid for _, grid in results if grid], itertools.count()
    name = posixpath.join(day, digest([span[:5] for span, _ in results]))
    spans = [span._replace(slot=next(slots) if grid else -1, part=name) for span, grid in results]
    arrays = {
        field: np.concatenate([array.ravel() for array in column], dtype=column[0].dtype)
        for field, column in zip(Grid._fields, zip(*grids, strict=True), strict=False)
    }
    arrays["shapes"] = np.array([grid.values.shape for grid in grids])
    parts.write(name, [span[:-1] for span in spans], arrays, compress)
    return spans


def read_spans(parts: Parts, spans: Iterable[Span], with_values: bool = True) -> Iterator[tuple[Span, Grid]]:
    """Each span that has samples, with them. Neighbours in one part share one read of it."""
    return SpanReader(parts, with_values).read(spans)


class SpanReader:
    """Keeps the last part that it read, for the clips that share it."""

    def __init__(self, parts: Parts, with_values: bool = True) -> None:
        self._grids_in = lru_cache(maxsize=1)(lambda name: _read_grids(parts, name, with_values))

    def read(self, spans: Iterable[Span]) -> Iterator[tuple[Span, Grid]]:
        for span in (span for span in spans if span.slot >= 0):
            grid = self._grids_in(span.part)[span.slot]
            first, until = grid.windows["start"].searchsorted([span.first, span.until])
            if first < until:
                yield span, grid.of_windows(slice(first, until))


def _read_grids(parts: Parts, name: str, with_values: bool) -> list[Grid]:
    arrays = parts.arrays(name, ["shapes", *(Grid._fields if with_values else Grid._fields[:-1])])
    grids, read = [], dict.fromkeys(Grid._fields, 0)

    def take(field: str, *shape: int) -> np.ndarray:
        first, read[field] = read[field], read[field] + math.prod(shape)
        return arrays[field][first : read[field]].reshape(shape)

    for windows, blocks, *rest in arrays["shapes"].tolist():
        values = take("values", windows, blocks, *rest) if with_values else np.empty((windows, blocks, 0))
        places = take("windows", windows), take("blocks", blocks)
        grids.append(Grid(*places, take("motion", windows, blocks), take("fingerprint", windows, blocks), values))
    return grids


class Catalogue:
    """The spans in a folder of parts, by key."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._in_part: dict[str, list[Span]] = defaultdict(list)
        self._of_key: dict[str, list[Span]] = defaultdict(list)
        for name, header in parts.headers():
            self._in_part[name] = [Span(*fields)._replace(part=name) for fields in header]
            for span in self._in_part[name]:
                if span.is_sound:  # the others are tried again
                    self._of_key[span.key].append(span)

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._of_key[span.key].append(span)
            self._in_part[span.part].append(span)

    def spans(self, key: str) -> list[Span]:
        return self._of_key.get(key, [])

    def cover(self, key: str) -> list[Span] | None:
        """Spans that give each sample of a clip once, in order; None if any frames are missing."""
        spans = chain(self.spans(key))
        return None if gaps(spans, 0, END) else spans

    def with_samples(self, key: str) -> list[Span]:
        """The spans of `cover` that have samples."""
        return [span for span in self.cover(key) or () if span.slot >= 0]

    def keys(self) -> set[str]:
        return set(self._of_key)

    def complete_keys(self) -> set[str]:
        return {key for key in self._of_key if self.cover(key)}

    def rename(self, old: str, new: str) -> None:
        """Let the results that are stored under one key answer to another."""
        self._of_key[new] = self._of_key.pop(old)

    def keep_only(self, keys: Collection[str], exactly: bool = False) -> None:
        """Delete the parts that hold none of these keys. With `exactly`, the others lose what is not needed."""
        needed = {span for key in keys for span in self.spans(key)}
        mixed, unneeded = [], []
        for name, spans in self._in_part.items():
            kept = list(dict.fromkeys(span for span in spans if span in needed))
            if not kept or (exactly and len(kept) < len(set(spans))):
                unneeded.append(name)
                mixed += [kept] if kept else []
        list(tasks.run_in_order(mixed, lambda spans: tasks.call(_copy_spans, self.parts, spans)))
        self.parts.remove(unneeded)


def chain(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, cut so that none overlaps the last. There may be gaps between them.

    Runs with different plans cut a file at different frames, and their spans still fit together.
    """
    found: list[Span] = []
    reached = 0
    for span in sorted(spans, key=lambda span: (span.first, -span.until)):
        if reached < span.until and not span.is_summary:
            found.append(span if span.first >= reached else span._replace(first=reached))
            reached = span.until
    return found


def gaps(chained: Sequence[Span], first: int, until: int) -> list[tuple[int, int]]:
    """The runs of frames from `first` to `until` that a chain of spans lacks."""
    edges = [0, *(edge for span in chained for edge in (span.first, span.until)), END]
    between = ((max(first, start), min(until, stop)) for start, stop in zip(edges[::2], edges[1::2], strict=True))
    return [(start, stop) for start, stop in between if start < stop]


def _copy_spans(parts: Parts, spans: list[Span]) -> None:
    grids = dict(read_spans(parts, spans))
    write_spans(parts, [(span, grids.get(span)) for span in spans], day=posixpath.dirname(spans[0].part))

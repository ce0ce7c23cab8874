"""The stored scores of one clip, and the windows and events that they give."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from dtdask.labelling.clip_labels import Window, as_rows_and_columns, label_windows
from dtdask.labelling.events import Event, EventFinder
from dtdask.labelling.rules import Judge
from dtdask.storage.parts import Parts
from dtdask.storage.spans import END, Catalogue, Span, SpanReader, chain


class ClipScores(NamedTuple):
    """Events come from the `dense` spans, which have every window. Between them there may be only glances."""

    dense: list[Span]
    glances: list[Span]
    is_snapshot: bool = False

    @classmethod
    def find(cls, key: str, dense: Catalogue, glances: Catalogue | None, is_snapshot: bool = False) -> Self | None:
        """None unless all of the clip was looked at, in one way or the other."""
        if spans := dense.cover(key):
            found = cls(spans, [], is_snapshot)
        else:
            found = cls(chain(dense.spans(key)), (glances and glances.cover(key)) or [], is_snapshot)
        return found if any(span.slot >= 0 for span in (spans or found.glances)) else None

    @property
    def ending(self) -> tuple[int, float]:
        """The frame and the second at which the clip ends; zeros if damage came first."""
        return max((span.stop, span.stop_time) for span in self.dense + self.glances)

    def runs(self) -> list[list[Span]]:
        """The dense spans, in runs that have no gap."""
        runs: list[list[Span]] = []
        for span in self.dense:
            if runs and runs[-1][-1].until == span.first:
                runs[-1].append(span)
            else:
                runs.append([span])
        return runs


class ScoreParts(NamedTuple):
    """Where the two kinds of span are."""

    dense: Parts
    glances: Parts | None


class ScoreReader:
    def __init__(self, parts: ScoreParts) -> None:
        self._dense, self._glances = SpanReader(parts.dense), SpanReader(parts.glances or parts.dense)

    def blocks(self, scores: ClipScores) -> np.ndarray:
        """Their places, by row and column."""
        grids = itertools.chain(self._glances.read(scores.glances), self._dense.read(scores.dense))
        return as_rows_and_columns(next(grids)[1].blocks)

    def timing(self, scores: ClipScores) -> np.ndarray:
        """Some of the clip's windows, as they are stored."""
        return next(itertools.chain(self._glances.read(scores.glances), self._dense.read(scores.dense)))[1].windows

    def glances(self, scores: ClipScores, masked: np.ndarray, judge: Judge) -> Iterator[Window]:
        return label_windows((grid for _, grid in self._glances.read(scores.glances)), masked, judge)

    def windows(self, scores: ClipScores, masked: np.ndarray, judge: Judge) -> Iterator[tuple[Window, int | None]]:
        """Each window in order, with the first frame of its run; or with None, for a glance between the runs."""
        runs = scores.runs()
        dense = (
            (window, run[0].first)
            for run in runs
            for window in label_windows((grid for _, grid in self._dense.read(run)), masked, judge)
        )
        between = (
            (window, None)
            for window in self.glances(scores, masked, judge)
            if not any(run[0].first <= window.start < run[-1].until for run in runs)
        )
        end = scores.ending[1] or np.inf
        for window, run in heapq.merge(dense, between, key=lambda pair: pair[0].start):
            # A snapshot is an instant, so that an event needs two.
            start, stop = (0.0, 0.0) if scores.is_snapshot else (window.start_time, min(window.stop_time, end))
            yield window._replace(start_time=start, stop_time=stop), run


def find_events(
    scores: ClipScores,
    windows: Iterator[tuple[Window, int | None]],
    finders: Sequence[EventFinder],
    on_window: Callable[[Window], None] = lambda window: None,
) -> list[list[Event]]:
    """What each finder finds in the clip."""
    found: list[list[Event]] = [[] for _ in finders]
    present = 0
    for window, run in windows:
        on_window(window)
        for events, finder in zip(found, finders, strict=True) if run is not None else ():
            events += (finder.interrupt() if run != present else []) + finder.add(window)
        present = present if run is None else run
    reaches_end = bool(scores.dense) and scores.dense[-1].until == END
    for events, finder in zip(found, finders, strict=True):
        events += finder.finish() if reaches_end else finder.interrupt()
    return found

"""After glancing at a clip, looking at every window around whatever might be an event.

A clip's glances cut it into cells. Each suspect window calls for the cells near it, in which more may turn up. So an
event is followed to both of its ends, and into the files before and after.
"""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dtdask.core import tasks
from dtdask.core.errors import ClipError
from dtdask.engine.resuming import fill_spans
from dtdask.engine.runner import Run
from dtdask.labelling.clip_scores import ClipScores, ScoreParts, ScoreReader
from dtdask.labelling.deriving import Labeller
from dtdask.labelling.events import BRIDGED_WINDOWS, patches_in
from dtdask.labelling.folder import in_batches
from dtdask.labelling.records import LabelledClip
from dtdask.learning.calibration import Calibration
from dtdask.storage.spans import END, Catalogue, gaps

_SUSPECT = Calibration(bias=-0.7)  # a glance has no neighbours in time to sway it, so half the odds are enough

Ends = tuple[bool, bool]
"""Something about the start of a clip, and about its end."""


class _Question(NamedTuple):
    number: int
    clip: LabelledClip
    scores: ClipScores
    is_whole_frame: bool
    called_for: Ends  # by its neighbours


@dataclass
class CloserLook:
    """`spills` says of each clip whether its suspects reach into the previous file, and into the next."""

    run: Run  # with the pipeline of every window
    labeller: Labeller
    clips: Mapping[int, LabelledClip]
    dense: Catalogue
    glances: Catalogue
    spills: dict[int, Ends]
    _tried: set[tuple[int, int, int]] = field(default_factory=set)

    def around(self, numbers: Iterable[int]) -> set[int]:
        """Look closer at these clips, and at any neighbour that they call for. Gives those that were read."""
        before, after = _neighbours(self.clips)
        keys, pending, read = [""] * len(self.run.corpus), set(numbers), set[int]()
        for number, clip in self.clips.items():
            keys[number] = clip.key
        sent, parts = tasks.shared(self.labeller), ScoreParts(self.dense.parts, self.glances.parts)
        while pending:
            questions, pending, wanted = self._questions(sorted(pending), before, after), set(), {}
            batches = tasks.run_in_order(in_batches(questions), lambda batch: tasks.call(_survey, sent, parts, batch))
            for number, spans, spills in (answer for _, answers in batches for answer in answers):
                if spills != self.spills.get(number):
                    pending |= {side[number] for side in itertools.compress((before, after), spills) if number in side}
                self.spills[number] = spills
                # A damaged span is never stored, so each is tried only once.
                if untried := [span for span in spans if (number, *span) not in self._tried]:
                    wanted[number] = untried
                    self._tried.update((number, *span) for span in untried)
            fill_spans(self.run, self.dense, keys, wanted)
            pending, read = pending | wanted.keys(), read | wanted.keys()
        return read

    def _questions(self, numbers: list[int], before: dict[int, int], after: dict[int, int]) -> list[_Question]:
        questions, none = [], (False, False)
        for number, region in zip(numbers, self.run.corpus.records(numbers), strict=True):
            clip = self.clips[number]
            if scores := ClipScores.find(clip.key, self.dense, self.glances):
                called_for = (
                    self.spills.get(before.get(number, -1), none)[1],
                    self.spills.get(after.get(number, -1), none)[0],
                )
                questions.append(_Question(number, clip, scores, region.is_whole_frame, called_for))
        return questions


def _neighbours(clips: Mapping[int, LabelledClip]) -> tuple[dict[int, int], dict[int, int]]:
    """For each clip that has a time, its camera's previous clip and its next."""
    dated = sorted((clip.camera, clip.began, number) for number, clip in clips.items() if clip.began is not None)
    pairs = [(first[2], second[2]) for first, second in itertools.pairwise(dated) if first[0] == second[0]]
    return {second: first for first, second in pairs}, dict(pairs)


def _survey(
    labeller: Labeller, parts: ScoreParts, questions: Sequence[_Question]
) -> list[tuple[int, list[tuple[int, int]], Ends]]:
    reader = ScoreReader(parts)
    try:
        return [(question.number, *_survey_clip(labeller, reader, question)) for question in questions]
    except ClipError as error:
        raise ClipError(f"{questions[0].clip.path}, or a file after it: {error}") from None


def _survey_clip(labeller: Labeller, reader: ScoreReader, question: _Question) -> tuple[list[tuple[int, int]], Ends]:
    """The spans of frames that are called for and not yet stored, and the ends over which suspects reach."""
    judge, scores, clip = labeller.judge, question.scores, question.clip
    masked = labeller.masks.covers(reader.blocks(scores), clip, question.is_whole_frame)
    glances = list(reader.glances(scores, masked, judge))
    windows = [*glances, *(window for window, run in reader.windows(scores, masked, judge) if run is not None)]
    thresholds = np.where(np.isfinite(own := judge.thresholds_by_code()), _SUSPECT(own), np.inf)
    suspects = [window for window in windows if patches_in(window, thresholds, max(1, judge.rules.min_area // 2))]

    timing = reader.timing(scores)[0]
    a_step = judge.step * (timing["last_time"] - timing["start_time"]) / max(1, timing["frames"] - 1)
    reach = (BRIDGED_WINDOWS + 1) * a_step
    starts, stops = np.array([(each.start_time - reach, each.stop_time + reach) for each in suspects]).reshape(-1, 2).T
    begins, ends = min(window.start_time for window in windows), scores.ending[1]
    spills = bool((starts < begins).any()), bool((stops > ends).any())
    if not glances:
        return [], spills

    cell_times, edges = (
        [glance.start_time for glance in glances],
        [0, *(int(each.start) for each in glances[1:]), END],
    )
    is_wanted = np.zeros(len(glances), bool)
    for start, stop in zip(starts, stops, strict=True):
        first, stop = bisect.bisect_right(cell_times, start), bisect.bisect_left(cell_times, stop)
        is_wanted[max(0, first - 1) : max(1, stop)] = True
    is_wanted[0] |= question.called_for[0]
    is_wanted[-1] |= question.called_for[1]
    bounds = np.flatnonzero(np.diff(is_wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [gap for first, stop in bounds for gap in gaps(scores.dense, edges[first], edges[stop])], spills

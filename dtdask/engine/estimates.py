"""What a run has still to do, found without doing it, and without writing anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtdask.core import files
from dtdask.corpus.corpus import Corpus, even_sample, first_clips
from dtdask.engine.failures import Failures
from dtdask.engine.keys import clip_keys
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.plan import Plan
from dtdask.storage.parts import Parts

_PROBED_SOURCES = 200


@dataclass
class Estimate:
    """The `files` that are still to be read, and the clips that need not be. Hours come from a sample of headers."""

    files: int
    hours: float
    bytes: int
    core_hours: float
    reused: int
    skipped: list[dict[str, str]]
    notes: Sequence[str]


def estimate(corpus: Corpus, pipeline: Pipeline, state: Parts | None, is_done: Callable[[str], Any]) -> Estimate:
    """`state` is the output's folder, which need not exist. `is_done` tells by a clip's key whether it has results."""
    pipeline.check()
    keys, unreachable = [""] * len(corpus), Failures()
    if state and files.exists(state.url, state.options):
        keys, _, _, unreachable = clip_keys(corpus, state.below("signatures"))
    due = np.array([number not in unreachable and not is_done(key) for number, key in enumerate(keys)], bool)
    clips = corpus.clips[due]
    firsts = np.flatnonzero(due)[first_clips(clips)]
    sizes, hours, core_hours = corpus.clips["size"].to_numpy(), 0.0, 0.0
    if len(firsts):
        sample = even_sample(firsts, _PROBED_SOURCES)
        scale = max(sizes[firsts].sum(), 1) / max(sizes[sample].sum(), 1) / 3600
        hours = scale * sum(header.seconds for header in corpus.headers(sample) if header is not None)
        their_clips = clips.index[clips["url"].isin(corpus.clips["url"].take(sample))]
        core_hours = scale * Plan(corpus, [pipeline], their_clips, probe_all=True).total
    reused, skipped = int((~due).sum()) - len(unreachable), unreachable.skipped(corpus.clips)
    return Estimate(
        len(firsts), float(hours), int(sizes[firsts].sum()), float(core_hours), reused, skipped, corpus.notes
    )

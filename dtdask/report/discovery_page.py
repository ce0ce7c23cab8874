"""The page of `discover`: each cluster's typical and odd members, moving."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import progress, tasks
from dtdask.core.provenance import count
from dtdask.corpus.corpus import Corpus
from dtdask.learning.clustering import MOST_CHOSEN
from dtdask.methods.discovery import Discovery
from dtdask.report.previews import animation, preview, preview_in_place, sample_as_clip
from dtdask.report.rendering import name_cutter, render
from dtdask.video.sources import index_or_cause

_TYPICAL, _ODD = 4, 3
_LONGEST_PATH = 36


def discovery_page(found: Discovery, command: str) -> bytes:
    """`command` trains on the manifest. Only the largest clusters get pictures, so the page stays small."""
    shown = [examples(rows, found.sources) for rows in found.members[:MOST_CHOSEN]]
    numbers = [number for sides in shown for side in sides for number in side]
    pictures, rows = _pictures(found, numbers), found.rows(numbers).to_dict("records")
    cards = {number: row | {"picture": pictures[number]} for number, row in zip(numbers, rows, strict=True)}
    sections = [
        cluster | {"typical": [cards[number] for number in typical], "odd": [cards[number] for number in odd]}
        for cluster, (typical, odd) in zip(found.clusters, shown, strict=False)
    ]
    cut = name_cutter((row["path"] for row in rows), _LONGEST_PATH)
    return render("discovery.html", report=found, sections=sections, command=command, cut=cut, count=count)


def examples(members: np.ndarray, sources: np.ndarray) -> tuple[list[int], list[int]]:
    """A few of the typical members and a few of the odd ones, from members that are listed most typical first."""
    half = (len(members) + 1) // 2
    typical, odd = members[:half], members[half:][::-1]
    # Variety is sought only in the innermost quarter and the outermost tenth.
    typical, odd = typical[: max(_TYPICAL, len(members) // 4)], odd[: max(_ODD, len(members) // 10)]
    return _varied(typical, sources, _TYPICAL), _varied(odd, sources, _ODD)


def _varied(members: np.ndarray, sources: np.ndarray, most: int) -> list[int]:
    """The first few, where each file has its turn before any has a second."""
    turns = pd.Series(members).groupby(sources[members]).cumcount()
    return members[np.sort(np.argsort(turns.to_numpy(), kind="stable")[:most])].tolist()


def _pictures(found: Discovery, numbers: list[int]) -> dict[int, str]:
    """By sample. Each file is one task, since indexing a long one costs more than all of its pictures."""

    def task(samples: list[int]) -> Any:
        # With its levels fixed, a clip need not bring the rest of the corpus to its task.
        clips = (sample_as_clip(found.corpus, found.samples[number]) for number in samples)
        alone = [replace(clip, levels=found.sampling.levels or (), whole=None) for clip in clips]
        return tasks.call(_pictures_of_file, alone, bool(found.sampling.block))

    by_file = [samples.tolist() for _, samples in pd.Series(numbers).groupby(found.sources[numbers])]
    drawn = progress.counted("Drawing", tasks.run_in_order(by_file, task), len(by_file))
    return {number: picture for samples, pictures in drawn for number, picture in zip(samples, pictures, strict=True)}


def _pictures_of_file(clips: list[Corpus], are_blocks: bool) -> list[str]:
    index = index_or_cause(clips[0].sources([0])[0])
    if isinstance(index, str):  # a store outlives its footage
        return [""] * len(clips)
    return [animation((preview_in_place if are_blocks else preview)(clip, index=index)) for clip in clips]

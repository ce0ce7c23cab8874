"""What each camera of an archive recorded, and when it did not."""

from typing import Any

import numpy as np

from dtdask.core import tasks
from dtdask.corpus.corpus import Corpus
from dtdask.corpus.wall_clock import as_iso
from dtdask.video.reader import Header, Source
from dtdask.video.sources import header_or_cause

LONGEST_GAP = 1.5
"""The seconds by which a file may miss the end of the last and still follow on. Names are exact only to a second."""


def coverage(corpus: Corpus) -> tuple[dict[str, dict[str, Any]], list[Header], dict[int, str]]:
    """Each camera's files, hours, bytes and gaps; the headers, which are all that is read; and their failures."""
    clips = corpus.clips.drop_duplicates(["url", "member"])
    sources = corpus.sources(clips.index)
    found = tasks.map_in_batches(header_or_cause, sources, may_crash=True)
    spans = np.array([_span(*pair) for pair in zip(sources, found, strict=True)]).reshape(-1, 2)
    clips = clips.assign(begin=clips["began"] + spans[:, 0], end=clips["began"] + spans[:, 1])
    cameras = {}
    for camera, own in clips.groupby("group"):
        zone, reached = own["zone"].iat[0], own["end"].cummax().to_numpy()
        gaps = np.stack([reached[:-1], own["begin"].to_numpy()[1:]], axis=1)
        gaps = gaps[gaps[:, 1] - gaps[:, 0] > LONGEST_GAP].tolist()
        seconds = float((own["end"] - own["begin"]).sum())
        cameras[str(camera)] = {
            "files": len(own), "bytes": int(own["size"].sum()), "hours": seconds / 3600,
            "begin": as_iso(own["begin"].iat[0], zone), "end": as_iso(reached[-1], zone),
            "gaps": [{"begin": as_iso(a, zone), "end": as_iso(b, zone), "seconds": round(b - a, 3)} for a, b in gaps],
        }  # fmt: skip
    causes = {
        n: each if isinstance(each, str) else "it crashes the worker"
        for n, each in zip(clips.index, found, strict=True)
        if not isinstance(each, Header)
    }
    return cameras, [each for each in found if isinstance(each, Header)], causes


def _span(source: Source, header: Any) -> tuple[float, float]:
    """From the instant in its name. A snapshot stands for the time since the one before."""
    if source.kind == "snapshots":
        return source.array[-2][1] - source.array[-1][1], 0
    return 0, header.seconds if isinstance(header, Header) else 0

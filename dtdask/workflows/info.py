"""`info`: a look over a corpus before any work is done on it."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files
from dtdask.core.provenance import listed
from dtdask.corpus.archive import Archive, Clocks, open_archive
from dtdask.corpus.corpus import source_numbers
from dtdask.corpus.coverage import coverage
from dtdask.descriptors.census import Census
from dtdask.engine.failures import Failures
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import FeatureTable, gather
from dtdask.learning.copies import exact_copies, near_copies
from dtdask.methods.inputs import StoreInput, open_input
from dtdask.storage.samples import frame_rates
from dtdask.storage.store import is_store

_MANY_REPEATS = 0.1


def info(
    corpus: Any,
    *,
    frames: Any = None,
    names: str | None = None,
    timezone: str | None = None,
    since: Any = None,
    until: Any = None,
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
) -> dict[str, Any]:
    """Look a corpus over for damage, and for anything that may mislead a score.

    Every frame is decoded, since damage shows in no other way. Of a camera archive, only the headers are read.

    Parameters
    ----------
    corpus : str, path or Corpus
        Anything that `open_corpus` takes, or a feature store.
    frames : str or tuple of (int, int), optional
        The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left out.
    names : str, optional
        How the end of each path gives its camera and its start, such as "{camera}/%Y-%m-%d_%H-%M-%S".
    timezone : str, optional
        The time zone of the names, such as "Europe/Paris". By default it is UTC.
    since, until : str or datetime, optional
        Only the files that begin at `since` or later, and before `until`, are used. Each is a date, a time, "today" or
        "yesterday".
    ucla_classes : {50, 9, 8}, optional
        For the UCLA database, whether the classes are its 50 scenes or their 9 or 8 kinds.
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    dict
        `clips` and `files` are counts. `classes` and `sizes` count by label and by WIDTHxHEIGHT. `frames` and
        `frame_rates` each give the `least`, the `median` and the `most`. `notes` points out copies, repeated frames and
        classes that come from one file, and `skipped` has the `path` and the `reason` of each unreadable clip. For a
        camera archive, `cameras` has the files, hours, bytes and gaps of each camera.

    Examples
    --------
    >>> summary = dt.info("clips")
    >>> summary["classes"]
    {'billows': 6, 'flicker': 6, 'ripples': 6, 'rustle': 6, 'stream': 6}
    >>> summary["sizes"], summary["skipped"]
    ({'48x32': 30}, [])
    """
    if not is_store(corpus, storage_options):
        archive = open_archive(corpus, Clocks(names, timezone, since, until), storage_options)
        if archive.corpus.is_dated:
            return _archive_summary(archive)
        corpus = archive.corpus
    source, notes = open_input(corpus, storage_options, ucla_classes), []
    failures, logged = Failures(), []
    if isinstance(source, StoreInput):
        samples, summary = source.samples, source.stored.to_dict()
    else:
        (table,) = gather(Run(source.corpus, [Pipeline(Census(), Sampling(frames))], "record"))
        samples, failures, logged = table.samples, table.failures, list(table.notes)
        notes += _pixel_notes(table) if len(samples) else []
        summary = {"levels": table.pipeline.sampling.levels} if table.pipeline.sampling.levels else {}
    clips = source.clips.assign(file=source_numbers(source.clips))
    by_class = clips[clips["label"] != ""].groupby("label")["file"].agg(["size", "nunique"])
    if len(lone := by_class.index[by_class["nunique"] == 1]):
        notes.append(f"All clips come from one file in the class {listed(lone)}: a score may only show that file.")
    if 0 < (unlabelled := int((clips["label"] == "").sum())) < len(clips):
        notes.append(f"{unlabelled:,} clips have no label, such as {clips['path'][clips['label'] == ''].iat[0]}.")
    sizes = pd.DataFrame({name: samples[name] for name in ("width", "height")}).value_counts()
    return {
        "corpus": source.name,
        "clips": len(clips),
        "files": int(clips["file"].nunique()),
        "samples": len(samples),
        "classes": by_class["size"].to_dict(),
        "sizes": {f"{width}x{height}": count for (width, height), count in sizes.items()},
        "frames": _spread(samples["frames"]),
        "frame_rates": _spread(frame_rates(samples)),
        **summary,
        "notes": notes + logged,
        "skipped": source.skipped(failures),
    }


def _archive_summary(archive: Archive) -> dict[str, Any]:
    corpus = archive.without_context
    cameras, headers, causes = coverage(corpus)
    return {
        "corpus": corpus.name,
        "clips": len(corpus),
        "files": sum(camera["files"] for camera in cameras.values()),
        "classes": corpus.clips["label"][corpus.clips["label"] != ""].value_counts().sort_index().to_dict(),
        "sizes": dict(Counter(f"{header.shape[1]}x{header.shape[0]}" for header in headers).most_common()),
        "frames": _spread(np.array([header.frames for header in headers], float)),
        "frame_rates": _spread(np.array([header.rate for header in headers], float)),
        "cameras": cameras,
        "notes": list(corpus.notes),
        "skipped": archive.unnamed + Failures(causes).skipped(corpus.clips),
    }


def _spread(values: np.ndarray) -> dict[str, float] | None:
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    return dict(zip(("least", "median", "most"), np.quantile(known, [0, 0.5, 1]).round(2).tolist(), strict=True))


def _pixel_notes(table: FeatureTable) -> list[str]:
    paths, notes = pd.Series(table.column("path")), []
    if len(repeating := paths[np.asarray(table.features)[:, 0] > _MANY_REPEATS].unique()):
        notes.append(f"Frames are repeated in {listed(repeating)}; --fps at the true rate would drop the repeats.")
    exact, near = exact_copies(table.samples), near_copies(table.samples)
    distinct = ~pd.Series(exact).duplicated().to_numpy()
    kinds = [("duplicates", " = ", paths, exact), ("near-copies", " ~ ", paths[distinct], near[distinct])]
    for kind, sign, names, keys in kinds:
        if (is_copy := pd.Series(keys).duplicated(keep=False).to_numpy()).any():
            sets = names[is_copy].groupby(keys[is_copy]).agg(sign.join)
            notes.append(f"Some clips are {kind}, which dtdask's own splits keep together: {listed(sets)}.")
    return notes

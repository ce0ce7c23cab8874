"""`search` by example: the samples of a store that look most like a clip or an image."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import versions
from dtdask.corpus.corpus import Corpus
from dtdask.corpus.opening import open_corpus, open_one
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from dtdask.kernels.distances import hellinger
from dtdask.methods.inputs import StoreInput
from dtdask.methods.matches import Matches
from dtdask.storage.samples import where_and_when
from dtdask.storage.store import Store, is_store
from dtdask.video.framing import Framing

Nearest = tuple[np.ndarray, np.ndarray]  # distances, and numbers of samples


def search(
    store: urls.Location, query: Any, top: int = 10, *, frames: Any = None, storage_options: files.Options = None
) -> Matches:
    """The `top` samples nearest to the query by the Hellinger distance, from 0 to 1. The search is exact.

    The query is a clip or an image, as a file or an array. An image is compared on appearance alone.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    if not is_store(store, storage_options):
        raise InputError(f"{urls.redact(store)}: this is not a feature store; make one with `dtdask extract`")
    source = StoreInput(Store(urls.absolute(store), storage_options))
    example = open_one(query, storage_options)
    features, columns, described = _describe_query(source, example, frames)
    runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
    compared = np.array([(run[0], run[-1] + 1) for run in runs])
    leaves = [
        tasks.call(_nearest, source.reader(batch), batch.start, features, compared, top) for batch in source.batches()
    ]
    distances, nearest = tasks.result(tasks.tree(_merge, leaves, top))

    rows = source.rows[nearest]
    samples, clips = source.commit.samples(rows), source.clips_at(rows)
    place = where_and_when(samples)
    ranked = {
        "rank": np.arange(1, len(rows) + 1),
        "path": clips["path"],
        "label": clips["label"],
        "distance": distances,
    }
    found = clips.assign(row=0, **{name: values for name, values in place.items() if not name.endswith("_time")})
    settings = {"store": source.name, "query": example.name, **source.stored.to_dict(), "versions": versions()}
    return Matches(pd.DataFrame(ranked | place), Corpus(found, source.name, storage_options), described, settings)


def _describe_query(source: StoreInput, example: Corpus, frames: Any) -> tuple[np.ndarray, np.ndarray, Corpus]:
    """Its features, the columns to compare, and the part of it that they describe."""
    descriptor, stored = source.stored.descriptor, source.stored.sampling
    if descriptor.histograms(np.zeros(descriptor.width), 1) is None:
        raise InputError(f"{source.name}: its {descriptor.name} features are not histograms, and cannot be searched")
    example = dataclasses.replace(example, levels=stored.levels)
    pixels = example.pixels(0, Framing(frames))
    count, needed = pixels.shape[0], descriptor.smallest[0]
    own_frames = frames or (stored.frames if stored.frames and count >= stored.frames[0] + needed else None)
    numbers = Framing(own_frames).numbers(pixels.clip, pixels.index)
    part = example.clips.assign(start=numbers[0], stop=numbers[-1] + 1, start_time=np.nan, stop_time=np.nan)
    described = dataclasses.replace(example, clips=part)
    # A size to resize to is, in a store of blocks, that of the whole frame; a query is seldom a whole frame.
    resize = None if stored.block and isinstance(stored.resize, tuple) else stored.resize
    side = None if stored.block else stored.side
    sampling = Sampling(own_frames, resize, stored.fps, stored.gray, levels=stored.levels, side=side)
    if count < needed:  # hold its first frame still for as long as the descriptor needs
        in_colour = descriptor.uses_chroma and not stored.gray
        still = example.pixels(0, Framing(frames), color=True)[:1] if in_colour else pixels[:1]
        example, count = open_corpus([np.repeat(still, needed, axis=0)]), 1
        sampling = Sampling(
            None, resize, gray=stored.gray, levels=None if still.dtype == np.uint8 else (0, 255), side=side
        )
    (table,) = describe(example, [Pipeline(descriptor, sampling)])
    columns = descriptor.histograms(table.features[0], count)
    assert columns is not None
    return table.features[0], columns, described


def _nearest(read: Callable[[], np.ndarray], first: int, query: np.ndarray, compared: np.ndarray, top: int) -> Nearest:
    features = read()
    return _merge(top, (hellinger(query, features, compared), first + np.arange(len(features))))


def _merge(top: int, *lists: Nearest) -> Nearest:
    distances, rows = map(np.concatenate, zip(*lists, strict=True))
    best = np.lexsort((rows, distances))[:top]
    return distances[best], rows[best]

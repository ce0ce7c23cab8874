"""Search by example: the samples of a store that look most like a clip or an image."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import versions
from dtdask.corpus.corpus import Corpus
from dtdask.corpus.opening import open_corpus, open_one
from dtdask.engine.sampling import Sampling, View
from dtdask.engine.table import describe
from dtdask.kernels.distances import hellinger
from dtdask.methods.inputs import StoreInput, read_samples
from dtdask.methods.registry import record
from dtdask.methods.rows import where_and_when
from dtdask.storage.store import Store, is_store
from dtdask.video.framing import Framing

Nearest = tuple[np.ndarray, np.ndarray]  # distances, and rows of the store


@dataclasses.dataclass(eq=False, repr=False)
class Matches:
    """`table` has a row for each match, nearest first. `corpus` holds the same matches as clips."""

    table: pd.DataFrame
    corpus: Corpus
    query: Corpus
    settings: dict[str, Any]

    def to_pandas(self) -> pd.DataFrame:
        return self.table

    def to_dict(self) -> dict[str, Any]:
        return {"results": self.table.to_dict("records"), "settings": self.settings}

    def __repr__(self) -> str:
        return self.table.to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False)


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
    features, columns = _describe_query(source, example, frames)
    leaves = [tasks.call(_nearest_in_chunk, source.store, rows, features, columns, top) for rows in source.chunks()]
    distances, rows = tasks.tree(_merge, leaves, top).compute()

    order = np.argsort(rows).argsort()
    samples = read_samples(source.store, np.sort(rows))[order]
    clips = source.clips_at(np.sort(rows)).take(order).reset_index(drop=True)
    place = where_and_when(samples)
    ranked = {
        "rank": np.arange(1, len(rows) + 1),
        "path": clips["path"],
        "label": clips["label"],
        "distance": distances,
    }
    found = clips.assign(row=0, **{name: values for name, values in place.items() if not name.endswith("_time")})
    settings = {"store": source.name, "query": example.name, **record(*source.stored[:2]), "versions": versions()}
    return Matches(pd.DataFrame(ranked | place), Corpus(found, source.name, storage_options), example, settings)


def _describe_query(source: StoreInput, example: Corpus, frames: Any) -> tuple[np.ndarray, np.ndarray]:
    descriptor, stored = source.stored[:2]
    if descriptor.histograms(np.zeros(descriptor.width), 1) is None:
        raise InputError(f"{source.name}: its {descriptor.name} features are not histograms, and cannot be searched")
    pixels = example.pixels(0, Framing(frames))
    count, needed = pixels.shape[0], descriptor.smallest[0]
    own_frames = frames or (stored.frames if stored.frames and count >= stored.frames[0] + needed else None)
    # A size to resize to is, in a store of blocks, that of the whole frame; a query is seldom a whole frame.
    resize = None if stored.block and isinstance(stored.resize, tuple) else stored.resize
    sampling = Sampling(own_frames, resize, stored.fps, stored.gray)
    if count < needed:  # hold its first frame still for as long as the descriptor needs
        in_colour = descriptor.uses_chroma and not stored.gray
        still = example.pixels(0, Framing(frames), color=True)[:1] if in_colour else pixels[:1]
        example, count = open_corpus([np.repeat(still, needed, axis=0)]), 1
        sampling = Sampling(resize=resize, gray=stored.gray)
    (table,) = describe(example, [View(descriptor, sampling)])
    columns = descriptor.histograms(table.features[0], count)
    assert columns is not None
    return table.features[0], columns


def _nearest_in_chunk(store: Store, rows: slice, query: np.ndarray, columns: np.ndarray, top: int) -> Nearest:
    runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
    distances = hellinger(query, store.read("features", rows), np.array([(run[0], run[-1] + 1) for run in runs]))
    return _merge(top, (distances, np.arange(rows.start, rows.stop)))


def _merge(top: int, *lists: Nearest) -> Nearest:
    distances, rows = map(np.concatenate, zip(*lists, strict=True))
    best = np.lexsort((rows, distances))[:top]
    return distances[best], rows[best]

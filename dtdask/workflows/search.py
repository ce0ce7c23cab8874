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
from dtdask.descriptors.deep import Tokens
from dtdask.descriptors.descriptor import Descriptor
from dtdask.descriptors.dynamics import BlockFits
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from dtdask.methods.inputs import StoreInput
from dtdask.methods.matches import Matches
from dtdask.methods.nearness import distance_from
from dtdask.storage.samples import where_and_when
from dtdask.storage.store import Store, is_store
from dtdask.video.framing import Framing

Nearest = tuple[np.ndarray, np.ndarray]  # distances, and numbers of samples


def search(
    store: urls.Location,
    query: Any,
    top: int = 10,
    *,
    frames: Any = None,
    network: str | None = None,
    storage_options: files.Options = None,
) -> Matches:
    """Find the samples of a feature store that look most like a clip or an image. The search is exact.

    Histograms are compared by the Hellinger distance, and a network's embeddings by the chord distance,
    √((1 - cosine) / 2). `fused-deep` has both, and takes a weighted root mean square of the two. These run from 0 to 1.
    Any other features are compared by their root mean square gap, in standard deviations over the store.
    The LDS methods cannot be searched.

    Parameters
    ----------
    store : str or path
        A feature store that `extract` wrote, at any fsspec URL. It needs no labels.
    query : str, path, array or Corpus
        One clip or image. An image is compared on appearance alone.
    top : int
        How many samples to give.
    frames : str or (int, int), optional
        The frames of the query to use, such as `"10:60"`.
    network : str, optional
        The folder or the name of the store's network, if it is no longer where the store says. Another is refused.
    storage_options : dict, optional
        Options for fsspec, such as credentials.

    Returns
    -------
    Matches
        Its `table` has a row for each match, nearest first, and `settings["distance"]` names the distance.

    Examples
    --------
    >>> _ = dt.extract("clips", "lbp.zarr", "lbp")
    >>> matches = dt.search("lbp.zarr", "clips/ripples/synthetic-0.mp4", top=3)
    >>> matches.table["label"].tolist()
    ['ripples', 'ripples', 'ripples']
    >>> matches.settings["distance"]
    'Hellinger'
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    if not is_store(store, storage_options):
        raise InputError(f"{urls.redact(store)}: this is not a feature store; make one with `dtdask extract`")
    source = StoreInput(Store(urls.absolute(store), storage_options))
    example = open_one(query, storage_options)
    features, count, described = _describe_query(source, _descriptor_of(source, network), example, frames)
    distance = distance_from(features, count, source)
    leaves = [tasks.call(_nearest, source.reader(run), run.start, distance.to_rows, top) for run in source.batches()]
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
    settings: dict[str, Any] = {"store": source.name, "query": example.name, "distance": distance.name}
    settings |= source.stored.to_dict() | {"versions": versions()}
    return Matches(pd.DataFrame(ranked | place), Corpus(found, source.name, storage_options), described, settings)


def _descriptor_of(source: StoreInput, network: str | None) -> Descriptor:
    descriptor = source.stored.descriptor
    if isinstance(descriptor, BlockFits):
        raise InputError(
            f"{source.name}: its {descriptor.name} features are bags of blocks, not histograms or vectors, and cannot "
            "be searched"
        )
    if network is None:
        return descriptor
    if not isinstance(descriptor, Tokens):
        raise InputError(f"{source.name}: network does not apply to its {descriptor.name} features")
    return dataclasses.replace(descriptor, network=network)


def _describe_query(
    source: StoreInput, descriptor: Descriptor, example: Corpus, frames: Any
) -> tuple[np.ndarray, int, Corpus]:
    """Its features, how many frames they come from, and the part of it that they describe."""
    stored = source.stored.sampling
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
    return table.features[0], count, described


def _nearest(
    read: Callable[[], np.ndarray], first: int, distances_to: Callable[[np.ndarray], np.ndarray], top: int
) -> Nearest:
    features = read()
    return _merge(top, (distances_to(features), first + np.arange(len(features))))


def _merge(top: int, *lists: Nearest) -> Nearest:
    distances, rows = map(np.concatenate, zip(*lists, strict=True))
    best = np.lexsort((rows, distances))[:top]
    return distances[best], rows[best]

"""`discover`: the kinds of texture in footage that has no labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, progress, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, count, listed, versions
from dtdask.corpus.corpus import Corpus
from dtdask.descriptors.descriptor import Descriptor
from dtdask.descriptors.dynamics import BlockFits
from dtdask.engine.failures import Errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.table import FeatureTable
from dtdask.learning.clustering import MOST_CLUSTERS, Clustering, find_clusters
from dtdask.methods.checks import check_seed, feature_options
from dtdask.methods.discovery import Discovery
from dtdask.methods.inputs import CorpusInput, StoreInput, open_input
from dtdask.methods.method import Method
from dtdask.methods.options import DESCRIPTOR, SAMPLING, taking
from dtdask.methods.registry import Recipe, describing_method
from dtdask.report.discovery_folder import check_discovery_folder, write_discovery

_WEAK_SILHOUETTE = 0.15


@taking(SAMPLING, DESCRIPTOR)
def discover(
    corpus: Any,
    method: str | Method | None = None,
    *,
    clusters: int | None = None,
    out: urls.Location | None = None,
    seed: int = 0,
    errors: Errors = "raise",
    storage_options: files.Options = None,
    **options: Any,
) -> Discovery:
    """Cluster the clips, windows or blocks of a corpus or a feature store, by their features alone.

    The clusters are learnt from at most 4,000 samples, and tasks then assign every sample, so the features need not
    fit in one process. Labels, file names, the order of the clips and the number of workers have no effect. A corpus
    gives every clip or window, but only a draw of its blocks, as it does for training. A store gives all that it holds.

    Parameters
    ----------
    corpus : str, path or Corpus
        Anything that `open_corpus` takes, or a feature store.
    method : str or Method, optional
        The method whose features are clustered: by default "fused", or a store's own. The LDS methods are refused.
    clusters : int, optional
        The number of clusters. By default it is chosen, from 2 to 50, by the silhouette.
    out : str or path, optional
        A folder for report.html, results.json, members.csv and clusters.csv. The last is a manifest for `train`, with
        the clusters as its labels. Once it has been edited, it is never replaced.
    seed : int, default 0
        The seed of every random choice.

    Returns
    -------
    Discovery
        Its `labels` name each sample's cluster, `clusters` summarises each cluster, and `to_pandas()` has a row for
        each sample.

    Examples
    --------
    >>> found = dt.discover("clips", clusters=3)
    >>> found
    <Discovery clips: 30 clips in 3 clusters>
    >>> found.names
    ['cluster-01', 'cluster-02', 'cluster-03']
    >>> found.to_pandas().shape
    (30, 12)
    """
    check_seed(seed)
    if clusters is not None and not (isinstance(clusters, int | np.integer) and 2 <= clusters <= MOST_CLUSTERS):
        raise InputError(f"clusters must be a whole number from 2 to {MOST_CLUSTERS:,}, not {clusters!r}")
    clusters = clusters and int(clusters)
    if out is not None:
        check_discovery_folder(urls.absolute(out), storage_options)
    source, notes = open_input(corpus, storage_options), Notes()
    recipe = describing_method(method or source.default_method)
    pipeline = _pipeline(source, recipe, options, seed)
    if out is not None:
        _check_nameable(source.corpus, notes)
    (table,) = source.tables([pipeline], errors)
    notes.extend(table.notes)
    _note_draw(table, notes)
    clustering = _clustering(table, clusters, seed, source.name)
    _note_doubts(clustering, clusters, notes)

    settings: dict[str, Any] = {"store" if isinstance(source, StoreInput) else "corpus": source.name}
    settings |= {"method": recipe.name, "clusters": clusters, "seed": seed}
    settings |= table.pipeline.to_dict() | {"versions": versions()}
    skipped = source.skipped(table.failures)
    found = Discovery(source.corpus, table.pipeline.sampling, table.samples, clustering, skipped, notes, settings)
    if out is not None:
        write_discovery(found, out, storage_options)
    return found


def _pipeline(source: CorpusInput | StoreInput, method: Recipe, options: dict[str, Any], seed: int) -> Pipeline:
    pipeline = source.pipeline(method, feature_options(method, options), seed=seed)
    if isinstance(pipeline.descriptor, BlockFits):
        raise InputError(
            f"{source.name}: the features of {method.name} are bags of LDS fits, which cannot be clustered; "
            "use another method, such as fused"
        )
    # A rare window is what a user hopes to find, so none is left out. Blocks are too many for that.
    return pipeline if pipeline.sampling.block else replace(pipeline, budget=None)


def _check_nameable(corpus: Corpus, notes: Notes) -> None:
    """A manifest must name its sources, and must not show a secret."""
    if corpus.arrays:
        raise InputError(f"{corpus.name}: a manifest cannot name arrays in memory; save them as files, or give no out")
    if secret := [urls.redact(url) for url in corpus.clips["url"].unique() if "://" in url and urls.redact(url) != url]:
        notes.add(f"The manifest leaves out the password or query of {listed(secret, 2)}, which training may need.")


def _clustering(table: FeatureTable, clusters: int | None, seed: int, name: str) -> Clustering:
    advance = progress.stage("Clustering", 1)
    scales = _scales(table.pipeline.descriptor)
    try:
        clustering = find_clusters(table.features, table.samples["fingerprint"], clusters, seed=seed, **scales)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    advance(1)
    return clustering


def _scales(descriptor: Descriptor) -> dict[str, Any]:
    """Which features share a scale. Those of which nothing is known each have their own."""
    if parts := getattr(descriptor, "parts", None):
        return {"parts": parts}
    blank = np.zeros((1, descriptor.width), np.float32)
    if descriptor.histograms(blank[0], 1) is not None and (point := descriptor.likeness(blank)) is not None:
        return {"parts": [("embedding", point.shape[1])], "prepare": descriptor.likeness}
    return {}


def _note_draw(table: FeatureTable, notes: Notes) -> None:
    """A clip that gave a draw has gaps in its grid of windows and blocks."""
    if not (budget := table.pipeline.budget):
        return
    sampling = table.pipeline.sampling
    places = pd.DataFrame({name: table.samples[name] for name in ("offset", "block_row", "block_column")})
    clips = places.groupby(table.samples["clip"])
    last = clips.max().astype(np.int64)
    windows = np.ceil(last["offset"] / (sampling.step or sampling.window or 1)) + 1
    if drawn := int((clips.size() < windows * (last["block_row"] + 1) * (last["block_column"] + 1)).sum()):
        notes.add(
            f"Only a draw of at most {budget:,} blocks was taken from {drawn:,} of the {count(len(last), 'clip')}. To "
            "cluster every block, extract a feature store and give that."
        )


def _note_doubts(clustering: Clustering, asked: int | None, notes: Notes) -> None:
    if asked and (found := clustering.codes.max() + 1) < asked:
        notes.add(f"Only {found} of the {asked} clusters have members.")
    if clustering.silhouette < _WEAK_SILHOUETTE:
        notes.add(
            f"The clusters overlap (their silhouette is {clustering.silhouette:.2f}), so they may not be distinct "
            "textures. Look at their members before you train on them."
        )

"""`extract`: filling a feature store, and doing only what is missing from it."""

import dataclasses
import json
from typing import Any

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import versions
from dtdask.engine.estimates import Estimate
from dtdask.engine.extraction import Extraction, estimate_update, update_store
from dtdask.engine.failures import Errors, check_errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.methods.checks import feature_options
from dtdask.methods.fitting import made_ready
from dtdask.methods.inputs import open_footage
from dtdask.methods.method import Method
from dtdask.methods.options import DESCRIPTOR, SAMPLING, taking
from dtdask.methods.registry import DEFAULT_METHOD, describing_method
from dtdask.methods.restoring import restore
from dtdask.storage.lock import FOLDER, sole_writer
from dtdask.storage.store import ADDING, FORMAT, VERSION, Store


@taking(SAMPLING, DESCRIPTOR)
def extract(
    corpus: Any,
    out: urls.Location,
    method: str | Method | None = None,
    *,
    prune: bool = False,
    dry_run: bool = False,
    errors: Errors = "raise",
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
    **options: Any,
) -> Extraction | Estimate:
    """Write a method's features to a zarr store. A second run reads only what is missing, such as new files.

    Parameters
    ----------
    corpus : str, path, Corpus or DataFrame
        Anything that `open_corpus` takes.
    out : str or path
        The store, at any fsspec URL.
    method : str or Method, optional
        By default it is "fused". A descriptor that learns does so in the first run, and the store keeps what it learnt.
    prune : bool
        Delete the features of clips that have changed or are no longer listed. Otherwise they only leave the table.
    dry_run : bool
        Write nothing, and estimate the work.

    Returns
    -------
    Extraction or Estimate
        It counts the `clips` and `samples` of the store, and the clips that were `described`, `reused` and `skipped`.

    Examples
    --------
    >>> dt.extract("clips", "features.zarr", "lbp").described
    30
    >>> dt.extract("clips", "features.zarr", "lbp").reused
    30
    """
    recipe = describing_method(method or DEFAULT_METHOD)
    asked = recipe.pipeline(feature_options(recipe, options))
    store, corpus = Store(urls.absolute(out), storage_options), open_footage(corpus, storage_options, ucla_classes)
    check_errors(errors)
    _pipeline_of(store, asked).check()  # a refusal comes before anything is written
    if dry_run:
        return estimate_update(corpus, _pipeline_of(store, asked), store)
    if _holds_nothing(store):
        asked = made_ready(corpus, asked)
        asked.descriptor.check_storable()
    was_absent = not files.exists(store.url, storage_options)
    try:
        with sole_writer(store.url, storage_options) as lock:
            run = Run(corpus, [_pipeline_of(store, asked)], errors)
            description = run.pipelines[0].with_levels(run.corpus.levels).to_dict() | {
                "method": recipe.name,
                "versions": versions(),
            }
            description = json.loads(json.dumps(description))
            if _holds_nothing(store):
                store.mark({"format": FORMAT, "version": VERSION, "state": ADDING} | description)
            return update_store(run, store, lock, description, prune)
    except InputError:
        if was_absent and _holds_nothing(store):
            files.remove(store.url, storage_options)
        raise


def _pipeline_of(store: Store, asked: Pipeline) -> Pipeline:
    """A store keeps its settings, its levels, and its descriptor's version and all that it learnt."""
    marker = store.marker()
    if marker is None or _holds_nothing(store):
        return asked
    with store.reading():
        held = restore(marker, store.name)
    asked = dataclasses.replace(asked, descriptor=asked.descriptor.continuing(held.descriptor))
    if difference := held.differences(asked):
        raise InputError(f"{store.name}: {difference}; give the same settings, or another --out")
    return asked.with_levels(held.sampling.levels or asked.sampling.levels)


def _holds_nothing(store: Store) -> bool:
    """Whether no features were ever written here."""
    names = set(files.visible_names_in(store.url, store.options))
    has_parts = files.names_in(urls.join(store.url, "parts"), store.options)
    return not has_parts and names <= {files.MARKER, FOLDER, "parts", "signatures"}

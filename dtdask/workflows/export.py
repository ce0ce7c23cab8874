"""`export`: a feature store as a table for other tools."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dtdask.core import files, progress, urls
from dtdask.core.errors import InputError
from dtdask.methods.inputs import StoreInput
from dtdask.methods.precomputed import LEARNT
from dtdask.storage.results import replaceable_table, write_whole_table
from dtdask.storage.samples import where_and_when
from dtdask.storage.store import Store, is_store

_CLIP_COLUMNS = ["path", "label", "group", "fold", "split"]


def export(store: urls.Location, out: urls.Location, *, storage_options: files.Options = None) -> dict[str, Any]:
    """Write a feature store as one table, for other tools to read.

    The table has a row for each sample. Its first columns say which clip, frames, seconds and pixels the sample is, and
    the features follow as `f0`, `f1` and so on. It is written a batch at a time, so the store need not fit in memory.

    Parameters
    ----------
    store : str or path
        A feature store that `extract` wrote.
    out : str or path
        The file to write, whose name ends in .parquet or .csv.
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    dict
        The name of the file as `out`, the numbers of `samples` and `features`, and the clips that the store `skipped`.

    Examples
    --------
    >>> _ = dt.extract("clips", "features.zarr", "ulbp", patches=1)
    >>> dt.export("features.zarr", "features.parquet")
    {'out': 'features.parquet', 'samples': 30, 'features': 59, 'skipped': []}
    """
    url = replaceable_table(out, "export", store, storage_options)
    if not is_store(store, storage_options):
        raise InputError(f"{urls.redact(store)}: this is not a feature store; make one with `dtdask extract`")
    source = StoreInput(Store(urls.absolute(store), storage_options))
    write_whole_table(url, _tables(source), storage_options)
    sizes = {"samples": len(source.samples), "features": source.stored.width}
    return {"out": urls.redact(out), **sizes, "skipped": source.commit.skipped()}


def _tables(source: StoreInput) -> Iterator[pd.DataFrame]:
    batches, names = source.batches(), [f"f{number}" for number in range(source.stored.width)]
    for batch in progress.counted("Writing", batches, len(batches)):
        samples = source.samples[batch]
        about = source.clips_at(source.rows[batch])[_CLIP_COLUMNS].assign(
            **where_and_when(samples), motion=samples["motion"]
        )
        table = pd.concat([about, pd.DataFrame(source.reader(batch)(), columns=names)], axis=1)
        yield table.assign(**{LEARNT: True}) if source.stored.descriptor.learns else table

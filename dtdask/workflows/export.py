"""`export`: a feature store as a table for other tools."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dtdask.core import files, progress, urls
from dtdask.core.errors import InputError
from dtdask.methods.inputs import StoreInput
from dtdask.storage.results import replaceable_table, write_whole_table
from dtdask.storage.samples import where_and_when
from dtdask.storage.store import Store, is_store

_CLIP_COLUMNS = ["path", "label", "group", "fold", "split"]


def export(store: urls.Location, out: urls.Location, *, storage_options: files.Options = None) -> dict[str, Any]:
    """Write a feature store as one Parquet or CSV file, with a row for each sample, a batch at a time.

    The columns say which clip, frames, seconds and pixels it is, and then come `f0`, `f1` and so on. Gives the numbers
    of `samples` and `features`, and the clips that the store `skipped`.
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
        yield pd.concat([about, pd.DataFrame(source.reader(batch)(), columns=names)], axis=1)

"""`features`: any method's features, as a lazy Dataset."""

from typing import Any

import xarray as xr

from dtdask.core import files
from dtdask.engine.failures import Errors
from dtdask.engine.lazy import lazy_table
from dtdask.methods.inputs import open_footage
from dtdask.methods.registry import DEFAULT_METHOD, feature_pipeline
from dtdask.storage.samples import BLOCK, SAMPLE, TIMING


def features(
    source: Any,
    method: str | None = None,
    *,
    errors: Errors = "raise",
    storage_options: files.Options = None,
    **options: Any,
) -> xr.Dataset:
    """The features of a video or a corpus, laid out as in a feature store. Nothing is described until it is computed.

    `features` lies along (sample, feature). `options` are the descriptor's and the sampling's, as for `extract`.
    With `window` or `block`, each file is indexed at once, to count its samples. With `errors="record"`, a sample
    that cannot be read is NaN and has its cause in `error`, and a clip with no samples is in `attrs["skipped"]`.
    """
    method = method or DEFAULT_METHOD
    pipeline, corpus = feature_pipeline(method, options), open_footage(source, storage_options)
    table = lazy_table(corpus, pipeline, errors)
    known = {"clip", *(TIMING.names or ()), *(BLOCK.names or ())} if pipeline.sampling.cuts else {"clip"}
    columns = {name: (table.expected if name in known else table.samples)[name] for name in SAMPLE.names or ()}
    for name in ("path", "label", "group", "fold", "split"):
        columns[name] = corpus.clips[name].to_numpy(object)[table.expected["clip"]]
    attrs = pipeline.to_dict() | {"method": method}
    if errors == "record":
        columns["error"], attrs["skipped"] = table.errors, table.skipped
    coords = {name: ("sample", values) for name, values in columns.items()}
    return xr.Dataset({"features": (("sample", "feature"), table.values)}, coords, attrs)

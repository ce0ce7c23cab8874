"""`features`: any method's features, as a lazy Dataset."""

from typing import Any

import xarray as xr

from dtdask.core import files
from dtdask.engine.failures import Errors
from dtdask.engine.lazy import lazy_table
from dtdask.methods.checks import feature_options
from dtdask.methods.fitting import made_ready
from dtdask.methods.inputs import open_footage
from dtdask.methods.method import Method
from dtdask.methods.options import DESCRIPTOR, SAMPLING, taking
from dtdask.methods.registry import DEFAULT_METHOD, describing_method
from dtdask.storage.samples import BLOCK, SAMPLE, TIMING


@taking(SAMPLING, DESCRIPTOR)
def features(
    source: Any,
    method: str | Method | None = None,
    *,
    errors: Errors = "raise",
    storage_options: files.Options = None,
    **options: Any,
) -> xr.Dataset:
    """Any method's features, laid out as in a feature store. Nothing is described until it is computed.

    There are three exceptions. With `window` or `block`, each file is indexed at once, to count its samples. Your own
    function is tried on one clip. A descriptor that learns does so at once, from clips whose split is not `test`.

    Parameters
    ----------
    source : str, path, array or Corpus
        A video, or anything that `open_corpus` takes.
    method : str or Method, optional
        By default it is "fused".

    Returns
    -------
    xarray.Dataset
        Its `features` lie along (sample, feature). With errors="record", a sample that cannot be read is NaN and has
        its cause in `error`, and a clip with no samples is in `attrs["skipped"]`.

    Examples
    --------
    >>> dt.features("camera.mp4", "lbp-top", window=24)["features"].shape
    (2, 768)
    """
    recipe = describing_method(method or DEFAULT_METHOD)
    pipeline, corpus = recipe.pipeline(feature_options(recipe, options)), open_footage(source, storage_options)
    pipeline = made_ready(corpus, pipeline)
    table = lazy_table(corpus, pipeline, errors)
    known = {"clip", *(TIMING.names or ()), *(BLOCK.names or ())} if pipeline.sampling.cuts else {"clip"}
    columns = {name: (table.expected if name in known else table.samples)[name] for name in SAMPLE.names or ()}
    for name in ("path", "label", "group", "fold", "split"):
        columns[name] = corpus.clips[name].to_numpy(object)[table.expected["clip"]]
    attrs = pipeline.to_dict() | {"method": recipe.name}
    if errors == "record":
        columns["error"], attrs["skipped"] = table.errors, table.skipped
    coords = {name: ("sample", values) for name, values in columns.items()}
    return xr.Dataset({"features": (("sample", "feature"), table.values)}, coords, attrs)

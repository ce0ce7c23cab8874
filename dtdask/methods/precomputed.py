"""Features that were made elsewhere: an array beside a corpus, or a table that needs no video at all."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.corpus import manifest
from dtdask.corpus.corpus import Corpus, complete
from dtdask.engine.failures import Errors, Failures
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.table import FeatureTable
from dtdask.methods.registry import PRECOMPUTED, Recipe
from dtdask.storage.parquet import read_parquet
from dtdask.storage.samples import SAMPLE

_FEATURE = re.compile(r"[fF]\d+")


def with_given(table: FeatureTable, recipe: Recipe) -> FeatureTable:
    """The table with the recipe's own features, if it has any. They are by row, or by a DataFrame's index of paths."""
    given, paths = recipe.given, table.clips["path"]
    if given is None:
        return table
    if isinstance(given, pd.DataFrame) and pd.api.types.is_string_dtype(given.index):
        if len(lacking := paths[~paths.isin(given.index)]) or not given.index.is_unique:
            cause = f"has no row for {lacking.iat[0]}" if len(lacking) else "names a path twice"
            raise InputError(f"{recipe.name}: its table of features {cause}")
        given = given.loc[paths]
    if len(given) != len(paths):
        raise InputError(f"{recipe.name}: it has {len(given):,} rows of features, for {len(paths):,} clips")
    return replace(table, features=_as_features(given, recipe.name, paths.tolist())[table.samples["clip"]])


def _as_features(values: Any, name: str, rows: Sequence[str]) -> np.ndarray:
    try:
        features = np.asarray(values).astype(np.float32).reshape(len(rows), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: each feature must be a number ({error})") from None
    if len(unsound := np.flatnonzero(~np.isfinite(features).all(axis=1))):
        raise InputError(f"{name}: a feature of {rows[unsound[0]]} is missing or infinite")
    return features


class TableInput:
    """A manifest with the further columns f0, f1 and so on, as `export` writes one. Its paths are never opened."""

    default_method = PRECOMPUTED.name

    def __init__(self, source: Any, options: files.Options) -> None:
        self.name = "the table" if isinstance(source, pd.DataFrame) else urls.redact(source)
        cells, values = self._read(source, options)
        if not values.shape[1]:
            raise InputError(f"{self.name}: precomputed features need columns named f0, f1 and so on")
        if not len(cells):
            raise InputError(f"{self.name}: it holds no rows")
        rows = [f"row {row}" for row in cells.index]
        self._features = _as_features(values, self.name, rows)
        clips = manifest.parse_cells(cells if "path" in cells else cells.assign(path=rows), self.name)
        self.clips = complete(clips.assign(url=clips["path"]))
        self.corpus = Corpus(self.clips, self.name, options)

    def _read(self, source: Any, options: files.Options) -> tuple[pd.DataFrame, pd.DataFrame]:
        if not isinstance(source, pd.DataFrame):
            url = urls.absolute(source)
            if urls.suffix(url) in manifest.SUFFIXES:
                cells = manifest.read_cells(url, options, keys=("label", "path"))
                values = cells[list(filter(_FEATURE.fullmatch, cells))]
                return cells.drop(columns=values.columns), values.replace({",": ".", "^$": "nan"}, regex=True)
            if urls.suffix(url) != ".parquet":
                raise InputError(f"{self.name}: precomputed features come in a CSV or Parquet file")
            source = read_parquet(url, options)
        values = source[[column for column in source if _FEATURE.fullmatch(str(column))]]
        about = source.drop(columns=values.columns)
        paths = (
            {} if "path" in map(str.lower, map(str, about)) else {"path": [f"row {n + 2}" for n in range(len(about))]}
        )
        return manifest.cells_of_table(about.assign(**paths), self.name), values

    def pipeline(self, method: Recipe, options: Mapping[str, Any], for_trials: bool = True) -> Pipeline:
        return method.pipeline(options)

    def tables(self, pipelines: Sequence[Pipeline], errors: Errors, smooth: bool = False) -> list[FeatureTable]:
        samples = np.zeros(len(self.clips), SAMPLE)
        samples["clip"], samples["motion"] = np.arange(len(samples)), np.nan
        for near, extent, blank in (("start", "stop", -1), ("top", "height", 0), ("left", "width", 0)):
            # With no video, the end of a file is only known to be past all that the table names.
            furthest = (self.clips[near] + self.clips[extent]).max() + 2
            samples[near], samples[extent] = self.clips[near], self.clips[extent].replace(blank, furthest)
        # Equal rows are copies, and so stay on one side of a split.
        digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in self._features)
        samples["fingerprint"] = np.frombuffer(digests, np.uint64)
        return [FeatureTable(pipeline, self.clips, samples, self._features) for pipeline in pipelines]

    def skipped(self, failures: Failures) -> list[dict[str, str]]:
        return []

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

LEARNT = "learnt_from_these_clips"
"""The column by which `export` marks features that must not be evaluated."""

_FEATURE = re.compile(r"[fF]\d+")
_NEARLY_A_FEATURE = re.compile(r"(f|feat|feature)[\W_]*\d+", re.IGNORECASE)


def with_given(table: FeatureTable, recipe: Recipe) -> FeatureTable:
    """The table with the recipe's own features, if it has any. They are by row, or by a DataFrame's index of paths."""
    given, paths = recipe.given, table.clips["path"]
    if given is None:
        return table
    if isinstance(given, pd.DataFrame | pd.Series) and not pd.api.types.is_integer_dtype(given.index):
        rows = pd.Index([urls.absolute(str(path)) for path in given.index])
        if not rows.is_unique:
            raise InputError(f"{recipe.name}: its table of features names a path twice")
        places = np.maximum(rows.get_indexer(table.clips["url"]), rows.get_indexer(paths.map(urls.absolute)))
        if (places < 0).any():
            raise InputError(f"{recipe.name}: its table of features has no row for {paths[places < 0].iat[0]}")
        given = given.iloc[places]
    given = given.toarray() if hasattr(given, "toarray") else given
    if len(given) != len(paths):
        raise InputError(f"{recipe.name}: it has {len(given):,} rows of features, for {len(paths):,} clips")
    return replace(table, features=_as_features(given, recipe.name, paths.tolist())[table.samples["clip"]])


def _as_features(values: Any, name: str, rows: Sequence[str]) -> np.ndarray:
    if isinstance(values, pd.DataFrame):
        values = values.apply(pd.to_numeric, errors="coerce")
    try:
        features = np.asarray(values).astype(np.float32).reshape(len(rows), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: each feature must be a number ({error})") from None
    if len(unsound := np.argwhere(~np.isfinite(features))):
        row, column = unsound[0]
        feature = values.columns[column] if isinstance(values, pd.DataFrame) else column
        raise InputError(f"{name}: the feature {feature} of {rows[row]} is not a finite number")
    return features


class TableInput:
    """A manifest with the further columns f0, f1 and so on, as `export` writes one. Its paths are never opened."""

    default_method = PRECOMPUTED.name

    def __init__(self, source: Any, options: files.Options) -> None:
        self.name = "the table" if isinstance(source, pd.DataFrame) else urls.redact(source)
        cells, values = self._read(source, options)
        if LEARNT in cells:
            raise InputError(
                f"{self.name}: these features were learnt from the same clips, so a test on them would be flattered; "
                "evaluate the videos"
            )
        if strays := [column for column in cells if _NEARLY_A_FEATURE.fullmatch(column)]:
            raise InputError(f"{self.name}: the column {strays[0]!r} would be ignored; features are f0, f1 and so on")
        if not values.shape[1]:
            raise InputError(f"{self.name}: precomputed features need columns named f0, f1 and so on")
        if not len(cells):
            raise InputError(f"{self.name}: it holds no rows")
        rows = [f"row {row}" for row in cells.index]
        self._features = _as_features(values, self.name, rows)
        clips = manifest.parse_cells(cells.assign(path=cells.get("path", rows)), self.name)
        self.clips = complete(clips.assign(url=clips["path"]))
        self.corpus = Corpus(self.clips, self.name, options)

    def _read(self, source: Any, options: files.Options) -> tuple[pd.DataFrame, pd.DataFrame]:
        if not isinstance(source, pd.DataFrame):
            url = urls.absolute(source)
            if urls.suffix(url) in manifest.SUFFIXES:
                cells = manifest.read_cells(url, options, keys=("label", "path"))
                values = cells[list(filter(_FEATURE.fullmatch, cells))]
                return cells.drop(columns=values.columns), values.replace({",": ".", "−": "-"}, regex=True)
            if urls.suffix(url) != ".parquet":
                raise InputError(f"{self.name}: precomputed features come in a CSV or Parquet file")
            source = read_parquet(url, options)
        values = source[[column for column in source if _FEATURE.fullmatch(str(column))]]
        about = source.drop(columns=values.columns)
        text = about.to_csv(index=False) if len(about.columns) else ""
        return manifest.cells_of_text(text, self.name, keys=("label", "path")), values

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

"""The manifest behind the page. Each change reads the file afresh and rewrites it whole, so no edit is lost."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dtdask.core import digests, files, urls
from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import write_table
from dtdask.corpus import manifest
from dtdask.corpus.corpus import complete

NEW_COLUMNS = ["path", "label", "group", "start", "stop", "top", "left", "height", "width"]


class StaleError(InputError):
    """The page asked to change a row that has changed since it was shown."""


class Regions:
    """Rows are kept as they were typed, with any columns and files that the page does not know."""

    def __init__(self, url: str, options: files.Options) -> None:
        self.url, self.name, self._options = url, urls.redact(url), options

    def path_to(self, source_url: str, member: str) -> str:
        """How a row names a source: relative to the manifest, if they are on the same storage."""
        folder, path = urls.parent(self.url), urls.redact(source_url)
        if not urls.is_url(folder) and not urls.is_url(path):
            path = os.path.relpath(path, folder).replace(os.sep, "/")
        head, chain, tail = path.removeprefix(folder + "/").partition("::")
        return head + (f"#{member}" if member else "") + chain + tail

    def cells(self) -> pd.DataFrame:
        if not files.size_of(self.url, self._options):
            return pd.DataFrame(columns=NEW_COLUMNS, dtype=str)
        return manifest.read_cells(self.url, self._options)

    def rows(self) -> pd.DataFrame:
        """The parsed rows. Each has an `id` that changes whenever the row does."""
        cells = self.cells()
        rows = complete(manifest.parse_cells(cells, self.name))
        return rows.assign(id=_ids(cells), url=[urls.join(urls.parent(self.url), path) for path in rows["path"]])

    def change(self, row_id: str | None, values: Mapping[str, Any] | None) -> None:
        """Add a row (no id), replace cells of one, or delete one (no values)."""
        cells = self.cells().reset_index(drop=True)
        ids = _ids(cells)
        if row_id is not None and row_id not in ids:
            raise StaleError(f"{self.name}: that row was changed elsewhere; the list has been refreshed")
        place = len(cells) if row_id is None else ids.index(row_id)
        if values is None:
            cells = cells.drop(index=place)
        for column, value in (values or {}).items():
            cells.loc[place, column] = str(value)
        cells = cells.fillna("")
        manifest.parse_cells(cells, self.name)
        with files.writing(self.url, self._options) as file:
            write_table(cells, file)


def _ids(cells: pd.DataFrame) -> list[str]:
    """A hash of each row's filled cells, and of how many rows like it come before."""
    filled = [sorted((name, cell) for name, cell in row.items() if cell) for row in cells.to_dict("records")]
    hashes = pd.Series([digests.digest(row) for row in filled], dtype=str)
    return [f"{digest}-{repeat}" for digest, repeat in zip(hashes, hashes.groupby(hashes).cumcount(), strict=True)]

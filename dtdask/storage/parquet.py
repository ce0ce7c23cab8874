"""Parquet files, and folders of them by camera and day."""

from collections.abc import Iterable
from urllib.parse import quote

import pandas as pd

from dtdask.core import faults, files, urls

_MARK = {b"creator": b"made by dtdask"}
_CLOCK_COLUMNS = ("begin", "end")


def partition(folder: str, camera: str, day: str) -> str:
    """The URL of a camera's day, named as Hive does, so that readers take both for columns."""
    return urls.join(folder, f"camera={quote(camera, safe='')}/day={day}/part.parquet")


def write_parquet(url: str, tables: Iterable[pd.DataFrame], options: files.Options = None) -> None:
    """One file, with a row group for each of the tables, of which there is at least one. Clock times become UTC."""
    import pyarrow as pa
    from pyarrow import parquet

    with files.writing(url, options) as file:
        writer = None
        for table in tables:
            rows = pa.Table.from_pandas(typed(table), preserve_index=False).replace_schema_metadata(_MARK)
            writer = writer or parquet.ParquetWriter(file, rows.schema, compression="zstd")
            writer.write_table(rows)
        assert writer
        writer.close()


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """A column must have the same type in every file, even where it is empty."""
    clocks = {
        name: pd.to_datetime(table[name], utc=True, format="ISO8601").astype("datetime64[ms, UTC]")
        for name in _CLOCK_COLUMNS
        if name in table
    }
    texts = [name for name, kind in table.dtypes.items() if pd.api.types.is_string_dtype(kind) and name not in clocks]
    encodable = {name: table[name].map(_encodable, na_action="ignore") for name in texts}
    return table.assign(**clocks, **{name: column.astype("string[pyarrow]") for name, column in encodable.items()})


def _encodable(text: str) -> str:
    """Parquet holds only UTF-8, and a file's name may not be."""
    return text.encode(errors="backslashreplace").decode()


def read_parquet(url: str, options: files.Options = None) -> pd.DataFrame:
    with faults.storage_errors(url), files.open_ranged(*files.locate(url, options)) as file:
        return pd.read_parquet(file)


def is_our_parquet(url: str, options: files.Options = None) -> bool:
    import pyarrow as pa
    from pyarrow import parquet

    with faults.storage_errors(url), files.open_ranged(*files.locate(url, options)) as file:
        try:
            return _MARK.items() <= (parquet.read_metadata(file).metadata or {}).items()
        except pa.ArrowInvalid:
            return False

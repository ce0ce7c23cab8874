"""Predictions with a camera and clock times, and as Parquet by camera and day."""

import pandas as pd

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.corpus.listing import list_tree
from dtdask.corpus.wall_clock import as_iso
from dtdask.storage.parquet import is_our_parquet, partition, read_parquet, typed, write_parquet


def with_clocks(table: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """`clips` has a row for each of the table's."""
    # A snapshot is an instant, though it is described together with those before it.
    began, is_video = clips["began"].to_numpy(), (clips["kind"] != "snapshots").to_numpy()
    clocks = {
        name: [as_iso(*pair) for pair in zip(began + table[seconds] * is_video, clips["zone"], strict=True)]
        for name, seconds in (("begin", "start_time"), ("end", "stop_time"))
    }
    return table.assign(camera=clips["group"].array, **clocks)


def check_by_day(url: str, options: files.Options) -> None:
    """Refuse a folder that holds anything but an earlier run's files."""
    if files.is_file(url, options) or (files.exists(url, options) and not _holds_only_predictions(url, options)):
        raise InputError(f"{urls.redact(url)}: it is not a folder of earlier predictions, so it was left alone")


def _holds_only_predictions(url: str, options: files.Options) -> bool:
    """The name of every file that is not hidden is checked, but only the first file is opened."""
    paths = sorted(path for path in list_tree(url, options) if "/." not in f"/{path}")
    if not all(path.startswith("camera=") and path.endswith("/part.parquet") for path in paths):
        return False
    return not paths or is_our_parquet(urls.join(url, paths[0]), options)


def write_by_day(url: str, table: pd.DataFrame, options: files.Options) -> None:
    """A day keeps the rows of the files that this run was not given."""

    def write(group: tuple[tuple[str, str], pd.DataFrame]) -> None:
        address, rows = partition(url, *group[0]), typed(group[1].drop(columns="camera"))
        if files.exists(address, options):
            earlier = read_parquet(address, options)
            rows = pd.concat([earlier[~earlier["path"].isin(rows["path"])], rows]).sort_values("begin", kind="stable")
        write_parquet(address, [rows], options)

    files.concurrently(write, iter(table.groupby(["camera", table["begin"].str[:10]])), url)

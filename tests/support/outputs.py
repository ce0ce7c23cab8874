"""Comparing what runs wrote, and stopping them at a chosen write."""

import contextlib
import os
import re
from pathlib import Path

import dask
import pytest
import xarray as xr

from dtdask.core import files
from dtdask.core.errors import OutageError


def stored(path):
    """A store's table, in the order of its corpus."""
    table = xr.open_zarr(path, chunks=None).load()
    return table.isel(sample=table["clip"].values.argsort(kind="stable"))


def assert_same_stores(first, second, but=()):
    xr.testing.assert_identical(stored(first).drop_vars(but), stored(second).drop_vars(but))


def visible_files(folder):
    """The content of each file, but for dtdask's hidden ones."""
    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): (folder / path).read_bytes() for path in paths if not any(p.startswith(".") for p in path.parts)}


def snapshot(folder):
    """The size of each file, and what tells it from a later one of the same name."""
    found = ((path, path.stat()) for path in Path(folder).rglob("*") if path.is_file())
    return {path: (status.st_size, (status.st_ino, status.st_mtime_ns)) for path, status in found}


def bytes_written(folder, before):
    return sum(entry[0] for path, entry in snapshot(folder).items() if before.get(path) != entry)


@contextlib.contextmanager
def disk_lost_after(count, pattern=""):
    """After so many changes to files that match, none can be made, as if the run had been killed.

    It gives the files that matched. The lock is spared, since this process lives on and would still hold it.
    """
    counted = []

    def guarded(real, place):
        def change(*arguments, **options):
            path = str(arguments[place])
            if not re.search(r"/writers/|\.draft$", path):
                if len(counted) >= count:
                    raise OutageError(f"{path}: the disk is gone")
                counted.extend([path] if re.search(pattern, path) else [])
            return real(*arguments, **options)

        return change

    changes = [(os, "replace", 1), (os, "remove", 0), (files, "write_many", 0), (files, "appending", 0)]
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        for owner, name, place in changes:
            patch.setattr(owner, name, guarded(getattr(owner, name), place))
        yield counted

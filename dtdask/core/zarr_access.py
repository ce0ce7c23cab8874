"""Zarr at any URL. Metadata is made apart from chunks, so that a caller can choose when each becomes visible."""

import json
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.storage import MemoryStore, StorePath

from dtdask.core import files, urls
from dtdask.core.errors import ClipError

ROOT = "zarr.json"

_changing_filters = threading.Lock()


def zarr_store(url: str, options: files.Options = None, read_only: bool = False) -> Any:
    if not urls.is_url(url):
        return zarr.storage.LocalStore(url, read_only=read_only)
    fs, path = files.locate(url, options)
    # Through our own file system, so that zarr gets the same time-outs, retries and connections.
    wrapped = AsyncFileSystemWrapper(fs, asynchronous=True)
    return zarr.storage.FsspecStore(wrapped, read_only=read_only, path=path, allowed_exceptions=(FileNotFoundError,))


class EveryChunk(zarr.storage.WrapperStore[Any]):
    """A store all of whose chunks were written. Plain zarr reads a lost chunk as its fill value."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        content = await super().get(key, prototype, byte_range)
        if content is None:
            raise ValueError(f"the chunk {key} is missing")
        return content


def array_metadata(**definition: Any) -> dict[str, Any]:
    """What `zarr.create_array` would write for these arguments."""
    written: dict[str, Any] = {}
    zarr.create_array(MemoryStore(written), **definition)
    return json.loads(written[ROOT].to_bytes())


def array_at(store: Any, name: str, metadata: Mapping[str, Any]) -> Any:
    """An array with this metadata, whatever the store says of it. Every chunk that is assigned gets written."""
    array = zarr.Array.from_dict(StorePath(store, name), dict(metadata))
    return array.with_config({"write_empty_chunks": True})


def group_files(attributes: Mapping[str, Any], arrays: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    """The metadata files of a group, by name. `ROOT` repeats the others, so xarray needs no more than it."""
    written: dict[str, Any] = {}
    store = MemoryStore(written)
    zarr.create_group(store, attributes=dict(attributes))
    nodes = {name: array_at(store, name, metadata).metadata for name, metadata in arrays.items()}
    list(zarr.create_hierarchy(store=store, nodes=nodes))
    with _changing_filters, warnings.catch_warnings():  # xarray consolidates by default too
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)
    return {name: content.to_bytes() for name, content in written.items()}


def with_attributes(root: bytes, attributes: Mapping[str, Any]) -> bytes:
    """The `ROOT` of the same group, with other attributes."""
    return json.dumps(json.loads(root) | {"attributes": attributes}).encode()


def parse_group(root: bytes) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The attributes of a consolidated group, and the metadata of its arrays."""
    group = json.loads(root)
    return group["attributes"], group["consolidated_metadata"]["metadata"]


def check_codecs(array: Any) -> None:
    """Version 2 of zarr lets an array name `pickle` as its compressor."""
    described = array.metadata.to_dict()
    codecs = [described.get(key) for key in ("compressor", "filters", "codecs")]
    if "pickle" in json.dumps(codecs, default=repr).lower():
        raise ClipError("it is stored as pickles, which are never loaded")

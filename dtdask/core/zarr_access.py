"""Opening zarr stores at any URL, safely."""

import json
from collections.abc import Mapping
from typing import Any

import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper

from dtdask.core import files, urls
from dtdask.core.errors import ClipError


def zarr_store(url: str, options: files.Options = None, read_only: bool = False) -> Any:
    if not urls.is_url(url):
        return zarr.storage.LocalStore(url, read_only=read_only)
    fs, path = files.locate(url, options)
    # Through our own file system, so that zarr gets the same time-outs, retries and connections.
    wrapped = AsyncFileSystemWrapper(fs, asynchronous=True)
    return zarr.storage.FsspecStore(wrapped, read_only=read_only, path=path, allowed_exceptions=(FileNotFoundError,))


class EveryChunk(zarr.storage.WrapperStore[Any]):
    """The store of one array, all of whose chunks were written. Plain zarr reads a lost chunk as zeros."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        content = await super().get(key, prototype, byte_range)
        if content is None and key.startswith("c/"):
            raise ValueError(f"the chunk {key} is missing")
        return content


def group_document(attributes: Mapping[str, Any], members: Mapping[str, Any]) -> bytes:
    """The `zarr.json` of a group. It repeats those of its members, so that xarray opens it in one request."""
    consolidated = {"kind": "inline", "must_understand": False, "metadata": members}
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes, "consolidated_metadata": consolidated}
    return json.dumps(group).encode()


def check_codecs(array: Any) -> None:
    """Version 2 of zarr lets an array name `pickle` as its compressor."""
    described = array.metadata.to_dict()
    codecs = [described.get(key) for key in ("compressor", "filters", "codecs")]
    if "pickle" in json.dumps(codecs, default=repr).lower():
        raise ClipError("it is stored as pickles, which are never loaded")

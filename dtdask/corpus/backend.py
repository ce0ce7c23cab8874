"""The xarray backend behind `xarray.open_dataset("a.mp4", engine="dtdask")`."""

from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing


class _Pixels(BackendArray):
    def __init__(self, pixels: Any) -> None:
        self._pixels, self.shape, self.dtype = pixels, pixels.shape, pixels.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._pixels.__getitem__)


class VideoBackend(BackendEntrypoint):
    description = "Open a video as a lazy (time, y, x) variable named video"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        frames: Any = None,
        resize: Any = None,
        fps: float | None = None,
        color: bool = False,
        storage_options: Any = None,
    ) -> xr.Dataset:
        # xarray imports every backend on its first use, whatever it opens, so the decoder is imported late.
        from dtdask.corpus.opening import open_one
        from dtdask.video.framing import Framing
        from dtdask.video.lazy import labelled, time_chunks

        pixels = open_one(filename_or_obj, storage_options).pixels(0, Framing(frames, resize, fps), color)
        video = labelled(pixels, indexing.LazilyIndexedArray(_Pixels(pixels)))
        video.encoding["preferred_chunks"] = {"time": time_chunks(pixels)}
        return video.to_dataset().drop_vars(drop_variables or (), errors="ignore")

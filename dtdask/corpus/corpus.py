"""A corpus: a table of clips, none of which is read until it is needed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.caching import cached
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, count, listed
from dtdask.video.clip_pixels import ClipPixels
from dtdask.video.framing import Clip, Frames, Framing, Resize
from dtdask.video.levels import ANY, MOST_MOTION_GAIN, Extent, Levels, chosen_levels, levels_for
from dtdask.video.reader import FrameIndex, Header, Source
from dtdask.video.sources import extent_or_none, header_or_none

if TYPE_CHECKING:
    import xarray as xr

COLUMNS: dict[str, Any] = {
    "path": "", "label": "", "group": "", "fold": "", "split": "", "recorded": "",
    "start": 0, "stop": -1, "start_time": math.nan, "stop_time": math.nan,
    "top": 0, "left": 0, "height": 0, "width": 0,
    "row": 0, "url": "", "kind": "video", "member": "", "size": 0, "version": "", "root": "", "modified": 0.0,
}  # fmt: skip
"""The columns of `Corpus.clips`, each with the value that stands for none."""

_FETCHED_AT_ONCE = 8
_MEASURED_SOURCES, _FEWEST_LEVELS = 32, 16
_SOURCE_COLUMNS = ["url", "kind", "member", "size", "version"]


def complete(clips: pd.DataFrame) -> pd.DataFrame:
    return clips.assign(**{name: blank for name, blank in COLUMNS.items() if name not in clips})[list(COLUMNS)]


def clip_name(clips: pd.DataFrame, number: int) -> str:
    """How messages name a clip: by its path, and by its row if it comes from a manifest."""
    path, row = clips["path"].iat[number], clips["row"].iat[number]
    return f"{path} (row {row})" if row else path


def source_numbers(clips: pd.DataFrame) -> np.ndarray:
    """For each clip, the number of its file or array, in order of first appearance."""
    return clips.groupby(["url", "member"], sort=False).ngroup().to_numpy()


def first_clips(clips: pd.DataFrame) -> np.ndarray:
    """The place in the table of the first clip of each source."""
    return np.flatnonzero(~clips.duplicated(["url", "member"]))


def even_sample(numbers: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the numbers, at even steps from the first to the last."""
    return numbers[np.linspace(0, len(numbers) - 1, min(len(numbers), most)).round().astype(int)]


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Clips with their labels, none of which is read until it is needed. Make one with `open_corpus`.

    `corpus[i]` is a lazy video, and iterating gives each video in turn. A slice, a list of numbers or a mask gives a
    smaller corpus.

    Attributes
    ----------
    clips : pandas.DataFrame
        A row for each clip, with the columns of a manifest and the place of its source.
    labels : ndarray of shape (clip,)
        The class of each clip, or an empty string if it has none.
    name : str
        How messages name the corpus.
    notes : sequence of str
        What a user should know of the listing, such as files that were passed over.

    Examples
    --------
    >>> corpus = dt.open_corpus("clips")
    >>> corpus[0].shape
    (24, 32, 48)
    >>> corpus[corpus.labels == "stream"]
    <Corpus clips: 6 clips, 1 class>
    """

    clips: pd.DataFrame
    name: str
    storage_options: files.Options = None
    arrays: dict[str, Any] = field(default_factory=dict)  # the sources that are in memory, by URL
    notes: Sequence[str] = ()  # what a user should know of its listing
    levels: Levels | None = None  # once they are fixed
    whole: "Corpus | None" = None  # that of which this is a part, and whose scale it shares

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self.video(range(len(self))[key])
        chosen = self.clips.iloc[key if isinstance(key, slice) else np.asarray(key)]
        return replace(self, clips=chosen.reset_index(drop=True), whole=self if self.whole is None else self.whole)

    def __iter__(self) -> Iterator["xr.DataArray"]:
        return map(self.video, range(len(self)))

    @property
    def labels(self) -> np.ndarray:
        """The class of each clip, or an empty string if it has none."""
        return self.clips["label"].to_numpy(str)

    @property
    def is_dated(self) -> bool:
        """Whether it is a camera archive, whose clips each have a camera and a time."""
        return "began" in self.clips

    @property
    def days(self) -> list[str]:
        """For each clip, the day under which its results are kept; blank if it has none."""
        return self.clips["day"].tolist() if self.is_dated else [""] * len(self)

    def video(
        self,
        number: int,
        *,
        frames: Frames = None,
        resize: Resize = None,
        fps: float | None = None,
        color: bool = False,
        chunks: Any = None,
    ) -> "xr.DataArray":
        """Open one clip as a lazy array, as `open_video` does.

        Parameters
        ----------
        number : int
            The clip's place in the corpus, from 0.
        frames : str or tuple of (int, int), optional
            The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left
            out.
        resize : str, tuple of (int, int) or float, optional
            A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width), so
            "320x240" and (240, 320) are the same size.
        fps : float, optional
            Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
        color : bool, default=False
            Whether to give RGB in place of gray, along a last axis named `channel`.
        chunks : int or dict, optional
            The number of frames in each dask chunk, or that number under the key "time".

        Returns
        -------
        xarray.DataArray of shape (time, y, x), or (time, y, x, channel)
            Pixels from 0 to 255.

        Examples
        --------
        >>> dt.open_corpus("clips").video(3, color=True).shape
        (24, 32, 48, 3)
        """
        from dtdask.video.lazy import labelled, lazy_pixels  # commands that need no xarray are spared importing it

        clip = self.pixels(number, Framing(frames, resize, fps), color)
        return labelled(clip, lazy_pixels(clip, chunks))

    def pixels(self, number: int, framing: Framing, color: bool = False, index: FrameIndex | None = None) -> ClipPixels:
        (source,), (clip,) = self.sources([number]), self.records([number])
        return ClipPixels(source, clip, clip_name(self.clips, number), framing, color, index)

    def pixels_of_each(self, numbers: Iterable[int], framing: Framing, color: bool = False) -> Iterator[ClipPixels]:
        """Remote files are indexed several at a time, and the clips of one file share its index."""
        numbers, sources = list(numbers), source_numbers(self.clips)
        firsts = {sources[number]: number for number in reversed(numbers)}
        pool = ThreadPoolExecutor(_FETCHED_AT_ONCE if urls.is_url(self.clips["url"].iat[0]) else 1)
        try:
            opened = {first: pool.submit(self.pixels, first, framing, color) for first in sorted(firsts.values())}
            for number in numbers:
                first = opened[firsts[sources[number]]].result()
                yield first if number in opened else self.pixels(number, framing, color, first.index)
        finally:
            pool.shutdown(cancel_futures=True)

    def to_xarray(
        self, *, frames: Frames = None, resize: Resize = None, fps: float | None = None, color: bool = False
    ) -> "xr.DataArray":
        """Stack all the clips as one lazy array. They must have one shape, after `frames` and `resize`.

        Parameters
        ----------
        frames : str or tuple of (int, int), optional
            The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left
            out.
        resize : str, tuple of (int, int) or float, optional
            A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width), so
            "320x240" and (240, 320) are the same size.
        fps : float, optional
            Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
        color : bool, default=False
            Whether to give RGB in place of gray, along a last axis named `channel`.

        Returns
        -------
        xarray.DataArray of shape (clip, time, y, x), or (clip, time, y, x, channel)
            Pixels from 0 to 255, with the coordinates `path` and `label`.

        Examples
        --------
        >>> dt.open_corpus("clips").to_xarray(frames=(0, 10), resize=(16, 24)).shape
        (30, 10, 16, 24)
        """
        from dtdask.video.lazy import stacked

        clips: list[ClipPixels] = []
        for pixels in self.pixels_of_each(range(len(self)), Framing(frames, resize, fps), color):
            clips.append(pixels)
            if pixels.shape != clips[0].shape:
                raise InputError(
                    f"{pixels.name} has the shape {pixels.shape}, and {clips[0].name} has {clips[0].shape}; "
                    "give frames= or resize= to make them equal"
                )
        return stacked(clips, self.coordinates())

    def coordinates(self) -> dict[str, Any]:
        return {name: ("clip", self.clips[name].to_numpy(object)) for name in ("path", "label")}

    def sources(self, numbers: Any) -> list[Source]:
        return self._sources(numbers, self._chosen_levels if self.levels is None else self.levels)

    def headers(self, numbers: Any) -> list[Header | None]:
        """The header of each of these clips' sources, read by tasks. It is None for a source that cannot be read."""
        found = tasks.map_in_batches(header_or_none, self.sources(numbers), may_crash=True)
        return [header if isinstance(header, Header) else None for header in found]

    def _sources(self, numbers: Any, levels: Levels | None) -> list[Source]:
        rows = zip(*(self.clips[name].take(numbers).tolist() for name in _SOURCE_COLUMNS), strict=True)
        return [
            Source(*row, options=self.storage_options, array=self.arrays.get(row[0]), levels=levels) for row in rows
        ]

    @cached
    def _extents(self) -> dict[str, Extent]:
        """By path, the values of an even sample of the sources that do not say which are black and white."""
        if self.whole is not None:
            return self.whole._extents
        clips = self.clips.reset_index(drop=True)
        clips = clips[clips["kind"] != "video"].drop_duplicates(["url", "member"]).sort_values(["url", "member"])
        clips = clips.loc[even_sample(clips.index.to_numpy(), _MEASURED_SOURCES)]
        sources = self._sources(clips.index, None)
        extents = files.concurrently(extent_or_none, sources, sources[0].url if sources else "")
        return {path: extent for path, extent in zip(clips["path"], extents, strict=True) if extent}

    @cached
    def _chosen_levels(self) -> Levels:
        return chosen_levels(self._extents.values())

    def with_levels(self, given: Levels, notes: Notes) -> "Corpus":
        """The corpus on this scale, and on its own for any kind of values that the scale lacks."""
        levels = (*given, *(row for row in self._chosen_levels if not levels_for(row[0], given)))
        paths, faint, beyond = set(self.clips["path"]) if self._extents else (), [], []
        for path, (kind, low, high) in self._extents.items():
            black, white = levels_for(kind, levels) or (low, high)
            if path in paths and 255 * MOST_MOTION_GAIN * (high - low) < _FEWEST_LEVELS * (white - black):
                faint.append(f"{path} ({low:.5g} to {high:.5g}, of {black:.5g} to {white:.5g})")
            elif path in paths and max(high - white, black - low) > (white - black) / 4:
                beyond.append(f"{path} ({low:.5g} to {high:.5g}, for {black:.5g} to {white:.5g})")
        if faint:
            notes.add(
                f"Too few gray levels are spanned by {listed(faint, 2)}, so motion may pass for still; see --levels."
            )
        if beyond:
            notes.add(f"Values lie far outside black and white in {listed(beyond, 2)}; see --levels.")
        if levels_for(ANY, given) and (self.clips["kind"] == "video").all():
            notes.add("The levels apply to deep arrays and images, and not to these videos, which state their own.")
        return replace(self, levels=levels, whole=self if self.whole is None else self.whole)

    def records(self, numbers: Any) -> list[Clip]:
        columns = (self.clips[name].to_numpy()[numbers].tolist() for name in Clip._fields[1:])
        return list(map(Clip, np.asarray(numbers).tolist(), *columns))

    def to_pandas(self) -> pd.DataFrame:
        """Give the clips as a table, which can be changed and opened again as a manifest.

        Returns
        -------
        pandas.DataFrame
            A row for each clip, with those columns of a manifest that any clip uses.

        Examples
        --------
        >>> dt.open_corpus("clips").to_pandas().head(2)
                                    path    label
        0  clips/billows/synthetic-0.mp4  billows
        1  clips/billows/synthetic-1.mp4  billows
        """
        shown = self.clips.iloc[:, : list(COLUMNS).index("row")]
        return shown.loc[:, [bool((shown[name].notna() & (shown[name] != COLUMNS[name])).any()) for name in shown]]

    def __repr__(self) -> str:
        classes = len(set(self.labels) - {""})
        return f"<Corpus {self.name}: {count(len(self), 'clip')}, {classes:,} {'class' if classes == 1 else 'classes'}>"

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=12, show_dimensions=True)

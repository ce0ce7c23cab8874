"""The labelled video, and the thumbnails of events."""

import io
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw, ImageFont

from dtdask.errors import ClipError
from dtdask.report.colours import label_colours
from dtdask.video.corpus import Corpus
from dtdask.video.framing import Lens
from dtdask.video.opening import open_video
from dtdask.video.sources import reading
from dtdask.video.writer import write_mp4
from dtdask.workflows.events import Event

_NARROWEST = 320  # smaller frames are enlarged, so that the legend fits
_TINT, _OWN_TINTS = 105, [60, 0, 200]  # opacity, of 255; the last three are for unknown, static and masked
_LEGEND_ENTRIES = 24


def write_thumbnail(event: Event, path: Path) -> None:
    """The frame in which the event was largest, with a box round it."""
    image = Image.open(io.BytesIO(event.glimpse.jpeg))
    top, left, bottom, right = event.glimpse_box * event.glimpse.scale
    ImageDraw.Draw(image).rectangle(
        (left, top, max(left, right - 1), max(top, bottom - 1)), outline=(255, 40, 40), width=2
    )
    image.save(path, "JPEG", quality=80)


def write_overlay(corpus: Corpus, number: int, label_map: Path, out: Path) -> None:
    """The clip, tinted block by block, above a legend. It holds a few windows in memory, however long it is."""
    with xr.open_zarr(label_map, chunks=None) as labels, out.open("wb") as file:
        write_mp4(file, _tinted_frames(corpus, number, labels), crf=23, preset="superfast")


def write_comparison(video: Path, overlay: Path, out: Path) -> None:
    """A picture of a video's first frame, beside the same frame of its overlay."""
    before, after = (Image.fromarray(open_video(path, color=True)[0].values) for path in (video, overlay))
    zoom = after.width // before.width
    picture = Image.new("RGB", (2 * after.width + 8, after.height), (32, 32, 32))
    picture.paste(before.resize((zoom * before.width, zoom * before.height), Image.Resampling.BILINEAR))
    picture.paste(after, (after.width + 8, 0))
    picture.save(out)


def _tinted_frames(corpus: Corpus, number: int, labels: xr.Dataset) -> Iterator[tuple[float, np.ndarray]]:
    (source,), (clip,) = corpus.sources([number]), corpus.records([number])
    names, windows = labels["name"].values.tolist(), _windows(labels)
    colours = np.column_stack([label_colours(names), [_TINT] * (len(names) - 3) + _OWN_TINTS]).astype(np.uint8)
    ends = [
        (labels[start] + labels[size]).values - labels[start].values[0]
        for start, size in (("top", "height"), ("left", "width"))
    ]
    zoom = -(-_NARROWEST // ends[1][-1])
    rows, columns = (end.searchsorted(np.arange(end[-1] * zoom) // zoom, "right") for end in ends)
    size = (len(columns), len(rows))
    canvas = _with_legend(names, colours, size)
    first, last, began = int(labels["start"][0]), int(labels["stop"][-1]), float(labels["start_time"][0])
    start = stop = 0
    with suppress(ClipError), reading(source) as reader:  # the damage was named when the clip was labelled
        lens = None
        for frame in reader.frames(first, reader.index() if first > 500 else None):
            if frame.number >= last:
                break
            if frame.number < first:
                continue
            while frame.number >= stop:
                start, stop, codes = next(windows)
                tint = Image.fromarray(colours[codes][rows][:, columns])
            lens = lens or Lens(clip, size[::-1], frame.picture.shape)
            canvas.paste(Image.fromarray(lens.rgb(frame)))
            if frame.number >= start or not frame.damage:
                canvas.paste(tint, mask=tint)
            yield frame.time - began, np.asarray(canvas)


def _windows(labels: xr.Dataset) -> Iterator[tuple[int, int, np.ndarray]]:
    step = labels["label"].encoding["chunks"][0]
    for first in range(0, labels.sizes["window"], step):
        chunk = labels.isel(window=slice(first, first + step))
        yield from zip(chunk["start"].values, chunk["stop"].values, chunk["label"].values, strict=True)


def _with_legend(names: list[str], colours: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """A canvas of even size, with room for the frame at its top."""
    line = max(18, size[0] // 45)
    typeface = resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    font = ImageFont.truetype(str(typeface), line * 2 // 3)
    entries: list[tuple[int, int, str, np.ndarray]] = []
    x, y = line // 3, size[1] + line // 4
    for code in [*range(min(len(names) - 3, _LEGEND_ENTRIES)), -3, -2, -1]:
        text = " ".join(names[code].split())[:32]
        width = round(font.getlength(text)) + line * 3 // 2
        if x + width > size[0] and entries:
            x, y = line // 3, y + line
        entries.append((x, y, text, colours[code]))
        x += width
    canvas = Image.new("RGB", (size[0] + size[0] % 2, (y + line + line // 4 + 1) // 2 * 2), (32, 32, 32))
    draw = ImageDraw.Draw(canvas)
    for x, y, text, (*colour, opacity) in entries:
        swatch = (x, y + line // 6, x + line * 2 // 3, y + line * 5 // 6)
        draw.rectangle(swatch, fill=tuple(colour) if opacity else None, outline=(150, 150, 150))
        draw.text((x + line * 5 // 6 + 2, y + line // 2), text, (240, 240, 240), font, anchor="lm")
    return canvas

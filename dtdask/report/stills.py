"""Single pictures of what was labelled."""

import io
from pathlib import Path

from PIL import Image, ImageDraw

from dtdask.corpus.opening import open_video
from dtdask.labelling.events import Event


def write_thumbnail(event: Event, path: Path) -> None:
    """The frame in which the event was largest, with a box round it."""
    image = Image.open(io.BytesIO(event.glimpse.jpeg))
    top, left, bottom, right = event.glimpse_box * event.glimpse.scale
    box = (left, top, max(left, right - 1), max(top, bottom - 1))
    ImageDraw.Draw(image).rectangle(box, outline=(255, 40, 40), width=2)
    image.save(path, "JPEG", quality=80)


def write_comparison(video: Path, overlay: Path, out: Path) -> None:
    """A picture of a video's first frame, beside the same frame of its overlay."""
    before, after = (Image.fromarray(open_video(path, color=True)[0].values) for path in (video, overlay))
    zoom = after.width // before.width
    picture = Image.new("RGB", (2 * after.width + 8, after.height), (32, 32, 32))
    picture.paste(before.resize((zoom * before.width, zoom * before.height), Image.Resampling.BILINEAR))
    picture.paste(after, (after.width + 8, 0))
    picture.save(out)

"""The demo's picture of what was labelled."""

from pathlib import Path

from PIL import Image

from dtdask.corpus.opening import open_video


def write_comparison(video: Path, overlay: Path, out: Path) -> None:
    """A picture of a video's first frame, beside the same frame of its overlay."""
    before, after = (Image.fromarray(open_video(path, color=True)[0].values) for path in (video, overlay))
    zoom = after.width // before.width
    picture = Image.new("RGB", (2 * after.width + 8, after.height), (32, 32, 32))
    picture.paste(before.resize((zoom * before.width, zoom * before.height), Image.Resampling.BILINEAR))
    picture.paste(after, (after.width + 8, 0))
    picture.save(out)

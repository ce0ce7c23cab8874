"""The demo's pictures: the landscape that it paints from synthetic textures, and the still of what was labelled."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

from dtdask.corpus.opening import open_video
from dtdask.corpus.synthetic import texture_clip
from dtdask.report.legend import BACKGROUND
from dtdask.report.lettering import draw_text, text_width
from dtdask.video.pictures import to_bytes
from dtdask.video.reader import NOMINAL_RATE
from dtdask.video.writer import write_mp4

_FRAMES, _HEIGHT, _WIDTH = 50, 288, 480
_EXAMPLE_FRAMES, _EXAMPLE_SIDE = 22, 48
_TITLE_HEIGHT, _GAP, _TEXT_SIZE = 30, 8, 15
_WHITE = (245, 245, 245)


class _Paint(NamedTuple):
    texture: str
    dark: tuple[int, int, int]
    light: tuple[int, int, int]
    outline: list[tuple[int, int]]  # the (x, y) corners of its place in the landscape


# In the order of painting, from the back to the front.
_PAINTS = {
    "water": _Paint("ripples", (35, 75, 115), (130, 175, 205), [
        (0, 228), (120, 226), (260, 229), (400, 226), (480, 228), (480, 288), (0, 288),
    ]),
    "foliage": _Paint("rustle", (25, 60, 25), (115, 160, 70), [
        (34, 120), (46, 84), (72, 64), (104, 64), (130, 84), (142, 120), (138, 150), (112, 162), (64, 162), (38, 150),
    ]),
    "smoke": _Paint("billows", (85, 85, 92), (185, 185, 190), [
        (240, 140), (238, 100), (262, 54), (310, 22), (380, 12), (440, 18), (452, 50), (424, 80), (360, 92),
        (320, 112), (304, 140),
    ]),
    "fire": _Paint("flicker", (200, 55, 10), (255, 220, 90), [
        (236, 192), (230, 166), (242, 134), (256, 140), (272, 116), (286, 140), (302, 132), (314, 166), (308, 192),
    ]),
}  # fmt: skip


def write_examples(folder: Path) -> None:
    """A folder of short clips for each texture, as if cut from other recordings of the landscape.

    They lie along the texture's outline, so that a model also learns how its edges look.
    """
    backdrop, side = _backdrop(), _EXAMPLE_SIDE
    for kind, (name, paint) in enumerate(_PAINTS.items(), 1):
        (folder / name).mkdir(parents=True)
        corners, opacity = np.array(paint.outline), _opacity(paint)
        centres = (0.75 * corners + 0.25 * corners.mean(axis=0)).astype(int)
        for number, (left, top) in enumerate((centres - side // 2).clip(0, (_WIDTH - side, _HEIGHT - side))):
            place = np.s_[top : top + side, left : left + side]
            frames = np.repeat(backdrop[place][None], _EXAMPLE_FRAMES, axis=0)
            _paint_over(frames, paint, opacity[place], seed=100 * kind + number)
            _write(folder / name / f"{number}.mp4", frames)


def write_landscape(path: Path) -> None:
    """A video of a tree, a fire, its smoke and a lake, in front of still hills."""
    frames = np.repeat(_backdrop()[None], _FRAMES, axis=0)
    for seed, paint in enumerate(_PAINTS.values()):
        opacity = _opacity(paint)
        rows, columns = (slice(places.min(), places.max() + 1) for places in opacity.nonzero())
        _paint_over(frames[:, rows, columns], paint, opacity[rows, columns], seed)
    _write(path, frames)


def _opacity(paint: _Paint) -> np.ndarray:
    mask = Image.new("L", (_WIDTH, _HEIGHT))
    ImageDraw.Draw(mask).polygon(paint.outline, fill=255)
    return np.asarray(mask.filter(ImageFilter.GaussianBlur(1)), np.float32) / 255


def _paint_over(frames: np.ndarray, paint: _Paint, opacity: np.ndarray, seed: int) -> None:
    """Change the RGB frames in place. The colour runs from dark to light over four deviations of the texture."""
    gray = texture_clip(paint.texture, frames.shape[:3], seed)[..., 1:2].astype(np.float32)
    lightness = (0.5 + (gray - gray.mean()) / (4 * gray.std())).clip(0, 1)
    colours = lightness * np.array(paint.light, np.float32) + (1 - lightness) * np.array(paint.dark, np.float32)
    frames += opacity[..., None] * (colours - frames)


def _backdrop() -> np.ndarray:
    sky = np.linspace((140, 180, 220), (250, 240, 220), _HEIGHT).astype(np.uint8)
    picture = Image.fromarray(sky[:, None].repeat(_WIDTH, axis=1))
    draw = ImageDraw.Draw(picture)
    for level, wavelength, colour in [(150, 330, (150, 165, 175)), (180, 520, (160, 155, 115))]:
        ridge = [(x, level + 12 * np.sin(2 * np.pi * x / wavelength)) for x in range(_WIDTH + 1)]
        draw.polygon([*ridge, (_WIDTH, _HEIGHT), (0, _HEIGHT)], colour)
    draw.rectangle((82, 150, 94, 208), (85, 62, 42))  # the trunk
    draw.rounded_rectangle((228, 188, 316, 200), 5, (70, 48, 35))  # the log
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(0.7)), np.float32)


def _write(path: Path, frames: np.ndarray) -> None:
    with path.open("wb") as file:
        write_mp4(file, zip(np.arange(len(frames)) / NOMINAL_RATE, to_bytes(frames), strict=True))


def write_comparison(video: Path, overlay: Path, events: pd.DataFrame, out: Path) -> None:
    """A video's first frame, beside that of its overlay with a named box round each event. They must be one size."""
    frames = {path: Image.fromarray(open_video(path, color=True)[0].values) for path in (video, overlay)}
    draw = ImageDraw.Draw(frames[overlay])
    for name, top, left, height, width in events[["label", "top", "left", "height", "width"]].itertuples(index=False):
        draw.rectangle((left, top, left + width - 1, top + height - 1), outline=_WHITE, width=2)
        draw.rectangle((left, top, left + text_width(name, _TEXT_SIZE) + 10, top + _TEXT_SIZE + 6), _WHITE)
        draw_text(draw, left + 5, top + _TEXT_SIZE, name, _TEXT_SIZE, BACKGROUND)
    width, height = frames[overlay].size
    picture = Image.new("RGB", (2 * width + _GAP, _TITLE_HEIGHT + height), BACKGROUND)
    for place, (path, frame) in enumerate(frames.items()):
        left = place * (width + _GAP)
        picture.paste(frame, (left, _TITLE_HEIGHT))
        title = path.relative_to(video.parent).as_posix()
        draw_text(ImageDraw.Draw(picture), left + 8, _TITLE_HEIGHT - 10, title, _TEXT_SIZE, _WHITE)
    picture.save(out, quality=90)

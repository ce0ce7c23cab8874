"""Text in any script, drawn on pictures with whichever fonts the system has."""

import itertools
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from importlib import resources

from PIL import ImageDraw, ImageFont

from dtdask.report.colours import Colour


def legible(text: str) -> str:
    """The text on one line, with the code point of any character that no font has."""
    return "".join(c if _font_with(c) else f"[U+{ord(c):04X}]" for c in " ".join(text.split()))


@lru_cache(maxsize=4096)
def text_width(text: str, size: int) -> float:
    return sum(font.getlength(run) for run, font in _runs(text, size))


def draw_text(draw: ImageDraw.ImageDraw, left: float, baseline: float, text: str, size: int, colour: Colour) -> None:
    for run, font in _runs(text, size):
        draw.text((left, baseline), run, colour, font, anchor="ls")
        left += font.getlength(run)


def _runs(text: str, size: int) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """Stretches of one font. Marks and joiners stay with their letter."""
    paths: list[str] = []
    for character in text:
        is_attached = paths and unicodedata.category(character) in ("Mn", "Mc", "Cf")
        paths.append(paths[-1] if is_attached else _font_with(character) or _usual_font())
    stretches = itertools.groupby(zip(text, paths, strict=True), lambda pair: pair[1])
    return [("".join(character for character, _ in run), _sized(path, size)) for path, run in stretches]


@lru_cache(maxsize=32)
def _sized(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


@cache
def _usual_font() -> str:
    return str(resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf")


def _font_with(character: str) -> str | None:
    if character.isascii() and character.isprintable():
        return _usual_font()
    if ord(character) in _characters_of(_usual_font()):
        return _usual_font()
    return next((path for path in _system_fonts() if ord(character) in _characters_of(path)), None)


@cache
def _system_fonts() -> list[str]:
    """Regular faces, whose names are the shortest, come first. A font of last resort has only boxes."""
    from matplotlib.font_manager import findSystemFonts

    return sorted((path for path in findSystemFonts() if "LastResort" not in path), key=lambda path: (len(path), path))


@cache
def _characters_of(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):
        if (font := FT2Font(path)).scalable:
            return frozenset(font.get_charmap())
    return frozenset()

"""One colour for each class, the same in plots, pages and overlays."""

import colorsys
import re
from collections.abc import Sequence

Colour = tuple[int, int, int]

# After Okabe and Ito, so that colour-blind readers can tell them apart.
_RED_ORANGE, _BLUE, _GREEN = (213, 94, 0), (0, 114, 178), (0, 158, 115)
_OTHERS = [(240, 228, 66), (204, 121, 167), (86, 180, 233), (230, 159, 0)]
_DISTINCT = [_RED_ORANGE, _BLUE, _OTHERS[0], _GREEN, *_OTHERS[1:]]
_EXPECTED = {
    _RED_ORANGE: ["fire", "flame"],
    (140, 120, 200): ["smoke"],
    _BLUE: ["water", "sea", "river", "wave"],
    _GREEN: ["plant", "vegetation", "foliage", "tree", "grass", "leaves"],
    (186, 176, 146): ["other", "background", "none"],  # dull, so that it does not draw the eye
}
OWN_COLOURS = [(255, 255, 255), (150, 150, 150), (20, 20, 20)]
"""For unknown, static and masked."""


def palette(count: int) -> list[Colour]:
    others = (colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.55 + 0.4 * (number % 2), 0.9) for number in range(count))
    return [*_DISTINCT, *((round(255 * r), round(255 * g), round(255 * b)) for r, g, b in others)][:count]


def class_colours(names: Sequence[str]) -> list[Colour]:
    """Fire, smoke, water and plants get the colours that people expect. No two classes share one."""
    chosen: dict[int, Colour] = {}
    for colour, words in _EXPECTED.items():
        # The plainest name wins: "water" before "sea", and "fire" before "camp fire".
        fitting = [
            (len(parts), words.index(word), place)
            for place, parts in enumerate(re.findall(r"[^\W\d_]+", name.lower()) for name in names)
            for word in words
            if place not in chosen and {word, word + "s"} & set(parts) and not {"no", "non", "not"} & set(parts)
        ]
        if fitting:
            chosen[min(fitting)[-1]] = colour
    # Beside expected colours, another class in red or blue would pass for fire or water.
    spare = (c for c in palette(len(names) + len(_EXPECTED)) if not (chosen and c in _EXPECTED))
    return [chosen.get(place) or next(spare) for place in range(len(names))]


def label_colours(names: Sequence[str]) -> list[Colour]:
    return class_colours(names[: -len(OWN_COLOURS)]) + OWN_COLOURS


def as_hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()

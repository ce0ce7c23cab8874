"""One colour for each class, the same in plots, pages and overlays."""

import colorsys

Colour = tuple[int, int, int]

# After Okabe and Ito, so that colour-blind readers can tell them apart.
_DISTINCT = [(213, 94, 0), (0, 114, 178), (240, 228, 66), (0, 158, 115), (204, 121, 167), (86, 180, 233), (230, 159, 0)]
OWN_COLOURS = [(255, 255, 255), (150, 150, 150), (20, 20, 20)]
"""For unknown, static and masked."""


def palette(count: int) -> list[Colour]:
    others = (colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.55 + 0.4 * (number % 2), 0.9) for number in range(count))
    return [*_DISTINCT, *((round(255 * r), round(255 * g), round(255 * b)) for r, g, b in others)][:count]


def label_colours(names: list[str]) -> list[Colour]:
    return palette(len(names) - len(OWN_COLOURS)) + OWN_COLOURS


def as_hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()

"""Colours, cut names, and the legend of an overlay."""

import numpy as np
import pytest

from dtdask.report import lettering
from dtdask.report.colours import class_colours
from dtdask.report.legend import Legend
from dtdask.report.names import short_names
from dtdask.report.tinting import Tinter

OWN = ["unknown", "static", "masked"]


def test_classes_get_the_colours_that_people_expect():
    names = ["camp fire", "fire", "no_smoke", "Plants", "smoke", "water", *(f"class {n}" for n in range(30))]
    colours = dict(zip(names, class_colours(names), strict=True))
    assert [np.argmax(colours[name]) for name in ("fire", "Plants", "water")] == [0, 1, 2]
    assert (colours["fire"], colours["smoke"]) == tuple(class_colours(["flames", "black smoke"]))
    assert len(set(colours.values())) == len(names)


def test_a_cut_name_says_so_and_keeps_what_tells_it_apart():
    sides = [f"a waterfall in the mountains, {side} side, on a rainy day in spring" for side in ("north", "south")]
    short = short_names(["fire", "x" * 50 + "1", *sides], 24)
    assert (short["fire"], short["x" * 50 + "1"][-2:]) == ("fire", "x1")
    assert ("north" in short[sides[0]], "south" in short[sides[1]]) == (True, True)
    assert all("…" in cut and len(cut) <= 24 for name, cut in short.items() if name != "fire")


def test_a_legend_lists_what_is_on_screen_and_counts_what_does_not_fit():
    legend = Legend([*(f"class {number}" for number in range(40)), *OWN], 640)
    assert [entry.text for entry in legend.entries(np.array([[39, 2, 41]]))] == ["class 2", "class 39", "static"]
    *named, last = legend.entries(np.array([*range(40), 39]))
    assert (named[-1].text, last.text) == ("class 39", f"+{40 - len(named)} more")


def test_an_overlays_legend_follows_its_labels():
    tinter = Tinter(["fire", "water", *OWN], [np.array([33]), np.array([321])])
    gray, chroma = np.zeros((33, 321), np.uint8), np.full((2, 17, 161), 128, np.uint8)
    for code, colour in enumerate(class_colours(["fire", "water"])):
        swatch = tinter.frame(gray, chroma, np.array([[code]])).to_ndarray(format="rgb24")[47, 12]
        assert np.abs(swatch - np.array(colour)).max() < 20


@pytest.mark.parametrize("letters", ["火水", "ไฟ", "आग"])
def test_other_scripts_are_drawn_as_letters(letters, require):
    require(lettering._system_fonts() and lettering.legible(letters) == letters, f"a font for {letters}")
    first, second = (Legend([letter, *OWN], 640).planes(np.array([0]))[0] for letter in letters)
    assert (first != second).any()  # empty boxes would be equal


def test_a_character_that_no_font_has_is_spelt_out(monkeypatch):
    monkeypatch.setattr(lettering, "_system_fonts", list)
    assert Legend(["火 1", *OWN], 640).entries(np.array([0]))[0].text == "[U+706B] 1"

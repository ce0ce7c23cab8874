"""The page of a label folder: its timeline, and events that play."""

import re

import numpy as np
import pytest

import dtdask as dt
from dtdask.report import label_page
from dtdask.report.timeline import Axis, bands
from tests.support.cameras import NAMES, fire_model, record, scene, write_clip
from tests.support.reports import show


def plays_from(page, link):
    """Click, and give the file that plays and the second at which it starts."""
    link.click()
    page.wait_for_function("document.querySelector('video')?.played.length")
    return page.url.rpartition("/")[2].partition("#")[0], page.evaluate(
        "document.querySelector('video').played.start(0)"
    )


def test_one_small_window_among_thousands_shows_in_the_chart():
    edges = np.arange(10_001)
    timeline = np.column_stack([edges[:-1], edges[1:], edges[:-1], edges[1:], np.zeros(10_000), np.ones(10_000)])
    timeline[5003, 4:] = 0.001, 0.999
    paths, _ = bands(Axis(0, 10_000), timeline, ["fire", "other"])
    assert paths["fire"] == "M0 100V100H50.0V97H50.4V100H100.0V100Z"


def test_classes_that_a_chart_leaves_out_are_counted():
    paths, left_out = bands(Axis(0, 1), np.array([[0, 1, 0, 1, *[0.05] * 20]]), list("abcdefghijklmnopqrst"))
    assert (len(paths), left_out) == (12, 8)


def test_an_event_of_a_late_video_is_marked_first_and_plays_in_its_source(tmp_path, page):
    for number in range(32):
        write_clip(tmp_path / f"in/{number}.mp4", scene(0.4))
    write_clip(tmp_path / "in/z #1.mp4", scene(8, (4, 6.4)), pix_fmt="yuv420p")
    dt.label(fire_model(), tmp_path / "in", tmp_path / "out", overlay=False)
    assert "Not drawn: 3 more videos, with no events" in show(page, tmp_path / "out")
    assert page.locator(".track").first.locator(".axis i").all_inner_texts() == [f"0:0{n}" for n in range(0, 9, 2)]
    assert page.locator(".events h3").all_inner_texts() == ["fire: 1"]
    assert plays_from(page, page.locator(".track").first.locator(".mark")) == ("z%20%231.mp4", pytest.approx(4))


def test_with_frames_an_event_has_both_times_and_plays_at_its_place_in_the_overlay(tmp_path, page):
    video = write_clip(tmp_path / "v.mp4", scene(10, (6, 8.4)))
    dt.label(fire_model(), video, tmp_path / "out", frames=(100, 250))
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    assert "0:06.0 to 0:08.4 (0:02.0 to 0:04.4 in the overlay)" in show(page, tmp_path / "out")
    assert plays_from(page, page.locator("figure a")) == ("v.overlay.mp4", pytest.approx(2))


def test_an_archive_has_a_row_for_each_camera_and_day_with_clock_times(tmp_path, page, monkeypatch):
    monkeypatch.setattr(label_page, "PICTURES", 1)
    monkeypatch.setattr(label_page, "_MOST_LISTED", 2)
    record(tmp_path / "in/yard", scene(16, (0, 2.4), (6.8, 9.2), (12, 14.4)))
    record(tmp_path / "in/gate", scene(4))
    dt.label(fire_model(), tmp_path / "in", tmp_path / "out", names=NAMES, timezone="Europe/Paris")
    page.set_viewport_size({"width": 1366, "height": 800})
    text = show(page, tmp_path / "out")
    assert page.locator(".track h3 bdi").all_inner_texts() == ["yard", "gate"]
    assert all(words in text for words in ["12:00:05", "1 less confident", "The 1 least confident are left out"])
    assert page.locator(".mark[href]").count() == 3
    name, _ = plays_from(page, page.get_by_title("fire: 2026-06-01 12:00:06.8 to 12:00:09.2"))
    assert re.fullmatch(r"\w+\.event\.mp4", name)

"""The reports, in a real browser."""

import base64
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dtdask as dt
from dtdask.report import pages
from tests.support.media import texture, write_video
from tests.support.reports import show

HOSTILE = ["<b>x</b>", "<img src=x onerror=alert(1)>", "=1+1", "$\\frac{", "{{ 7 * 7 }}"]


@pytest.fixture
def hostile(clips):
    (clips / "stream/<i>bad.mp4").write_text("?")
    return dt.open_corpus(clips, labels=[*np.repeat(HOSTILE, 6), HOSTILE[-1]])


def test_an_evaluation_with_users_text_left_as_text(hostile, tmp_path, page):
    evaluation = dt.evaluate(hostile, ["lbp", "fused"], test_frames=[5, 24], errors="record")
    dt.write_report(evaluation, tmp_path / "out")
    text = show(page, tmp_path / "out")
    assert all(words in text for words in [*HOSTILE, "<i>bad.mp4", f"{100 * evaluation[3].accuracy:.1f}", "nearest:"])
    assert page.locator(".matrix").count() == 2
    assert "{:.1f} to {:.1f}".format(*100 * np.array(evaluation[0].accuracy_interval)) in text
    assert page.locator("#verdicts li").all_inner_texts() == evaluation.compare().sentences
    assert page.locator("#pairs tr").count() == 7
    assert page.locator(".pair img").count() >= 12
    assert json.loads((tmp_path / "out/results.json").read_text())["results"][3]["accuracy"] == evaluation[3].accuracy
    predictions = pd.read_csv(tmp_path / "out/predictions.csv")
    assert (len(predictions), "'=1+1" in set(predictions["true_label"])) == (120, True)
    assert "<b>x" not in hostile._repr_html_()
    assert evaluation._repr_html_().count("<tr") == 5


def test_label_and_search_pages(hostile, tmp_path, page):
    model = dt.train(hostile, block=16, window=12, errors="record")
    dt.label(model, hostile[::6], tmp_path / "labels", min_area=1, errors="record")
    assert HOSTILE[1] in show(page, tmp_path / "labels")
    assert page.locator("svg.timeline").count() == page.get_by_text("overlay video").count() >= 5
    assert (tmp_path / "labels" / page.locator("a").first.get_attribute("href")).exists()
    dt.extract(hostile, tmp_path / "f.zarr", errors="record")
    dt.write_report(dt.search(tmp_path / "f.zarr", hostile[:1], top=8), tmp_path / "found")
    assert f"1. {HOSTILE[0]} 0.000" in show(page, tmp_path / "found")
    assert page.locator("img").count() == 9


def test_five_hundred_classes_and_100000_samples_stay_small_and_readable(tmp_path, page):
    videos = [texture(200, 8, 8, seed) for seed in range(500)]
    corpus = dt.open_corpus(videos, labels=[f"class number {number}" for number in range(500)])[
        np.repeat(np.arange(500), 2)
    ]
    corpus.clips[["start", "stop", "split"]] = [(0, 4, "train"), (4, 200, "test")] * 500
    evaluation = dt.evaluate(corpus, "lbp", radius=1, patches=1, mapping="rotation-invariant-uniform", window=1)
    assert len(evaluation[0].table.samples) == 100_000
    dt.write_report(evaluation, tmp_path / "out")
    assert "the lowest 30 of 500" in show(page, tmp_path / "out")
    assert "the commonest 15 of " in page.inner_text("body")
    assert (tmp_path / "out/report.html").stat().st_size < 600_000
    assert page.evaluate("document.body.scrollHeight") < 3500


def test_methods_that_are_left_out_are_named_and_blocks_have_a_place_and_time(hostile, tmp_path, page, monkeypatch):
    monkeypatch.setattr(pages, "_DETAILED", 1)
    dt.write_report(dt.evaluate(hostile, ["lbp", "fused"], block=16, window=12, errors="record"), tmp_path / "out")
    assert "left out are in results.json: fused" in show(page, tmp_path / "out")
    captions = page.locator(".pair figcaption").all_inner_texts()
    assert captions
    assert all(re.search(r"0:0\d\.\d to 0:0\d\.\d, 16.16 pixels at left \d+, top \d+", text) for text in captions)


def test_a_search_shows_the_frames_that_it_looked_for(clips, tmp_path, page):
    frames = np.concatenate([np.zeros((20, 32, 40), np.uint8), texture(24)])
    dt.extract(clips, tmp_path / "f.zarr", block=16)
    matches = dt.search(tmp_path / "f.zarr", write_video(tmp_path / "query.mp4", frames), frames=(20, 44))
    dt.write_report(matches, tmp_path / "out")
    assert "16 pixels at left" in show(page, tmp_path / "out")
    query = base64.b64decode(page.locator("img").first.get_attribute("src").partition(",")[2])
    assert np.asarray(Image.open(io.BytesIO(query)).convert("L")).mean() > 40


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (1366, "light")])
def test_names_in_any_script_are_readable_at_any_width(clips, tmp_path, page, width, theme):
    names = ["煙と炎", "אש", "waterfall_in_the_mountains_north_side", "waterfall_in_the_mountains_south_side", "fire"]
    evaluation = dt.evaluate(dt.open_corpus(clips, labels=np.repeat(names, 6)), ["lbp", "fused"])
    dt.write_report(evaluation, tmp_path / "out")
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=theme)
    show(page, tmp_path / "out")
    lines = """cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return new Set([...range.getClientRects()].map(box => box.top)).size;
    }"""
    for cell in page.locator("td.name").all():
        assert cell.evaluate(lines) == 1 or (width == 390 and "_" in cell.inner_text())
    heads = page.locator(".matrix").first.locator("thead th")
    assert heads.first.evaluate("head => getComputedStyle(head).rotate") == "none"
    assert len(set(heads.all_inner_texts())) == heads.count()
    assert page.locator("td.name bdi", has_text="אש").count()
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", paper)[0]) < 60) == (theme == "dark")

"""The reports, in a real browser."""

import json
import os

import numpy as np
import pandas as pd
import pytest

import dtdask as dt
from tests.support.media import texture

HOSTILE = ["<b>x</b>", "<img src=x onerror=alert(1)>", "=1+1", "$\\frac{", "{{ 7 * 7 }}"]


def show(page, folder):
    """Open a report, and check that it stands alone, fits the window and shows all of its pictures."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if shots := os.environ.get("DTDASK_SCREENSHOTS"):
        page.screenshot(path=f"{shots}/{folder.parent.name}-{folder.name}.png", full_page=True)
    return page.inner_text("body")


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
    assert page.locator("svg.timeline").count() == page.locator("a").count() >= 5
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
    assert (tmp_path / "out/report.html").stat().st_size < 600_000
    assert page.evaluate("document.body.scrollHeight") < 3500

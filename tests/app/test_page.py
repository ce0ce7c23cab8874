"""The drawing page: a real server, driven by a real browser."""

import contextlib
import json
import subprocess
import urllib.error
import urllib.request

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

import dtdask as dt
from tests.support.media import texture, write_video
from tests.support.servers import DTDASK, running, s3_client


@contextlib.contextmanager
def annotating(corpus, out):
    with running(
        [*DTDASK, "annotate", corpus, "--out", out, "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as server:
        yield server.stdout.readline().strip(), server


@pytest.fixture
def videos(tmp_path):
    write_video(tmp_path / "videos/a.mp4", texture(30, 100, 200), g=10)
    write_video(tmp_path / "videos/b <i>.mkv", texture(20, 60, 80), "ffv1")
    return tmp_path / "videos"


def drag(page, start, end):
    """Between two points, given as fractions (y, x) of the picture."""
    expect(page.locator("#position")).to_contain_text("frame")
    area = page.locator("#stage").bounding_box()
    for (y, x), press in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])
        press()


def test_draw_reload_save_edit_and_delete(videos, tmp_path, page):
    out = tmp_path / "regions.csv"
    out.write_text("Path;label;notes;start\nvideos/a.mp4;old;keep me;0.4s\nelsewhere.mp4;far;;\n")
    with annotating(videos, out) as (url, _):
        page.goto(url)
        expect(page.locator("#regions li")).to_contain_text(["old frames 10–29"])
        drag(page, (0.6, 0.5), (0.2, 0.25))
        page.fill("#label", "=<b>fire</b>")
        page.locator("#scrub").fill("12")
        page.click("#first-here")
        page.reload()
        expect(page.locator("#size")).to_have_text("50 × 40 pixels")
        expect(page.locator("#frame")).to_have_js_property("naturalWidth", 200)
        page.click("#save")
        expect(page.locator("#regions li")).to_contain_text(["old", "=<b>fire</b> frames 12–29"])
        assert [c.get_attribute("title") for c in page.locator("#regions canvas").all()[3:]] == [
            "frame 12",
            "frame 20",
            "frame 29",
        ]
        corpus = dt.open_corpus(out)
        assert corpus.labels.tolist() == ["old", "far", "=<b>fire</b>"]
        assert corpus[2].values.tolist() == dt.open_video(videos / "a.mp4").values[12:, 20:60, 50:100].tolist()

        page.get_by_text("Edit", exact=True).first.click()
        page.fill("#group", "gate")
        page.click("#save")
        expect(page.locator("#regions li").first).to_contain_text("gate")
        page.get_by_text("Delete", exact=True).last.click()
        expect(page.locator("#regions li")).to_have_count(1)
        page.click("#save")
        expect(page.locator("#regions li")).to_have_count(2)

        out.write_text(out.read_text().replace("keep me", "edited elsewhere"))
        page.get_by_text("Delete", exact=True).first.click()
        expect(page.locator("#status")).to_contain_text("changed elsewhere")
    rows = pd.read_csv(out, keep_default_na=False)
    assert rows[["label", "notes", "group"]].values.tolist() == [
        ["old", "edited elsewhere", "gate"],
        ["far", "", ""],
        ["'=<b>fire</b>", "", ""],
    ]


def test_footage_and_manifest_in_a_bucket(videos, bucket, s3, page):
    s3_client(s3).put(str(videos), f"{bucket}/videos", recursive=True)
    with annotating(f"{bucket}/videos", f"{bucket}/regions.csv") as (url, _):
        page.goto(url)
        page.select_option("#video", "1")
        expect(page.locator("#position")).to_contain_text("of 0–19")
        drag(page, (0.5, 0.5), (1.05, 1.05))
        page.fill("#label", "smoke")
        page.click("#save")
        expect(page.locator("#status")).to_have_text("Saved.")
    corpus = dt.open_corpus(f"{bucket}/regions.csv")
    assert (corpus.clips["path"][0], corpus[0].shape) == ("videos/b <i>.mkv", (20, 30, 40))


def test_the_server_answers_only_with_the_token_and_only_of_the_corpus(videos, tmp_path):
    with annotating(videos, tmp_path / "r.csv") as (url, server):
        base, _, token = url.partition("?")

        def status(path, query=token, body=None, **headers):
            try:
                data = None if body is None else json.dumps(body).encode()
                return urllib.request.urlopen(urllib.request.Request(f"{base}{path}?{query}", data, headers)).status
            except urllib.error.HTTPError as error:
                return error.code

        assert [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"] == [
            "127.0.0.1"
        ]
        pages = ["", "page.js", "videos", "videos/0", "videos/0/frames/29"]
        assert [status(path) for path in pages] == [200] * 5
        assert [status(path, query) for path in pages for query in ("", "token=x")] == [403] * 10
        assert status("videos", Host="elsewhere.invalid:80") == 403
        assert [status(path) for path in ("videos/2", "videos/..%2Fr.csv", "server.py", "videos/0/frames/30")] == [
            404,
            404,
            404,
            400,
        ]
        region = {"label": "a", "start": 0, "stop": 5, "top": 0, "left": 0, "height": 9, "width": 9}
        assert status("videos/0/regions", "", {"region": region}) == 403
        for change in ({"height": 101}, {"stop": 31}, {"label": " "}, {"top": "x"}):
            assert status("videos/0/regions", body={"region": region | change}) == 400
    assert not (tmp_path / "r.csv").exists()


def test_a_file_that_is_no_manifest_is_left_alone(videos, tmp_path, cli):
    (tmp_path / "budget.csv").write_text("item,cost\n")
    assert cli("annotate", videos, "--out", tmp_path / "budget.csv").refused("column named path")

"""The drawing page: a real server, driven by a real browser."""

import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from playwright.sync_api import expect

import dtdask as dt
from tests.support.media import texture, write_video
from tests.support.servers import s3_client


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


SHEET = (
    "\ufeffExamples of June;;;;;\r\nPath;label;notes;start;;split\r\n# checked;;;;;\r\n"
    'videos/a.mp4;old;"keep; me";0.4s;-1;test\r\nelsewhere.mp4;far;;;;train\r\n'
).encode()


def press(page, button, status):
    page.click(button)
    expect(page.locator("#status")).to_contain_text(status)


def test_a_rectangle_survives_a_reload_and_is_saved_with_its_pixels(videos, tmp_path, page, serving):
    with serving("annotate", videos, tmp_path / "regions.csv") as (url, _):
        page.goto(url)
        drag(page, (0.5, 0.4), (0.1, 0.15))
        drag(page, (0.3, 0.3), (0.4, 0.35))  # from inside, which moves it
        drag(page, (0.6, 0.45), (0.6, 0.5))  # from its corner, which resizes it
        page.fill("#label", "=<b>fire</b>")
        page.locator("#scrub").fill("12")
        page.click("#first-here")
        page.reload()
        expect(page.locator("#size")).to_have_text("60 × 40 pixels")
        page.dblclick("#save")
        expect(page.locator("#regions li")).to_contain_text(["=<b>fire</b> frames 12–29"])
        page.click("#play")
        expect(page.locator("#position")).not_to_contain_text("frame 12 ")
    corpus = dt.open_corpus(tmp_path / "regions.csv")
    assert corpus.labels.tolist() == ["=<b>fire</b>"]
    assert "'=<b>" in (tmp_path / "regions.csv").read_text()
    assert corpus[0].values.tolist() == dt.open_video(videos / "a.mp4").values[12:, 20:60, 40:100].tolist()


def test_only_what_was_touched_changes_and_all_can_be_undone(videos, tmp_path, page, serving):
    (real := tmp_path / "real.csv").write_bytes(SHEET)
    (out := tmp_path / "regions.csv").symlink_to(real)
    relabelled = SHEET.replace(b";old;", b";new;")
    with serving("annotate", videos, out) as (url, _):
        page.goto(url)
        expect(page.locator("#regions li")).to_contain_text(["old frames 10–29"])
        page.click("#regions >> text=Edit")
        expect(page.locator("#mode")).to_contain_text("Editing")
        page.fill("#label", "new")
        press(page, "#save", "Saved.")
        assert real.read_bytes() == relabelled
        drag(page, (0.1, 0.1), (0.12, 0.9))
        expect(page.locator("#too-small")).to_contain_text("Too small")
        press(page, "#save", "Saved.")
        added = real.read_bytes()
        page.dblclick("#regions >> text=Delete")
        expect(page.locator("#regions li")).to_have_count(1)
        page.click("#regions >> text=Delete")
        expect(page.locator("#regions li")).to_have_count(0)
        for rows in (1, 2):
            page.click("#undo")
            expect(page.locator("#regions li")).to_have_count(rows)
        assert real.read_bytes() == added
        press(page, "#undo", "Undid the new")
        press(page, "#undo", "Undid the edit")
        assert real.read_bytes() == SHEET
        press(page, "#redo", "Redid the edit")
    assert (out.is_symlink(), real.read_bytes()) == (True, relabelled)


def test_a_save_that_fails_says_so_and_keeps_the_rectangle(videos, tmp_path, page, serving):
    (out := tmp_path / "regions.csv").write_bytes(SHEET)
    with serving("annotate", videos, out) as (url, server):
        page.goto(url)
        page.click("#regions >> text=Edit")
        page.fill("#label", "new")
        out.write_bytes(theirs := SHEET.replace(b"keep", b"theirs"))
        press(page, "#save", "changed elsewhere")
        expect(page.locator("#save")).to_be_disabled()
        page.click("#discard")
        drag(page, (0.1, 0.1), (0.6, 0.6))
        out.chmod(0o444)
        press(page, "#save", "read-only")
        server.kill()
        server.wait()
        press(page, "#save", "not saved")
        expect(page.locator("#size")).to_have_text("100 × 50 pixels")
    assert out.read_bytes() == theirs


def test_two_servers_lose_no_save(videos, tmp_path, serving):
    def save(url, start):
        region = {"label": "a", "start": start, "stop": 30, "top": 0, "left": 0, "height": 20, "width": 20}
        urllib.request.urlopen(url.replace("?", "videos/0/regions?"), json.dumps({"region": region}).encode()).close()

    out = tmp_path / "regions.csv"
    with serving("annotate", videos, out) as (one, _), serving("annotate", videos, out) as (other, _):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(save, [one, other] * 12, range(24)))
        assert sorted(dt.open_corpus(out).clips["start"]) == list(range(24))


def test_footage_and_manifest_in_a_bucket(videos, bucket, s3, page, serving):
    s3_client(s3).put(str(videos), f"{bucket}/videos", recursive=True)
    with serving("annotate", f"{bucket}/videos", f"{bucket}/regions.csv") as (url, _):
        page.goto(url)
        page.fill("#search", "MKV")
        expect(page.locator("#videos li")).to_have_count(1)
        page.click("#videos button")
        expect(page.locator("#position")).to_contain_text("of 0–19")
        drag(page, (0.5, 0.5), (1.05, 1.05))
        page.fill("#label", "smoke")
        page.click("#save")
        expect(page.locator("#videos .badge")).to_have_text("1")
        page.fill("#camera", "gate")
        page.press("#camera", "Enter")
        expect(page.locator("#status")).to_contain_text("The camera is saved")
    corpus = dt.open_corpus(f"{bucket}/regions.csv")
    assert corpus.clips["group"].tolist() == ["gate"]
    assert (corpus.clips["path"][0], corpus[0].shape) == ("videos/b <i>.mkv", (20, 30, 40))


def test_the_server_answers_only_with_the_token_and_only_of_the_corpus(videos, tmp_path, serving):
    with serving("annotate", videos, tmp_path / "r.csv") as (url, server):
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

"""The review view: a real server, driven by a real browser."""

import json
import urllib.request
from datetime import timedelta

import pandas as pd
import pytest
from playwright.sync_api import expect

import dtdask as dt
from tests.support.cameras import NAMES, NOON, fire_model, listed_events, record, scene, write_clip
from tests.support.servers import s3_client


def judge(page, key, status):
    page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text(status)


def ask(url, path, change=None, query=""):
    with urllib.request.urlopen(url.replace("?", f"{path}?") + query, change and json.dumps(change).encode()) as answer:
        return json.load(answer)


@pytest.fixture
def archive(tmp_path):
    record(tmp_path / "video/gate", scene(8, (2, 6)))
    record(tmp_path / "video/yard", scene(4, (0.8, 3.2, 48)), NOON + timedelta(hours=3))
    return tmp_path / "video"


def test_verdicts_in_a_bucket_become_examples_and_survive_label(archive, bucket, s3, page, serving):
    s3_client(s3).put(str(archive), f"{bucket}/video", recursive=True)

    def verdicts():
        return dt.label(fire_model(), f"{bucket}/video", f"{bucket}/labels", names=NAMES).events["verdict"].tolist()

    assert verdicts() == ["", ""]
    with serving("review", f"{bucket}/labels", f"{bucket}/regions.csv") as (url, _):
        page.goto(url)
        expect(page.locator("#tally")).to_have_text("2 events, 0 judged")
        expect(page.locator("#timeline")).to_contain_text("yard")
        expect(page.locator("#player")).to_have_js_property("videoWidth", 80)
        judge(page, "f", "Saved as false")
        judge(page, "u", "Undid")
        judge(page, "t", "Saved as true")
        judge(page, "f", "Saved as false")
        expect(page.locator("#commands")).to_contain_text(f"dtdask train {bucket}/regions.csv --from")
        for width in (390, 1366):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.select_option("[name=camera]", "yard")
        expect(page.locator("#tally")).to_have_text("1 event, 1 judged")
        page.click("#to-drawing")
        expect(page.locator("#regions li")).to_contain_text(["other frames"])
    clips = dt.open_corpus(f"{bucket}/regions.csv").clips
    assert clips[["label", "group", "start", "stop", "top", "left", "height", "width"]].values.tolist() == [
        ["fire", "gate", 50, 100, 0, 0, 32, 32],
        ["other", "yard", 20, 80, 0, 48, 32, 32],
    ]
    assert verdicts() == dt.events(f"{bucket}/labels")["verdict"].tolist() == ["true", "false"]


def test_a_false_verdict_ends_the_event_once_it_is_taught(tmp_path, serving):
    video, labels, out = write_clip(tmp_path / "a.mp4", scene(4, (0.8, 3.2))), tmp_path / "labels", tmp_path / "r.csv"
    dt.label(fire_model(), video, labels, overlay=False)
    with serving("review", labels, out) as (url, _):
        ask(url, "events/0/verdict", {"verdict": "false"})
    dt.label(fire_model(), video, labels, overlay=False)
    assert listed_events(labels)["verdict"].tolist() == [False]
    assert dt.label(dt.train(out, base=fire_model()), video, labels, overlay=False).events.empty


def test_the_backdrop_in_a_true_events_box_is_not_learnt_as_its_class(tmp_path):
    video = write_clip(tmp_path / "a.mp4", scene(4, (0, 4)))
    example = pd.DataFrame([{"path": str(video), "label": "fire", "top": 0, "left": 0, "height": 48, "width": 48}])
    quiet = write_clip(tmp_path / "quiet.mp4", scene(4))
    assert dt.label(dt.train(example, base=fire_model()), quiet, tmp_path / "labels", overlay=False).events.empty


def test_a_hundred_thousand_events_are_filtered_and_paged(archive, tmp_path, serving):
    dt.label(fire_model(), archive, tmp_path / "labels", names=NAMES)
    events = listed_events(tmp_path / "labels").iloc[[0, 1] * 50_000]
    events.assign(id=range(len(events)), confidence=[0.5, 0.5, 0.9, 0.9] * 25_000).to_csv(
        tmp_path / "labels/events.csv", index=False
    )
    with serving("review", tmp_path / "labels", tmp_path / "r.csv") as (url, _):
        found = ask(url, "events", query="&confidence=80&when=2026-06-01T15")
    assert (found["total"], len(found["events"]), found["more"]) == (25_000, 100, 24_900)
    assert {event["camera"] for event in found["events"]} == {"yard"}


def test_a_folder_that_label_did_not_write_is_refused(archive, tmp_path, cli):
    assert cli("review", archive, "--out", tmp_path / "r.csv").refused("did not write it")

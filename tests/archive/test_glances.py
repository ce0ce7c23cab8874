"""`--every` finds what looking at everything would, and reads far less."""

import numpy as np
import pandas as pd
import pytest
import s3fs.core

import dtdask as dt
from dtdask.engine import sweep
from dtdask.engine.last_look import LastLook
from dtdask.video import decoder, sources
from tests.support.cameras import NAMES, RATE, WINDOW, record, scene, spans, write_clip
from tests.support.outputs import assert_same_stores
from tests.support.servers import s3_client

SAME = ["label", "start_time", "stop_time", "top", "left", "height", "width", "id", "begin", "end"]


@pytest.fixture
def frames_decoded(monkeypatch):
    counted, real = [], decoder.VideoReader._decode

    def counting(self, *arguments, **options):
        for decoded in real(self, *arguments, **options):
            counted.append(1)
            yield decoded

    monkeypatch.setattr(decoder.VideoReader, "_decode", counting)
    return counted


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mkv", {"g": 70}), ("a.ts", {"g": 40, "bf": 0}), ("a.mp4", {"g": 9999}), ("a.avi", {})],
)
def test_events_as_long_as_the_interval_are_exactly_those_of_a_full_look(model, tmp_path, name, options):
    starts = np.random.default_rng(len(str(options))).uniform(0, 4, 3) + np.array([0, 22, 49])
    fires = [(starts[0], starts[0] + 6), (starts[1], starts[1] + 13, 48), (starts[2], 60)]
    path = write_clip(tmp_path / name, scene(60, *fires), **options)
    full, quick = (
        dt.label(model, path, tmp_path / str(every), overlay=False, every=every).events for every in (None, 5)
    )
    assert len(full) == 3
    pd.testing.assert_frame_equal(quick[[*SAME, "confidence"]], full[[*SAME, "confidence"]])
    assert len(pd.read_csv(tmp_path / "5/timeline.csv")) < len(pd.read_csv(tmp_path / "None/timeline.csv"))
    pd.testing.assert_frame_equal(dt.events(tmp_path / "5")[SAME], full[SAME])


def test_an_event_is_followed_into_a_file_that_was_labelled_before(model, tmp_path):
    """No glance at the first file or the last sees the fire."""
    record(tmp_path / "in/yard", scene(36, (10.4, 24.8)), seconds=12)
    options = {"names": NAMES, "every": "6s"}
    assert dt.label(model, tmp_path / "in", tmp_path / "out", until="2026-06-01T12:00:12", **options).events.empty
    events = dt.label(model, tmp_path / "in", tmp_path / "out", since="2026-06-01T12:00:12", **options).events
    assert spans(events) == [("yard", "12:00:10.4", "12:00:24.8")]


def test_what_lies_between_glances_is_neither_decoded_nor_fetched(
    model, tmp_path, bucket, s3, monkeypatch, frames_decoded
):
    path = write_clip(tmp_path / "a.mp4", np.tile(scene(120), (1, 2, 2)))
    s3_client(s3).put(str(path), f"{bucket}/a.mp4")
    fetched, real = [], s3fs.core._fetch_range
    monkeypatch.setattr(s3fs.core, "_fetch_range", lambda *a, **k: fetched.append(real(*a, **k)) or fetched[-1])
    monkeypatch.setattr(sources, "_FETCHED_WHOLE", 0)
    result = dt.label(model, f"{bucket}/a.mp4", tmp_path / "out", every="10s")
    assert pd.read_csv(tmp_path / "out/timeline.csv")["start"].tolist() == list(range(0, 120 * RATE, 10 * RATE))
    assert (result.clips[0].stop, result.clips[0].stop_time) == (120 * RATE, 120)
    assert len(frames_decoded) <= 12 * WINDOW + 16 + 4
    assert 0 < sum(map(len, fetched)) < path.stat().st_size / 5


def test_a_full_look_afterwards_reads_only_the_rest(model, tmp_path, frames_described):
    path = write_clip(tmp_path / "a.mp4", scene(40, (11, 19), (22, 24.4)))
    assert len(dt.label(model, path, tmp_path / "out", every=15).events) == 2
    frames_described.clear()
    assert dt.label(model, path, tmp_path / "out", every=15).reused == 1
    assert len(dt.label(model, path, tmp_path / "out", overlay=False).events) == 2
    assert min(frames_described) == 30 * RATE


def test_a_file_that_is_cut_short_is_named_and_keeps_its_events(model, tmp_path):
    path = write_clip(tmp_path / "a.mp4", scene(30, (4, 12)), container_options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    for _ in range(2):
        result = dt.label(model, path, tmp_path / "out", every=5, errors="record")
        assert "cut short" in result.skipped[0]["reason"]
        assert result.events[["start_time", "stop_time"]].round(6).values.tolist() == [[4, 12]]


@pytest.mark.parametrize("options", [{}, {"bf": 8, "b_strategy": 0}, {"x264-params": "open-gop=1"}])
def test_skipping_frames_that_are_dropped_changes_no_feature(tmp_path, options, frames_decoded, monkeypatch):
    path = write_clip(tmp_path / "a.mp4", scene(9.1, (2, 5)), **{"bf": 3, "b_strategy": 0} | options)
    plain = dt.extract(path, tmp_path / "plain.zarr", "lbp", fps=4, window=4, step=8).store
    all_frames = len(frames_decoded)
    monkeypatch.setattr(sweep, "_LARGE", 0)
    frames_decoded.clear()
    assert_same_stores(plain, dt.extract(path, tmp_path / "quick.zarr", "lbp", fps=4, window=4, step=8).store)
    assert len(frames_decoded) < 0.75 * all_frames


def test_only_a_change_in_the_scene_calls_for_another_look():
    scene, look = np.random.default_rng(0).uniform(0, 200, 448), LastLook()
    look.keep(scene, ["scores"])
    blocks = np.arange(448)
    assert look.recall(scene + 20 + 10 * (blocks < 2)) == ["scores"]  # the exposure, and a clock
    assert look.recall(scene + 15 * (blocks < 1)) is look.recall(scene + 5 * (blocks < 4)) is None

"""Frames get their true times, and a pause in a recording ends windows and events."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dtdask as dt
from dtdask.engine.layout import window_offsets
from tests.support.media import decode_plainly, texture, write_video

X265 = {"codec": "libx265", "x265-params": "log-level=none:pools=none"}


@pytest.mark.parametrize(
    ("name", "options"),
    [("raw.h264", {}), ("raw.hevc", X265), ("b.avi", {"bf": 3}), ("mpeg4.avi", {"bf": 2, "codec": "mpeg4"})],
)
@pytest.mark.parametrize("rate", [10, 30])
def test_a_steady_stream_has_its_own_rate_and_even_times(tmp_path, name, options, rate):
    path = write_video(tmp_path / name, texture(40, 48, 64), rate=rate, g=10, **options)
    np.testing.assert_allclose(dt.open_video(path)["time"], np.arange(40) / rate, atol=1e-3)
    assert len(dt.open_video(path, fps=rate)) == 40
    assert dt.info(path)["frame_rates"]["median"] == rate


@pytest.mark.parametrize("restarts", [False, True])
def test_joined_segments_are_sound_and_whole(tmp_path, restarts):
    stamps = [40 * np.arange(30) + 1200 * number * (not restarts) for number in range(3)]
    parts = [write_video(tmp_path / f"{n}.ts", texture(30, seed=n), stamps=stamps[n], g=10, bf=0) for n in range(3)]
    joined = tmp_path / "joined.ts"
    joined.write_bytes(b"".join(part.read_bytes() for part in parts))
    video = dt.open_video(joined, chunks=20)
    np.testing.assert_array_equal(video, np.concatenate([decode_plainly(part) for part in parts]))
    np.testing.assert_allclose(video["time"], np.arange(90) / 25, atol=1e-3)
    assert dt.info(joined)["skipped"] == []


def test_a_transport_stream_that_lost_packets_is_still_damaged(tmp_path):
    path = write_video(tmp_path / "a.ts", texture(30, 96, 128), g=10, bf=0, crf=10)
    content = path.read_bytes()
    middle = len(content) // 188 // 2 * 188
    path.write_bytes(content[:middle] + content[middle + 3 * 188 :])
    assert dt.info(path)["skipped"][0]["reason"].startswith("it is damaged")


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    """A model, and 12 s at 10 frames a second that pause for 600 s in the middle of a fire."""
    folder, (t, y, x) = tmp_path_factory.mktemp("paused"), np.ogrid[:120, :64, :64]
    water = (128 + 60 * np.sin(x / 3 + t / 2) * np.cos(y / 4 + t / 3)).astype(np.uint8)
    fire = np.random.default_rng(0).integers(0, 256, water.shape, np.uint8)
    for name, frames in {"water": water, "fire": fire}.items():
        write_video(folder / f"clips/{name}/a.mp4", frames, rate=10, crf=15)
    stamps = 100 * np.arange(120) + 600_000 * (np.arange(120) >= 65)
    frames = np.where((t >= 40) & (t < 80), fire, water)
    video = write_video(folder / "gap.mp4", frames, rate=10, stamps=stamps, crf=15, g=10, bf=0)
    return dt.train(folder / "clips", block=16, window=10), video


def test_a_pause_ends_an_event(paused, tmp_path):
    done = dt.label(*paused, tmp_path / "labels", min_duration=1, overlay=False)
    found = done.events[["label", "start_time", "stop_time"]].round(2).to_numpy().tolist()
    assert found == [["water", 0, 4], ["fire", 4, 6.5], ["fire", 606.5, 608], ["water", 608, 612]]
    assert not any("fps" in note or "frames a second" in note for note in done.notes)
    assert dt.info(paused[1])["frame_rates"]["median"] == 10


@pytest.mark.parametrize("step", [10, 4, 15])
def test_no_window_spans_a_pause_however_the_file_is_shared(paused, tmp_path, many_shares, step):
    def windows():
        return dt.features(paused[1], "lbp", window=10, step=step).compute()

    whole = windows()
    assert ((whole["stop"] <= 65) | (whole["start"] >= 65)).all()
    assert {55, 65} <= set(whole["start"].values.tolist())
    many_shares(10)
    np.testing.assert_array_equal(windows()["features"], whole["features"])
    assert not np.isnan(whole["features"]).any()
    assert dt.extract(paused[1], tmp_path / "f.zarr", "lbp", window=10, step=step).samples == whole.sizes["sample"]


@pytest.mark.parametrize("seed", range(12))
def test_the_windows_that_are_streamed_are_those_that_are_planned(tmp_path, many_shares, seed):
    random = np.random.default_rng(seed)
    count, length, step = (int(random.integers(*bounds)) for bounds in [(40, 70), (5, 12), (2, 14)])
    resumed = sorted((4 * random.choice(np.arange(1, count // 4), 3, replace=False)).tolist())
    stamps = 40 * np.arange(count) + 60_000 * np.searchsorted(resumed, np.arange(count), "right")
    path = write_video(tmp_path / "a.mp4", texture(count, 16, 16), stamps=stamps, g=7, bf=0)
    if seed % 2:
        many_shares(7)
    rows = dt.predict(dt.train(dt.open_corpus([path, path], labels=["a", "b"]), "lbp"), path, window=length, step=step)
    assert list(zip(rows["start"], rows["stop"], strict=True)) == list(
        zip(*window_offsets(count, length, step, resumed), strict=True)
    )


def test_one_odd_clip_does_not_set_the_advice(clips):
    write_video(clips / "stream/slow.mp4", texture(24, 32, 48), rate=1)
    training = dt.train(clips, "lbp").training
    assert training["frame_rates"] == [25, 25]
    assert any("slow.mp4 (1)" in note for note in training["notes"])
    assert not any("--fps" in note for note in training["notes"])


def test_an_array_from_open_video_keeps_its_clock(paused, tmp_path):
    model, video = paused
    sources = {"file": video, "array": dt.open_video(video)}
    events = [dt.label(model, each, tmp_path / name, overlay=False).events for name, each in sources.items()]
    pd.testing.assert_frame_equal(*(each[["label", "start_time", "stop_time"]] for each in events))


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d_%H-%M-%S.jpg", "cam2_%Y%m%d%H%M%S.png", "gate %Y-%m-%dT%H.%M.%S_raw.jpg", "%s.png"]
)
@pytest.mark.parametrize("seconds", [10, 60])
def test_snapshots_are_one_clip_with_the_clock_of_their_names(tmp_path, style, seconds):
    (tmp_path / "smoke/camera").mkdir(parents=True)
    for number, time in enumerate(pd.date_range("2024-06-30 23:58", periods=24, freq=f"{seconds}s")):
        name = time.strftime(style.replace("%s", str(int(time.timestamp()))))
        Image.new("L", (32, 32), 10 * number).save(tmp_path / "smoke/camera" / name)
    (video,) = dt.open_corpus(tmp_path)
    assert video.values[:, 0, 0].tolist() == list(range(0, 240, 10))
    assert video["time"].values.tolist() == list(range(0, 24 * seconds, seconds))

import itertools

import av
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import dtdask as dt
from dtdask.kernels.smoothing import smooth
from dtdask.labelling.clip_labels import Window
from dtdask.labelling.events import EventFinder
from dtdask.labelling.rules import Rules
from dtdask.report import overlay
from dtdask.report.colours import palette
from dtdask.storage import label_map
from dtdask.storage.samples import BLOCK
from dtdask.video.writer import encode, to_yuv, write_coded
from tests.support.media import texture, write_video

NAMES = ["flicker", "stream"]


@pytest.fixture(scope="module")
def model():
    clips = [texture(24, 48, 48, seed, NAMES[seed % 2]) for seed in range(16)]
    return dt.train(dt.open_corpus(clips, labels=NAMES * 8), block=16, window=12)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Still, but for a stream down the right side and, from 1.92 s to 4.8 s, flicker at the top left."""
    frames = np.full((150, 70, 105), 90, np.uint8)
    frames[:, :, 64:] = texture(150, 70, 41, 50, "stream")
    frames[48:120, :32, :48] = texture(72, 32, 48, 51, "flicker")
    return write_video(tmp_path_factory.mktemp("scene") / "scene.mp4", frames, pix_fmt="yuv444p", crf=8, g=20)


def names_of(path):
    labels = xr.open_zarr(path)
    return labels["name"].values[labels["label"].values].astype(object)


def keyframes_of(path):
    with av.open(str(path)) as video:
        return {number for number, frame in enumerate(video.decode(video=0)) if frame.key_frame}


def test_the_map_timeline_events_and_overlay_tell_the_same_story(model, scene, tmp_path):
    result = dt.label(model, scene, tmp_path)
    names = names_of(tmp_path / "scene.labels.zarr")
    expected = np.full((13, 5, 7), "static", object)
    expected[:, :, 4:], expected[4:10, :2, :3] = "stream", "flicker"
    assert (names == expected).mean() > 0.98

    timeline = pd.read_csv(tmp_path / "timeline.csv")
    assert timeline["stop"].tolist() == [*range(12, 150, 12), 150]
    np.testing.assert_allclose(timeline.iloc[:, 5:].sum(axis=1), 1, atol=1e-5)
    assert timeline.loc[0, "stream"] == pytest.approx(41 / 105, abs=1e-5)

    events = pd.read_csv(tmp_path / "events.csv")
    columns = ["label", "start_time", "stop_time", "top", "left", "height", "width"]
    assert events[columns].values.tolist() == [["stream", 0, 6, 0, 64, 70, 41], ["flicker", 1.92, 4.8, 0, 0, 32, 48]]
    with Image.open(tmp_path / events["thumbnail"][1]) as thumbnail:
        assert thumbnail.size == (105, 70)
    assert len(result.to_pandas()) == 2

    tinted = dt.open_video(tmp_path / "scene.overlay.mp4", color=True)
    assert len(tinted) == 150
    for (y, x), colour in (((60, 90), palette(2)[0]), ((140, 340), palette(2)[1])):
        tint = tinted[60, y - 20 : y + 20, x - 20 : x + 20].values.mean(axis=(0, 1))
        assert np.corrcoef(tint, colour)[0, 1] > 0.95
    assert np.ptp(tinted[60, 240, 40].values) < 6


def test_shares_of_a_long_video_give_the_same_files(model, scene, tmp_path, many_shares):
    dt.label(model, scene, tmp_path / "one", overlay=False)
    many_shares(10)
    dt.label(model, scene, tmp_path / "many", overlay=False)
    for name in ("timeline.csv", "events.csv"):
        assert (tmp_path / "one" / name).read_text() == (tmp_path / "many" / name).read_text()
    xr.testing.assert_identical(*(xr.open_zarr(tmp_path / run / "scene.labels.zarr") for run in ("one", "many")))


def test_an_overlay_is_the_same_however_it_is_cut(model, scene, tmp_path, monkeypatch):
    options = {"frames": (7, 140), "window": 18, "step": 9}
    dt.label(model, scene, tmp_path / "one", **options)
    monkeypatch.setattr(overlay, "_SEGMENT_PIXELS", 1)
    dt.label(model, scene, tmp_path / "cut", **options)
    one, cut = (dt.open_video(tmp_path / run / "scene.overlay.mp4", color=True) for run in ("one", "cut"))
    np.testing.assert_allclose(cut["time"], np.arange(133) / 25)
    assert np.abs(one.values - cut.values.astype(float)).mean(axis=(1, 2, 3)).max() < 3
    cuts = {number - 7 for number in keyframes_of(scene) if 7 < number < 140}
    assert len(cuts) > 4
    assert keyframes_of(tmp_path / "cut/scene.overlay.mp4") >= cuts
    assert not keyframes_of(tmp_path / "one/scene.overlay.mp4") >= cuts


def test_stretches_that_overlap_in_time_are_joined_in_order(tmp_path):
    frames = texture(12)
    runs = (encode(((0, to_yuv(frame)) for frame in half), crf=0) for half in (frames[:6], frames[6:]))
    with (tmp_path / "v.mp4").open("wb") as file:
        write_coded(file, itertools.chain(*runs))
    assert np.abs(dt.open_video(tmp_path / "v.mp4").values - frames.astype(int)).max() <= 1


def test_a_narrow_strip_is_not_enlarged_past_what_can_be_encoded(model, tmp_path):
    dt.label(model, [texture(12, 1080, 16)], tmp_path)
    assert dt.open_video(tmp_path / "array_0.overlay.mp4").sizes["x"] == 32


def test_a_run_without_overlays_leaves_no_outdated_one(model, scene, tmp_path):
    dt.label(model, scene, tmp_path)
    (tmp_path / "mine.overlay.mp4").touch()
    dt.label(model, scene, tmp_path, overlay=False)
    assert [path.name for path in tmp_path.glob("*.mp4")] == ["mine.overlay.mp4"]


def test_a_map_of_many_chunks_opens_as_it_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr(label_map, "_CHUNK_BLOCKS", 24)
    labels = np.random.default_rng(0).integers(0, 9, (11, 2, 3), np.int16)
    fixed = {"top": np.array([0, 16]), "name": np.array(["fumée", "", "水"])}
    writer = label_map.LabelMapWriter(str(tmp_path / "m"), fixed)
    for number, window in enumerate(labels):
        writer.add({"label": window, "confidence": window / 9, "start": np.int32(number), "stop": np.int32(number + 1)})
    writer.close({"path": "a"})
    coords = {"top": ("block_y", fixed["top"]), "name": fixed["name"]}
    coords |= {"start": ("window", np.arange(11)), "stop": ("window", np.arange(1, 12))}
    dims, attrs = ("window", "block_y", "block_x"), {"format": "dtdask-labels", "version": 1, "path": "a"}
    expected = xr.Dataset({"label": (dims, labels), "confidence": (dims, labels / 9)}, coords, attrs)
    for consolidated in (True, False):
        xr.testing.assert_identical(xr.open_zarr(tmp_path / "m", consolidated=consolidated).load(), expected)
    read = label_map.LabelMap(str(tmp_path / "m"), None).windows("label", first=5)
    np.testing.assert_array_equal([window for (window,) in read], labels[5:])


def test_masks_and_thresholds(model, scene, tmp_path, cli):
    model.save(tmp_path / "m")
    mask = np.full((70, 105), 255, np.uint8)
    mask[:, 64:] = 0
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.fromarray(mask[:50]).save(tmp_path / "small.png")

    def run(*options):
        return cli("label", tmp_path / "m", scene, "--out", tmp_path / "out", "--no-overlay", "--json", *options)

    for given in (tmp_path / "mask.png", "0,64,70,41"):
        assert run("--mask", given).json["events"] == {"flicker": 1}
        assert (names_of(tmp_path / "out/scene.labels.zarr")[:, :, 4:] == "masked").all()
    assert run("--mask", tmp_path / "small.png").refused("105x50", "105x70")
    assert run("--min-duration", 4).json["events"] == run("--min-area", 7).json["events"] == {"stream": 1}
    assert run("--still", 99).json["events"] == {}
    assert run("--resize", 1.5, "--min-area", 1).status == 0
    assert pd.read_csv(tmp_path / "out/events.csv").eval("left + width").max() == 105


def test_a_class_named_static_is_not_the_still_blocks(scene, tmp_path):
    clips = [texture(12, 16, 16, seed, NAMES[seed % 2]) for seed in range(16)]
    model = dt.train(dt.open_corpus(clips, labels=["unknown", "static"] * 8))
    names = dt.label(model, scene, tmp_path, overlay=False).names
    assert names == ["static", "unknown", "(unknown)", "(static)", "masked"]
    assert names_of(tmp_path / "scene.labels.zarr")[0, 0, 0] == "(static)"


def test_results_go_to_a_bucket_and_a_store_is_refused(block_model, synthetic, bucket, cli, tmp_path):
    assert cli("label", block_model, synthetic / "*/synthetic-0.mp4", "--out", f"{bucket}/out").status == 0
    assert xr.open_zarr(f"{bucket}/out/stream/synthetic-0.labels.zarr")["label"].shape == (2, 2, 3)
    dt.extract(synthetic, tmp_path / "f.zarr")
    assert cli("label", block_model, tmp_path / "f.zarr", "--out", tmp_path / "out").refused("pixels are needed")


def test_smoothing_sways_an_unsure_block_and_not_a_sure_one():
    chances = np.tile([0.9, 0.1], (3, 3, 9, 1))
    chances[1, 1, 1], chances[1, 1, 4], chances[1, 1, 7] = [0.3, 0.7], [0.001, 0.999], np.nan
    swayed = np.array(list(smooth(zip([0, 12, 17], chances, strict=True), 12)))
    assert swayed[1, 1, [1, 4]].argmax(axis=1).tolist() == [0, 1]
    assert np.isnan(swayed).sum() == 2


def test_smoothing_is_the_formula_and_stops_at_a_gap():
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], (4, 3, 5))
    swayed = np.array(list(smooth(zip([0, 10, 20, 40], chances, strict=True), 10)))
    for t, y, x in np.ndindex(4, 3, 5):
        windows = slice(3, 4) if t == 3 else slice(max(t - 1, 0), min(t + 2, 3))
        near = chances[windows, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        expected = chances[t, y, x] * np.exp(6 * near.mean(axis=(0, 1, 2)))
        np.testing.assert_allclose(swayed[t, y, x], expected / expected.sum())


def test_patches_that_merge_split_or_blink_are_one_event():
    rows = ["##...##.", "########", "##...##.", "........", ".##.....", "........", "........", "##......", "......#."]
    blocks, events = np.zeros((1, 8), BLOCK), []
    blocks["left"], blocks["width"], blocks["height"] = np.arange(8), 1, 1
    finder = EventFinder(blocks, np.array([0.5, np.inf]), Rules(min_area=2, min_duration=0))
    for time, row in enumerate(rows):
        labels = np.array([[cell == "." for cell in row]], int)
        events += finder.add(Window(time, time + 1, time, time + 1, labels, np.ones((1, 8))))
    found = [(event.start_time, event.stop_time, list(event.box)) for event in events + finder.finish()]
    assert found == [(0, 5, [0, 0, 1, 8]), (7, 8, [0, 0, 1, 2])]


def test_the_mosaic_of_real_blocks(footage, tmp_path, cli):
    assert cli("mosaic", footage / "scenes/blocks.csv", "--out", tmp_path / "m.mp4").status == 0
    cli("train", footage / "scenes/blocks.csv", "--out", tmp_path / "m.model")
    assert cli("label", tmp_path / "m.model", tmp_path / "m.mp4", "--out", tmp_path, "--no-overlay").status == 0
    truth = pd.read_csv(tmp_path / "m.tiles.csv")["label"].to_numpy(object)
    assert (names_of(tmp_path / "m.labels.zarr").reshape(-1, 150) == truth).mean() >= 0.95

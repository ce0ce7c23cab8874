import shutil

import numpy as np
import pytest
import xarray as xr

import dtdask as dt
from dtdask.labelling import pixel_masks
from tests.support.media import texture, write_video
from tests.support.outputs import disk_lost_after, snapshot, visible_files

NAMES = ["flicker", "stream"]
Y, X = np.indices((70, 104))
TRUTHS = np.array([X > 25 + Y // 3] * 2 + [X > 75 - Y // 2] * 2).astype(int)  # one for each window


@pytest.fixture(scope="module")
def model():
    clips = [texture(24, 48, 48, seed, NAMES[seed % 2]) for seed in range(16)]
    return dt.train(dt.open_corpus(clips, labels=NAMES * 8), block=16, window=12)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = np.choose(TRUTHS.repeat(12, axis=0), [texture(48, *X.shape, 50, name) for name in NAMES])
    return write_video(tmp_path_factory.mktemp("pixels") / "a.mp4", frames, crf=8, g=10)


def labels_in(folder):
    """Those of the blocks, for each pixel, and those of the pixels."""
    labels = xr.open_zarr(folder / "a.labels.zarr")
    rows = (labels["top"] + labels["height"]).values - labels["top"].values[0]
    columns = (labels["left"] + labels["width"]).values - labels["left"].values[0]
    blocks = labels["label"].values.repeat(np.diff(rows, prepend=0), 1).repeat(np.diff(columns, prepend=0), 2)
    return blocks, labels["pixel_label"].values


def test_masks_follow_each_windows_border_and_the_overlay_shows_them(model, video, tmp_path):
    dt.label(model, video, tmp_path, pixels=True, smooth=False)
    blocks, pixels = labels_in(tmp_path)
    assert (blocks == TRUTHS).mean() < 0.96
    assert (pixels == TRUTHS).mean(axis=(1, 2)).min() > 0.99
    shown = dt.open_video(tmp_path / "a.overlay.mp4", color=True).values[6::12, 2:280:4, 2::4].astype(int)
    assert ((shown[..., 2] > shown[..., 0]) == TRUTHS).mean() > 0.98


def test_overlapping_windows_of_a_rectangle(model, video, tmp_path):
    (tmp_path / "clips.csv").write_text(f"path,start,top,left,height,width\n{video},24,6,20,64,80")
    (clip,) = dt.label(model, tmp_path / "clips.csv", tmp_path / "out", pixels=True, overlay=False, step=5).clips
    pixels = xr.open_zarr(tmp_path / "out" / clip.label_map)["pixel_label"].values
    assert pixels.shape == (4, 64, 80)
    assert (pixels == TRUTHS[2, 6:, 20:100]).mean() > 0.98


def test_masked_blocks_stay_as_they_are(model, video, tmp_path):
    names = dt.label(model, video, tmp_path, pixels=True, overlay=False, mask=(16, 16, 32, 32)).names
    blocks, pixels = (labels == names.index("masked") for labels in labels_in(tmp_path))
    assert blocks.any()
    np.testing.assert_array_equal(pixels, blocks)


def test_masks_are_added_kept_replaced_and_pruned(model, video, tmp_path, decoded):
    out = tmp_path / "out"
    dt.label(model, video, tmp_path / "fresh", pixels=True)
    dt.label(model, video, out)
    decoded.clear()
    dt.label(model, video, out, pixels=True)
    assert not decoded
    assert visible_files(out / "a.labels.zarr") == visible_files(tmp_path / "fresh/a.labels.zarr")
    assert (out / "a.overlay.mp4").read_bytes() == (tmp_path / "fresh/a.overlay.mp4").read_bytes()
    before = snapshot(out / "a.labels.zarr")
    dt.label(model, video, out, pixels=True)
    dt.label(model, video, out)
    assert snapshot(out / "a.labels.zarr") == before
    dt.label(model, video, out, still=200, overlay=False)
    assert not (out / "a.labels.zarr/pixel_label").exists()
    dt.label(model, video, out, still=200, overlay=False, pixels=True)
    np.testing.assert_array_equal(*labels_in(out))
    dt.label(model, write_video(tmp_path / "b.mp4", texture()), out, overlay=False, prune=True)
    assert not (out / "a.labels.zarr").exists()


@pytest.mark.parametrize("written", [2, 5])
def test_a_killed_run_goes_on_from_the_windows_that_it_lacks(model, video, tmp_path, monkeypatch, written):
    monkeypatch.setattr(pixel_masks, "_WINDOWS_IN_TASK", 3)
    dt.label(model, video, tmp_path / "fresh", pixels=True, overlay=False)
    with disk_lost_after(written, "pixel_label"), pytest.raises(dt.OutageError):
        dt.label(model, video, tmp_path / "out", pixels=True, overlay=False)
    assert "pixel_label" not in xr.open_zarr(tmp_path / "out/a.labels.zarr")
    refined, real = [], pixel_masks.refined_blocks
    monkeypatch.setattr(pixel_masks, "refined_blocks", lambda *given: refined.append(1) or real(*given))
    dt.label(model, video, tmp_path / "out", pixels=True, overlay=False)
    assert len(refined) == max(0, 4 - written)
    assert visible_files(tmp_path / "out") == visible_files(tmp_path / "fresh")


def test_a_file_that_goes_before_its_masks_are_made_keeps_its_blocks(model, video, tmp_path, monkeypatch):
    copy, real = shutil.copy(video, tmp_path / "a.mp4"), pixel_masks.index_or_cause
    monkeypatch.setattr(pixel_masks, "index_or_cause", lambda source: (real(source), copy.unlink())[0])
    (note,) = (note for note in dt.label(model, copy, tmp_path / "out", pixels=True).notes if "pixel" in note)
    assert "a.mp4 has no pixel masks" in note
    assert "pixel_label" not in xr.open_zarr(tmp_path / "out/a.labels.zarr")


def test_the_command_in_a_bucket_with_a_clock_and_glances(cli, block_model, video, tmp_path, bucket):
    shutil.copy(video, tmp_path / "2026-10-25_12-00-00.mp4")
    line = [
        "label",
        block_model,
        tmp_path,
        "--out",
        bucket,
        "--names",
        "%Y-%m-%d_%H-%M-%S",
        "--every",
        "1s",
        "--pixels",
    ]
    (clip,) = cli(*line, "--json").json["clips"]
    labels = xr.open_zarr(f"{bucket}/{clip['label_map']}")
    assert labels["pixel_label"].values.shape == (labels.sizes["window"], 70, 104)
    assert cli(*line, "--no-maps").refused("--pixels cannot go with --no-maps")

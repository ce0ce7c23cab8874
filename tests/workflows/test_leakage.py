"""With random labels, no score may be far above chance without a word."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from tests.support.media import decode_plainly, texture, write_video

NAMES = ["billows", "flicker", "ripples", "rustle", "stream"]


@pytest.fixture(scope="module")
def originals():
    return [texture(40, 48, 48, seed, NAMES[seed % 5]) for seed in range(30)]


def test_tests_that_overlap_training_are_counted_and_the_score_is_given_without_them(originals, tmp_path):
    rows = []
    for number, frames in enumerate(originals):
        np.save(path := tmp_path / f"{number}.npy", frames)
        label = "ab"[number % 2]
        rows += [(path, label, "train", 0, 30)] * (number < 20) + [(path, label, "test", 2, 32)]
    table = pd.DataFrame(rows, columns=["path", "label", "split", "start", "stop"])
    evaluation = dt.evaluate(table, "lbp")
    clean = dt.evaluate(table[(table["split"] == "train") | (table.index >= 40)], "lbp")
    assert (evaluation[0].overlap["tests"], evaluation[0].overlap["accuracy"]) == (20, clean.accuracy)
    assert any("20 of the 30 tests overlap" in note for note in evaluation.notes)
    assert clean[0].overlap is None


COPIES = {
    "less its first frame": lambda frames, path: frames[1:],
    "less its last three": lambda frames, path: frames[:-3],
    "encoded again": lambda frames, path: decode_plainly(write_video(path.with_suffix(".mp4"), frames, crf=18)),
    "darker": lambda frames, path: (0.8 * frames).astype(np.uint8),
}


@pytest.mark.parametrize("kind", COPIES)
def test_near_copies_stay_together_and_are_pointed_out(originals, tmp_path, kind):
    for number, frames in enumerate(originals):
        (folder := tmp_path / "clips" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", frames)
        np.save(folder / f"{number}-copy.npy", COPIES[kind](frames, tmp_path / "scratch"))
    store = dt.extract(tmp_path / "clips", tmp_path / "f.zarr", "lbp").store
    for source, protocol in ((tmp_path / "clips", None), (store, None), (store, "kfold:4")):
        tests = dt.evaluate(source, "lbp", protocol=protocol).predictions
        assert (tests.groupby(tests["path"].str.replace("-copy", ""))["trial"].nunique() == 1).all()
    (note,) = [note for note in dt.info(tmp_path / "clips")["notes"] if "near-copies" in note]
    assert note.count("-copy.npy") == note.count(" ~ ") > 0


def test_windows_of_near_copies_stay_together(originals):
    corpus = dt.open_corpus([each for frames in originals for each in (frames, frames[1:])], labels=list("aabb") * 15)
    tests = dt.evaluate(corpus, "lbp", window=20).predictions
    assert (tests.groupby(tests["path"].str[6:].astype(int) // 2)["trial"].nunique() == 1).all()


def test_clips_of_one_fixed_camera_are_no_near_copies(footage):
    assert not any("copies" in note for note in dt.info(footage / "traffic/clips.csv")["notes"])


def test_a_sketch_does_not_depend_on_how_a_file_is_shared(tmp_path, many_shares):
    path = write_video(tmp_path / "a.mp4", texture(600), g=50)
    dt.extract(path, tmp_path / "whole.zarr", "lbp")
    many_shares(50)
    dt.extract(path, tmp_path / "shared.zarr", "lbp")
    whole, shared = (xr.open_zarr(tmp_path / name)["sketch_0"].values for name in ("whole.zarr", "shared.zarr"))
    assert whole == shared != 0


def test_one_file_is_one_camera_whatever_its_groups(originals, tmp_path):
    rows = []
    for label, frames in zip("ab", originals, strict=False):
        np.save(path := tmp_path / f"{label}.npy", frames)
        rows += [(path, label, "", 0, 20), (path, label, f"gate {label}", 20, 40)]
    model = dt.train(pd.DataFrame(rows, columns=["path", "label", "group", "start", "stop"]), "lbp")
    assert model.training["scores"]["new_cameras"] is None


@pytest.mark.parametrize("resize", [None, 0.5])
def test_evaluate_smooths_a_rectangle_as_label_does(tmp_path, resize):
    """Each test is a strip of one texture in a frame of the other, so its neighbours pull it the wrong way."""
    rows, names, block = [], ["billows", "stream"], int(32 * (resize or 1))
    for seed in range(12):
        own, other = (texture(24, 96, 160, 2 * seed + n, names[(seed + n) % 2]) for n in range(2))
        if is_test := seed >= 6:
            own, inside = other, own
            own[:, 32:64, 32:128] = inside[:, 32:64, 32:128]
        np.save(path := tmp_path / f"{seed}.npy", own)
        rows.append((path, names[seed % 2], *(("test", 32, 32, 32, 96) if is_test else ("train", 0, 0, 96, 160))))
    table = pd.DataFrame(rows, columns=["path", "label", "split", "top", "left", "height", "width"])
    options = {"block": block, "window": 12, "resize": resize}
    tests = dt.evaluate(table, **options).predictions
    dt.label(dt.train(table, **options), table["path"][6:].tolist(), tmp_path / "labels", overlay=False)
    maps = [xr.open_zarr(tmp_path / f"labels/{seed}.labels.zarr").isel(block_y=1) for seed in range(6, 12)]
    labels = np.concatenate([each["name"].values[each["label"].values[:, 1:4]].ravel() for each in maps])
    confidence = np.concatenate([each["confidence"].values[:, 1:4].ravel() for each in maps])
    assert (tests["label"] == labels).mean() >= (1 if resize is None else 0.9)
    if resize is None:
        np.testing.assert_allclose(tests["confidence"], confidence, atol=0.01)


def test_a_store_has_no_surroundings_so_the_edge_of_a_rectangle_is_not_smoothed(synthetic, tmp_path):
    table = dt.open_corpus(synthetic).clips.assign(top=8, left=8, height=16, width=32)
    store = dt.extract(table, tmp_path / "f.zarr", block=16, window=12).store
    # Calibration changes each trial's confidences, and keeps their order.
    tables = (dt.evaluate(store, smooth=smooth).predictions for smooth in (True, False))
    pd.testing.assert_frame_equal(*(t.assign(confidence=t.groupby("trial")["confidence"].rank()) for t in tables))

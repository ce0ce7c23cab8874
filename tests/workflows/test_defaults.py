"""What a model does unasked: one scale and rate, thresholds, teaching, and saying `unknown`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import dtdask as dt
from dtdask.kernels.pixels import still_blocks
from dtdask.labelling.held_out import choose_thresholds
from dtdask.labelling.rules import THRESHOLDS, Judge
from dtdask.learning.calibration import fit_calibration
from tests.support.cameras import fire_model, scene
from tests.support.media import texture, write_video

NAMES = ["flicker", "stream"]


def enlarged(frames, factor):
    size = (frames.shape[2] * factor, frames.shape[1] * factor)
    return np.stack([Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC) for frame in frames])


def test_mixed_sizes_and_rates_are_made_alike_in_training_and_after(tmp_path, cli):
    for seed in range(8):
        frames, zoom = texture(20, 48, 160, seed, NAMES[seed % 2]), 1 + (seed in (0, 1, 2))
        write_video(
            tmp_path / f"in/{NAMES[seed % 2]}/{seed}.mp4", enlarged(frames, zoom).repeat(zoom, 0), rate=10 * zoom, crf=8
        )
    outcome = cli("train", tmp_path / "in", "--block", 16, "--window", 10, "--out", tmp_path / "m")
    assert "160 pixels along its longer side and at most 10 frames a second" in outcome.out
    assert "--fps" not in outcome.err
    large = write_video(tmp_path / "large.mp4", enlarged(texture(20, 48, 160, 9, "stream"), 4).repeat(3, 0), rate=30)
    result = dt.label(tmp_path / "m", large, tmp_path / "out", overlay=False)
    assert xr.open_zarr(tmp_path / "out/large.labels.zarr")["label"].shape == (2, 3, 10)
    assert result.events[["label", "height", "width"]].values.tolist() == [["stream", 192, 640]]
    assert not result.notes
    # At that scale this rectangle is smaller than a block, and grows to one.
    tiny = pd.DataFrame({"path": [large], "top": 170, "left": 100, "height": 20, "width": 20})
    assert dt.predict(tmp_path / "m", tiny)[["top", "left", "height", "width"]].values.tolist() == [[128, 78, 64, 64]]


def test_a_model_of_traffic_applies_its_size_and_knows_what_it_has_not_seen(footage, tmp_path):
    traffic = dt.open_corpus(footage / "traffic/clips.csv")
    is_test = (traffic.clips["fold"] == "0").to_numpy()
    model, tests = dt.train(traffic[~is_test]), traffic[is_test]
    own = dt.predict(model, tests)
    assert (own["label"] == own["true_label"]).mean() > 0.95
    assert "unknown" not in set(own["label"])
    large = [enlarged(video.values[:25], 4) for video in tests[::3]]
    assert (dt.predict(model, large)["label"] == tests.labels[::3]).mean() > 0.9
    noise = np.random.default_rng(0).integers(0, 256, (20, 240, 320), np.uint8)
    foreign = [noise, noise * 0, 120 + noise // 64, np.repeat(tests[0].values[:1], 20, 0)]
    assert set(dt.predict(model, [*foreign, *sorted(footage.glob("scenes/*.avi"))], frames=50)["label"]) == {"unknown"}
    with pytest.raises(dt.ClipError, match="4 frames at no more than 10 a second"):
        dt.predict(model, footage / "scenes/canal.avi", frames=20)


@pytest.mark.parametrize("method", ["fused", "lbp", "pi-lbp", "lbp-top", "lbp-frames"])
def test_a_dead_camera_is_unknown_and_held_out_clips_are_not(synthetic, method):
    corpus = dt.open_corpus(synthetic)
    model = dt.train(corpus[::2], method)
    assert dt.predict(model, [np.zeros((24, 32, 48), np.uint8)])[["label", "confidence"]].values.tolist() == [
        ["unknown", 0]
    ]
    assert "unknown" not in set(dt.predict(model, corpus[1::2])["label"])


def test_noise_raises_no_event_and_a_wall_is_no_texture(block_model, tmp_path):
    random = np.random.default_rng(0)
    noise, wall = (
        random.integers(0, 256, (60, 96, 128), np.uint8),
        random.normal(150, 2, (60, 96, 128)).astype(np.uint8),
    )
    assert dt.predict(block_model, [noise, wall])["label"].tolist() == ["unknown"] * 2
    assert dt.label(block_model, [noise, wall], tmp_path, overlay=False).events.empty


def test_the_background_raises_no_events_unless_asked_and_a_small_fire_decides_its_clip(tmp_path):
    model, frames = dt.train(_fire_corpus(), block=16, window=10), np.hstack([scene(4, (0, 4)), scene(4)])
    assert dt.label(model, [frames], tmp_path, overlay=False).events["label"].tolist() == ["fire"]
    assert set(dt.label(model, [frames], tmp_path, overlay=False, classes="other").events["label"]) == {"other"}
    assert dt.predict(model, [frames, scene(4)])["label"].tolist() == ["fire", "other"]
    expected = model.training["events"]["fire"]
    assert expected["threshold"] == model.detection.thresholds["fire"]
    assert (expected["files"], expected["quiet_minutes"]) == (12, pytest.approx(12 * 0.8 / 60))


def _fire_corpus():
    return dt.open_corpus(
        [texture(20, 48, 48, seed, NAMES[seed % 2]) for seed in range(24)], labels=["fire", "other"] * 12
    )


def test_a_threshold_lies_between_the_false_events_and_the_true():
    strengths = [0.97, 0.93, 0.91, 0.45] + [0.99, 0.62, 0.61, 0.4] + [0] * 8
    places = pd.DataFrame({"file": range(16), "label": ["smoke"] * 4 + ["other"] * 12})
    places = places.assign(first=0, last=100, interval=3)
    places = pd.concat([places, places[4:].assign(first=20, last=60)])  # more rectangles on the same frames
    places = places.reset_index(drop=True).assign(start=0, stop=100, top=0, left=0, bottom=np.inf, right=np.inf)
    rows = [(file, each, own) for file, own in enumerate(strengths) for each in THRESHOLDS if each <= own]
    events = pd.DataFrame(rows, columns=["file", "threshold", "strength"])
    events = events.assign(label="smoke", start=0, stop=50, top=0, left=0, bottom=32, right=32)
    detection, expected = choose_thresholds(Judge(["other", "smoke"], 10), events, places)
    assert expected == {
        "smoke": {"threshold": 0.75, "recall": 0.75, "files": 4, "false_per_hour": 1, "quiet_minutes": 60}
    }
    assert 0.2 < detection.confidence("smoke", 0.76) < detection.confidence("smoke", 0.99) < 0.9


def test_calibration_finds_the_true_line_and_is_never_certain():
    random = np.random.default_rng(0)
    odds = random.normal(2, 6, 20_000)
    found = fit_calibration(odds, random.random(len(odds)) < expit(0.3 * odds - 0.5), np.ones(len(odds)))
    np.testing.assert_allclose(found, [0.3, -0.5], atol=0.05)
    assert fit_calibration(np.full(8, 16.0), np.ones(8, bool), np.ones(8)).of_odds(16) == pytest.approx(0.9, abs=0.01)


def test_the_discriminant_is_scikit_learns_and_merges_as_if_it_had_seen_all():
    random = np.random.default_rng(0)
    codes, mixing = np.arange(600) % 3, random.normal(size=(5, 5))
    x = random.normal(size=(600, 5)) @ mixing + random.normal(size=(3, 5))[codes]
    ours = dt.SceneDiscriminant().learn(x, codes, {"shrinkage": 1e-9})
    scores = ours.class_scores(x) - LinearDiscriminantAnalysis(solver="lsqr").fit(x, codes).decision_function(x)
    assert np.ptp(scores, axis=1).max() < 0.01

    early, cameras = codes[:300] < 2, np.arange(600) // 300
    first = dt.SceneDiscriminant().fit(x[:300][early], codes[:300][early], cameras[:300][early])
    rest = np.r_[np.flatnonzero(~early), 300:600]
    merged, whole = (
        first.taught(x[rest], codes[rest], cameras[rest], cameras[rest]),
        dt.SceneDiscriminant().fit(x, codes),
    )
    np.testing.assert_allclose(merged.means_, whole.means_, atol=1e-5)
    np.testing.assert_allclose(merged.scatter_ / merged.weights_.sum(), whole.scatter_, rtol=1e-4, atol=1e-5)


def test_any_model_of_fused_blocks_can_be_taught(synthetic, tmp_path, cli):
    fire_model().save(tmp_path / "m")
    lamp = write_video(tmp_path / "in/other/lamp.mp4", texture(60, 48, 48, 3, "rustle"), crf=8)
    write_video(tmp_path / "in/ripples/0.mp4", texture(60, 48, 48, 4, "ripples"), crf=8)
    later = [texture(60, 48, 48, 3, "rustle")[::-1], texture(60, 48, 48, 4, "ripples")[::-1], scene(4, (0, 4))]
    assert dt.predict(tmp_path / "m", lamp)["label"][0] != "other"
    assert cli("train", tmp_path / "in", "--from", tmp_path / "m", "--out", tmp_path / "m").status == 0
    events = dt.label(tmp_path / "m", later, tmp_path / "out", overlay=False).events
    assert events[["path", "label"]].values.tolist() == [["array 1", "ripples"], ["array 2", "fire"]]
    assert cli("train", tmp_path / "in", "--from", tmp_path / "m", "--block", 8, "--out", tmp_path / "n").refused(
        "block is set by"
    )
    dt.train(synthetic, "lbp", out=tmp_path / "lbp")
    assert cli("train", tmp_path / "in", "--from", tmp_path / "lbp", "--out", tmp_path / "n").refused(
        "cannot learn more"
    )


def test_faint_motion_counts_near_plain_motion_only():
    motions = np.array([[2, 0.6, 0.6, 0.6, 0, 0, 0.4, 2, 0, 0, 1.4]])
    assert np.flatnonzero(~still_blocks(motions)).tolist() == [0, 1, 2, 7]

"""The ready-made model, on real footage. Its accuracy on unseen cameras is measured in benchmarks/cameras.py."""

import importlib.util
import subprocess
import sys
import zipfile
from importlib import resources

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from dtdask.descriptors import network
from tests.support.media import write_video


@pytest.fixture(scope="module")
def videos(require, footage):
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"), "the deep extra")
    return footage / "cameras/video"


def labels_of(model, corpus, out, **options):
    events = dt.label(model, corpus, out, overlay=False, **options).events
    return events.groupby(events["path"].str.rpartition("/")[2])["label"].agg(set).to_dict() if len(events) else {}


def test_it_finds_fire_smoke_and_water_in_scenes_that_it_was_not_trained_on(videos, footage, tmp_path):
    marks = dt.open_corpus(footage / "scenes/regions.csv").clips
    marks = (
        marks[marks["label"].isin(["fire", "smoke", "water"])]
        .drop_duplicates(["label", "group"])
        .groupby("label")
        .head(2)
    )
    quiet = sorted((footage / "traffic/video").iterdir())[::100]
    found = labels_of("builtin", [*marks["url"].unique(), *quiet], tmp_path, frames=(1, 150))
    are_found = [mark.label in found.get(mark.url.rpartition("/")[2], ()) for mark in marks.itertuples()]
    assert sum(are_found) >= 5
    assert not found.keys() & {path.name for path in quiet}


def test_a_still_picture_of_a_fire_is_no_event_and_a_gray_fire_is_one(videos, tmp_path, monkeypatch, cli):
    frames = dt.open_video(videos / "depot1.mp4", color=True, frames=(60, 180)).values
    noise = np.random.default_rng(0).normal(0, 2, frames.shape)
    still = write_video(tmp_path / "still.mp4", (frames[0] + noise).clip(0, 255).astype(np.uint8), g=30)
    gray = write_video(tmp_path / "gray.mp4", dt.open_video(videos / "depot1.mp4", frames=(60, 180)).values)
    assert "fire" in labels_of("builtin", [gray], tmp_path / "a")["gray.mp4"]
    answers = dt.predict("builtin", [gray, still, videos / "alley2.mp4", videos / "paper3.mp4"])
    assert answers["label"].tolist()[1:] == ["other", "other", "fire"]
    monkeypatch.setattr(network.Network, "tokens", lambda *arguments: pytest.fail("the network ran on a still scene"))
    assert labels_of("builtin", [still], tmp_path / "b") == {}
    maps = xr.open_zarr(tmp_path / "b/still.labels.zarr")
    assert set(maps["name"].values[maps["label"].values].ravel()) == {"static"}


def test_one_event_marked_other_ends_on_its_camera_only_and_a_class_can_be_added(videos, tmp_path, cli):
    clips = [videos / name for name in ("paper2.mp4", "depot1.mp4", "tfl-1.mp4")]
    assert "fire" in labels_of("builtin", clips[0], tmp_path / "before")["paper2.mp4"]
    marked = (
        pd.read_csv(tmp_path / "before/events.csv").query("label == 'fire'").head(1).assign(label="Other", stop_time=3)
    )
    pd.concat([marked, pd.DataFrame({"path": [clips[2]], "label": "traffic"})]).to_csv(tmp_path / "mine.csv")
    outcome = cli("train", tmp_path / "mine.csv", "--from", "builtin", "--out", tmp_path / "mine.model")
    assert "fire, other, smoke, water, traffic" in outcome.out
    found = labels_of(tmp_path / "mine.model", clips, tmp_path / "after")
    assert found == {"depot1.mp4": {"fire", "smoke"}, "tfl-1.mp4": {"traffic"}}


def test_the_file_is_small_and_holds_only_statistics():
    path = resources.files("dtdask.methods") / "builtin.model"
    with zipfile.ZipFile(path) as archive:
        assert "/" not in archive.read("model.json").decode().replace(network.NETWORK, "")
    model = dt.load_model(path)
    assert len(path.read_bytes()) < 2 << 20
    assert (model.classes, sorted(model.detection.thresholds)) == (
        ["fire", "other", "smoke", "water"],
        ["fire", "smoke", "water"],
    )


def test_without_the_extra_the_error_gives_both_install_commands(tmp_path):
    # SciPy would trip over the blank entry that hides torch.
    script = "import sys, scipy.stats; sys.modules['torch'] = None; import dtdask.cli.main as cli; cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "label", "builtin", __file__, "--out", tmp_path / "out"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'pip install "dtdask[deep]"' in done.stderr
    assert "whl/cpu" in done.stderr

"""What each released format stored opens whole, and can be added to with no video read again."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from dtdask.descriptors.fused import Fused
from dtdask.methods import registry
from tests.fixtures.make import own_method
from tests.support.media import texture, write_video
from tests.support.outputs import assert_same_stores

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
LIGHT = [name for name, method in registry.METHODS.items() if "network" not in method.options]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_model_of_every_method_answers_as_it_did():
    clips, methods = list(np.load(FIXTURES / "format-1/clips.npy")), set()
    own_method()
    for folder in FIXTURES.glob("format-*"):
        for name, rows in pd.read_csv(folder / "expected.csv").groupby("model"):
            answers = dt.predict(model := dt.load_model(folder / name), clips)
            assert answers["label"].tolist() == rows["label"].tolist(), name
            np.testing.assert_allclose(answers["confidence"], rows["confidence"], atol=2e-3, err_msg=name)
            methods.add(model.method)
    assert methods == {*LIGHT, "own"}


def test_the_store_of_format_1_still_opens():
    folder = FIXTURES / "format-1"
    expected, clips = pd.read_csv(folder / "expected.csv"), list(np.load(folder / "clips.npy"))
    from_store = dt.predict(folder / "fused.model", folder / "features.zarr")
    np.testing.assert_allclose(
        from_store["confidence"], expected["confidence"][expected["model"] == "fused.model"], atol=2e-3
    )
    assert dt.search(folder / "features.zarr", clips[2], 1).table.loc[0, ["path", "label"]].tolist() == [
        "array 2",
        "stream",
    ]


def test_a_model_of_format_2_keeps_its_levels():
    model = dt.load_model(FIXTURES / "format-2/levels.model")
    assert model.sampling.levels == (("uint16", 0, 4095),)
    clips = [16 * texture(12, 16, 16, seed, name).astype(np.uint16) for seed, name in enumerate(model.classes)]
    assert dt.predict(model, clips)["label"].tolist() == model.classes


def test_the_store_the_labels_and_the_scores_of_format_2_are_reused(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-2", tmp_path / "copy"))
    model, before = FIXTURES / "format-1/fused.model", Path("labels/events.csv").read_text()
    assert xr.open_zarr("features.zarr")["label"].values.tolist() == ["flicker", "ripples"]
    assert dt.extract("clips", "features.zarr").reused == 3
    assert dt.predict(model, "clips", out="predictions.csv").attrs["reused"] == 3
    assert dt.label(model, "clips", "labels", overlay=False, min_area=1).reused == 3
    assert Path("labels/events.csv").read_text() == before
    assert dt.label(model, "clips", "labels", overlay=False, min_area=1, smooth=False).reused == 3


def test_the_events_of_a_folder_of_format_1_stay_when_other_clips_are_added(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1/labels", tmp_path / "labels")
    before = [pd.read_csv(folder / name) for name in ("events.csv", "timeline.csv")]
    assert xr.open_zarr(folder / "a.labels.zarr")["label"].shape == (1, 1, 1)
    done = dt.label(FIXTURES / "format-1/fused.model", write_video(tmp_path / "a.mp4", texture()), folder)
    assert (done.kept, done.clips[0].name) == (3, "a.mp4")
    for old, name in zip(before, ("events.csv", "timeline.csv"), strict=True):
        new = pd.read_csv(folder / name)
        pd.testing.assert_frame_equal(new[new["path"].isin(old["path"])][old.columns].reset_index(drop=True), old)
    assert all((folder / name).exists() for name in before[0]["thumbnail"])


def test_a_descriptor_whose_version_is_raised_still_serves_old_models_and_stores(synthetic, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Newer(Fused):
        version: int = field(default=2, kw_only=True)

        def finish(self, summaries, frames):
            return super().finish(summaries, frames) / self.version

    corpus = dt.open_corpus(synthetic)
    expected = dt.predict(dt.train(corpus[::2], out=tmp_path / "m"), corpus)
    dt.extract(corpus, tmp_path / "fresh.zarr")
    dt.extract(corpus[:20], tmp_path / "f.zarr")
    monkeypatch.setitem(
        registry.METHODS, "fused", registry.Recipe("fused", Newer, (), registry.METHODS["fused"].estimator)
    )
    assert dt.train(corpus[::2]).descriptor.version == 2
    pd.testing.assert_frame_equal(dt.predict(tmp_path / "m", corpus), expected)
    assert dt.extract(corpus, tmp_path / "f.zarr").described == 10
    assert_same_stores(tmp_path / "f.zarr", tmp_path / "fresh.zarr")


FIRST_RELEASE = """
import dtdask as dt
from dtdask.features import plan
from dtdask.workflows import extract
assert "released" in dt.__file__
dt.extract("clips", "whole.zarr", "lbp")
dt.extract("clips", "unmounted.zarr", "lbp")
for name, count in (("a", 30), ("b", 24)):
    dt.train(dt.open_corpus("clips")[-count:][::2], "lbp", block=16, window=12, out=name + ".model")
dt.label("a.model", "clips/*/*-[01].mp4", "labels", min_area=1, overlay=False)

def stop(*arguments):
    raise dt.OutageError("stopped")

dt.extract("clips/stream", "adding.zarr", "lbp")
dt.extract("clips/stream", "rewriting.zarr", "lbp")
plan._PER_BYTE, plan._FEWEST_FRAMES = 1e-3, 40
for step, corpus, store, window in [
    ("compact", "clips", "rewriting", None), ("compact", "long.mp4", "shares", 10), ("spill", "clips", "adding", None)
]:
    setattr(extract, step, stop)
    try:
        dt.extract(corpus, store + ".zarr", "lbp", window=window)
    except dt.OutageError:
        pass
"""


@pytest.fixture(scope="module")
def released(synthetic, tmp_path_factory, require):
    """A folder in which the first release has worked. No fixture would do: its keys hold the times of the files."""
    code, folder = tmp_path_factory.mktemp("released"), tmp_path_factory.mktemp("work")
    archive = subprocess.run(["git", "-C", ROOT, "archive", "bf54107", "dtdask"], capture_output=True)
    require(archive.returncode == 0, "the history of the project")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    shutil.copytree(synthetic, folder / "clips")
    write_video(folder / "long.mp4", texture(300), g=70, sc_threshold=0)
    subprocess.run(
        [sys.executable, "-c", FIRST_RELEASE], cwd=folder, env=os.environ | {"PYTHONPATH": str(code)}, check=True
    )
    write_video(folder / "clips/flicker/new-0.mp4", texture())
    return folder


@pytest.fixture
def beside_released(released, monkeypatch):
    monkeypatch.chdir(released)


@pytest.mark.usefixtures("beside_released")
@pytest.mark.parametrize("name", ["whole", "adding", "rewriting", "shares"])
def test_a_store_of_the_first_release_is_added_to_even_if_unfinished(name, tmp_path, decoded):
    corpus, window, new = ("long.mp4", 10, []) if name == "shares" else ("clips", None, ["new-0.mp4"])
    assert json.loads(Path(f"{name}.zarr/dtdask.json").read_text())["version"] == 1
    dt.extract(corpus, f"{name}.zarr", "lbp", window=window)
    assert decoded == new
    dt.extract(corpus, tmp_path / "fresh.zarr", "lbp", window=window)
    assert_same_stores(f"{name}.zarr", tmp_path / "fresh.zarr", but=["sketch_0", "sketch_1"])  # these need the video
    moved = shutil.copytree("clips", tmp_path / "moved") if name != "shares" else shutil.copy(corpus, tmp_path)
    assert dt.extract(moved, f"{name}.zarr", "lbp", window=window).described == 0


@pytest.mark.usefixtures("beside_released")
def test_a_store_of_the_first_release_loses_no_clip_that_is_out_of_reach():
    corpus = dt.open_corpus("clips")
    unmounted = dt.open_corpus("clips")
    unmounted.clips.loc[unmounted.labels == "stream", ["version", "size"]] = "", 0
    os.rename("clips/stream", "stream")
    try:
        assert dt.extract(unmounted, "unmounted.zarr", "lbp", errors="record").clips == 31
    finally:
        os.rename("stream", "clips/stream")
    assert dt.extract(corpus, "unmounted.zarr", "lbp").reused == 31


@pytest.mark.usefixtures("beside_released")
@pytest.mark.parametrize(
    ("model", "options", "described"),
    [("a.model", {}, 1), ("b.model", {}, 11), ("a.model", {"mask": "0,0,16,16"}, 11), ("a.model", {"still": 2}, 11)],
)
def test_labels_of_the_first_release_are_reused_if_this_run_would_give_the_same(tmp_path, model, options, described):
    folder, options = shutil.copytree("labels", tmp_path / "labels"), options | {"min_area": 1, "overlay": False}
    assert dt.label(model, "clips/*/*-[01].mp4", folder, **options).described == described
    assert dt.label(model, "clips/*/*-[01].mp4", folder, **options).reused == 11
    dt.label(model, "clips/*/*-[01].mp4", tmp_path / "fresh", **options)
    for name in ("events.csv", "timeline.csv"):
        grown, fresh = (
            pd.read_csv(each / name).drop(columns=["id", "thumbnail"], errors="ignore")
            for each in (folder, tmp_path / "fresh")
        )
        pd.testing.assert_frame_equal(grown, fresh, atol=1e-3)
    assert {f"events/{path.relative_to(folder / 'events')}" for path in folder.rglob("*.jpg")} == set(
        pd.read_csv(folder / "events.csv")["thumbnail"]
    )

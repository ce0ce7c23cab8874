"""Feature stores: what they hold, and that a rerun does only what is missing."""

import json
import shutil
from functools import partial

import dask
import distributed
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from dtdask.engine import table
from dtdask.methods.inputs import open_input
from dtdask.methods.model import Model
from dtdask.storage import lock, store, store_arrays
from tests.support.media import texture, write_video
from tests.support.outputs import assert_same_stores, bytes_written, snapshot


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(store, "_BATCH_BYTES", 1 << 17)
    monkeypatch.setattr(store_arrays, "_CHUNK_BYTES", 1 << 15)


@pytest.mark.filterwarnings("error")
def test_plain_xarray_reads_it(synthetic, tmp_path):
    corpus = dt.open_corpus(synthetic)
    dt.extract(corpus, tmp_path / "f.zarr", "lbp", radius=1)
    stored = xr.open_zarr(tmp_path / "f.zarr")
    np.testing.assert_array_equal(stored["features"], dt.super_histogram(corpus, 1).values.reshape(30, -1))
    assert stored["features"]["path"].values.tolist() == corpus.clips["path"].tolist()
    assert stored["label"].values.tolist() == corpus.labels.tolist()
    assert (stored.attrs["version"], stored.attrs["descriptor"]["settings"]["radius"]) == (2, 1)


@pytest.mark.parametrize("options", [{}, {"block": 16, "window": 6}])
def test_a_rerun_adds_redoes_retries_and_drops(clips, tmp_path, decoded, options):
    def extract(name):
        decoded.clear()
        return dt.extract(clips, tmp_path / name, errors="record", **options)

    (clips / "stream/bad.mp4").write_text("not yet")
    assert len(extract("f.zarr").skipped) == 1
    assert (extract("f.zarr").reused, decoded) == (30, ["bad.mp4"])
    for seed, name in enumerate(["stream/bad.mp4", "flicker/new.mp4", "ripples/synthetic-2.mp4"]):
        write_video(clips / name, texture(seed=seed))
    (clips / "billows/synthetic-0.mp4").unlink()
    done = extract("f.zarr")
    assert (done.clips, done.described, done.skipped) == (31, 3, [])
    assert sorted(decoded) == ["bad.mp4", "new.mp4", "synthetic-2.mp4"]
    assert (extract("f.zarr").reused, decoded) == (31, [])
    extract("fresh.zarr")
    assert_same_stores(tmp_path / "f.zarr", tmp_path / "fresh.zarr")
    assert done.kept == 2


def test_new_labels_and_repeated_rows_read_no_video_twice(synthetic, tmp_path, decoded):
    corpus = dt.open_corpus(synthetic)[[0, 1, 0]]
    dt.extract(corpus, tmp_path / "f.zarr")
    decoded.clear()
    dt.extract(dt.open_corpus(corpus, labels="abc"), tmp_path / "f.zarr")
    assert (xr.open_zarr(tmp_path / "f.zarr")["label"].values.tolist(), decoded) == (["a", "c", "b"], [])


def test_a_store_stands_in_for_its_corpus(synthetic, tmp_path, cli):
    path = tmp_path / "f.zarr"
    cli("extract", synthetic, "--out", path, "--method", "pi-lbp", "--patches", "2x2")
    methods = ["--method", "lbp", "--method", "pd-lbp", "--json"]
    assert (
        cli("evaluate", path, *methods).json["results"]
        == cli("evaluate", synthetic, "--patches", "2x2", *methods).json["results"]
    )
    assert cli("train", path, "--out", tmp_path / "m", "--json").json["method"] == "pi-lbp"
    assert cli("predict", tmp_path / "m", path).out == cli("predict", tmp_path / "m", synthetic).out
    assert "features: lbp, of 30 samples" in cli("info", path).out
    assert cli("evaluate", path, "--radius", 1).refused("radius 2.0, not 1.0")
    assert cli("evaluate", path, "--method", "fused").refused("holds lbp features")
    assert cli("evaluate", path, "--test-frames", 1).refused("need pixels")
    assert cli("extract", path, "--out", tmp_path / "g.zarr").refused("pixels are needed")
    cli("train", synthetic, "--method", "lbp", "--out", tmp_path / "m")
    assert cli("predict", tmp_path / "m", path).refused("patches (2, 2), not (3, 3)")


@pytest.mark.parametrize("method", ["pi-lbp", "fused", "impulse-invariant"])
def test_features_too_large_for_one_process_give_the_same_fit(synthetic, tmp_path, monkeypatch, scheduler, method):
    dt.extract(synthetic, tmp_path / "f.zarr", method)
    expected = dt.predict(dt.train(tmp_path / "f.zarr"), tmp_path / "f.zarr")
    rates = dt.evaluate(synthetic, method, protocol="kfold:2").to_pandas()
    monkeypatch.setattr(table, "IN_MEMORY_BYTES", 0)
    with distributed.Client(scheduler):
        for source in (tmp_path / "f.zarr", synthetic):
            pd.testing.assert_frame_equal(dt.predict(dt.train(source, method), source), expected, atol=1e-3)
            evaluation = dt.evaluate(source, method, protocol="kfold:2")
            assert hasattr(evaluation[0].table.features, "dask")
            pd.testing.assert_frame_equal(evaluation.to_pandas(), rates, atol=1e-3)


def test_other_settings_other_folders_and_other_writers_are_refused(synthetic, tmp_path, cli):
    path = tmp_path / "f.zarr"
    dt.extract(synthetic, path, "lbp")
    shutil.copytree(path, tmp_path / "before.zarr")
    assert cli("extract", synthetic, "--out", path).refused("holds lbp features, not fused")
    assert cli("extract", synthetic, "--out", path, "--method", "lbp", "--frames", "1:9").refused(
        "frames None, not (1, 9)"
    )
    assert cli("extract", synthetic, "--out", tmp_path).refused("not a dtdask feature store")
    (tmp_path / "bad.mp4").write_text("?")
    assert cli("extract", tmp_path / "bad.mp4", "--out", path, "--method", "lbp").refused("not a video")
    with lock.sole_writer(str(path)):
        assert cli("extract", synthetic, "--out", path, "--method", "lbp").refused("is writing here")
    assert_same_stores(path, tmp_path / "before.zarr")


def test_a_writer_on_another_machine_holds_the_store_only_while_it_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 0.1)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(lock, "_process_space", lambda: "far away")
        holder = lock.sole_writer(str(tmp_path))
        held = holder.__enter__()
    (note,) = (tmp_path / lock.FOLDER).glob("*.json")
    with pytest.raises(dt.InputError, match="is writing"), lock.sole_writer(str(tmp_path)):
        pass
    last_words = note.read_bytes()
    holder.__exit__(None, None, None)
    note.write_bytes(last_words)
    with lock.sole_writer(str(tmp_path)), pytest.raises(dt.OutageError, match="took this folder over"):
        held.check()


@pytest.mark.filterwarnings("ignore:Object at")
def test_a_new_clip_is_added_without_writing_the_rest(clips, tmp_path, cli):
    path = tmp_path / "f.zarr"
    dt.extract(clips, path)
    before = snapshot(path / "features")
    write_video(clips / "billows/new.mp4", texture())
    assert dt.extract(clips, path).described == 1
    assert bytes_written(path / "features", before) < sum(size for size, _ in before.values()) / 6
    assert xr.open_zarr(path)["path"].values[-1].endswith("new.mp4")
    dt.extract(clips, tmp_path / "fresh.zarr")
    assert_same_stores(path, tmp_path / "fresh.zarr")
    for consolidated in (True, False):
        assert xr.open_zarr(path, consolidated=consolidated).to_dataframe().shape[0] == 31 * 1788
    grown, fresh = (cli("evaluate", each, "--json").json["results"] for each in (path, tmp_path / "fresh.zarr"))
    assert grown == fresh
    assert dt.search(path, clips / "billows/new.mp4", 1).table["path"][0].endswith("new.mp4")
    before = snapshot(path)
    dt.extract(clips, path)
    assert bytes_written(path, before) == 0


@pytest.mark.parametrize("options", [{}, {"block": 16, "window": 6}])
def test_clips_that_are_not_listed_are_kept_until_pruned(clips, tmp_path, cli, decoded, options):
    path = tmp_path / "f.zarr"
    dt.extract(clips, path, **options)
    shutil.copytree(path, tmp_path / "before.zarr")
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    mistyped = cli("extract", clips / "stream/synthetic-0.mp4", "--out", path, *flags)
    assert "of 1 clip (0 read, 1 reused, 29 others kept)" in mistyped.out
    assert "29 clips left the table" in mistyped.err
    assert len(set(xr.open_zarr(path)["path"].values)) == 1
    decoded.clear()
    done = dt.extract(clips, path, **options)
    assert (done.reused, done.kept, decoded) == (30, 0, [])
    assert_same_stores(path, tmp_path / "before.zarr")

    dt.extract(clips / "[rs]*/*", path, **options)
    assert dt.extract(clips / "stream", path, prune=True, **options).pruned == 24
    dt.extract(clips / "stream", tmp_path / "small.zarr", **options)
    sizes = [sum(size for size, _ in snapshot(each).values()) for each in (path, tmp_path / "small.zarr")]
    assert sizes[0] < 1.1 * sizes[1]
    assert dt.extract(clips, path, **options).described == 24


def test_a_reader_keeps_its_commit_or_is_told_that_it_is_gone(clips, tmp_path):
    path, corpus = tmp_path / "f.zarr", dt.open_corpus(clips)
    dt.extract(corpus[:20], path)
    expected = xr.open_zarr(path).load()
    plain, ours = xr.open_zarr(path), open_input(path, None)
    dt.extract(corpus[:25], path)
    dt.extract(corpus[5:], path)
    xr.testing.assert_identical(plain["features"].variable, expected["features"].variable)
    read = partial(ours.commit.read, "features")
    np.testing.assert_array_equal(read(), expected["features"])
    for first in (6, 7, 8):  # the second of these uses the first commit's names for its chunks
        dt.extract(corpus[first:], path)
        with pytest.raises(dt.OutageError, match="rewritten while it was being read"):
            read()


def test_predict_from_a_store_that_changes_under_it_gives_one_version(synthetic, tmp_path, monkeypatch):
    path, corpus = tmp_path / "f.zarr", dt.open_corpus(synthetic)
    dt.extract(corpus, path)
    model = dt.train(path)
    expected, real = dt.predict(model, path), Model.probabilities
    changes = [corpus[::-1][:25]]

    def change_the_store_first(self, features):
        if changes:
            dt.extract(changes.pop(), path)
        return real(self, features)

    monkeypatch.setattr(Model, "probabilities", change_the_store_first)
    with dask.config.set(scheduler="sync"):
        pd.testing.assert_frame_equal(dt.predict(model, path), expected)
    assert len(dt.predict(model, path)) == 25


def test_a_replaced_file_is_read_afresh_by_a_running_cluster(tmp_path, scheduler):
    with distributed.Client(scheduler):
        held = []
        for seed in range(2):
            path = write_video(tmp_path / "a.mkv", texture(seed=seed), "rawvideo", "gray")
            held += [dt.open_video(path).persist(), dt.super_histogram(dt.open_corpus(path)).persist()]
            np.testing.assert_array_equal(held[-2], texture(seed=seed))
            np.testing.assert_allclose(held[-1][0], dt.super_histogram(texture(seed=seed)), rtol=1e-6)


@pytest.fixture(scope="module")
def sound_store(synthetic, tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "f.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store_arrays, "_CHUNK_BYTES", 1 << 15)
        dt.extract(synthetic, path)
    return path


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_shape(path, name, shape):
    root = json.loads((path / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"][name]["shape"] = shape
    (path / "zarr.json").write_text(json.dumps(root))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: (path / "features/c/1/0").unlink(), "missing"),
        (lambda path: (path / "features/c/0/0").write_bytes(b"junk"), "is damaged"),
        (lambda path: shutil.rmtree(path / "label"), "label"),
        (lambda path: (path / "dtdask.json").write_text("{"), "is damaged"),
        (lambda path: (path / "zarr.json").write_text("{"), "is damaged"),
        (lambda path: edit_json(path / "dtdask.json", version=3), "newer dtdask"),
        (lambda path: edit_shape(path, "clip", [10**12]), "past the limit"),
        (lambda path: edit_shape(path, "features", [10**8, 1788]), "is damaged"),
    ],
)
def test_a_damaged_store_is_named(sound_store, tmp_path, cli, harm, cause):
    harm(shutil.copytree(sound_store, tmp_path / "f.zarr"))
    assert cli("evaluate", tmp_path / "f.zarr").refused("f.zarr", cause)

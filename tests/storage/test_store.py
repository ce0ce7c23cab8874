"""Feature stores: what they hold, and that a rerun does only what is missing."""

import json
import shutil

import dask
import distributed
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from dtdask.engine import harvest, table
from dtdask.storage import lock, store
from dtdask.workflows import compaction
from tests.support.media import texture, write_video


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that get decoded."""
    names, real = [], harvest.reading
    monkeypatch.setattr(
        harvest, "reading", lambda source, *rest: names.append(source.url.rpartition("/")[2]) or real(source, *rest)
    )
    return names


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(store, "_CHUNK_BYTES", 1 << 16)


def assert_same_stores(first, second):
    xr.testing.assert_identical(xr.open_zarr(first), xr.open_zarr(second))


@pytest.mark.filterwarnings("error")
def test_plain_xarray_reads_it(synthetic, tmp_path):
    corpus = dt.open_corpus(synthetic)
    dt.extract(corpus, tmp_path / "f.zarr", "lbp", radius=1)
    stored = xr.open_zarr(tmp_path / "f.zarr")
    np.testing.assert_array_equal(stored["features"], dt.super_histogram(corpus, 1).values.reshape(30, -1))
    assert stored["features"]["path"].values.tolist() == corpus.clips["path"].tolist()
    assert stored["label"].values.tolist() == corpus.labels.tolist()
    assert (stored.attrs["version"], stored.attrs["descriptor"]["settings"]["radius"]) == (1, 1)


@pytest.mark.parametrize("options", [{}, {"block": 16, "window": 6}])
def test_a_rerun_adds_redoes_retries_and_drops(clips, tmp_path, opened, options):
    def extract(name):
        opened.clear()
        return dt.extract(clips, tmp_path / name, errors="record", **options)

    (clips / "stream/bad.mp4").write_text("not yet")
    assert len(extract("f.zarr").skipped) == 1
    assert (extract("f.zarr").reused, opened) == (30, ["bad.mp4"])
    for seed, name in enumerate(["stream/bad.mp4", "flicker/new.mp4", "ripples/synthetic-2.mp4"]):
        write_video(clips / name, texture(seed=seed))
    (clips / "billows/synthetic-0.mp4").unlink()
    done = extract("f.zarr")
    assert (done.clips, done.described, done.skipped) == (31, 3, [])
    assert sorted(opened) == ["bad.mp4", "new.mp4", "synthetic-2.mp4"]
    assert (extract("f.zarr").reused, opened) == (31, [])
    extract("fresh.zarr")
    assert_same_stores(tmp_path / "f.zarr", tmp_path / "fresh.zarr")
    assert not (tmp_path / "f.zarr/parts").exists()


def test_new_labels_and_repeated_rows_read_no_video_twice(synthetic, tmp_path, opened):
    corpus = dt.open_corpus(synthetic)[[0, 1, 0]]
    dt.extract(corpus, tmp_path / "f.zarr")
    opened.clear()
    dt.extract(dt.open_corpus(corpus, labels="abc"), tmp_path / "f.zarr")
    assert (xr.open_zarr(tmp_path / "f.zarr")["label"].values.tolist(), opened) == (["a", "c", "b"], [])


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
        assert cli("extract", synthetic, "--out", path, "--method", "lbp").refused("is writing this store")
    assert_same_stores(path, tmp_path / "before.zarr")


def test_a_writer_on_another_machine_holds_the_store_only_while_it_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 0.1)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(lock, "_process_space", lambda: "far away")
        holder = lock.sole_writer(str(tmp_path))
        check = holder.__enter__()
    (note,) = (tmp_path / lock.FOLDER).glob("*.json")
    with pytest.raises(dt.InputError, match="is writing"), lock.sole_writer(str(tmp_path)):
        pass
    last_words = note.read_bytes()
    holder.__exit__(None, None, None)
    note.write_bytes(last_words)
    with lock.sole_writer(str(tmp_path)), pytest.raises(dt.OutageError, match="took this store over"):
        check()


@pytest.mark.parametrize("step", ["_copy_to_part", "_write_chunk"])
def test_an_update_that_is_stopped_looks_unfinished_and_loses_nothing(clips, tmp_path, monkeypatch, opened, cli, step):
    dt.extract(clips, tmp_path / "f.zarr")
    write_video(clips / "flicker/new.mp4", texture())
    calls, real = [], getattr(compaction, step)

    def fail_on_third(*arguments):
        calls.append(1)
        if len(calls) >= 3:
            raise dt.OutageError("stopped")
        return real(*arguments)

    with monkeypatch.context() as broken, pytest.raises(dt.OutageError):  # noqa: PT012
        broken.setattr(compaction, step, fail_on_third)
        dt.extract(clips, tmp_path / "f.zarr")
    assert cli("evaluate", tmp_path / "f.zarr").refused("unfinished")
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(tmp_path / "f.zarr")
    opened.clear()
    dt.extract(clips, tmp_path / "f.zarr")
    assert opened == []
    dt.extract(clips, tmp_path / "fresh.zarr")
    assert_same_stores(tmp_path / "f.zarr", tmp_path / "fresh.zarr")


@pytest.mark.parametrize("window", [None, 10])
def test_a_long_file_resumes_from_its_finished_shares(tmp_path, monkeypatch, many_shares, window):
    path = write_video(tmp_path / "v.mp4", texture(400), g=20)
    dt.extract(path, tmp_path / "fresh.zarr", window=window)
    many_shares(64)
    shares, real = [], harvest._owned_parts

    def watch(clips, view, share, index):
        shares.append(share)
        if len(shares) == 5:
            raise dt.OutageError("stopped")
        return real(clips, view, share, index)

    monkeypatch.setattr(harvest, "_owned_parts", watch)
    with pytest.raises(dt.OutageError), dask.config.set(scheduler="sync"):
        dt.extract(path, tmp_path / "f.zarr", window=window)
    dt.extract(path, tmp_path / "f.zarr", window=window)
    assert (len(shares), len(set(shares))) == (7, 6)
    assert_same_stores(tmp_path / "f.zarr", tmp_path / "fresh.zarr")


def test_a_replaced_file_is_read_afresh_by_a_running_cluster(tmp_path, scheduler):
    with distributed.Client(scheduler):
        held = []
        for seed in range(2):
            path = write_video(tmp_path / "a.mkv", texture(seed=seed), "rawvideo", "gray")
            held += [dt.open_video(path).persist(), dt.super_histogram(dt.open_corpus(path)).persist()]
            np.testing.assert_array_equal(held[-2], texture(seed=seed))
            np.testing.assert_allclose(held[-1][0], dt.super_histogram(texture(seed=seed)), rtol=1e-6)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: (path / "features/c/1/0").unlink(), "missing"),
        (lambda path: (path / "features/c/0/0").write_bytes(b"junk"), "damaged"),
        (lambda path: shutil.rmtree(path / "label"), "label"),
        (lambda path: (path / "dtdask.json").write_text("{"), "damaged"),
        (lambda path: edit_json(path / "dtdask.json", version=2), "newer dtdask"),
        (lambda path: edit_json(path / "clip/zarr.json", shape=[10**12]), "past the limit"),
        (lambda path: edit_json(path / "features/zarr.json", shape=[10**8, 1788]), "damaged"),
    ],
)
def test_a_damaged_store_is_named(synthetic, tmp_path, cli, harm, cause):
    dt.extract(synthetic, tmp_path / "f.zarr")
    harm(tmp_path / "f.zarr")
    assert cli("evaluate", tmp_path / "f.zarr").refused("f.zarr", cause)

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy.spatial.distance import cdist

import dtdask as dt
from dtdask.descriptors.fused import Fused
from dtdask.storage import store, store_arrays
from tests.support.media import damage_packet, texture, write_video


@pytest.mark.parametrize("method", ["lbp", "lbp-top"])
def test_search_is_exact_over_many_chunks(synthetic, tmp_path, monkeypatch, method):
    monkeypatch.setattr(store, "_BATCH_BYTES", 1 << 14)
    monkeypatch.setattr(store_arrays, "_CHUNK_BYTES", 1 << 14)
    dt.extract(synthetic, tmp_path / "f.zarr", method)
    stored = xr.open_zarr(tmp_path / "f.zarr")["features"]
    assert len(stored.chunks[0]) > 5
    roots = np.sqrt(stored.values.astype(float))
    distances = np.sqrt(((roots - roots[8]) ** 2).sum(axis=1) / 2 / (roots[8] ** 2).sum())
    found = dt.search(tmp_path / "f.zarr", stored["path"].values[8], top=7).table
    assert found["path"].tolist() == stored["path"].values[np.argsort(distances)[:7]].tolist()
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:7], atol=1e-5)


@pytest.mark.parametrize("method", ["fused", "lbp-top", "ulbp"])
def test_one_image_finds_its_window_without_labels(tmp_path, cli, method):
    parts = [
        texture(16, 96, 96, seed, name, colour=True) for seed, name in enumerate(["ripples", "billows", "flicker"])
    ]
    path = write_video(tmp_path / "long.mp4", np.concatenate(parts))
    Image.fromarray(dt.open_video(path, color=True)[20].values).save(tmp_path / "frame.png")
    cli("extract", path, "--out", tmp_path / "f.zarr", "--window", 16, "--method", method)
    results = cli("search", tmp_path / "f.zarr", tmp_path / "frame.png", "--top", 9, "--json").json["results"]
    assert (len(results), results[0]["start"], results[0]["stop"]) == (3, 16, 32)
    assert dt.search(tmp_path / "f.zarr", dt.open_video(path)[40], 1).table["start"][0] == 32


def test_other_features_are_searched_in_units_of_their_spread(synthetic, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_BATCH_BYTES", 1 << 14)
    monkeypatch.setattr(store_arrays, "_CHUNK_BYTES", 1 << 14)
    monkeypatch.setattr(Fused, "histograms", lambda self, query, frames: None)
    dt.extract(synthetic, tmp_path / "f.zarr", gray=True)  # so the colour features are constant
    stored = xr.open_zarr(tmp_path / "f.zarr")["features"]
    assert len(stored.chunks[0]) > 5
    varying = stored.values[:, np.ptp(stored.values, axis=0) > 0].astype(float)
    distances = cdist(varying[[8]], varying, "seuclidean", V=varying.var(axis=0))[0] / np.sqrt(varying.shape[1])
    found = dt.search(tmp_path / "f.zarr", stored["path"].values[8], top=30)
    assert found.table["path"].tolist() == stored["path"].values[np.argsort(distances)].tolist()
    np.testing.assert_allclose(found.table["distance"], np.sort(distances), atol=1e-5)
    assert found.settings["distance"] == "standardised Euclidean"
    with pytest.raises(dt.InputError, match="network does not apply"):
        dt.search(tmp_path / "f.zarr", stored["path"].values[8], network="folder")


def test_what_cannot_be_searched(synthetic, tmp_path, cli):
    query = synthetic / "stream/synthetic-0.mp4"
    dt.extract(query, tmp_path / "lds.zarr", "impulse")
    assert cli("search", tmp_path / "lds.zarr", query).refused("not histograms")
    assert cli("search", synthetic, query).refused("not a feature store")
    assert cli("search", tmp_path / "lds.zarr", synthetic).refused("30 clips")


def test_synthesis_is_seeded_and_moves_like_its_source():
    source = texture(120, 32, 32, name="ripples")
    new = dt.synthesize(source, 600, order=30, seed=1)
    assert (new.shape, new.dtype) == ((600, 32, 32), np.uint8)
    assert new.equals(dt.synthesize(source, 600, order=30, seed=1))
    assert not new.equals(dt.synthesize(source, 600, order=30, seed=2))

    def manner(frames):
        moving = frames - frames.mean(axis=0)
        return frames.mean(), moving.std(), (moving[1:] * moving[:-1]).mean() / moving.var()

    np.testing.assert_allclose(manner(new.values[300:]), manner(source), rtol=0.25)


def test_an_unstable_system_gives_bounded_frames():
    fit = dt.fit_lds(texture(30) // 8 + 100, order=2, block=None)
    fit["A"][:] = np.diag([1.02, 0.5])
    new = dt.synthesize(fit, 5000).values
    assert 60 < new.min() < new.max() < 170
    assert new[-500:].std(axis=0).mean() > 0.1


@pytest.mark.parametrize("colour", [True, False])
def test_the_command_keeps_size_rate_and_colour(tmp_path, cli, colour):
    frames = texture(20, 31, 33, colour=True) * [1, 0.6, 0.3] if colour else texture(20, 31, 33)
    source = write_video(tmp_path / "a.mkv", frames.astype(np.uint8), "ffv1", "yuv444p", rate=10)
    assert cli("synthesize", source, "--out", tmp_path / "b.mp4", "--length", 45).status == 0
    new = dt.open_video(tmp_path / "b.mp4", color=True)
    assert (new.shape, float(new["time"][-1])) == ((45, 31, 33, 3), pytest.approx(4.4))
    np.testing.assert_allclose(new.mean(("time", "y", "x")), frames.mean(axis=(0, 1, 2)), atol=5)


def test_synthesis_reads_only_the_frames_that_it_fits(tmp_path):
    path = write_video(tmp_path / "v.mp4", texture(340, 16, 16), g=20, bf=0)
    sound = dt.synthesize(path, 9, order=4).values
    damage_packet(path, 330)
    np.testing.assert_array_equal(dt.synthesize(path, 9, order=4), sound)

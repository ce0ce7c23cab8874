"""Lazy functions: no seams, and nothing computed early."""

import contextlib

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import dtdask as dt
from dtdask.descriptors import lds_fits
from dtdask.methods.registry import METHODS
from tests.support import oracles
from tests.support.media import damage_packet, texture, write_video

VIDEO = texture(26, 37, 45)


def any_chunks(seed):
    return da.from_array(VIDEO, tuple(np.random.default_rng(seed).integers((1, 3, 3), VIDEO.shape)))


@pytest.mark.parametrize("seed", range(6))
def test_any_chunking_gives_the_same_codes_and_counts(seed, no_compute):
    radius, patches = [1, 2, 2.5][seed % 3], (1 + seed % 3, 3)
    with no_compute():
        lazy = any_chunks(seed)
        results = [
            dt.lbp_codes(lazy, radius),
            dt.lbp_histograms(lazy, radius, patches),
            dt.super_histogram(lazy, radius, patches),
        ]
        through_time = dt.lbp_codes(lazy, radius, plane="yt", time_radius=2)
    codes = np.array([oracles.lbp(frame, radius) for frame in VIDEO])
    counts = np.array([oracles.patch_counts(frame, patches) for frame in codes])
    shares = (counts / counts.sum(axis=2, keepdims=True)).mean(axis=0)
    for result, expected in zip(results, (codes, counts, shares), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-12)
    np.testing.assert_array_equal(through_time, dt.lbp_codes(VIDEO, radius, plane="yt", time_radius=2))


def test_arrays_in_memory_stay_so_and_named_axes_are_followed():
    assert isinstance(dt.super_histogram(VIDEO).data, np.ndarray)
    turned = xr.DataArray(VIDEO.transpose(2, 0, 1), dims=("x", "time", "y"))
    np.testing.assert_array_equal(dt.lbp_codes(turned), dt.lbp_codes(VIDEO))
    np.testing.assert_array_equal(dt.lbp_codes(da.stack([any_chunks(0)] * 3, axis=3)), dt.lbp_codes(VIDEO))
    with pytest.raises(dt.InputError, match=r"shaped \(5,\)"):
        dt.lbp_codes(np.zeros(5))


def test_histograms_of_a_corpus_are_those_of_its_videos(synthetic, no_compute):
    corpus = dt.open_corpus(synthetic)[[7, 0, 7, 3]]
    for histogram in (dt.super_histogram, dt.mean_image_histogram):
        with no_compute():
            lazy = histogram(corpus, 1, "2x3", mapping="uniform", frames="1:20")
        assert (lazy.dims, lazy.shape) == (("clip", "patch", "bin"), (4, 6, 59))
        expected = [histogram(video[1:20], 1, "2x3", mapping="uniform") for video in corpus]
        np.testing.assert_allclose(lazy, expected, rtol=1e-6)


def test_the_mean_image_foil():
    counts = oracles.patch_counts(oracles.lbp(VIDEO.mean(axis=0), 2), (3, 3))
    np.testing.assert_allclose(dt.mean_image_histogram(any_chunks(1)), counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("seed", range(3))
def test_block_fits_cover_the_edges_through_any_chunking(seed, no_compute):
    with no_compute():
        lazy = dt.fit_lds(any_chunks(seed), order=4, block=16, window=20)
        responses = dt.impulse_response(lazy, steps=5)
    fit = lazy.compute()
    assert [fit[name].values.tolist() for name in ("start", "top", "left")] == [[0, 6], [0, 16, 21], [0, 16, 29]]
    corner, block = fit.isel(window=1, block_y=2, block_x=2), VIDEO[6:, 21:, 29:]
    expected = oracles.lds(block, 4) | {"mean": block.mean(axis=0)}
    for name, value in expected.items():
        np.testing.assert_allclose(corner[name].values.reshape(value.shape), value, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(responses[1, 2, 2, 4], np.linalg.matrix_power(expected["A"], 4).sum(axis=1), atol=1e-6)


@pytest.mark.parametrize("center", [True, False])
def test_a_fit_of_whole_frames(center):
    for video in (VIDEO, any_chunks(3)):
        fit = dt.fit_lds(video, order=6, block=None, center=center).compute()
        for name, value in oracles.lds(VIDEO, 6, center).items():
            np.testing.assert_allclose(fit[name].values.reshape(value.shape), value, rtol=1e-4, atol=1e-5)
    assert dt.fit_lds(np.full((9, 8, 8), 0.1), 3, None)["rank"] == 0


def test_each_block_is_fitted_once_for_all_of_its_variables(monkeypatch):
    counts, real = [], lds_fits.fit_blocks
    monkeypatch.setattr(
        lds_fits, "fit_blocks", lambda blocks, *a, **k: counts.append(len(blocks)) or real(blocks, *a, **k)
    )
    fit = dt.fit_lds(any_chunks(0)).compute(scheduler="sync")
    assert sum(counts) == fit["rank"].size == 9


def test_a_video_too_small_to_fit_is_told_what_is_needed():
    with pytest.raises(dt.ClipError, match=r"\(8, 37, 45\).*\(11, 16, 16\)"):
        dt.fit_lds(VIDEO[:8])


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if "network" not in method.options])
def test_the_features_of_any_method_are_lazy_and_are_the_stores(synthetic, tmp_path, no_compute, method):
    corpus = dt.open_corpus(synthetic)[::7]
    with contextlib.nullcontext() if METHODS[method].descriptor.learns else no_compute():
        lazy = dt.features(corpus, method)
    assert lazy["features"].chunks
    assert_like_the_store(lazy, dt.extract(corpus, tmp_path / "f.zarr", method).store)


def assert_like_the_store(lazy, store):
    stored = xr.open_zarr(store)
    for name, variable in lazy.compute().variables.items():
        assert variable.dims == stored[name].dims
        np.testing.assert_array_equal(variable.values, stored[name].values.astype(variable.dtype), name)


@pytest.mark.parametrize(
    "options",
    [{"window": 22}, {"window": 12, "step": 5, "block": 16, "fps": 10}, {"block": 16}, {"window": 9, "step": 40}],
)
def test_lazy_windows_and_blocks_know_their_places_beforehand(tmp_path, no_compute, many_shares, options):
    write_video(tmp_path / "v.mp4", texture(300, 36, 40), g=23)
    (tmp_path / "m.csv").write_text("path,start,stop,top\nv.mp4,,,\nv.mp4,17,281,3\nv.mp4,2s,3s,")
    many_shares(40)
    with no_compute():
        lazy = dt.features(tmp_path / "m.csv", "lbp", **options)
        assert lazy["start_time"].values.max() >= 2
    assert len(lazy["features"].chunks[0]) > 1 or "window" not in options
    assert_like_the_store(lazy, dt.extract(tmp_path / "m.csv", tmp_path / "f.zarr", "lbp", **options).store)


def test_the_features_of_a_lazy_video_and_of_bad_clips(tmp_path):
    path = write_video(tmp_path / "v.mp4", texture(60), g=20, bf=0, sc_threshold=0)
    whole = dt.features(path, window=10)["features"].values
    np.testing.assert_array_equal(
        dt.features(dt.open_video(path), window=10)["features"], dt.features(path, window=10, gray=True)["features"]
    )
    damage_packet(path, 25)
    (tmp_path / "w.mp4").write_text("?")
    with pytest.raises(dt.ClipError, match=r"w\.mp4"):
        dt.features(tmp_path, window=10)
    with pytest.raises(dt.ClipError, match=r"v\.mp4"):
        dt.features(path, window=10).compute()
    lazy = dt.features(tmp_path, window=10, errors="record").compute()
    is_lost = np.array([False, False, True, True, False, False])
    np.testing.assert_array_equal(lazy["features"], np.where(is_lost[:, None], np.nan, whole))
    assert ["damaged" in cause for cause in lazy["error"].values] == is_lost.tolist()
    assert [clip["path"] for clip in lazy.attrs["skipped"]] == [str(tmp_path / "w.mp4")]

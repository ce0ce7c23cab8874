import json
import logging

import dask.array as da
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.metrics import rand_score

import dtdask as dt
from benchmarks.composites import composite, textures
from dtdask.segmenting import bursts
from dtdask.video.clip_pixels import ClipPixels
from tests.support.media import damage_packet, texture, write_video
from tests.support.servers import s3_client

Y, X = np.indices((48, 64))
DISC = ((Y - 22) ** 2 + (X - 20) ** 2 < 15**2).astype(int)
THREE = np.where(X > 44 + Y // 8, 2, DISC)


def scene(truth, frames=30):
    """Textures of one brightness and contrast, which meet as `truth` says."""
    parts = [texture(frames, *truth.shape, 3, name).astype(float) for name in ("billows", "rustle", "flicker")]
    return (128 + np.choose(truth, [30 * (p - p.mean()) / p.std() for p in parts])).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("segment") / "disc.mp4", scene(DISC), crf=10)


@pytest.mark.parametrize("is_given", [True, False], ids=["given", "chosen"])
@pytest.mark.parametrize("truth", [0 * DISC, DISC, THREE], ids=["one", "two", "three"])
def test_regions_are_found_to_the_pixel_and_numbered_by_area(truth, is_given):
    found = dt.segment(scene(truth), truth.max() + 1 if is_given else None)
    by_area = np.argsort(-np.bincount(truth.ravel())).argsort()[truth]
    assert found.dims == ("y", "x")
    assert found.max() == truth.max()
    near_border = ndimage.maximum_filter(truth, 3) != ndimage.minimum_filter(truth, 3)
    assert (found.values == by_area)[~near_border].mean() > 0.995
    assert (found.values != by_area).sum() <= 0.15 * near_border.sum()
    assert found.attrs["shares"] == pytest.approx(np.bincount(by_area.ravel()) / truth.size, abs=0.02)


def test_one_texture_in_two_places_is_one_region():
    stripes = ((X > 20) & (X < 40)).astype(int)
    assert (dt.segment(scene(stripes), 2).values == stripes).mean() > 0.99


def test_colour_counts_unless_it_is_left_out():
    gray = texture(20, 48, 64).clip(60, 190).astype(int)
    tinted = (gray[..., None] + DISC[..., None] * [50, -19, -33]).astype(np.uint8)  # of the same luma
    assert (dt.segment(tinted).values == DISC).mean() > 0.97
    assert dt.segment(tinted, gray=True).max() == 0


@pytest.mark.parametrize("regions", [2, 3, 4])
def test_composites_of_real_textures(footage, regions):
    cases = [composite(textures("scenes"), regions, seed)[:2] for seed in range(4)]
    scores = [rand_score(truth.ravel(), dt.segment(video, regions).values.ravel()) for video, truth in cases]
    assert np.mean(scores) > 0.97


def test_files_arrays_and_lazy_arrays_agree(video):
    lazy, expected = dt.open_video(video), dt.segment(video, 2, gray=True)
    for same in (lazy, lazy.values, da.from_array(lazy.values, chunks=7)):
        np.testing.assert_array_equal(dt.segment(same, 2), expected)
    assert (dt.segment(lazy.values / 255, 2) == expected).mean() > 0.99
    assert dt.segment(video, resize=0.5, frames=(4, 24), fps=12.5).attrs["bursts"] == [[4, 23]]


def test_a_long_and_large_video_is_sampled_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(bursts, "_LONGEST_SIDE", 64)
    read, real = [], ClipPixels.frames
    monkeypatch.setattr(ClipPixels, "frames", lambda self, numbers: read.extend(numbers) or real(self, numbers))
    large = scene(DISC, 50).repeat(2, axis=1).repeat(2, axis=2)
    with caplog.at_level(logging.WARNING, "dtdask"):
        found = dt.segment(np.tile(large, (20, 1, 1)), 2)
    assert found.attrs["bursts"] == [[93, 157], [343, 407], [593, 657], [843, 907]]
    assert len(read) == 256
    assert (found.values == DISC.repeat(2, axis=0).repeat(2, axis=1)).mean() > 0.98
    assert "256 of the 1,000 frames" in caplog.text
    assert "studied at 64x48" in caplog.text


@pytest.mark.parametrize("method", ["merging", "mixture"])
def test_a_blank_video_and_the_smallest_one(method):
    assert dt.segment(np.full((6, 16, 16), 7, np.uint8), method=method).max() == 0
    found = dt.segment(np.full((5, 8, 9), 7, np.uint8), 3, method=method)
    assert found.max() == 2 or "of the 3 that were asked for" in found.attrs["notes"][0]


def test_as_many_regions_are_given_as_are_asked_for():
    assert np.unique(dt.segment(scene(DISC), 32)).tolist() == list(range(32))


def test_the_command_writes_a_mask_an_overlay_and_a_summary(cli, video, tmp_path):
    outcome = cli("segment", video, "--out", tmp_path, "--json")
    mask, stored = np.asarray(Image.open(tmp_path / "regions.png")), json.loads((tmp_path / "results.json").read_text())
    np.testing.assert_array_equal(mask, dt.segment(video))
    assert (mask == DISC).mean() > 0.97
    assert outcome.json.items() <= stored.items()
    shown = dt.open_video(tmp_path / "regions.mp4", color=True).values
    assert len(shown) == 30
    for region, (y, x) in zip(stored["regions"], [(40, 55), (22, 20)], strict=True):
        tint, colour = shown[:, 5 * y, 5 * x].mean(axis=0), list(bytes.fromhex(region["colour"][1:]))
        assert np.corrcoef(tint, colour)[0, 1] > 0.98
    assert "3 regions" in cli("segment", video, "--out", tmp_path, "--regions", 3).out


def test_a_job_file_and_a_bucket(cli, video, tmp_path, bucket, s3):
    s3_client(s3).put(str(video), f"{bucket}/disc.mp4")
    (tmp_path / "job.toml").write_text(f'command = "segment"\nvideo = "{bucket}/disc.mp4"\nout = "{bucket}/out"')
    assert cli("run", tmp_path / "job.toml", "--regions", 2).status == 0
    with s3_client(s3).open(f"{bucket}/out/regions.png") as file:
        assert (np.asarray(Image.open(file)) == DISC).mean() > 0.97


def test_only_its_own_files_are_replaced(cli, video, tmp_path):
    (tmp_path / "regions.png").write_text("mine")
    assert cli("segment", video, "--out", tmp_path).refused("regions.png", "did not write")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    dt.segment(video, out=tmp_path / "out")
    assert cli("segment", tmp_path / "out/regions.mp4", "--out", tmp_path / "out").refused("it is the input")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"regions": 0}, "from 1 to 32"),
        ({"regions": 2.5}, "whole number"),
        ({"method": "mixtur"}, "did you mean mixture"),
        ({"frames": 4}, "disc.mp4: it gives 4 frames"),
        ({"resize": (4, 40)}, "disc.mp4: its frames are 40x4"),
    ],
)
def test_bad_settings(video, options, cause):
    with pytest.raises(dt.InputError, match=cause):
        dt.segment(video, **options)


def test_bad_files(cli, synthetic, tmp_path):
    damage_packet(write_video(tmp_path / "torn.mp4", texture()), 5)
    assert cli("segment", tmp_path / "torn.mp4", "--out", tmp_path / "out").refused("torn.mp4", "damaged")
    assert cli("segment", synthetic, "--out", tmp_path / "out").refused("30 clips")
    assert not (tmp_path / "out").exists()

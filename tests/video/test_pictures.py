"""What a file declares about its pictures is obeyed, and files that declare no white share one scale."""

import struct

import av
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import xarray as xr

import dtdask as dt
from tests.support.media import decode_plainly, texture, write_video

LEVELS = texture(10, 32, 40)


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [
        ((-1, 0, 0, 1), lambda v: v[:, :, ::-1]),
        ((1, 0, 0, -1), lambda v: v[:, ::-1]),
        ((0, 1, 1, 0), lambda v: v.swapaxes(1, 2)),
        ((0, -1, -1, 0), lambda v: v.swapaxes(1, 2)[:, ::-1, ::-1]),
    ],
)
def test_a_mirrored_display_matrix(tmp_path, matrix, upright):
    path = write_video(tmp_path / "a.mp4", LEVELS)
    stored, content, (a, b, c, d) = decode_plainly(path), bytearray(path.read_bytes()), (n << 16 for n in matrix)
    at = content.rindex(b"tkhd") + 44
    content[at : at + 36] = struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30)
    path.write_bytes(content)
    np.testing.assert_array_equal(dt.open_video(path), upright(stored))


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize("codec", ["mjpeg", "libx264"])
def test_the_film_is_chosen_over_a_thumbnail_track(tmp_path, name, codec):
    with av.open(tmp_path / name, "w") as output:
        thumbnail = output.add_stream(codec, 25, width=16, height=16, pix_fmt="yuvj420p")
        film = output.add_stream("libx264", 25, width=40, height=32)
        for stream, frames in ((thumbnail, LEVELS[:1, :16, :16]), (film, LEVELS)):
            for pixels in frames:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.copy(), "gray")))
            output.mux(stream.encode())
    assert dt.open_video(tmp_path / name).shape == LEVELS.shape


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize("axes", ["TCYX", "TZYX"])
def test_each_channel_or_depth_of_a_tiff_is_a_clip(tmp_path, options, axes):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([LEVELS, 255 - LEVELS], axis=1), metadata={"axes": axes}, **options)
    np.testing.assert_array_equal(list(dt.open_corpus(tmp_path)), [LEVELS, 255 - LEVELS])
    with pytest.raises(dt.DtdaskError, match=f"#{axes[1].lower()}0"):
        dt.open_video(tmp_path / "a.tif")


def test_tiff_series_truncation_inks_and_orientation(tmp_path):
    with tifffile.TiffWriter(tmp_path / "series.ome.tif", ome=True) as writer:
        for series in (LEVELS, 255 - LEVELS):
            writer.write(series, metadata={"axes": "TYX"})
    np.testing.assert_array_equal(list(dt.open_corpus(tmp_path / "series.ome.tif")), [LEVELS, 255 - LEVELS])
    tifffile.imwrite(tmp_path / "truncated.tif", LEVELS, truncate=True)
    tifffile.imwrite(tmp_path / "cmyk.tif", np.stack([0 * LEVELS] * 3 + [255 - LEVELS], -1), photometric="separated")
    tifffile.imwrite(tmp_path / "turned.tif", np.rot90(LEVELS, 1, (1, 2)), extratags=[(274, "H", 1, 6, False)])
    for name in ("truncated", "cmyk", "turned"):
        np.testing.assert_array_equal(dt.open_video(tmp_path / f"{name}.tif"), LEVELS, name)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")  # from xarray, as it writes the inputs
def test_named_axes_packing_and_logicals(tmp_path):
    packing = {"dtype": "int16", "scale_factor": 1 / 65000, "add_offset": 0.5, "_FillValue": -32768}
    xr.Dataset({"v": (("time", "y", "x"), LEVELS / 255)}).to_zarr(tmp_path / "packed.zarr", encoding={"v": packing})
    xr.Dataset({"v": (tuple("tczyx"), LEVELS[:, None, None])}).to_zarr(tmp_path / "ngff.zarr")
    xr.Dataset({"v": (tuple("xty"), LEVELS.transpose(2, 0, 1))}).to_zarr(tmp_path / "mixed.zarr")
    with h5py.File(tmp_path / "packed.h5", "w") as file:
        file["v"] = LEVELS.astype(np.int16) - 128
        file["v"].attrs.update(scale_factor=1 / 255, add_offset=128 / 255)
    for name in ("packed.zarr", "ngff.zarr", "mixed.zarr", "packed.h5"):
        (video,) = dt.open_corpus(tmp_path / name)
        np.testing.assert_allclose(video, LEVELS, atol=0.02, err_msg=name)
    scipy.io.savemat(tmp_path / "logical.mat", {"m": LEVELS.transpose(1, 2, 0) > 120})
    np.testing.assert_array_equal(dt.open_video(tmp_path / "logical.mat"), 255 * (LEVELS > 120))


@pytest.mark.parametrize(("white", "hot", "dtype"), [(1, 2.5, "f4"), (1, 1e6, "f8"), (4095, 65535, "u2")])
def test_a_hot_pixel_does_not_set_the_scale(tmp_path, white, hot, dtype):
    frames = (LEVELS / 255 * white).astype(dtype)
    frames[:, 0, 0] = hot
    np.save(tmp_path / "hot.npy", frames)
    np.testing.assert_allclose(dt.open_video(tmp_path / "hot.npy")[:, 1:], LEVELS[:, 1:], atol=1)


@pytest.fixture
def day_and_night(tmp_path):
    for name, gain in (("day", 16), ("night", 4)):
        (tmp_path / "clips" / name).mkdir(parents=True)
        np.save(tmp_path / f"clips/{name}/a.npy", gain * texture(24).astype(np.uint16))
    return tmp_path / "clips"


def test_a_corpus_has_one_scale_which_stores_and_models_keep(day_and_night, tmp_path):
    day, night = dt.open_corpus(day_and_night)
    np.testing.assert_allclose(day, 4 * night)
    dt.extract(day_and_night, tmp_path / "f.zarr")
    assert xr.open_zarr(tmp_path / "f.zarr").attrs["sampling"]["levels"] == [["uint16", 0, 4095]]
    model = dt.train(tmp_path / "f.zarr", out=tmp_path / "m")
    alone, together = dt.predict(tmp_path / "m", day_and_night / "night/a.npy"), dt.predict(model, day_and_night)
    assert alone["confidence"][0] == pytest.approx(together["confidence"][1])
    np.save(day_and_night / "day/brighter.npy", 64 * texture(24).astype(np.uint16))
    grown = dt.extract(day_and_night, tmp_path / "f.zarr")
    assert (grown.described, any("brighter.npy" in note for note in grown.notes)) == (1, True)


def test_levels_can_be_given(day_and_night, tmp_path, cli):
    assert cli("extract", day_and_night, "--levels", "100:2000", "--out", tmp_path / "f.zarr").status == 0
    assert cli("extract", day_and_night, "--levels", "0:2000", "--out", tmp_path / "f.zarr").refused("levels")
    assert cli("extract", day_and_night, "--levels", "9:9", "--out", tmp_path / "g.zarr").refused("LOW:HIGH")
    by_hand = ((np.load(day_and_night / "night/a.npy") - 100.0) / 1900).astype(np.float32)
    stored, expected = xr.open_zarr(tmp_path / "f.zarr")["features"][1], dt.features(by_hand)["features"][0]
    np.testing.assert_allclose(stored, expected, atol=0.01)


def test_thermal_footage_is_not_still(tmp_path):
    (t, y, x), noise = np.ogrid[:30, :64, :64], np.random.default_rng(0).normal(size=(30, 64, 64))
    water = 29300 + 300 * np.sin(x / 3 + t / 2) * np.cos(y / 4 + t / 3) + 5 * noise
    for name, frames in {"water": water, "fire": 45000 + 3000 * noise}.items():
        (tmp_path / "clips" / name).mkdir(parents=True)
        tifffile.imwrite(tmp_path / f"clips/{name}/a.tif", frames.astype(np.uint16))
    model = dt.train(tmp_path / "clips", block=16, window=10)
    done = dt.label(model, tmp_path / "clips/water/a.tif", tmp_path / "labels", min_duration=1, overlay=False)
    assert done.events[["label", "start_time", "stop_time"]].round(2).to_numpy().tolist() == [["water", 0, 1.2]]


def test_the_noise_of_a_thermal_camera_is_still():
    noise = np.random.default_rng(0).normal(size=(30, 32, 32))
    corpus = dt.open_corpus(
        [(level + spread * noise).astype(np.uint16) for level, spread in ((29300, 5), (45000, 3000))]
    )
    assert dt.features(corpus, window=30)["motion"][0] < 1.5


def planar(luma, cb, cr, **properties):
    """Frames of 4:2:0 with exactly these planes."""
    for plane in luma:
        chroma = [np.broadcast_to(level, (len(plane) // 4, plane.shape[1])) for level in (cb, cr)]
        frame = av.VideoFrame.from_ndarray(np.concatenate([plane, *chroma]).astype(np.uint8), "yuv420p")
        for name, value in properties.items():
            setattr(frame, name, value)
        yield frame


def test_a_flat_faint_tint_is_gray(tmp_path):
    def features(cb, cr):
        path = write_video(tmp_path / f"{cb}-{cr}.mp4", planar(texture(), cb, cr), qp=0)
        return dt.features(path)["features"].values

    np.testing.assert_array_equal(features(126, 130), features(128, 128))
    assert not np.array_equal(features(110, 150), features(128, 128))


@pytest.mark.parametrize(("curve", "gray", "white"), [("smpte2084", 0.38, 0.58), ("arib-std-b67", 0.38, 0.75)])
def test_hdr_has_ordinary_gray_levels(tmp_path, curve, gray, white):
    """ITU-R BT.2408 gives the signals of an 18% gray card, at 26 nits, and of white, at 203."""
    luma = np.broadcast_to(np.round(16 + 219 * np.repeat([0, gray, white, 1], 8)), (4, 32, 32))
    path = write_video(tmp_path / "a.mp4", planar(luma, 128, 128), qp=0, **{"x264-params": f"transfer={curve}"})
    np.testing.assert_allclose(dt.open_video(path)[0, 0, ::8], [0, 255 * (26 / 203) ** (1 / 2.4), 255, 255], atol=2)

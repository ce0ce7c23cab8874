"""Any slice of any video equals a sequential decode."""

import av
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from dtdask.video import clip_pixels
from tests.support.media import decode_plainly, texture, write_video

GOPS = {"g": 10, "bf": 2}
KINDS = {
    "b-frames.mp4": GOPS,
    "open-gop.mp4": GOPS | {"x264-params": "open-gop=1:scenecut=0"},
    "open-gop.mkv": GOPS | {"codec": "libx265", "x265-params": "log-level=none:open-gop=1:pools=none"},
    "stream.ts": GOPS,
    "raw.h264": GOPS,
    "no-stamps.avi": GOPS,
    "mpeg4.avi": GOPS | {"codec": "mpeg4"},
    "mpeg1.mpg": GOPS | {"codec": "mpeg1video"},
    "mpeg2.m2v": GOPS | {"codec": "mpeg2video"},
    "interlaced.mp4": GOPS | {"flags": "+ildct+ilme"},
    "fragments.mp4": GOPS | {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "vp9.webm": {"codec": "libvpx-vp9", "g": 10},
    "full-range.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
}


def assert_any_slice_matches(path, expected):
    video, random = dt.open_video(path), np.random.default_rng(0)
    np.testing.assert_array_equal(video, expected)
    np.testing.assert_array_equal(dt.open_video(path, chunks=max(7, len(video) // 5)), expected)
    for start in [len(video) - 1, *random.integers(0, len(video), 3)]:
        np.testing.assert_array_equal(video[start : start + 9 : 2, 1:, 2:], expected[start : start + 9 : 2, 1:, 2:])
    np.testing.assert_array_equal(video[::-3], expected[::-3])


@pytest.mark.parametrize("name", KINDS)
def test_any_slice_equals_a_sequential_decode(tmp_path, name):
    path = write_video(tmp_path / name, texture(57, 48, 64), **KINDS[name])
    assert_any_slice_matches(path, decode_plainly(path))


def test_every_file_of_awkward_formats(footage):
    for name, *shape in pd.read_csv(footage / "formats/expected.csv").itertuples(index=False):
        path = footage / "formats" / name
        whole = dt.open_video(path, chunks=-1).values
        assert list(whole.shape) == shape, name
        if path.suffix in (".mp4", ".mov", ".mkv", ".webm") and whole.dtype == np.uint8:
            np.testing.assert_array_equal(whole, decode_plainly(path), name)
        if whole.size < 1e8:
            assert_any_slice_matches(path, whole)
        else:
            np.testing.assert_array_equal(dt.open_video(path)[40:45], whole[40:45])


@pytest.mark.parametrize(
    "name", ["scenes/highway.avi", "scenes/flames.mp4", "scenes/torch.mpg", "scenes/waterfall.mpg"]
)
def test_packed_cut_and_unindexed_footage(footage, name):
    expected, video = decode_plainly(footage / name), dt.open_video(footage / name)
    assert video.shape == expected.shape
    for start in (3, len(video) // 2, len(video) - 4):
        np.testing.assert_array_equal(video[start : start + 4], expected[start : start + 4])


def test_a_header_that_claims_too_many_frames_is_no_fault(footage, cli):
    outcome = cli("info", footage / "traffic/clips.csv", "--json")
    assert (outcome.status, outcome.json["clips"], outcome.json["frames"]["least"]) == (0, 254, 42)


def test_opening_is_lazy(synthetic, no_compute):
    with no_compute():
        corpus = dt.open_corpus(synthetic)
        assert corpus[0].dims == ("time", "y", "x")
        assert corpus.to_xarray().shape == (30, 24, 32, 48)


def test_variable_rate_and_a_late_start_give_true_times(tmp_path):
    stamps = 5000 + np.cumsum(np.random.default_rng(0).integers(10, 200, 30))
    path = write_video(tmp_path / "v.mkv", texture(30), stamps=stamps, g=8)
    video = dt.open_video(path)
    np.testing.assert_allclose(video["timestamp"], stamps / 1000)
    np.testing.assert_allclose(video["time"], (stamps - stamps[0]) / 1000)
    assert_any_slice_matches(path, decode_plainly(path))


def test_a_clock_that_is_set_back_loses_no_frame(tmp_path):
    parts = [
        write_video(tmp_path / f"{seed}.mpg", texture(20, seed=seed), "mpeg2video", g=5).read_bytes() for seed in (0, 1)
    ]
    (tmp_path / "joined.mpg").write_bytes(b"".join(parts))
    assert (np.diff(dt.open_video(tmp_path / "joined.mpg")["time"]) > 0).all()
    assert dt.open_video(tmp_path / "joined.mpg").shape == decode_plainly(tmp_path / "joined.mpg").shape


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_video_is_upright(tmp_path, degrees):
    frames = texture(4, colour=True)  # lossless, since x264 need not lose the same detail twice
    plain, turned = (write_video(tmp_path / f"{angle}.mp4", frames, rotation=angle, crf=0) for angle in (0, degrees))
    for color in (False, True):
        expected = np.rot90(dt.open_video(plain, color=color).values, degrees // 90, axes=(1, 2))
        np.testing.assert_array_equal(dt.open_video(turned, color=color), expected)


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "error"),
    [
        ("ffv1", "yuv444p", 1.5), ("ffv1", "gray", 0.01), ("ffv1", "yuv420p10le", 1.5), ("ffv1", "gray16le", 0.6),
        ("ffv1", "yuva420p", 1.5), ("png", "rgba", 0.01), ("png", "rgb48be", 1.1), ("rawvideo", "yuyv422", 1.5),
        ("rawvideo", "nv12", 1.5), ("rawvideo", "bgr24", 0.01), ("rawvideo", "yuv420p10be", 1.5),
    ],
)  # fmt: skip
def test_every_pixel_format_and_an_odd_width_give_the_same_gray(tmp_path, codec, pix_fmt, error):
    frames = texture(3, 21, 38 if "422" in pix_fmt else 37)
    video = dt.open_video(write_video(tmp_path / "v.nut", frames, codec, pix_fmt))
    assert np.abs(video.values - frames.astype(float)).max() <= error


def test_rgb_uses_bt601_weights(tmp_path):
    frames = texture(2, colour=True)
    gray = dt.open_video(write_video(tmp_path / "v.mov", frames, "png", "rgb24"))
    assert np.abs(gray.values - frames @ [0.299, 0.587, 0.114]).max() <= 0.5001


def test_ten_bits_keep_their_precision_and_their_ties(tmp_path):
    frame = av.VideoFrame(64, 64, "yuv420p10le")
    ramp = (200 + np.add.outer(np.arange(64), np.arange(64))).astype(np.uint16)
    for plane, values in zip(frame.planes, (ramp, 512, 512), strict=True):
        np.frombuffer(plane, np.uint16).reshape(plane.height, -1)[:, : plane.width] = values
    video = dt.open_video(write_video(tmp_path / "v.mkv", [frame], "ffv1", "yuv420p10le"))
    np.testing.assert_allclose(video[0], (ramp - 64.0) * 255 / 876, rtol=1e-4)
    assert len(np.unique(dt.lbp_codes(video))) == 1


def test_audio_and_cover_art_before_the_picture_are_passed_over(tmp_path):
    with av.open(str(tmp_path / "v.mkv"), "w") as output:
        sound = output.add_stream("pcm_s16le", 8000, layout="mono")
        output.add_attachment(
            "cover.png", "image/png", write_video(tmp_path / "c.png", texture(1), "png", "rgb24").read_bytes()
        )
        picture = output.add_stream("ffv1", 25, width=40, height=32, pix_fmt="gray")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        output.mux(sound.encode(silence))
        for frame in texture(9):
            output.mux(picture.encode(av.VideoFrame.from_ndarray(frame, "gray")))
    np.testing.assert_array_equal(dt.open_video(tmp_path / "v.mkv"), texture(9))


def test_a_change_of_size_is_named_unless_resized(tmp_path, cli):
    parts = [write_video(tmp_path / "part.h264", texture(10, *size)).read_bytes() for size in ((32, 40), (48, 64))]
    (path := tmp_path / "v.h264").write_bytes(b"".join(parts))
    with pytest.raises(dt.ClipError, match=r"v\.h264.*from 40x32 to 64x48 at frame 10"):
        dt.open_video(path).compute()
    assert dt.open_video(path, resize=(24, 30)).values.shape == (20, 24, 30)
    assert cli("extract", path, "--out", tmp_path / "a.zarr").refused("from 40x32 to 64x48 at frame 10")
    assert cli("extract", path, "--out", tmp_path / "a.zarr", "--resize", "30x24").status == 0


def test_fps_drops_frames_by_timestamp(tmp_path):
    path = write_video(tmp_path / "v.mkv", texture(30), rate=30)
    assert dt.open_video(path, fps=10)["frame"].values.tolist() == list(range(0, 30, 3))
    assert len(dt.open_video(path, fps=30)) == len(dt.open_video(path, fps=60)) == 30


def test_the_xarray_backend(tmp_path):
    path = write_video(tmp_path / "v.mp4", texture(30), g=10)
    expected = decode_plainly(path)
    for chunks in (None, {}):
        video = xr.open_dataset(path, engine="dtdask", chunks=chunks)["video"]
        np.testing.assert_array_equal(video[17, 3], expected[17, 3])
        np.testing.assert_array_equal(video.isel(time=[4, 2], x=slice(3, 9)), expected[[4, 2], :, 3:9])
        np.testing.assert_array_equal(video, expected)


@pytest.mark.parametrize("name", ["v.avi", "v.mkv", "v.mp4"])
def test_tags_that_are_not_utf8_do_no_harm(tmp_path, name):
    path = write_video(tmp_path / name, texture(9))
    expected = decode_plainly(path)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4v\xff"))
    np.testing.assert_array_equal(dt.open_video(path), expected)


@pytest.mark.parametrize("options", [{}, {"color": True}, {"frames": "3:17", "fps": 10, "resize": 0.5}])
def test_a_tiny_clip_is_decoded_once_and_is_the_same_as_any_other(tmp_path, monkeypatch, options):
    path = write_video(tmp_path / "tiny.mp4", texture(colour=True))
    kept, forgotten = (dt.open_video(path, **options) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(clip_pixels, "_TINY_BYTES", 0)
        usual = dt.open_video(path, **options).compute()
        patch.setattr(clip_pixels, "reading", None)
        kept.values[:] = 0
        assert kept.identical(usual)
    clip_pixels._recently_opened.clear()
    assert forgotten.identical(usual)

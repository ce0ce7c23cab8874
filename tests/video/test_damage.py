"""Bad files are named with their cause, and never crash or hang."""

import wave

import numpy as np
import pytest

import dtdask as dt
from tests.support.media import damage_packet, texture, write_video

CONTAINERS = {
    "v.mp4": {},
    "fast.mp4": {"container_options": {"movflags": "faststart"}},
    "v.avi": {"codec": "mpeg4"},
    "v.mkv": {},
    "v.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}


def read_both_ways(path):
    """The cause given by the lazy array, and that given by the engine. None is no complaint."""
    causes = []
    for read in (dt.open_video, lambda source: dt.super_histogram(dt.open_corpus(source))):
        try:
            read(path).compute(scheduler="sync")
            causes.append(None)
        except dt.ClipError as error:
            assert path.name in str(error)  # noqa: PT017
            causes.append(str(error))
    return causes


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_cut_at_any_byte_is_named(tmp_path, name):
    path = write_video(tmp_path / name, texture(20), **CONTAINERS[name])
    content = path.read_bytes()
    assert read_both_ways(path) == [None, None]
    for length in [1, len(content) - 1, *np.random.default_rng(0).integers(1, len(content), 40)]:
        path.write_bytes(content[:length])
        assert None not in read_both_ways(path), length


@pytest.mark.parametrize("name", [*CONTAINERS, "v.ts"])
def test_damage_at_any_byte_gives_frames_or_a_named_cause(tmp_path, name):
    path = write_video(tmp_path / name, texture(20), **CONTAINERS.get(name, {}))
    content, random, causes = path.read_bytes(), np.random.default_rng(1), []
    for place in [*random.integers(0, len(content), 40), *random.integers(0, 700, 20)]:
        path.write_bytes(content[:place] + random.bytes(12) + content[place + 12 :])
        causes += read_both_ways(path)
    assert any(causes)


def test_real_footage_that_is_cut_short(footage, cli):
    path = footage / "formats/weird_aspect.small.mpg"
    assert all("damaged" in cause for cause in read_both_ways(path))
    outcome = cli("info", footage / "formats", "--json", "--frames", "0:40")
    assert outcome.status == 3
    assert [clip["path"] for clip in outcome.json["skipped"]] == [str(path)]


def test_work_by_windows_loses_only_the_windows_hit(tmp_path, block_model):
    path = write_video(tmp_path / "v.mp4", texture(60), g=12, bf=0, sc_threshold=0)
    sound = dt.predict(block_model, path, window=12)
    damage_packet(path, 28)
    hurt = dt.predict(block_model, path, window=12, errors="record")
    assert "damaged at frame 28" in hurt.attrs["skipped"][0]["reason"]
    assert hurt["start_time"].round(1).tolist() == [0, 0.5, 1.5, 1.9]
    assert hurt["confidence"][[0, 1, 3]].tolist() == sound["confidence"][[0, 1, 4]].tolist()
    assert dt.open_video(path, frames="36:").values.shape == (24, 32, 40)


def test_windows_before_a_cut_are_kept(tmp_path, block_model, cli):
    path = write_video(tmp_path / "v.mkv", texture(60), g=12)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    outcome = cli("label", block_model, path, "--out", tmp_path / "out")
    assert outcome.status == 3
    assert "cut short" in outcome.err
    assert 24 <= len(dt.open_video(tmp_path / "out/v.overlay.mp4")) < 60


def test_files_that_are_no_video_are_named_and_the_rest_finish(clips, cli):
    folder = clips / "stream"
    (folder / "empty.mp4").touch()
    (folder / "text.mp4").write_text("not a video\n" * 50)
    (folder / "concat.mp4").write_text("ffconcat version 1.0\nfile synthetic-0.mp4\n")
    (folder / "list.mp4").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nsynthetic-0.mp4\n#EXT-X-ENDLIST\n")
    (folder / "dangling.mp4").symlink_to("nowhere.mp4")
    with wave.open(str(folder / "sound.mp4"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    outcome = cli("evaluate", clips, "--method", "lbp", "--json")
    reasons = {clip["path"].rpartition("/")[2]: clip["reason"] for clip in outcome.json["skipped"]}
    expected = {"empty": "empty", "text": "not a video", "concat": "playlist", "list": "playlist"}
    for name, cause in (expected | {"sound": "no picture", "dangling": "no such file"}).items():
        assert cause in reasons[f"{name}.mp4"]
        assert f"{name}.mp4" in outcome.err
    assert (outcome.status, outcome.json["results"][0]["tests"]) == (3, 30)
    with pytest.raises(dt.ClipError, match=r"concat\.mp4: it is a playlist"):
        dt.evaluate(clips, "lbp")
    recorded = dt.super_histogram(dt.open_corpus(clips), errors="record").compute()
    assert (recorded["error"] != "").sum() == recorded.isnull().all(("patch", "bin")).sum() == 6


@pytest.mark.parametrize(
    ("shape", "options", "needed"),
    [
        ((9, 6, 6), ["--method", "lbp"], "7x7"),
        ((9, 12, 40), ["--block", "16"], "16x16"),
        ((9, 32, 40), ["--method", "martin"], "needs 11"),
        ((3, 32, 40), [], "needs 5"),
    ],
)
def test_a_clip_that_is_too_small_is_told_what_is_needed(tmp_path, cli, shape, options, needed):
    path = write_video(tmp_path / "small.mp4", texture(*shape))
    assert cli("extract", path, "--out", tmp_path / "f.zarr", *options).refused("small.mp4", needed)
    assert not (tmp_path / "f.zarr").exists()

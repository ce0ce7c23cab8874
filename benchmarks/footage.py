"""Inputs of several sizes, encoded once from the real footage and kept in the cache."""

import functools
import os
from datetime import datetime, timedelta

import av
import numpy as np

import dtdask as dt
from benchmarks.measure import CACHE, DATA, fresh
from tests.support.media import write_video

SCENES = [
    "sea.avi",
    "flag.avi",
    "steam.avi",
    "fountain.avi",
    "straw.avi",
    "ripples.mp4",
    "steps.mp4",
    "spinner.mp4",
    "windmill.mp4",
]


def kept(make):
    @functools.wraps(make)
    def find(*arguments):
        path = CACHE / "-".join(map(str, [make.__name__, *arguments]))
        if not path.exists():
            make(draft := fresh("draft"), *arguments)
            draft.rename(path)
        return path

    return find


@functools.cache
def _scenes():
    return [dt.open_video(DATA / "scenes" / name, color=True, frames="0:250").values for name in SCENES]


@kept
def wall(folder, height, pix_fmt):
    """Ten seconds of scenes side by side, at their own scale, as H.264 at CRF 23 with a keyframe every two seconds."""
    scenes, width = _scenes(), height * 16 // 9
    tiles = np.arange(24).reshape(4, 6)[: -(-height // 288), : -(-width // 352)] % len(scenes)
    frames = (
        np.vstack([np.hstack([scenes[n][t] for n in line]) for line in tiles])[:height, :width] for t in range(250)
    )
    write_video(folder / "v.mp4", frames, pix_fmt=pix_fmt, g=50, preset="veryfast")


@kept
def camera_wall(folder, height):
    """The same of the cameras' fire, smoke and water, in which nearly all moves. Nothing was tuned on it."""
    marks = dt.open_corpus(DATA / "cameras/examples.csv")
    is_large = (marks.clips["label"] != "other") & (marks.clips[["height", "width"]].min(axis=1) >= 120)
    marks, tiles = marks[is_large & ~marks.clips["group"].where(is_large).duplicated()], []
    for number in range(12):
        frames = marks.video(number, color=True, resize=(height // 3, height * 4 // 9), frames=250).values
        tiles.append(np.pad(frames, [(0, 250 - len(frames)), *[(0, 0)] * 3], "reflect"))
    wall = (np.vstack([np.hstack([tile[t] for tile in tiles[n : n + 4]]) for n in (0, 4, 8)]) for t in range(250))
    write_video(folder / "v.mp4", wall, g=50, preset="veryfast")


def long_camera_wall(height, times):
    camera_wall(height)
    return looped_cameras(height, times)


@kept
def looped_cameras(folder, height, times):
    _loop(folder, CACHE / f"camera_wall-{height}/v.mp4", times)


@kept
def looped(folder, height, pix_fmt, times):
    """The wall, over and over, in one file."""
    _loop(folder, wall_file(height, pix_fmt), times)


def _loop(folder, video, times):
    folder.mkdir()
    with av.open(str(folder / "v.mp4"), "w") as output:
        for turn in range(times):
            with av.open(str(video)) as source:
                original = source.streams.video[0]
                stream = output.streams[0] if turn else output.add_stream_from_template(original)
                for packet in filter(lambda packet: packet.size, source.demux(original)):
                    packet.pts, packet.dts = (stamp + turn * original.duration for stamp in (packet.pts, packet.dts))
                    packet.stream = stream
                    output.mux(packet)


@kept
def quiet(folder, name, height):
    """Four seconds of a camera that shows no event, encoded as the wall is."""
    frames = dt.open_video(
        DATA / f"cameras/video/{name}.mp4", color=True, frames=100, resize=(height, height * 16 // 9)
    )
    write_video(folder / "v.mp4", frames.values, g=50, sc_threshold=0, preset="veryfast")


@kept
def quiet_looped(folder, name, height, times):
    _loop(folder, CACHE / f"quiet-{name}-{height}/v.mp4", times)


def quiet_video(name, times, height=1080):
    quiet(name, height)
    return quiet_looped(name, height, times) / "v.mp4"


@kept
def camera_archive(folder, count):
    """Links to tiny clips, from 20 cameras that each drop one every ten minutes. The last 100 are of 1 June 2026."""
    clips = sorted((CACHE / "tiny-900").glob("*/*.mp4"))
    for camera in range(20):
        (folder / f"cam{camera}").mkdir(parents=True)
        for turn in range(count // 20):
            moment = datetime(2026, 6, 1) + timedelta(minutes=10 * (4 - turn))
            os.link(clips[(turn + camera) % 900], folder / moment.strftime(f"cam{camera}/%F_%H-%M-%S.mp4"))


def wall_file(height, pix_fmt):
    return wall(height, pix_fmt) / "v.mp4"


def long_video(height, times, pix_fmt="yuv420p"):
    wall(height, pix_fmt)
    return looped(height, pix_fmt, times) / "v.mp4"


@kept
def one_keyframe(folder, keyframes):
    """Seven minutes of the 360p wall, with one keyframe or with one every ten seconds."""
    frames = dt.open_video(wall_file(360, "yuv420p"), color=True).values
    interval = {"one": 100_000, "many": 250}[keyframes]
    write_video(
        folder / "v.mp4", (frames[t % 250] for t in range(10_500)), g=interval, sc_threshold=0, preset="veryfast"
    )


@kept
def sixteen_bits(folder):
    """Ten seconds of the 360p wall as lossless 16-bit gray, with noise in the low bits as a sensor's has."""
    gray, random = dt.open_video(wall_file(360, "yuv420p")).values.astype(np.uint16), np.random.default_rng(0)
    levels = (256 * frame + random.integers(0, 256, frame.shape, np.uint16) for frame in gray)
    write_video(folder / "v.mkv", (av.VideoFrame.from_ndarray(f, "gray16le") for f in levels), "ffv1", "gray16le")


@kept
def tiny(folder, count):
    """Clips of 50x50x50 in class folders. Past the first 900, they are links to those."""
    random = np.random.default_rng(0)
    for number in range(count):
        path = folder / SCENES[number % 9][:-4] / f"{number}.mp4"
        if number < 900:
            t, y, x = random.integers(0, (200, 238, 302))
            write_video(path, _scenes()[number % 9][t : t + 50, y : y + 50, x : x + 50], preset="veryfast")
        else:
            os.link(path.with_name(f"{number % 900}.mp4"), path)


@kept
def degraded(folder):
    """The manifest of crops, with its test videos at 0.8 of their contrast and encoded again at CRF 28."""
    rows = dt.open_corpus(DATA / "scenes/crops.csv").clips
    for name in rows["path"].unique():
        with av.open(str(DATA / "scenes" / name)) as source:
            frames = (frame.to_ndarray(format="rgb24") for frame in source.decode(video=0))
            faded = (
                (128 + 0.8 * (frame[:, : frame.shape[1] // 2 * 2] - np.float32(128))).round().astype(np.uint8)
                for frame in frames
            )
            write_video(folder / f"{name}.mp4", faded, crf=28)
    rows["path"] = rows["url"].where(rows["split"] == "train", rows["path"] + ".mp4")
    rows[["path", "label", "split", "start", "stop", "top", "left", "height", "width"]].to_csv(
        folder / "crops.csv", index=False
    )

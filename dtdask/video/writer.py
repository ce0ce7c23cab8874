"""Encoding frames as an MP4 that any player shows. Stretches that were encoded apart can be joined."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import IO, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

_TICK = Fraction(1, 90_000)


class Coded(NamedTuple):
    """One frame of H.264. Unlike PyAV's packets, it can be sent between processes."""

    data: bytes
    shown_at: int
    decoded_at: int
    is_keyframe: bool
    shape: tuple[int, int]


def write_mp4(file: IO[bytes], frames: Iterable[tuple[float, np.ndarray]], crf: int = 18) -> None:
    """Encode (seconds, pixels) pairs. Pixels are uint8, gray or RGB, all of one size."""
    scaler = VideoReformatter()
    converted = ((time, to_yuv(pixels, scaler)) for time, pixels in frames)
    write_coded(file, encode(converted, crf=crf, preset="veryfast", threads=2))


def to_yuv(pixels: np.ndarray, scaler: VideoReformatter | None = None) -> av.VideoFrame:
    """Gray or RGB as 4:2:0, or as 4:4:4 if its size is odd."""
    rgb = pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
    pixel_format = "yuv444p" if frame.height % 2 or frame.width % 2 else "yuv420p"
    return (scaler or VideoReformatter()).reformat(frame, format=pixel_format, threads=1)


def encode(frames: Iterable[tuple[float, av.VideoFrame]], **x264: object) -> Iterator[Coded]:
    """H.264 of (seconds, frame) pairs, which starts with a keyframe. `x264` are FFmpeg's options for it."""
    encoder = av.CodecContext.create("libx264", "w")
    # With this and a fixed number of threads, x264 gives the same bytes on every run.
    encoder.options = {"x264-params": "cpu-independent=1"} | {name: str(value) for name, value in x264.items()}
    encoder.time_base, encoder.framerate = _TICK, Fraction(25)

    def coded(frame: av.VideoFrame | None) -> Iterator[Coded]:
        for packet in encoder.encode(frame):
            shape = (encoder.height, encoder.width)
            yield Coded(bytes(packet), packet.pts or 0, packet.dts or 0, packet.is_keyframe, shape)

    last_tick = -1
    for time, frame in frames:
        if last_tick < 0:
            encoder.height, encoder.width, encoder.pix_fmt = frame.height, frame.width, frame.format.name
        frame.pts = last_tick = max(round(time / _TICK), last_tick + 1)
        frame.time_base = _TICK
        yield from coded(frame)
    if last_tick >= 0:
        yield from coded(None)


def write_coded(file: IO[bytes], frames: Iterable[Coded]) -> None:
    """Put frames in an MP4. They may come from several runs of `encode`, with the same size and options."""
    frames = iter(frames)
    first = next(frames)
    with av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = "made by dtdask"
        stream = container.add_mux_stream("h264", 25, height=first.shape[0], width=first.shape[1], time_base=_TICK)
        delay, last_tick = 0, first.decoded_at - 1
        for frame in itertools.chain([first], frames):
            delay = max(delay, last_tick + 1 - frame.decoded_at)  # where two runs overlap in time
            packet = av.Packet(frame.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, _TICK, frame.is_keyframe
            packet.pts = frame.shown_at + delay
            packet.dts = last_tick = frame.decoded_at + delay
            container.mux(packet)

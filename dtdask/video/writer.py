"""Encoding frames as an MP4 that any player shows."""

from collections.abc import Iterable
from fractions import Fraction
from typing import IO, Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

_TICKS = 90_000


def write_mp4(
    file: IO[bytes], frames: Iterable[tuple[float, np.ndarray]], crf: int = 18, preset: str = "veryfast"
) -> None:
    """Encode (seconds, pixels) pairs as H.264. Pixels are uint8, gray or RGB, all of one size."""
    scaler, last_tick = VideoReformatter(), -1
    with av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = "made by dtdask"
        # With this and a fixed number of threads, x264 gives the same bytes on every run.
        options = {"crf": str(crf), "preset": preset, "x264-params": "cpu-independent=1"}
        stream: Any = container.add_stream("libx264", 25, options=options)
        stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS)
        stream.codec_context.thread_count = 2
        for time, pixels in frames:
            height, width = pixels.shape[:2]
            rgb = pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)
            if last_tick < 0:  # 4:2:0 cannot hold an odd size
                stream.height, stream.width = height, width
                stream.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            frame = scaler.reformat(frame, format=stream.pix_fmt, threads=1)
            frame.pts = last_tick = max(round(time * _TICKS), last_tick + 1)
            frame.time_base = Fraction(1, _TICKS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())

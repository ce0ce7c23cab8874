"""Small videos for tests, and a plain sequential decode to check them against."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from dtdask.corpus.synthetic import texture_clip


def texture(frames=24, height=32, width=40, seed=0, name="stream", colour=False):
    rgb = texture_clip(name, (frames, height, width), seed)
    return rgb if colour else rgb[..., 1].copy()


def write_video(
    path,
    frames,
    codec="libx264",
    pix_fmt="yuv420p",
    rate=25,
    stamps=None,
    rotation=0,
    container=None,
    container_options=None,
    **options,
):
    """Encode gray or RGB arrays, or PyAV frames. `stamps` are in milliseconds."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if codec == "libx264":  # otherwise the same frames give other bytes now and then
        options["x264-params"] = ":".join(filter(None, ["cpu-independent=1", options.get("x264-params")]))
    with av.open(str(path), "w", format=container, options=container_options) as output:
        stream = output.add_stream(codec, rate, options={key: str(value) for key, value in options.items()})
        if stamps is not None:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = pixels
            if isinstance(pixels, np.ndarray):
                rgb = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            if number == 0:
                encoder = stream.codec_context
                encoder.height, encoder.width, encoder.pix_fmt = frame.height, frame.width, pix_fmt
            if stamps is not None:
                frame.pts, frame.time_base = int(stamps[number]), Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return Path(path)


def decode_plainly(path):
    """The gray of an 8-bit planar video, frame after frame, by the formula in docs/methods.md."""
    frames = []
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            plane = frame.planes[0]
            luma = np.frombuffer(plane, np.uint8).reshape(frame.height, -1)[:, : frame.width].astype(float)
            gray = luma if frame.color_range == 2 else np.floor((luma - 16) * 255 / 219 + 0.5).clip(0, 255)
            frames.append(np.rot90(gray, round(frame.rotation / 90)))
    return np.array(frames, np.uint8)


def damage_packet(path, number):
    """Overwrite one packet of the video, whole."""
    with av.open(str(path)) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux(video=0)][number]
    content = bytearray(path.read_bytes())
    content[start : start + size] = b"\xff" * size
    path.write_bytes(content)

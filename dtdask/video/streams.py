"""What a container's headers and flags do, and do not, tell of its picture stream."""

from collections import deque
from collections.abc import Iterator

import av
import numpy as np
from av.stream import Disposition

from dtdask.video.reader import NOMINAL_RATE

Packets = Iterator[av.Packet | None]

_STILL = Disposition.timed_thumbnails | Disposition.still_image
_BEFORE_A_JOIN = 3  # FFmpeg flags a packet at most so far before the keyframe that starts the next segment


def worth(stream: av.VideoStream) -> tuple[bool, ...]:
    """How likely it is to be the film, and not a thumbnail. Of equal streams, the first is read."""
    codec = stream.codec_context.name if stream.codec_context else ""
    is_one_picture = stream.frames == 1 or bool(stream.disposition & _STILL)
    is_coded_as_film = codec not in ("", "mjpeg", "png", "bmp")
    # Matroska counts no frames, and gives each track's length only in a tag.
    is_brief = stream.metadata.get("DURATION", "").startswith(("00:00:00.0", "00:00:00.1"))
    return not is_one_picture, not is_brief, bool(stream.disposition & Disposition.default), is_coded_as_film


def frame_rate(stream: av.VideoStream) -> float:
    """A raw stream has no container, so FFmpeg makes up its average rate. The codec's own header may state one."""
    is_raw = av.format.Flags.no_timestamps in av.format.Flags(stream.container.format.flags)
    return float(
        (is_raw and stream.codec_context.framerate) or stream.average_rate or stream.guessed_rate or NOMINAL_RATE
    )


def has_no_show_times(stream: av.VideoStream) -> bool:
    """AVI times frames in the order in which they are stored. FFmpeg can reorder those only for the older codecs."""
    codec = stream.codec_context
    return stream.container.format.name == "avi" and codec.name in ("h264", "hevc") and bool(codec.has_b_frames)


def noting_times(packets: Packets, stored: deque[int | None]) -> Packets:
    """The packets. The n-th frame to be shown takes the time of the n-th to be stored."""
    for packet in packets:
        if packet is not None:
            stored.append(packet.dts)
        yield packet


def skipping(packets: Packets, stream: av.VideoStream, stamps: np.ndarray, is_wanted: np.ndarray) -> Packets:
    """The packets. The decoder passes over each unwanted frame on which no other depends, as only H.264 says surely."""
    if stream.codec_context.name != "h264" or is_wanted.all():
        yield from packets
        return
    for packet in packets:
        if packet is not None:
            number = min(int(stamps.searchsorted(packet.pts or 0)), len(stamps) - 1)
            stream.codec_context.skip_frame = "DEFAULT" if is_wanted[number] else "NONREF"
        yield packet


def forgiving_joins(packets: Packets) -> Packets:
    """Where MPEG-TS segments were joined, a counter restarts, and FFmpeg calls a sound packet corrupt.

    A flag just before a keyframe is taken back. If that packet did lose data, the decoder says so.
    """
    held: deque[av.Packet | None] = deque()
    for packet in packets:
        for earlier in held if packet is not None and packet.is_keyframe else ():
            if earlier is not None:
                earlier.is_corrupt = False
        held.append(packet)
        if len(held) > _BEFORE_A_JOIN:
            yield held.popleft()
    yield from held

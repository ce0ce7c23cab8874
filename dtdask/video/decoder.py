"""Compressed video, through PyAV. Frame n is the n-th frame of a plain sequential decode, however it is reached."""

import io
import itertools
import math
from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

import av
import numpy as np

from dtdask.core import limits, urls
from dtdask.core.errors import ClipError
from dtdask.video.clocks import Clock
from dtdask.video.containers import has_whole_index, shortfall
from dtdask.video.pictures import Converter, DecodedPicture, Orientation
from dtdask.video.reader import Frame, FrameIndex, Header, Reader, Source
from dtdask.video.skimming import SkimmedFile
from dtdask.video.streams import forgiving_joins, frame_rate, has_no_show_times, noting_times, skipping, worth

# No playlist format is here, so a file can never make FFmpeg open another. Audio is, so that it can be named.
_FORMATS = (
    "mov,avi,matroska,mpeg,mpegts,mpegvideo,flv,asf,ogg,rm,mxf,dv,nut,ivf,obu,dhav,wtv,gif,apng,h263,h264,hevc,vvc,"
    "vc1,m4v,mjpeg,mpjpeg,jpeg_pipe,png_pipe,yuv4mpegpipe,cine,mp3,wav,aac,flac"
)
# Before version 19, PyAV fails on a title that is not UTF-8 unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
_CHECKED_FRAMES = 16
_REORDERED = 6  # frames that may have to be read past the last that is wanted
_MOST_DEMUX_FAULTS = 100
_FLUSH = av.Packet()
_EMPTY_MPEG4_FRAME = 20  # packets under this many bytes may stand for a frame that is never shown


class _Decoded(NamedTuple):
    frame: av.VideoFrame
    damage: str


class _LostPlace(Exception):
    """After a seek, the decoder gave a frame that the index does not expect."""


class _GuardedFile:
    """Holds back a failed read, which FFmpeg would take for damage or for the end of the file."""

    def __init__(self, file: IO[bytes], size: int, name: str) -> None:
        self.file, self.size, self.name = file, size, name
        self.error: Exception | None = None
        self.is_blank = False
        self._position = 0

    def read(self, count: int) -> bytes:
        if self.error or self._position >= self.size:
            return b""
        try:
            self.file.seek(self._position)
            data = bytes(min(count, self.size - self._position)) if self.is_blank else self.file.read(count)
        except Exception as error:
            self.error = error
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


class VideoReader(Reader):
    timed = True

    def __init__(self, source: Source, stack: ExitStack, content: bytes | None = None) -> None:
        super().__init__(source, stack, content)
        self._file: Any = self.open_file()
        if source.is_skimmed and content is None and urls.is_url(source.url):
            self._file = SkimmedFile(self._file)
        self._size = self._file.seek(0, io.SEEK_END)
        self._converter = Converter()
        self._orientation: Orientation | None = None
        self._for_seeking: tuple[av.VideoStream, _GuardedFile] | None = None
        self._expected = slice(0, 0)
        if self._size == 0:
            raise ClipError("the file is empty")

    def header(self) -> Header:
        with self._stream() as stream:
            seconds = (stream.container.duration or 0) / av.time_base  # type: ignore[attr-defined]
            shape, rate = (stream.codec_context.height, stream.codec_context.width), frame_rate(stream)
            return Header(min(stream.frames or round(seconds * rate), self._size), shape, rate)

    def index(self) -> FrameIndex:
        with self._stream() as stream:
            opening = self._decode(stream)
            first = next(opening, None)
            if first is None:
                raise ClipError(self._cut_short(stream) or "no frame of it can be decoded")
            shown = [first.frame.pts, *(d.frame.pts for d in itertools.islice(opening, _CHECKED_FRAMES - 1))]
        # FFmpeg gives an MP4's timestamps only with its packets. They come from the header, so packets may be blank.
        in_header = has_whole_index(self._file, self._size)
        with self._stream(**{"fflags": "+noparse+nofillin"} if in_header else {}) as stream:
            self._guard.is_blank = in_header
            listed = None if has_no_show_times(stream) else self._listed_frames(stream)
            time_base, damage = float(stream.time_base or 0), self._cut_short(stream)
        if listed is not None and listed[0][0, :_CHECKED_FRAMES].tolist() == shown:
            packets, keyframes = listed
            times = (packets[0] - packets[0, 0]) * time_base
        else:
            packets, keyframes = None, np.zeros(1, np.int64)
            times, damage = self._times_by_decoding()
        picture = self._picture(first.frame)
        start = (first.frame.pts or 0) * time_base
        return FrameIndex(times, keyframes, picture.shape, picture.gray_type, True, start, packets, damage)

    def index_and_frames(self, most_pixels: int) -> tuple[FrameIndex, list[Frame]] | None:
        """Both from one decode, if the video is sound and no larger than this."""
        frames: list[Frame] = []
        with suppress(ClipError):
            for frame in self._frames_in_sequence():
                frames.append(frame)
                if frame.damage or len(frames) * math.prod(frame.picture.shape) > most_pixels:
                    return None
            times, first = np.array([frame.time for frame in frames]), frames[0].picture
            assert isinstance(first, DecodedPicture)
            return FrameIndex(times, np.zeros(1, np.int64), first.shape, first.gray_type, True, first.timestamp), frames
        return None

    def expect(self, start: int, stop: int) -> None:
        self._expected = slice(start, stop)

    def frames(self, start: int = 0, index: FrameIndex | None = None) -> Iterator[Frame]:
        if index is None or index.packets is None:
            yield from self._frames_in_sequence()
            return
        nearest = index.keyframes[index.keyframes <= start][::-1][:2]
        for keyframe in [*nearest[nearest > 0], 0]:
            with suppress(_LostPlace):
                for frame in self._frames_by_index(int(keyframe), start, index, index.packets):
                    start = frame.number + 1
                    yield frame
                return

    def _frames_in_sequence(self) -> Iterator[Frame]:
        with self._stream() as stream:
            clock, number = Clock(float(stream.time_base or 0), 1 / frame_rate(stream)), 0
            stored: deque[int | None] = deque()
            packets = noting_times(self._packets(stream), stored) if has_no_show_times(stream) else None
            for frame, damage in self._decode(stream, whole=True, packets=packets):
                time, previous, pause = clock.tick(stored.popleft() if stored else frame.best_effort_timestamp)
                yield Frame(number, time, previous, self._picture(frame), damage, pause)
                number += 1
            if number == 0:
                raise ClipError("no frame of it can be decoded")

    def _frames_by_index(self, keyframe: int, start: int, index: FrameIndex, packets: np.ndarray) -> Iterator[Frame]:
        """Frames from `start`, decoded from `keyframe`, with each timestamp checked against the index."""
        stamps = packets[0]
        with self._seeking_stream() if keyframe else self._stream() as stream:
            # A frame that is skipped has the next one stand in for it, so the first and the last must be decoded.
            is_wanted = np.ones(len(stamps), bool) if self.wanted is None else self.wanted.copy()
            is_wanted[[keyframe, min(start, len(stamps) - 1), -1]] = True
            decoded = self._decode(
                stream, whole=True, packets=skipping(self._packets(stream), stream, stamps, is_wanted)
            )
            if keyframe:
                try:
                    stream.container.seek(int(stamps[keyframe]), stream=stream)  # type: ignore[attr-defined]
                except av.FFmpegError:
                    raise _LostPlace from None
                if isinstance(self._file, SkimmedFile) and self._expected.start == start < self._expected.stop:
                    self._file.ahead = int(packets[1, keyframe : self._expected.stop + _REORDERED].sum())
                decoded = self._decode(
                    stream, packets=skipping(_as_listed(self._packets(stream), packets), stream, stamps, is_wanted)
                )
                decoded = itertools.dropwhile(lambda early: not early.frame.key_frame, decoded)
            expected, gap = None if keyframe else 0, ""
            for frame, damage in decoded:
                stamp = frame.pts if frame.pts is not None else stamps[-1] + 1
                number = int(stamps.searchsorted(stamp))
                listed = number < len(stamps) and stamps[number] == stamp
                in_place = listed and (number <= start if expected is None else _follows(number, expected, is_wanted))
                if not in_place and keyframe and (expected is None or not damage):
                    raise _LostPlace
                if not in_place:
                    gap = "frames that the container lists do not decode"
                elif frame.key_frame:
                    gap = ""
                if listed and number >= (expected or 0):
                    for shown in range(max(start, expected or 0), number + 1):  # this frame stands in for lost ones
                        yield index.frame(shown, self._picture(frame), damage or gap)
                    expected = number + 1
            if expected != len(stamps) and keyframe and not index.damage:
                raise _LostPlace
            if expected != len(stamps) or index.damage:
                raise ClipError(index.damage or f"it is damaged: nothing decodes after frame {expected}")

    def _listed_frames(self, stream: av.VideoStream) -> tuple[np.ndarray, np.ndarray] | None:
        """The packets in order of showing, and the keyframes' numbers; unless packets cannot stand for frames."""
        smallest = _EMPTY_MPEG4_FRAME if stream.codec_context.name == "mpeg4" else 0
        stored, sizes, keys = array("q"), array("q"), array("q")
        for packet in self._packets(stream):
            if packet is None or packet.is_discard:
                continue
            if packet.pts is None or packet.size < smallest:
                return None
            stored.append(packet.pts)
            sizes.append(packet.size)
            if packet.is_keyframe:
                keys.append(packet.pts)
        order = np.argsort(stored, kind="stable")
        stamps = np.array(stored, np.int64)[order]
        # B-frames move a packet a few places. More than that is a clock that was set back.
        if (np.diff(stamps) == 0).any() or (np.abs(order - np.arange(len(order))) > 2 * _CHECKED_FRAMES).any():
            return None
        return np.stack([stamps, np.array(sizes, np.int64)[order]]), np.union1d(stamps.searchsorted(keys), [0])

    def _times_by_decoding(self) -> tuple[np.ndarray, str]:
        times, damage = array("d"), ""
        try:
            times.extend(frame.time for frame in self._frames_in_sequence())
        except ClipError as error:
            damage = str(error)
        return np.array(times), damage

    def _decode(
        self, stream: av.VideoStream, whole: bool = False, packets: Iterator[av.Packet | None] | None = None
    ) -> Iterator[_Decoded]:
        """Decode on through damage, marking every frame from there to the next sound keyframe.

        With `whole`, the stream is read from its start, and is checked for missing frames at its end.
        """
        damage, hurt_until, count = "", -math.inf, 0
        packets = packets or self._packets(stream)
        if stream.container.format.name == "mpegts":
            packets = forgiving_joins(packets)
        for packet in itertools.chain(packets, [_FLUSH]):
            fault = "a packet cannot be read" if packet is None else "a packet is corrupt" * packet.is_corrupt
            frames = []
            if packet is not None:
                count += packet is not _FLUSH
                try:
                    frames = stream.decode(None if packet is _FLUSH else packet)
                except av.FFmpegError as error:
                    fault = f"the decoder says: {error.strerror}"
            if fault:
                damage = fault
                hurt_until = max(hurt_until, -math.inf if packet is None or packet.pts is None else packet.pts)
            for frame in frames:
                if frame.is_corrupt:
                    damage = damage or "the decoder had to conceal errors"
                elif damage and frame.key_frame and not fault and (frame.pts is None or frame.pts > hurt_until):
                    damage = ""
                yield _Decoded(frame, damage)
        if whole and (cause := self._cut_short(stream, count) or (damage and f"it is damaged at its end: {damage}")):
            raise ClipError(cause)

    def _packets(self, stream: av.VideoStream) -> Iterator[av.Packet | None]:
        """The stream's packets, and None for each that cannot be read."""
        for _ in range(_MOST_DEMUX_FAULTS):
            try:
                yield from (p for p in stream.container.demux(stream) if p.size)  # type: ignore[attr-defined]
                break
            except (av.FFmpegError, IndexError):  # PyAV raises IndexError when damage makes up a new stream
                self._check_reads()
                yield None
        self._check_reads()

    def _cut_short(self, stream: av.VideoStream, packets: int | None = None) -> str:
        container = stream.container.format.name
        cause = shortfall(self._file, container, self._size)
        if not cause and container.startswith(("mov", "avi")) and (listed := len(stream.index_entries)):
            last = stream.index_entries[listed - 1]
            if last.pos + last.size > self._size or (packets is not None and packets < listed):
                return f"it is damaged or cut short: the container lists {listed:,} frames, and some are missing"
        return cause

    @contextmanager
    def _stream(self, **options: str) -> Iterator[av.VideoStream]:
        """The picture stream, freshly opened: seeking back to the start does not always give the first frame."""
        self._guard = _GuardedFile(self._file, self._size, "video" + urls.suffix(self.source.url))
        options |= {"format_whitelist": _FORMATS, "max_pixels": str(limits.FRAME_PIXELS), "threads": "1"}
        try:
            container = av.open(self._guard, "r", options=options, **_ANY_TAGS)
        except av.FFmpegError:
            self._check_reads()
            raise ClipError(self._why_unreadable()) from None
        with container:
            self._check_reads()
            streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
            if not streams:
                raise ClipError(shortfall(self._file, container.format.name, self._size) or "it has no picture stream")
            stream = max(streams, key=worth)
            if stream.codec_context is None:
                raise ClipError("FFmpeg has no decoder for its codec")
            limits.check_frame_size(stream.codec_context.height, stream.codec_context.width)
            stream.codec_context.thread_count = 1
            yield stream

    @contextmanager
    def _seeking_stream(self) -> Iterator[av.VideoStream]:
        """A stream that stays open from one seek to the next, since opening a file costs more than a few frames."""
        stream, self._guard = self._for_seeking or (self._stack.enter_context(self._stream()), self._guard)
        self._for_seeking = stream, self._guard
        try:
            yield stream
        except _LostPlace:
            self._for_seeking = None
            raise

    def _why_unreadable(self) -> str:
        self._file.seek(0)
        head = self._file.read(16)
        if head.lstrip().startswith((b"ffconcat", b"#EXTM3U", b"<?xml", b"<MPD")):
            return "it is a playlist, not a video; the files that it names were not opened"
        if head[4:8] == b"ftyp" or head.startswith((b"RIFF", b"GIF8", b"\x1aE\xdf\xa3")):
            return "it is damaged or cut short: its header or index cannot be read"
        return "it is not a video in any known format"

    def _check_reads(self) -> None:
        if self._guard.error:
            raise self._guard.error

    def _picture(self, frame: av.VideoFrame) -> DecodedPicture:
        if self._orientation is None:
            self._orientation = Orientation.of_frame(frame)
        return DecodedPicture(frame, self._orientation, self._converter)


def _follows(number: int, expected: int, is_wanted: np.ndarray) -> bool:
    return number == expected or (number > expected and not is_wanted[expected:number].any())


def _as_listed(packets: Iterator[av.Packet | None], listed: np.ndarray) -> Iterator[av.Packet | None]:
    """The packets from the first keyframe on, each checked by its size.

    After a seek, an MPEG program stream can give every frame the timestamp of another.
    """
    stamps, sizes = listed
    for packet in itertools.dropwhile(lambda early: early is None or not early.is_keyframe, packets):
        if packet is not None and not packet.is_discard:
            place = min(stamps.searchsorted(packet.pts or 0), len(stamps) - 1)
            if (stamps[place], sizes[place]) != (packet.pts, packet.size):
                raise _LostPlace
        yield packet

"""Which reader opens which kind of file."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from dtdask.core import faults, files, urls
from dtdask.core.errors import ClipError
from dtdask.video.arrays import Hdf5Reader, MemoryReader, NpyReader, ZarrReader
from dtdask.video.decoder import VideoReader
from dtdask.video.images import TIFF_SUFFIXES, FolderReader, ImageReader, SnapshotReader
from dtdask.video.levels import Extent
from dtdask.video.matlab import MatlabReader
from dtdask.video.reader import FrameIndex, Header, Reader, Source
from dtdask.video.sequences import IMAGE_SUFFIXES
from dtdask.video.tiff import TiffReader

READERS: dict[str, type[Reader]] = {
    "video": VideoReader,
    "image": ImageReader,
    "tiff": TiffReader,
    "frames": FolderReader,
    "snapshots": SnapshotReader,
    "npy": NpyReader,
    "hdf5": Hdf5Reader,
    "matlab": MatlabReader,
    "zarr": ZarrReader,
    "memory": MemoryReader,
}
CONTAINERS = ("npy", "hdf5", "matlab", "zarr", "tiff")
"""The kinds of file that may hold several clips."""

_VIDEO_SUFFIXES = """
.mp4 .m4v .mov .qt .3gp .3g2 .avi .divx .mkv .webm .mpg .mpeg .mpe .m1v .m2v .vob .mod .ts .mts .m2ts .flv .f4v
.wmv .asf .ogv .rm .rmvb .mxf .dv .nut .ivf .dav .gif .apng .h264 .264 .h265 .265 .hevc .mjpg .mjpeg .y4m .cine
.mj2 .mjp2 .mjp .m2t .mpv .3gpp .ogm .wtv .h263 .h266 .vvc .obu .avc .vc1
"""
KIND_OF_SUFFIX = {
    **dict.fromkeys(_VIDEO_SUFFIXES.split(), "video"),
    **dict.fromkeys(IMAGE_SUFFIXES, "image"),
    **dict.fromkeys(TIFF_SUFFIXES, "tiff"),
    ".npy": "npy",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".mat": "matlab",
    ".zarr": "zarr",
}

_FETCHED_WHOLE = 8 << 20
_FETCHES_AHEAD = 12


@contextmanager
def reading(source: Source, fetch: Future[bytes] | None = None, whole: bool = True) -> Iterator[Reader]:
    """Open a source. A fault of its own is a `ClipError`, and one of the storage an `OutageError`.

    A small remote file is fetched in one request, unless `whole` says that little of it will be read.
    """
    try:
        with ExitStack() as stack:
            content = fetch.result() if fetch else _fetch(source) if whole and _is_fetched_whole(source) else None
            yield READERS[source.kind](source, stack, content)
    except Exception as error:
        raise ClipError(cause_of(error, source)) from None


def cause_of(error: Exception, source: Source) -> str:
    """What an error says is wrong with a source. It is raised again if the source is not to blame."""
    if isinstance(error, ClipError):
        return str(error)
    if not faults.is_storage_error(error):
        raise error
    return faults.cause_in_file(error, source.url)


def index_of(source: Source) -> FrameIndex:
    with reading(source) as reader:
        return reader.index()


def index_or_cause(source: Source) -> FrameIndex | str:
    """For a task whose index many others share: a bad file must not fail them all."""
    try:
        return index_of(source)
    except ClipError as error:
        return str(error)


def header_or_cause(source: Source) -> Header | str:
    try:
        with reading(replace(source, is_skimmed=True), whole=False) as reader:
            return reader.header()
    except ClipError as error:
        return str(error)


def header_or_none(source: Source) -> Header | None:
    """For planning. The job that reads a bad file will name the cause."""
    return header if isinstance(header := header_or_cause(source), Header) else None


def extent_or_none(source: Source) -> Extent | None:
    try:
        with reading(source, whole=False) as reader:
            return reader.extent()
    except ClipError:
        return None  # the job that reads it will name the cause


def fetching_ahead(sources: Sequence[Source]) -> Iterator[Future[bytes] | None]:
    """For each source in turn, its download, started while earlier sources were being decoded."""
    with ThreadPoolExecutor(_FETCHES_AHEAD) as pool:
        started: deque[Future[bytes] | None] = deque()
        for source in sources:
            started.append(pool.submit(_fetch, source) if _is_fetched_whole(source) else None)
            if len(started) > _FETCHES_AHEAD:
                yield started.popleft()
        yield from started


def _is_fetched_whole(source: Source) -> bool:
    is_one_file = source.kind not in ("frames", "snapshots", "zarr", "memory") and not source.member
    return is_one_file and urls.is_url(source.url) and 0 < source.size <= _FETCHED_WHOLE


def _fetch(source: Source) -> bytes:
    fs, path = files.locate(source.url, source.options)
    # Otherwise s3fs first spends a request on asking for the size.
    return fs.cat_file(path, max_concurrency=1) if "s3" in fs.protocol else fs.cat_file(path)

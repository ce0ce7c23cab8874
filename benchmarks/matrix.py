"""Every method and entry point on every kind of input, as a multiple of its floor.

ROWS, a regular expression in the environment, picks some rows.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import re

import dask
import xarray as xr

import dtdask as dt
from benchmarks import footage, peers
from benchmarks.measure import CORES, command, decoding, fresh, row, seconds
from dtdask.app.footage import Footage, videos_of
from dtdask.core.cluster import local_cluster
from dtdask.engine.table import describe
from dtdask.methods.registry import METHODS
from dtdask.workflows.mosaic import mosaic
from dtdask.workflows.plot import plot
from dtdask.workflows.synthesize import write_video
from tests.support.servers import s3_client, s3_server

DESCRIPTORS = [
    "fused",
    "lbp",
    "lbp-top",
    "vlbp",
    "lbp-mean-image",
    "lbp-frames",
    "martin",
    "impulse",
    "impulse-invariant",
    "bos",
]
"""One method for each descriptor that needs no network and no fitting."""


@dataclasses.dataclass
class Input:
    corpus: dt.Corpus
    frames: int  # of each clip
    floor: float

    def part(self, share):
        """The first clips, or the first frames of the only one; and the share of the whole that they are."""
        if len(self.corpus) > 1:
            return self.corpus[: round(share * len(self.corpus))], share
        stop = self.frames if share == 1 else max(50, round(share * self.frames))
        clips = self.corpus.clips.assign(stop=-1 if share == 1 else stop)
        return dataclasses.replace(self.corpus, clips=clips), stop / self.frames


def is_wanted(name):
    return re.search(os.environ.get("ROWS", ""), name)


@contextlib.contextmanager
def bucket(**sources):
    """The storage options of a server whose bucket `bench` holds the sources."""
    with s3_server(fresh("s3")) as endpoint:
        fs = s3_client(endpoint)
        fs.mkdir("bench")
        for name, source in sources.items():
            fs.put(str(source), f"bench/{name}", recursive=True)
        yield {"endpoint_url": endpoint}


def works(tiny, client):
    """Each row's name, its work on a corpus, and the share of each input that it is timed on."""
    results, turns = fresh("results"), itertools.count()

    def out(suffix=""):
        return results / f"{next(turns)}{suffix}"

    @functools.cache
    def model(method, **sampling):
        return dt.train(tiny[::20], method, **sampling)

    def features(method):
        return lambda corpus: describe(corpus, [METHODS[method].pipeline({})])

    def label(method, overlay=False):
        return lambda corpus: dt.label(model(method, block=16, window=22), corpus, out(), overlay=overlay)

    def lazily(work):
        return lambda corpus: dask.compute(*map(work, corpus))

    def peer(work):
        def one(url, options, count):
            work(peers.gray_frames(url, options, count if count > 0 else 1 << 30))

        def each(corpus):
            clips = corpus.clips[["url", "stop"]].itertuples(index=False)
            client.gather([client.submit(one, url, corpus.storage_options, stop, pure=False) for url, stop in clips])

        return each

    def synthesize(corpus):
        for number in range(len(corpus)):
            write_video(dt.synthesize(corpus[[number]], gray=True), str(out(".mp4")))

    def in_two_classes(corpus):
        if len(corpus) == 1:
            stop, corpus = corpus.clips["stop"].iat[0], corpus[[0, 0]]
            corpus.clips[["start", "stop"]] = [(0, stop // 2), (stop // 2, stop)]
        return dataclasses.replace(corpus, clips=corpus.clips.assign(label=["even", "odd"] * (len(corpus) // 2)))

    def plots(figure):
        return lambda corpus: [plot(figure, corpus[[n]], out(".png")) for n in range(len(corpus))]

    def play(corpus):
        page = Footage(videos_of(corpus))
        for video, stop in enumerate(corpus.clips["stop"]):
            for frame in range(stop if stop > 0 else len(page.index(video))):
                page.jpeg(video, frame)

    yield "`open_video`", lazily(lambda video: video.data.max()), 1, 0.1
    yield "`to_xarray`", lambda corpus: corpus.to_xarray().data.max().compute(), 1, 1
    yield "peer: PyAV's gray", peer(len), 0.2, 0.1
    yield "`lbp_codes`", lazily(lambda video: dt.lbp_codes(video).data.max()), 1, 0.1
    yield "`lbp_histograms`", lazily(dt.lbp_histograms), 1, 0.1
    yield "`super_histogram`", lambda corpus: dt.super_histogram(corpus).compute(), 1, 1
    yield "`mean_image_histogram`", lambda corpus: dt.mean_image_histogram(corpus).compute(), 1, 1
    yield "peer: scikit-image", peer(peers.lbp_histograms), 0.02, 0.1
    yield "`fit_lds`", lazily(lambda video: dt.impulse_response(dt.fit_lds(video, window=50))), 1, 0.1
    yield "peer: NumPy, by blocks", peer(peers.block_fits), 0.02, 0.1
    yield "`synthesize`, in gray", synthesize, 0.02, 0.02
    yield "peer: NumPy, whole frames", peer(peers.whole_fit), 0.02, 0.02
    yield "`info`", dt.info, 1, 1
    yield "`mosaic`", lambda corpus: mosaic(in_two_classes(corpus), str(out(".mp4"))), 0.12, 0.4
    yield from ((f"`plot` of {figure}", plots(figure), 0.06, 0.01) for figure in ("histograms", "responses"))
    yield "`annotate`, playing", play, 0.2, 0.1
    yield "`extract`", lambda corpus: dt.extract(corpus, out()), 1, 1
    yield "`predict`", lambda corpus: dt.predict(model("fused"), corpus), 1, 1
    yield from ((f"features of `{method}`", features(method), 1, 1) for method in DESCRIPTORS)
    yield "features of `fused-deep`", features("fused-deep"), 1, 0.05
    quick = ("fused", "pi-lbp", "lbp-top", "lbp-mean-image", "impulse", "impulse-invariant")
    yield from ((f"`label` by `{m}`", label(m), 1, 0.3) for m in quick)
    yield from ((f"`label` by `{m}`", label(m), 0.02, 0.05) for m in ("lbp-frames", "martin", "fused-deep"))
    yield "`label` by `fused`, with overlays", label("fused", True), 1, 0.1


def every_input():
    """On a warm cluster. Slow rows are timed on the start of each input, and scaled."""
    tiny, large = footage.tiny(900), footage.long_video(1080, 1)
    sources = {
        "900 tiny": (tiny, 50),
        "1080p, 10 s": (large, 250),
        "360p, 2 min": (footage.long_video(360, 12), 3000),
        "720p, 10 bits": (footage.long_video(720, 1, "yuv420p10le"), 250),
        "360p, 16 bits": (footage.sixteen_bits() / "v.mkv", 250),
        "tiny, S3": ("s3://bench/tiny", 50),
        "1080p, S3": ("s3://bench/large/v.mp4", 250),
    }
    with bucket(tiny=tiny, large=large.parent) as options, local_cluster() as client:
        corpora = [(dt.open_corpus(source, storage_options=options), frames) for source, frames in sources.values()]
        inputs = [Input(corpus, frames, decoding(client, corpus)) for corpus, frames in corpora]
        row("", *sources)
        row("decoding alone, seconds", *(f"{each.floor:.1f}" for each in inputs))
        for name, work, of_a_file, of_many in works(inputs[0].corpus, client):
            if not is_wanted(name):
                continue
            for each in (inputs[0], inputs[3]):  # both workers load the kernels for bytes, and for deep pixels
                work(each.part(min(of_a_file, of_many) / 2)[0])
            shares = (of_a_file if len(each.corpus) == 1 else of_many for each in inputs)
            row(name, *map(functools.partial(_ratio, work, name.startswith("peer")), inputs, shares))


def _ratio(work, is_peer, whole, share):
    part, share = whole.part(share)
    ratio = seconds(lambda: work(part), 1, warm=False) / share / whole.floor
    if is_peer and len(part) == 1:
        ratio /= CORES  # it runs on one, and is granted the floor's perfect division
    return f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"


def every_method():
    """Seconds for whole commands on 300 tiny clips, each in a new process. `label` is of one second of 360p."""
    corpus, video = footage.tiny(300), footage.long_video(360, 1)
    row("", "extract", "evaluate", "train", "predict", "search", "label", "reading the features")
    for method in filter(is_wanted, METHODS):
        store, model, blocks = fresh("store"), fresh("model"), fresh("blocks")
        dt.train(dt.open_corpus(corpus)[::7], method, block=16, window=22, out=blocks)
        is_searchable = not method.startswith(("martin", "impulse", "bos"))
        steps = [
            ["extract", corpus, "--out", store, "--method", method],
            ["evaluate", store] * (not METHODS[method].descriptor.learns),
            ["train", store, "--out", model],
            ["predict", model, store],
            ["search", store, corpus / "sea/0.mp4"] * is_searchable,
            ["label", blocks, video, "--frames", 25, "--out", fresh("labels")],
        ]
        times = [f"{seconds(lambda: command(*step), 1, warm=False):.1f}" if step else "" for step in steps]
        row(f"`{method}`", *times, f"{seconds(lambda: xr.open_zarr(store)['features'].values):.2f}")


def every_interface():
    """Seconds to extract, train and predict, by each way of asking for it."""
    tiny = footage.tiny(900)
    with bucket(tiny=tiny) as options:
        row("", "Python, with its cluster", "three commands", "one job file")
        for place, corpus, folder in (("disk", tiny, fresh("results")), ("S3", "s3://bench/tiny", "s3://bench/out")):
            ways = [_in_python, _as_commands, _as_a_job]
            times = [seconds(lambda: way(corpus, f"{folder}/{way.__name__}", options), 1, warm=False) for way in ways]
            row(place, *(f"{time:.1f}" for time in times))


def _in_python(corpus, out, options):
    with local_cluster():
        dt.extract(corpus, f"{out}.zarr", storage_options=options)
        model = dt.train(f"{out}.zarr", out=f"{out}.model", storage_options=options)
        dt.predict(model, corpus, storage_options=options)


def _steps(corpus, out, options):
    storage = {"storage-option": f"endpoint_url={options['endpoint_url']}"}
    return {
        "extract": {"corpus": corpus, "out": f"{out}.zarr"} | storage,
        "train": {"corpus": f"{out}.zarr", "out": f"{out}.model"} | storage,
        "predict": {"model": f"{out}.model", "corpus": corpus} | storage,
    }


def _as_commands(*where):
    for name, keys in _steps(*where).items():
        command(name, *(f"--{key}={value}" for key, value in keys.items()))


def _as_a_job(*where):
    steps = [{"command": name} | keys for name, keys in _steps(*where).items()]
    tables = ("[[steps]]\n" + "".join(f'{key} = "{value}"\n' for key, value in step.items()) for step in steps)
    (job := fresh("job.toml")).write_text("".join(tables))
    command("run", job)


PARTS = [every_input, every_method, every_interface]

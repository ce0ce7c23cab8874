"""Every method and command on every size of input, as a multiple of its floor, on a warm cluster.

ROWS, a regular expression in the environment, picks some rows of the large table.
"""

import os
import re

import dtdask as dt
from benchmarks import footage
from benchmarks.measure import CORES, command, decode, decoding, fresh, row, seconds
from dtdask.cluster import local_cluster
from dtdask.features.table import describe
from dtdask.workflows.inputs import CorpusInput
from tests.support.servers import s3_client, s3_server

# Methods on one line have the same descriptor.
METHODS = {
    "fused": "fused", "lbp": "lbp, ulbp, pca-clbp, pi-lbp, pd-lbp", "lbp-top": "lbp-top",
    "lbp-mean-image": "lbp-mean-image", "lbp-frames": "lbp-frames", "martin": "martin", "impulse": "impulse",
    "impulse-invariant": "impulse-invariant", "fused-deep": "fused-deep",
}  # fmt: skip


def inputs():
    return {
        "900 tiny clips": footage.tiny(900),
        "1080p, 10 s": footage.long_video(1080, 1),
        "360p, 1 min": footage.long_video(360, 6),
        "720p, 10 bits, 10 s": footage.long_video(720, 1, "yuv420p10le"),
    }


def on_cluster():
    sources = inputs()
    with s3_server(fresh("s3")) as endpoint:
        fs, options = s3_client(endpoint), {"endpoint_url": endpoint}
        fs.mkdir("bench")
        fs.put(str(sources["900 tiny clips"]), "bench/tiny", recursive=True)
        fs.put(str(sources["1080p, 10 s"]), "bench/v.mp4")
        sources |= {"tiny clips, S3": "s3://bench/tiny", "1080p, S3": "s3://bench/v.mp4"}
        with local_cluster() as client:
            _table(client, {name: dt.open_corpus(source, storage_options=options) for name, source in sources.items()})


def _table(client, corpora):
    floors = [decoding(client, corpus) for corpus in corpora.values()]
    row("", *corpora)
    row("decoding alone", *(f"{floor:.2f} s" for floor in floors))
    tiny = corpora["900 tiny clips"]

    def line(name, work, most_clips=None):
        """With `most_clips`, a large corpus is timed on so many, and the time scaled."""
        if not re.search(os.environ.get("ROWS", ""), name):
            return
        work(tiny[:3])
        parts = [corpus[:most_clips] for corpus in corpora.values()]
        times = [seconds(lambda part=part: work(part), 1, warm=False) for part in parts]
        scales = [len(corpus) / len(part) for corpus, part in zip(corpora.values(), parts, strict=True)]
        row(name, *(f"{time * scale / floor:.1f}" for time, scale, floor in zip(times, scales, floors, strict=True)))

    for method, names in METHODS.items():
        view = CorpusInput(tiny).view(method, {})
        line(f"features: {names}", lambda corpus, view=view: describe(corpus, [view]), 45 if "deep" in method else None)
    whole, blocks = (dt.train(tiny[::20], **sampling) for sampling in ({}, {"block": 16, "window": 22}))
    line("`info`", dt.info)
    line("`super_histogram`", lambda corpus: dt.super_histogram(corpus).compute())
    line("`extract`", lambda corpus: dt.extract(corpus, fresh("store")))
    line("`predict`", lambda corpus: dt.predict(whole, corpus))
    line("`label --no-overlay`", lambda corpus: dt.label(blocks, corpus, fresh("labels"), overlay=False), 18)
    line("`label`", lambda corpus: dt.label(blocks, corpus, fresh("labels")), 18)


def lazy_arrays():
    path = str(footage.long_video(720, 1))
    floor = seconds(lambda: decode([path]), 2) / CORES
    works = {
        "open_video": lambda video: video.data.max(),
        "lbp_codes": lambda video: dt.lbp_codes(video).data.max(),
        "lbp_histograms": dt.lbp_histograms,
        "fit_lds": lambda video: dt.impulse_response(dt.fit_lds(video, window=100)),
    }
    for name, work in works.items():
        row(
            f"`{name}` of 720p, on threads",
            f"{seconds(lambda work=work: work(dt.open_video(path)).compute(), 1) / floor:.1f}",
        )


def learning():
    """Commands that start from features, in seconds, each in a new process."""
    corpus = footage.tiny(900)
    row("900 tiny clips", "extract", "evaluate", "train", "predict", "evaluate, from a job file")
    for method in ("fused", "pi-lbp", "impulse-invariant"):
        store, model = fresh("store"), fresh("model")
        steps = [
            ["extract", corpus, "--out", store, "--method", method],
            ["evaluate", store],
            ["train", store, "--out", model],
            ["predict", model, store],
        ]
        times = [seconds(lambda step=step: command(*step), 1, warm=False) for step in steps]
        (job := fresh("job.toml")).write_text(f'command = "evaluate"\ncorpus = "{store}"')
        times += [seconds(lambda job=job: command("run", job), 1, warm=False)] if method == "fused" else []
        row(method, *(f"{time:.1f} s" for time in times))


PARTS = [on_cluster, lazy_arrays, learning]

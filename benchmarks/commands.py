"""Whole jobs, and what users wait for."""

import os
import subprocess
import sys

import dtdask as dt
from benchmarks import footage
from benchmarks.measure import DATA, command, decoding, faster, fresh, row, seconds, shown, slower
from dtdask.core.cluster import local_cluster
from dtdask.descriptors.fused import Fused
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe

TRAFFIC = DATA / "traffic/clips.csv"


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def histograms():
    corpus = dt.open_corpus(TRAFFIC)
    with local_cluster() as client:
        turns = [(seconds(lambda: dt.super_histogram(corpus).compute()), decoding(client, corpus)) for _ in range(3)]
        slower("`dt.super_histogram` of traffic, against decoding", *map(min, zip(*turns, strict=True)), 2)


def evaluation():
    methods = [word for name in ("lbp", "ulbp", "pca-clbp", "pi-lbp", "pd-lbp") for word in ("--method", name)]
    ours = seconds(lambda: command("evaluate", TRAFFIC, *methods, "--radius", 2, "--patches", "3x3"))
    peer = seconds(lambda: python(os.path.join(os.path.dirname(__file__), "plain_script.py"), TRAFFIC), 1, warm=False)
    faster("`dtdask evaluate`, five LBP methods on traffic, against a plain script", ours, peer, 12)


def fused():
    sources = {"the H.264 scenes": DATA / "scenes/*.mp4", "1080p H.264": footage.long_video(1080, 2)}
    with local_cluster() as client:
        for name, source in sources.items():
            corpus = dt.open_corpus(source)
            ours = seconds(lambda: describe(corpus, [Pipeline(Fused(), Sampling())]))
            slower(f"`fused` features of {name}, against decoding", ours, decoding(client, corpus), 3)


def labelling():
    marks = dt.open_corpus(DATA / "scenes/regions.csv")
    corpus = dt.open_corpus(footage.long_video(720, 3))
    with local_cluster() as client:
        floor = decoding(client, corpus)
        for method, target in (("pi-lbp", 4), ("impulse-invariant", 10), ("fused", None)):
            model = dt.train(marks, method, block=16, window=22)
            ours = seconds(lambda: dt.label(model, corpus, fresh("labels"), overlay=False), 2, False)
            slower(f"labelling 720p with `{method}`, against decoding", ours, floor, target)


def waiting():
    bare = seconds(lambda: python("-c", "from cyclopts import App"), 10)
    slower("`dtdask --help`, against Python with the argument parser", seconds(lambda: command("--help"), 10), bare, 3)
    model, clip = fresh("traffic.model"), dt.open_corpus(TRAFFIC).clips["url"][0]
    command("train", TRAFFIC, "--out", model)
    imports = seconds(lambda: python("-c", "import av, numba, dask.array, xarray, sklearn.base"))
    warm = seconds(lambda: command("predict", model, clip))
    slower("`dtdask predict` of one clip, against importing its libraries", warm, imports)
    cold = seconds(
        lambda: command("predict", model, clip, env=os.environ | {"NUMBA_CACHE_DIR": str(fresh("numba"))}), 1, False
    )
    row("compiling for the first `predict`", shown(cold - warm), "", "", "")


PARTS = [histograms, evaluation, fused, labelling, waiting]

"""The headline ratios, each on one core, against a floor or a peer that takes turns with it in the same run."""

import functools
import os
import subprocess
import sys

import av
import dask
import numpy as np
from skimage.feature import local_binary_pattern

import dtdask as dt
from benchmarks import footage, peers
from benchmarks.measure import DATA, command, decode, faster, fresh, seconds, slower
from dtdask.report.overlay import encode_overlay
from dtdask.video.writer import write_mp4
from tests.support import oracles


def on_one_core(part):
    @functools.wraps(part)
    def run():
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        try:
            with dask.config.set(scheduler="sync"):
                part()
        finally:
            os.sched_setaffinity(0, cores)

    return run


def in_turns(*works, turns=3):
    """The best time of each, after one run to warm it."""
    return np.min([[seconds(work, 1, warm=False) for work in works] for _ in range(turns + 1)][1:], axis=0).tolist()


@functools.cache
def model_of(method):
    return dt.train(DATA / "scenes/regions.csv", method, block=16, window=22)


def walls():
    """Thirty seconds of each."""
    return {"scenes": footage.long_video(720, 3), "cameras": footage.long_camera_wall(720, 3) / "v.mp4"}


def labelling(method, video, **options):
    return lambda: dt.label(model_of(method), video, fresh("labels"), **{"overlay": False} | options)


EVERY_PIXEL = {"side": 1280, "fps": 25}


@on_one_core
def label():
    for name, video in walls().items():
        works = labelling("fused", video, **EVERY_PIXEL), labelling("fused", video), lambda: decode([str(video)])
        whole, scaled, floor = in_turns(*works, turns=2)
        slower(f"`label` by `fused`, 720p of {name}, every pixel and frame", whole, floor, 2.5)
        slower("the same at the model's own scale and rate", scaled, floor, 2.5)


@on_one_core
def foils():
    """They are timed on the first four windows, which is 88 of the 750 frames."""
    for name, video in walls().items():
        for method, target in (("martin", 25), ("lbp-frames", 15)):
            works = labelling(method, video, **EVERY_PIXEL, frames=88), lambda: decode([str(video)])
            labels, floor = in_turns(*works, turns=1)
            slower(f"`label` by `{method}`, 720p of {name}, every pixel and frame", labels, floor * 88 / 750, target)


@on_one_core
def features():
    sources = {"scenes": "scenes/*.mp4", "wall of cameras": walls()["cameras"], "cameras": "cameras/video/[a-d]*.mp4"}
    for name, pattern in sources.items():
        corpus = dt.open_corpus(DATA / pattern)
        times = in_turns(lambda: dt.features(corpus)["features"].values, lambda: decode(corpus.clips["url"]))
        slower(f"`fused` features of the H.264 {name}", *times, 1.4)


@on_one_core
def histograms():
    corpus = dt.open_corpus(DATA / "traffic/clips.csv")
    times = in_turns(lambda: dt.super_histogram(corpus).values, lambda: decode(corpus.clips["url"]))
    slower("`super_histogram` of traffic", *times, 2)

    video = dt.open_video(walls()["cameras"], frames=20).values[:, 101:378, 203:594].copy()

    def scikit_image():
        codes = (local_binary_pattern(frame, 8, 2)[2:-2, 2:-2].astype(int) for frame in video)
        return sum(oracles.patch_counts(each, (3, 3)) for each in codes)

    times = in_turns(lambda: dt.super_histogram(video), scikit_image, turns=10)
    faster("`dt.super_histogram` of 20 frames of 277x391, against scikit-image", *times, 130)


@on_one_core
def fits():
    video = dt.open_video(walls()["cameras"], frames=100).values[:, 100:388, 200:552].copy()
    times = in_turns(lambda: dt.fit_lds(video), lambda: peers.block_fits(video))
    faster("`dt.fit_lds` of 396 blocks of 100 frames, against an SVD loop", *times, 12)


@on_one_core
def tiny_clips():
    clips, out = sorted(map(str, footage.tiny(900).glob("*/*.mp4")))[::30], fresh("new.mp4")

    def plainly_synthesize(clip):
        with out.open("wb") as file:
            write_mp4(file, enumerate(peers.synthesized(peers.gray_frames(clip))))

    def synthesize(clip):
        with out.open("wb") as file:
            write_mp4(file, enumerate(dt.synthesize(clip, gray=True).values))

    pairs = {
        "`open_video`": (lambda clip: dt.open_video(clip).values, peers.gray_frames),
        "`fit_lds`": (
            lambda clip: dt.fit_lds(dt.open_video(clip)).compute(),
            lambda clip: peers.block_fits(peers.gray_frames(clip)),
        ),
        "`synthesize`": (synthesize, plainly_synthesize),
    }
    for name, works in pairs.items():
        times = in_turns(*(lambda work=work: list(map(work, clips)) for work in works))
        slower(f"{name} of a tiny clip, against the plain script", *np.divide(times, len(clips)).tolist(), 1)


@on_one_core
def overlays():
    def decode_and_encode():
        with av.open(str(video)) as container:
            container.streams.video[0].thread_count = 1
            for _ in encode_overlay(map(peers.as_new, container.decode(video=0))):
                pass

    for name, video in walls().items():
        works = labelling("fused", video, overlay=True), labelling("fused", video), decode_and_encode
        both, labels, floor = in_turns(*works, turns=1)
        slower(f"the overlay of 720p of {name}, against decoding and encoding", both - labels, floor, 1.3)


def waiting():
    model, clip = fresh("traffic.model"), dt.open_corpus(DATA / "traffic/clips.csv").clips["url"][0]
    command("train", DATA / "traffic/clips.csv", "--out", model)
    imports = [sys.executable, "-c", "import av, numba, dask.array, xarray, sklearn.base"]
    times = in_turns(lambda: command("predict", model, clip), lambda: subprocess.run(imports, check=True), turns=5)
    slower("`dtdask predict` of one clip, against importing dtdask's libraries", *times, 0.5)


PARTS = [label, foils, features, histograms, fits, tiny_clips, overlays, waiting]

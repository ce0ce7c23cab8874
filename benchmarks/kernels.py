"""Kernels on one core, against the libraries that people use."""

import cv2
import numpy as np
from skimage.feature import local_binary_pattern
from sklearn.metrics.pairwise import additive_chi2_kernel

import dtdask as dt
from benchmarks import peers
from benchmarks.footage import wall_file
from benchmarks.measure import DATA, faster, row, seconds
from dtdask.descriptors.dynamics import STEPS, Invariants, Systems, Transitions
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from dtdask.kernels.distances import chi_square
from dtdask.kernels.lbp import Pattern, count_codes
from dtdask.kernels.lds import fit_blocks
from dtdask.kernels.responses import response_invariants
from tests.support import oracles


def lbp():
    cv2.setNumThreads(1)
    large = dt.open_video(wall_file(1080, "yuv420p"), frames="0:50").values
    for name, video in {
        "50x50": large[:, 99:149, 99:149],
        "352x288": large[:20, :288, :352],
        "1080p": large[:2],
    }.items():
        video = np.ascontiguousarray(video)
        for radius, patches, target in ((1, (1, 1), 100), (2, (3, 3), 70)):

            def scikit_image(video=video, radius=radius, patches=patches):
                codes = (local_binary_pattern(frame, 8, radius)[radius:-radius, radius:-radius] for frame in video)
                return sum(oracles.patch_counts(each.astype(int), patches) for each in codes)

            ours = seconds(lambda: count_codes(video[None], Pattern(radius), patches), 30)
            faster(
                f"LBP(8,{radius}), {patches[0]}x{patches[1]} patches, {name}, against scikit-image",
                ours,
                seconds(scikit_image),
                target,
            )
            if radius == 1:
                recogniser, labels = cv2.face.LBPHFaceRecognizer_create(1, 8, 1, 1), np.zeros(len(video), int)
                faster(
                    "the same against OpenCV's LBPH", ours, seconds(lambda: recogniser.train(list(video), labels)), 30
                )


def distances():
    for dtype in (np.float32, np.float64):
        x = np.random.default_rng(0).dirichlet(np.ones(256), 1800).astype(dtype)
        times = seconds(lambda: chi_square(x, x)), seconds(lambda: additive_chi2_kernel(x, x), 1)
        faster(f"chi-square, 1800 x 1800 x 256, {dtype.__name__}, against scikit-learn", *times, 10)


def fits():
    videos = [
        dt.open_video(DATA / "scenes" / name, frames="0:200").values for name in ("sea.avi", "flag.avi", "steps.mp4")
    ]
    tiles = np.concatenate(
        [v.reshape(200, 18, 16, 22, 16).transpose(1, 3, 0, 2, 4).reshape(-1, 200, 256)[::7] for v in videos]
    )
    for frames, target in ((100, 7), (200, 10)):
        blocks = np.ascontiguousarray(tiles[:, :frames])
        times = seconds(lambda: fit_blocks(blocks, 10)), seconds(lambda: [oracles.lds(b, 10) for b in blocks], 2)
        faster(
            f"LDS fit, 16x16x{frames}, order 10, against SVD and pinv", *(time / len(blocks) for time in times), target
        )
        expected = [oracles.lds(block, 10)["A"] for block in blocks]
        row(
            "its largest error in A, signs included",
            f"{np.abs(fit_blocks(blocks, 10).A - expected).max():.0e}",
            "",
            "",
            "1e-3",
        )


def martin():
    fit = dt.fit_lds(dt.open_video(DATA / "scenes/sea.avi", frames="0:100")).compute()
    a, c = fit["A"].values.reshape(-1, 10, 10)[::4], fit["C"].values.reshape(-1, 256, 10)[::4]
    ours = seconds(lambda: dt.martin_distance((a, c), (a, c))) / len(a) ** 2
    peer = seconds(lambda: [peers.martin_distance((a[0], c[0]), other) for other in zip(a, c, strict=True)]) / len(a)
    faster(f"Martin distance, each of {len(a)} x {len(a)} pairs of order 10, against SciPy", ours, peer)


def classifying():
    corpus = dt.open_corpus(DATA / "scenes/blocks.csv")
    pipelines = [Pipeline(kind(votes=1), Sampling()) for kind in (Systems, Transitions, Invariants)]
    tables = describe(corpus, pipelines)
    is_train, labels = tables[0].column("split") == "train", tables[0].column("label")
    estimators = dt.MartinNeighbors(), dt.ImpulseVote(), dt.InvariantClassifier()
    times = []
    for estimator, table in zip(estimators, tables, strict=True):
        estimator.fit(table.features[is_train], labels[is_train])
        unseen = np.tile(table.features[~is_train], (4, 1))
        times.append(seconds(lambda: estimator.class_scores(unseen)) / len(unseen))
    a = tables[1].features[:, 1:].reshape(-1, 10, 10)
    times[2] += seconds(lambda: response_invariants(a, np.ones((len(a), 10)), STEPS), 10) / len(a)
    faster("classifying a fitted block by 150 others: impulse-invariant against martin", times[2], times[0], 20)
    faster("impulse against martin", times[1], times[0])


PARTS = [lbp, distances, fits, martin, classifying]

"""Every method on the real footage, the default on re-encoded footage, and search."""

import numpy as np

import dtdask as dt
from benchmarks import footage
from benchmarks.measure import DATA, fresh, row
from dtdask.core.cluster import local_cluster
from dtdask.descriptors.fused import Fused
from dtdask.engine.table import describe
from dtdask.methods.fitting import made_ready
from dtdask.methods.registry import METHODS

SETS = {
    "traffic": (DATA / "traffic/clips.csv", {"radius": 2, "patches": "3x3"}),
    "crops": (DATA / "scenes/crops.csv", {"radius": 1, "patches": "1x1"}),
    "blocks": (DATA / "scenes/blocks.csv", {"radius": 1, "patches": "1x1"}),
}


def methods():
    sets = SETS | {"crops, re-encoded": (footage.degraded() / "crops.csv", SETS["crops"][1])}
    at_their_defaults = ["lbp-top", "vlbp", "bsif-top", "bos", "network"]
    papers = [name for name in METHODS if not name.startswith("fused") and name not in at_their_defaults]
    with local_cluster():
        columns = [
            dt.evaluate(path, "fused", sweep={"gray": [False, True]}).results
            + dt.evaluate(path, at_their_defaults).results
            + dt.evaluate(path, papers, **options).results
            for path, options in sets.values()
        ]
    row("", *sets)
    for results in zip(*columns, strict=True):
        row(
            results[0].name,
            *(
                f"{100 * r.accuracy:.1f}" + f" ({100 * r.unknown_rate:.0f} unknown)" * (r.method == "impulse")
                for r in results
            ),
        )
        if results[0].method == "fused":
            row("its calibration error", *(f"{100 * result.calibration_error:.1f}" for result in results))


def other_network():
    with local_cluster():
        result = dt.evaluate(SETS["traffic"][0], "network", network="microsoft/resnet-50")
    row("`network` with ResNet-50, on traffic", f"{100 * result.accuracy:.1f}")


def learnt_codes():
    """What `fused` would gain from the features of `bsif-top`, with filters learnt from the training crops."""
    bank = made_ready(dt.open_corpus(SETS["crops"][0]), METHODS["bsif-top"].pipeline({}))
    sets = [("traffic", SETS["traffic"][0], False), ("crops", SETS["crops"][0], False)]
    sets += [("gray crops", SETS["crops"][0], True), ("crops, re-encoded", footage.degraded() / "crops.csv", False)]
    classifier = dt.FusedClassifier([*[("histogram", bank.width // 3)] * 3, *Fused.parts], Fused.colour_width)
    with local_cluster():
        for name, path, gray in sets:
            corpus = dt.open_corpus(path)
            tables = describe(corpus, [bank, METHODS["fused"].pipeline({"gray": gray})])
            rows = np.hstack([table.features[np.argsort(table.samples["clip"])] for table in tables])
            row(name, f"{100 * dt.evaluate(corpus, dt.Method(rows, classifier)).accuracy:.1f}")


def search():
    """The test crops, or the middle frame of each, as queries on a store of the training crops."""
    corpus = dt.open_corpus(SETS["crops"][0])
    is_test = (corpus.clips["split"] == "test").to_numpy()
    queries = corpus[is_test][::5]
    for method in ("fused", "fused-deep"):
        size = dt.extract(corpus[~is_test], store := fresh("store"), method).samples
        for kind, frames in (("clip", None), ("image", "25:26")):
            found = (dt.search(store, queries[[n]], size, frames=frames).table["label"] for n in range(len(queries)))
            hits = np.array(list(found)) == queries.labels[:, None]
            precisions = hits.cumsum(axis=1) / np.arange(1, size + 1)
            first, mean = 100 * hits[:, 0].mean(), 100 * precisions.mean(axis=1, where=hits).mean()
            row(method, kind, f"precision at 1: {first:.1f}", f"mean average precision: {mean:.1f}")


PARTS = [methods, other_network, learnt_codes, search]

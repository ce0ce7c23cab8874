"""The adjusted Rand index of `discover`, beside that of scikit-learn's k-means on the same features."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

from benchmarks.measure import DATA, row
from dtdask.learning.clustering import find_clusters
from dtdask.methods.inputs import open_input

SEEDS = (0, 1, 2)
TRIED = (*range(2, 10), *range(10, 30, 2), *range(30, 51, 5))


def tables():
    """The default method's features. The settings of `discover` were chosen without the last of these sets."""

    def table(path, **options):
        source = open_input(DATA / path, None)
        return source.tables([source.pipeline("fused", options)], "raise")[0]

    yield "crops", (crops := table("scenes/crops.csv"))
    yield "crops, test split", crops.where(crops.column("split") == "test")
    yield "traffic", table("traffic/clips.csv")
    yield "blocks of regions.csv", table("scenes/regions.csv", block=16, window=22)
    yield "blocks of examples.csv", table("cameras/examples.csv", block=16, window=11)


def k_means(features, clusters, seed):
    """The best of ten starts. With no number, the one of `TRIED` with the best silhouette on at most 2,000 rows."""
    if clusters is None:
        rows = np.random.default_rng(seed).permutation(features)[:2000]
        distances = pairwise_distances(rows)
        partitions = (KMeans(k, n_init=1, random_state=seed).fit_predict(rows) for k in TRIED)
        clusters = TRIED[np.argmax([silhouette_score(distances, each, metric="precomputed") for each in partitions])]
    return KMeans(clusters, n_init=10, random_state=seed).fit_predict(features)


def agreement():
    """With the number of classes given, the mean of three seeds. With the number chosen, the first seed."""
    row("", "samples", "clusters", "discover", "k-means", "k-means on square roots")
    for name, table in tables():
        x, truth, parts = table.features, table.column("label"), table.pipeline.descriptor.parts
        ways = (
            lambda k, seed: find_clusters(x, table.samples["fingerprint"], k, parts=parts, seed=seed).codes,
            lambda k, seed: k_means(x, k, seed),
            lambda k, seed: k_means(np.sign(x) * np.sqrt(np.abs(x)), k, seed),
        )
        classes = len(set(truth))
        given = (np.mean([adjusted_rand_score(truth, way(classes, seed)) for seed in SEEDS]) for way in ways)
        row(name, f"{len(x):,}", f"{classes}, given", *(f"{score:.2f}" for score in given))
        chosen = (way(None, SEEDS[0]) for way in ways)
        row("", "", "chosen", *(f"{adjusted_rand_score(truth, each):.2f} ({each.max() + 1})" for each in chosen))


PARTS = [agreement]

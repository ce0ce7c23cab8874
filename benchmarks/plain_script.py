"""The peer of `dtdask evaluate`: the same five methods with dask, PyAV, scikit-image and scikit-learn.

It has no pretrial: each projection keeps 50 dimensions.
"""

import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
from distributed import Client
from skimage.feature import local_binary_pattern
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier


def super_histogram(path, start):
    counts = np.zeros((9, 256))
    with av.open(path) as container:
        for frame in list(container.decode(video=0))[start:]:
            codes = local_binary_pattern(frame.to_ndarray(format="gray"), 8, 2)[2:-2, 2:-2].astype(int)
            patches = [patch for band in np.array_split(codes, 3) for patch in np.array_split(band, 3, axis=1)]
            counts += [np.bincount(patch.ravel(), minlength=256) for patch in patches]
    return counts / counts.sum(axis=1, keepdims=True)


def uniform(histograms):
    changes = np.array([(code ^ ((code << 1 | code >> 7) & 255)).bit_count() for code in range(256)])
    return np.dstack([histograms[:, :, changes <= 2], histograms[:, :, changes > 2].sum(axis=2)])


def project(histograms, labels, train):
    centred = histograms - histograms[train].mean(axis=0)
    reduced = centred @ PCA(50).fit(centred[train].reshape(-1, centred.shape[2])).components_.T
    classes = [reduced[train & (labels == name)] for name in set(labels)]
    within = PCA().fit(np.concatenate([rows - rows.mean(axis=0) for rows in classes]).reshape(-1, 50))
    return reduced @ within.components_.T / np.sqrt(within.explained_variance_)


METHODS = {
    "lbp": lambda h, labels, train: h,
    "ulbp": lambda h, labels, train: uniform(h),
    "pca-clbp": lambda h, labels, train: project(h.reshape(len(h), 1, -1), labels, train),
    "pi-lbp": project,
    "pd-lbp": lambda h, labels, train: np.hstack([project(h[:, [patch]], labels, train) for patch in range(9)]),
}


def right_answers(histograms, labels, train, method):
    x = METHODS[method](histograms, labels, train).reshape(len(labels), -1)
    distances = np.array(
        [((row - x[train]) ** 2 / (abs(row) + abs(x[train]) + 1e-30)).sum(axis=1) for row in x[~train]]
    )
    nearest = KNeighborsClassifier(1, metric="precomputed").fit(np.zeros((train.sum(),) * 2), labels[train])
    return (nearest.predict(distances) == labels[~train]).sum()


if __name__ == "__main__":
    manifest = Path(sys.argv[1])
    clips = pd.read_csv(manifest)
    with Client(host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0", threads_per_worker=1) as client:
        paths = [str(manifest.parent / path) for path in clips["path"]]
        features = client.submit(np.stack, client.map(super_histogram, paths, clips["start"].tolist()))
        for name in METHODS:
            folds = [(clips["fold"] != fold).to_numpy() for fold in clips["fold"].unique()]
            trials = [
                client.submit(right_answers, features, clips["label"].to_numpy(str), train, name) for train in folds
            ]
            print(name, sum(client.gather(trials)) / len(clips))

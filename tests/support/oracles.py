"""The papers' equations, written plainly and slowly."""

import math

import numpy as np
import scipy.linalg


def lbp(image, radius, neighbors=8, row_radius=None, threshold=0):
    """Codes from float64 differences, interpolated; under 1e-9 is a tie."""
    image, row_radius = np.asarray(image, float), row_radius or radius
    top, left = math.ceil(row_radius), math.ceil(radius)
    rows, columns = np.mgrid[top : image.shape[0] - top, left : image.shape[1] - left]
    padded, codes = np.pad(image, 1), 0
    for p in range(neighbors):
        y, x = -row_radius * np.sin(2 * np.pi * p / neighbors), radius * np.cos(2 * np.pi * p / neighbors)
        rise = sum(
            (1 - abs(y - dy)) * (1 - abs(x - dx)) * (padded[rows + dy + 1, columns + dx + 1] - image[rows, columns])
            for dy in (math.floor(y), math.floor(y) + 1)
            for dx in (math.floor(x), math.floor(x) + 1)
        )
        codes = codes + ((rise > threshold - 1e-9).astype(np.int64) << p)
    return codes


def patch_counts(codes, patches, bins=256):
    parts = [part for band in np.array_split(codes, patches[0]) for part in np.array_split(band, patches[1], axis=1)]
    return np.array([np.bincount(part.ravel(), minlength=bins) for part in parts])


def projection(h, y, m, t=None):
    """Equations 1 to 5 of the LBP paper, for histograms (sample, patch, bin)."""

    def leading(scatter, count):
        values, vectors = np.linalg.eigh(scatter)
        return values[::-1][:count], vectors[:, ::-1][:, :count]

    def scatter(vectors):
        return sum(np.outer(v, v) for v in vectors.reshape(-1, vectors.shape[-1]))

    centred = h - h.mean(axis=0)
    f = centred @ leading(scatter(centred), m)[1]
    values, vectors = leading(sum(scatter(f[y == k] - f[y == k].mean(axis=0)) for k in np.unique(y)), m)
    g = f @ vectors / np.sqrt(values)
    if t is None:
        return g
    means = np.array([g[y == k].mean(axis=0) for k in np.unique(y)])
    return g @ leading(scatter(means - means.mean(axis=0)), t)[1]


def lds(block, order, center=True):
    """Equations 2 to 6 of the impulse-response paper, with the sign rule, for (time, ...) pixels."""
    y = block.reshape(len(block), -1).T.astype(float)
    u, s, vt = np.linalg.svd(y - center * y.mean(axis=1, keepdims=True), full_matrices=False)
    signs = np.sign(u[np.abs(u).argmax(axis=0), np.arange(u.shape[1])])[:order]
    x = (signs * s[:order])[:, None] * vt[:order]
    a = x[:, 1:] @ np.linalg.pinv(x[:, :-1])
    noise = x[:, 1:] - a @ x[:, :-1]
    q = noise @ noise.T / noise.shape[1]
    return {"A": a, "C": u[:, :order] * signs, "Q": q, "singular_values": s[:order] / np.sqrt(len(block))}


def martin(first, second, terms=600):
    spans = [np.vstack([c @ np.linalg.matrix_power(a, k) for k in range(terms)]) for a, c in (first, second)]
    return -np.log(np.cos(scipy.linalg.subspace_angles(*spans)) ** 2).sum()

"""What people write without dtdask."""

import io

import av
import numpy as np
import scipy.linalg
from skimage.feature import local_binary_pattern

from dtdask.core import files, urls
from tests.support import oracles


def gray_frames(url, options=None, count=1 << 30):
    with av.open(io.BytesIO(files.read_bytes(url, options)) if urls.is_url(url) else url) as container:
        container.streams.video[0].thread_count = 1
        frames = zip(range(count), container.decode(video=0), strict=False)
        return np.array([frame.reformat(format="gray", threads=1).to_ndarray() for _, frame in frames])


def lbp_histograms(frames):
    codes = (local_binary_pattern(frame, 8, 2)[2:-2, 2:-2].astype(int) for frame in frames)
    return [oracles.patch_counts(each, (3, 3)) for each in codes]


def block_fits(frames):
    corners = np.ndindex(frames.shape[1] // 16, frames.shape[2] // 16)
    return [oracles.lds(frames[:, 16 * y : 16 * y + 16, 16 * x : 16 * x + 16], 10)["A"] for y, x in corners]


def whole_fit(frames):
    return oracles.lds(frames, len(frames) - 2)["A"]


def martin_distance(first, second):
    (a1, c1), (a2, c2) = first, second
    c, n = np.hstack([c1, c2]), len(a1)
    gram = scipy.linalg.solve_discrete_lyapunov(scipy.linalg.block_diag(a1, a2).T, c.T @ c)
    own1, own2, cross = (np.linalg.slogdet(part)[1] for part in (gram[:n, :n], gram[n:, n:], gram[:n, n:]))
    return own1 + own2 - 2 * cross


def synthesized(frames):
    """As many new frames, from a fit of whole frames with the order that dtdask would choose."""
    y, order = frames.reshape(len(frames), -1).T.astype(float), min(50, len(frames) - 2)
    mean = y.mean(axis=1, keepdims=True)
    u, s, vt = np.linalg.svd(y - mean, full_matrices=False)
    x = s[:order, None] * vt[:order]
    a = x[:, 1:] @ np.linalg.pinv(x[:, :-1])
    noises = np.random.default_rng(0).multivariate_normal(
        np.zeros(order), np.cov(x[:, 1:] - a @ x[:, :-1]), len(frames)
    )
    states = [x[:, 0]]
    for noise in noises[1:]:
        states.append(a @ states[-1] + noise)
    return (np.array(states) @ u[:, :order].T + mean.T).clip(0, 255).astype(np.uint8).reshape(frames.shape)


def as_new(frame):
    """A decoded frame's time, and the frame without the type that it had, which would bind the encoder."""
    frame.pict_type = av.video.frame.PictureType.NONE
    return frame.time, frame

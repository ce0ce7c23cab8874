"""What people write without dtdask."""

import io

import av
import numpy as np
import scipy.linalg
from skimage.feature import local_binary_pattern

from dtdask.core import files
from tests.support import oracles


def gray_frames(url, options, count):
    with av.open(io.BytesIO(files.read_bytes(url, options))) as container:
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

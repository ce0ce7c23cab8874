"""Which clips show the same footage, exactly or nearly."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dtdask.kernels.grid import window_keys
from dtdask.kernels.sketches import first_near, sketches_of

_COMPARED_WINDOWS = 1 << 16  # every pair is compared, so with more than these each clip gives only its first few


def exact_copies(samples: np.ndarray) -> np.ndarray:
    """For each sample, a number that the samples of its clip and of that clip's copies share."""
    prints = np.zeros(samples["clip"].max() + 1, np.uint64)
    np.add.at(prints, samples["clip"], samples["fingerprint"])
    return pd.factorize(prints[samples["clip"]])[0]


def near_copies(samples: np.ndarray) -> np.ndarray:
    """The same, for clips of which any two windows have sketches that are near."""
    windows = samples[np.unique(window_keys(samples), return_index=True)[1]]
    place_in_clip = np.arange(len(windows)) - windows["clip"].searchsorted(windows["clip"])
    windows = windows[place_in_clip < max(1, _COMPARED_WINDOWS // len(np.unique(windows["clip"])))]
    firsts = first_near(np.ascontiguousarray(sketches_of(windows).T))
    return components(windows["clip"], windows["clip"][firsts], samples["clip"].max() + 1)[samples["clip"]]


def copies(samples: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Both kinds. Where the three or more clips of a class all move alike, that is how the class moves."""
    near, clips = near_copies(samples), samples["clip"]
    by_class = pd.DataFrame({"near": near, "clip": clips}).groupby(codes).transform("nunique")
    is_usual = ((by_class["near"] == 1) & (by_class["clip"] > 2)).to_numpy()
    return pd.factorize(joined(exact_copies(samples), np.where(is_usual, near.max() + 1 + clips, near)))[0]


def joined(keys: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The keys, with any two that share one of `links` made one."""
    keys = pd.factorize(keys)[0]
    return components(keys, links + keys.max() + 1, keys.max() + links.max() + 2)[keys]


def components(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    edges = coo_array((np.ones(len(first), bool), (first, second)), shape=(size, size))
    return connected_components(edges, directed=False)[1]

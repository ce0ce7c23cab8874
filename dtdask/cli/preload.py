"""Imported once by the process that local workers are forked from, so that each starts ready to work."""

import gc

import numpy as np

from dtdask.kernels.pixels import lottery
from dtdask.learning import trials  # noqa: F401
from dtdask.methods import inputs  # noqa: F401

lottery(np.zeros(1, np.int64))  # the first kernel that runs sets up all of Numba
gc.freeze()  # a collection would write to every one of these objects, and so copy their pages into each worker

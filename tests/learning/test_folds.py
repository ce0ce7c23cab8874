import numpy as np
import pytest

from dtdask.learning.folds import Origins, as_origins, group_folds
from dtdask.learning.rows import balanced_sample


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_together_and_each_row_is_tested_once(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 40, 500)
    codes = np.where(groups < 10, random.integers(0, 4, 500), groups % 4)
    folds = group_folds(codes, as_origins(groups, 500), 5, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(500))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert np.ptp(np.bincount(codes[test]) / np.bincount(codes)) < 0.2


def test_a_class_of_one_file_is_split_without_shared_pixels():
    starts = np.random.default_rng(0).integers(0, (100, 200, 200), (120, 3))
    codes = np.arange(120) % 2
    origins = Origins(codes, codes, np.stack([starts, starts + 50], axis=2))
    folds = group_folds(codes, origins, 3, 0)
    assert sum(len(test) for _, test in folds) == 120
    for train, test in folds:
        meets = (np.abs(starts[train, None] - starts[test]) < 50).all(axis=2) & (codes[train, None] == codes[test])
        assert not meets.any()
        assert np.bincount(codes[train]).min() > 10


def test_a_class_that_cannot_be_split_only_trains():
    codes = np.array([0, 0, 0, 1, 1, 1, 2])
    folds = group_folds(codes, as_origins(None, 7), 3, 0)
    assert len(folds) == 3
    for train, test in folds:
        assert 6 in train
        assert sorted(codes[test]) == [0, 1]


def test_a_bounded_sample_spares_small_classes():
    codes = np.repeat([0, 1, 2], [1000, 500, 5])
    assert np.bincount(codes[balanced_sample(codes, 105, 0)]).tolist() == [50, 50, 5]

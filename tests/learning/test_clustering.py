import dask.array as da
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

from dtdask import InputError
from dtdask.learning import clustering
from dtdask.learning.clustering import find_clusters, silhouettes_of


def blobs(classes=4, each=60, width=12, seed=0):
    random = np.random.default_rng(seed)
    truth = np.repeat(np.arange(classes), each)
    x = 6 * np.eye(width)[truth] + random.normal(size=(len(truth), width)) / 2
    return x.astype(np.float32), random.integers(1 << 63, size=len(x), dtype=np.uint64), truth


def test_signed_features_in_any_units_and_the_number_of_clusters():
    x, prints, truth = blobs()
    units = np.float32(10) ** np.arange(-8, 4)
    found = find_clusters(np.column_stack([(x - 50) * units, np.full(len(x), 0.1)]), prints)
    assert adjusted_rand_score(truth, found.codes) == 1


def test_a_single_feature_has_more_than_two_clusters():
    truth = np.repeat(np.arange(5), 40)
    x = 10.0 * truth[:, None] + np.random.default_rng(0).normal(size=(200, 1))
    assert adjusted_rand_score(truth, find_clusters(x, np.arange(200), 5).codes) == 1


def test_spread_that_all_classes_share_is_discounted():
    x, prints, truth = blobs(classes=3, each=200, width=24)
    x[:, 3:9] *= 6
    assert adjusted_rand_score(truth, find_clusters(x, prints, 3, parts=[("embedding", 24)]).codes) > 0.95
    x[:, 3:9] *= 1.5
    assert adjusted_rand_score(truth, KMeans(3, n_init=10, random_state=0).fit_predict(x)) < 0.5
    assert adjusted_rand_score(truth, find_clusters(x, prints, 3, parts=[("embedding", 24)]).codes) > 0.9


def test_neither_chunks_nor_order_matter_when_only_a_sample_is_learnt_from(monkeypatch):
    monkeypatch.setattr(clustering, "SAMPLE_ROWS", 80)
    x, prints, truth = blobs()
    found, order = find_clusters(x, prints, 6), np.random.default_rng(1).permutation(len(x))
    shuffled = find_clusters(da.from_array(x[order], chunks=(37, -1)), prints[order], 6)
    assert found.learnt_from == 80
    assert np.array_equal(shuffled.codes, found.codes[order])
    assert np.array_equal(shuffled.distances, found.distances[order])
    assert all(len(set(truth[found.codes == code])) == 1 for code in range(6))
    assert (np.diff(np.bincount(found.codes)) <= 0).all()
    assert not np.array_equal(find_clusters(x, prints, 6, seed=1).distances, found.distances)


def test_copies_do_not_crowd_the_sample(monkeypatch):
    monkeypatch.setattr(clustering, "SAMPLE_ROWS", 130)
    x, prints, truth = blobs(each=30)
    rows = np.append(np.zeros(5000, int), np.arange(len(x)))
    found = find_clusters(x[rows], prints[rows])
    assert found.learnt_from == len(x)
    assert adjusted_rand_score(truth[rows], found.codes) == 1


def test_silhouettes_are_scikit_learns():
    x, _, truth = blobs()
    finest = np.append(truth[:-1], 4)  # one cluster has a single member
    distances, partitions = pairwise_distances(x.astype(float)), [finest % 2, finest % 3, finest]
    expected = [silhouette_score(distances, codes, metric="precomputed") for codes in partitions]
    assert silhouettes_of(distances, partitions) == pytest.approx(expected)


def test_the_fewest_rows_and_rows_that_cannot_be_clustered():
    assert sorted(find_clusters(np.eye(2), np.arange(2)).codes) == [0, 1]
    assert sorted(find_clusters(np.eye(4), np.arange(4), 4).codes) == [0, 1, 2, 3]
    with pytest.raises(InputError, match="two clusters cannot be made of 1 distinct sample"):
        find_clusters(np.ones((9, 3)), np.arange(9))
    with pytest.raises(InputError, match="not finite"):
        find_clusters(np.array([[0.0], [1], [np.nan]]), np.arange(3))

"""Volume LBP, BSIF on three planes and the bag of systems, against their equations written plainly."""

import numpy as np
import pytest
from scipy import linalg, ndimage, stats
from sklearn.decomposition import FastICA

import dtdask as dt
from dtdask.descriptors.bsif import BsifPlanes
from dtdask.descriptors.bsif_filters import learn_filters
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from dtdask.learning.bag_of_systems import BagOfSystems, k_medoids
from tests.support.media import texture, write_video


def volume_codes(video, radius, neighbors, lag):
    reach = int(np.ceil(radius))
    t, y, x = np.mgrid[lag : len(video) - lag, reach : video.shape[1] - reach, reach : video.shape[2] - reach]
    angles = 2 * np.pi * np.arange(neighbors) / neighbors
    ring = [(y - radius * np.sin(angle), x + radius * np.cos(angle)) for angle in angles]
    points = [(t - lag, y, x), *((t + step, *place) for step in (-lag, 0, lag) for place in ring), (t + lag, y, x)]
    levels = (ndimage.map_coordinates(video.astype(float), point, order=1, mode="nearest") for point in points)
    return sum((level - video[t, y, x] > -1e-9) << bit for bit, level in enumerate(levels))


@pytest.mark.parametrize(("radius", "neighbors", "lag"), [(1, 4, 1), (1, 2, 1), (2, 4, 2), (1.5, 3, 1)])
def test_volume_lbp(radius, neighbors, lag):
    video = np.random.default_rng(0).integers(100, 106, (300, 11, 14), np.uint8)  # in two pieces, with many ties
    found = dt.features(video, "vlbp", radius=radius, neighbors=neighbors, time_radius=lag)["features"].values[0]
    codes = volume_codes(video, radius, neighbors, lag)
    assert np.array_equal(np.rint(found * codes.size), np.bincount(codes.ravel(), minlength=4 << 3 * neighbors))


@pytest.mark.parametrize(("shape", "row_step"), [((270, 12, 15), 1), ((7, 130, 140), 2)])
def test_bsif_codes_are_the_signs_of_the_filters_responses(shape, row_step):
    video = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    descriptor = BsifPlanes((3, 5)).fitted([video], np.array([""]), 0)
    (table,) = describe(dt.open_corpus([video]), [Pipeline(descriptor, Sampling())])
    missing_axes = np.repeat([0, 1, 2], 2)  # those that the planes xy, xt and yt lack
    for found, filters, axis in zip(table.features.reshape(6, 256), descriptor.bank_filters, missing_axes, strict=True):
        responses = (ndimage.correlate(video.astype(float), np.expand_dims(each, axis)) for each in filters)
        codes = sum((response > 0) << bit for bit, response in enumerate(responses))[2:-2, 2:-2:row_step, 2:-2]
        # Single precision may turn a response that is all but 0.
        assert np.abs(np.rint(found * codes.size) - np.bincount(codes.ravel(), minlength=256)).sum() <= 2


def test_bsif_filters_unmix_independent_sources_as_fastica_does():
    random = np.random.default_rng(0)
    mixing = random.standard_normal((8, 9))
    mixing -= mixing.mean(axis=1, keepdims=True)
    sources = random.laplace(size=(40, 500, 8))
    (filters,) = learn_filters(list((sources @ mixing).reshape(40, 500, 3, 3) + 100), [("xy", 3)], 0)
    patches = sources.reshape(-1, 8) @ mixing
    ours, theirs = patches @ filters.reshape(8, 9).T, FastICA(8, fun="cube", random_state=0).fit_transform(patches)
    np.testing.assert_allclose(np.cov(ours.T), np.eye(8), atol=0.05)
    np.testing.assert_allclose(filters.sum(axis=(1, 2)), 0, atol=1e-9)
    for answer in (sources.reshape(-1, 8), theirs):
        assert np.abs(np.corrcoef(ours.T, answer.T)[:8, 8:]).max(axis=0).min() > 0.99
    assert stats.kurtosis(ours).min() > 2


def test_bsif_describes_still_and_flat_footage(tmp_path):
    path = write_video(tmp_path / "flat.mp4", np.full_like(texture(12, 16, 16), 90))
    histograms = dt.features(path, "bsif-top")["features"].values.reshape(9, 256)
    assert (histograms[:, 0] == 1).all()


def martin(first, second):
    """Minus the logarithm of the squared cosines of the angles between two long observability matrices."""
    matrices = [np.vstack([c @ np.linalg.matrix_power(a, k) for k in range(60)]) for a, c in (first, second)]
    return -2 * np.log(np.cos(linalg.subspace_angles(*matrices))).sum()


def test_the_bag_of_systems_counts_the_words_that_are_nearest_by_the_martin_distance():
    random = np.random.default_rng(0)
    systems = random.standard_normal((8, 5, 2 + 6, 2))
    systems[:, :, :2] *= 0.2
    rows = np.concatenate([np.ones((8, 5, 1)), systems.reshape(8, 5, -1)], axis=2)
    rows[0, 3:] = 0  # a short clip
    bag = BagOfSystems(order=2, votes=5, words=6).fit(rows.reshape(8, -1), np.arange(8) % 2)
    words = [(a, c.T) for a, c in zip(bag.a_, bag.c_, strict=True)]
    expected, nearest = np.zeros((8, 6)), []
    for row, place in zip(*np.nonzero(rows[:, :, 0]), strict=True):
        distances = [martin(np.vsplit(systems[row, place], [2]), word) for word in words]
        expected[row, np.argsort(distances)[:4]] += [1, 1 / 2, 1 / 4, 1 / 8]
        nearest.append(min(distances))
    np.testing.assert_allclose(bag.histograms(rows.reshape(8, -1)), expected / expected.sum(axis=1, keepdims=True))
    assert np.sum(np.array(nearest) < 1e-5) == 6  # each word is one of the systems


def test_k_medoids_finds_the_middle_of_each_cluster():
    points = np.array([0, 1, 2, 100, 101, 102, 300, 301, 302])
    distances = np.square(points[:, None] - points).astype(float)
    assert sorted(k_medoids(distances, 3, 0)) == [1, 4, 7]
    assert len(k_medoids(np.zeros((4, 4)), 3, 0)) == 1

import dask.array as da
import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import dtdask as dt
from dtdask.learning import fused
from dtdask.learning.projection import KINDS, ProjectedClassifier
from dtdask.learning.scatter import scatter_of
from tests.support import oracles


def histograms(count=90, patches=3, bins=12, classes=3, seed=0, spread=40):
    random, y = np.random.default_rng(seed), np.arange(count) % classes
    centres = np.random.default_rng(0).dirichlet(np.ones(bins), (classes, patches))
    counts = random.gamma(spread * centres[y] + 0.1)
    return counts / counts.sum(axis=2, keepdims=True), y


def assert_equal_up_to_signs(actual, expected):
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=1e-7)


class AnyRows:
    """Lets scikit-learn's rows of any width through an LDS classifier, whose own rows are flagged blocks.

    Only the reading of blocks from a row changes: a fixed smooth map makes each row one system near `usual_block`.
    """

    usual_block = (0.98, 0, 0, 0.98)  # its responses fade slowly, so they can be told apart

    def _voters(self, x, owners):
        mixing = np.random.default_rng(0).normal(size=(x.shape[1], len(self.usual_block)))
        blocks = self.usual_block + 0.1 * np.tanh(x @ mixing / 2)
        return super()._voters(np.hstack([np.ones((len(x), 1)), blocks]), owners)


class AnyRowsMartin(AnyRows, dt.MartinNeighbors):
    usual_block = (0.5, 0, 0, 0.5, 1, 0, 0, 1, 0, 0)  # A above the C of three pixels


class AnyRowsInvariants(AnyRows, dt.InvariantClassifier):
    pass


class PublicProjected(ProjectedClassifier, ClassifierMixin, BaseEstimator):
    pass


class AnyRowsVote(AnyRows, dt.ImpulseVote):
    pass


@parametrize_with_checks([
    AnyRowsMartin(order=2), AnyRowsInvariants(), AnyRowsVote(order=2), dt.SceneDiscriminant(),
    *(dt.PrincipalHistogramAnalysis(kind=kind) for kind in KINDS),
    dt.PrincipalHistogramAnalysis(3, n_discriminants=2),
    dt.ChiSquareNeighbors(), dt.FrameToFrameNeighbors(), dt.RbfSvm(), dt.FusedClassifier(),
    PublicProjected(dt.PrincipalHistogramAnalysis(), dt.RbfSvm()),
])  # fmt: skip
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("discriminants", [None, 2])
@pytest.mark.parametrize(("count", "bins"), [(91, 12), (20, 64)])  # more clips than bins, and fewer
def test_projections_equal_the_equations(kind, discriminants, count, bins):
    h, y = histograms(count, bins=bins)
    parts = {"independent": [h], "dependent": np.split(h, 3, axis=1), "concatenated": [h.reshape(count, 1, -1)]}[kind]
    expected = np.hstack([oracles.projection(part, y, 6, discriminants).reshape(count, -1) for part in parts])
    analysis = dt.PrincipalHistogramAnalysis(6, kind, n_discriminants=discriminants)
    assert_equal_up_to_signs(analysis.fit_transform(h, y), expected)
    lazy = da.from_array(h, (7, 1, bins))
    assert_equal_up_to_signs(analysis.fit(lazy, y).transform(lazy).compute(), expected)


def test_scatter_merges_stably_far_from_the_origin():
    x, codes = np.random.default_rng(0).normal(size=(200, 5)), np.repeat([0, 1, 2, 3], 50)
    expected = sum(49 * np.cov(x[codes == code].T) for code in range(4))
    np.testing.assert_allclose(scatter_of(da.from_array(x + 1e8, (7, 5)), codes).within[0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_dimensions_are_capped_at_the_rank_so_chunking_moves_no_answer(kind):
    (h, y), (unseen, _) = histograms(9, bins=64), histograms(200, bins=64, seed=1, spread=3)
    h[:, :, :5] = unseen[:, :, :3] = 0
    model = make_pipeline(dt.PrincipalHistogramAnalysis(500, kind), dt.ChiSquareNeighbors())
    answers = model.fit(h, y).predict(unseen)
    assert model[0].n_components_ == (18 if kind == "independent" else 6)
    assert np.isfinite(model.predict_proba(unseen)).all()
    np.testing.assert_array_equal(model.fit(da.from_array(h[::-1], 2), y[::-1]).predict(unseen), answers)


def test_one_clip_a_class_or_no_variation_still_fits():
    h, y = histograms(3)
    for x in (h, np.ones_like(h)):
        for model in (
            ProjectedClassifier(dt.PrincipalHistogramAnalysis(), dt.ChiSquareNeighbors()),
            dt.FusedClassifier(),
        ):
            assert np.isfinite(model.fit(x, y).predict_proba(x)).all()
            assert model.held_out_ == "nothing"
            assert x is not h or model.predict(x).tolist() == [0, 1, 2]


def test_neighbours_and_svm_agree_with_scikit_learn():
    (h, y), (unseen, _) = histograms(classes=4, spread=3), histograms(seed=1, classes=4, spread=3)
    x, unseen = h.reshape(90, -1) - 0.05, unseen.reshape(90, -1) - 0.05
    peer = KNeighborsClassifier(1, metric=lambda a, b: ((a - b) ** 2 / (abs(a) + abs(b))).sum()).fit(x, y)
    lazy = dt.ChiSquareNeighbors().fit(da.from_array(x, 20), y).predict(da.from_array(unseen, 20))
    np.testing.assert_array_equal(lazy.compute(), peer.predict(unseen))
    for labels in (y, y % 2):
        peer = SVC(C=10, gamma=0.5 / x.var(axis=0).sum(), class_weight="balanced").fit(x, labels)
        assert (dt.RbfSvm(10, 0.5).fit(x, labels).predict(unseen) == peer.predict(unseen)).mean() > 0.97


def test_frames_are_matched_in_order_and_absent_ones_are_left_out():
    a, b, none = [1, 0], [0, 1], [0, 0]
    model = dt.FrameToFrameNeighbors(3).fit([a + b + a, b + a + a], ["aba", "baa"])
    assert model.predict([a + none + none, b + a + none]).tolist() == ["aba", "baa"]


@pytest.mark.parametrize("filled", [0.1, 0.9])
def test_frames_are_compared_one_by_one_however_sparse_they_are(filled):
    random = np.random.default_rng(0)
    rows = (random.random((110, 4, 30)) * (random.random((110, 4, 30)) < filled)).astype(np.float32)
    rows[::3, 2:] = 0
    x, y = rows[70:, None].astype(float), rows[:70].astype(float)
    shared = x.any(axis=3) & y.any(axis=2)
    each = (np.square(x - y) / np.maximum(x + y, 1e-30)).sum(axis=3)
    expected = (each * shared).sum(axis=2) / np.maximum(shared.sum(axis=2), 1)
    model = dt.FrameToFrameNeighbors(4).fit(rows[:70], np.arange(70) // 35)
    np.testing.assert_allclose(model._distances(rows[70:].reshape(40, -1)), expected, atol=1e-4)


def test_a_pipeline_in_a_grid_search_on_lazy_histograms(synthetic):
    corpus = dt.open_corpus(synthetic)
    pipeline = make_pipeline(dt.PrincipalHistogramAnalysis(), dt.ChiSquareNeighbors())
    grid = {"principalhistogramanalysis__n_components": [3, 8]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(dt.super_histogram(corpus), corpus.labels)
    assert search.best_score_ > 0.5  # chance is 0.2
    assert search.best_estimator_[0].mean_.shape == (9, 256)


def test_the_pretrial_finds_the_dimensions_that_matter():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    x = random.normal(size=(400, 60)) * np.r_[np.full(24, 10), np.full(36, 0.01)]
    x[:, 24] += y
    assert dt.PrincipalHistogramAnalysis().fit(x, y).n_components_ >= 25


def test_fused_from_chunks_and_with_unbalanced_classes():
    (h, y), (unseen, truth) = histograms(600, spread=6), histograms(600, seed=1, spread=6)
    kept = (y == 0) | (np.arange(600) < 12)
    model = dt.FusedClassifier([("histogram", 12)] * 3, max_rows=100)
    chances = model.fit(h[kept], y[kept]).predict_proba(unseen)
    assert min((chances.argmax(axis=1) == code)[truth == code].mean() for code in range(3)) > 0.7
    np.testing.assert_allclose(model.fit(da.from_array(h[kept], 30), y[kept]).predict_proba(unseen), chances, atol=1e-3)


def test_confidence_is_calibrated_on_held_out_groups():
    random = np.random.default_rng(0)

    def cameras(count):
        y = np.repeat(np.arange(count) % 2, 10)
        return np.repeat(random.normal(size=(count, 8)), 10, axis=0) + y[:, None] * 0.5 + random.normal(
            0, 0.1, (len(y), 8)
        ), y

    (x, y), (unseen, truth) = cameras(120), cameras(400)
    gaps = []
    for groups in (np.arange(1200) // 10, None):
        chances = dt.FusedClassifier().fit(x, y, groups).predict_proba(unseen)
        gaps.append(chances.max(axis=1).mean() - (chances.argmax(axis=1) == truth).mean())
    assert abs(gaps[0]) < 0.08 < 0.2 < gaps[1]


def test_the_vote_declines_when_nothing_is_close():
    def bags(*poles):
        return np.array([[1, *np.diag([pole, pole / 2]).ravel()] for pole in poles])

    vote = dt.ImpulseVote(order=2, epsilon=0.15).fit(
        bags(0.95, 0.96, -0.95, -0.96), ["slow", "slow", "unknown", "unknown"]
    )
    assert vote.predict(bags(0.955, -0.955, 3)).tolist() == ["slow", "unknown", "(unknown)"]


@pytest.mark.parametrize(
    ("estimator", "row", "cause"),
    [
        (dt.InvariantClassifier(votes=2), [1, 0.5, 0.5], "cannot hold 2 blocks"),
        (dt.InvariantClassifier(), [0.3, 0.5, 0.5], "must start with 1, -1 or 0"),
        (dt.ImpulseVote(order=3), [1, 0.5, 0, 0, 0.5], "has 4 values, which is no A of order 3"),
        (dt.MartinNeighbors(order=2), [1, 0.5, 0, 0, 0.5], "has 4 values, which is no A above a C of order 2"),
    ],
)
def test_rows_that_are_not_the_blocks_of_an_lds_classifier_are_refused(estimator, row, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.fit([row, row], ["a", "b"])


@pytest.mark.parametrize("colour_width", [0, 12])
def test_fused_gives_the_same_scores_within_the_span_of_few_rows(monkeypatch, colour_width):
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 60)
    x = random.dirichlet(np.ones(300), 60) + 0.002 * random.random((3, 300))[y]
    x[50::2, 288:] = 0  # gray rows take the other head
    scores = []
    for few_rows in (0, 0.5):
        monkeypatch.setattr(fused, "_FEW_ROWS", few_rows)
        estimator = dt.FusedClassifier([("histogram", 288), ("histogram", 12)], colour_width)
        scores.append(estimator.fit(x[:50], y[:50]).class_scores(x[50:]))
    np.testing.assert_allclose(*scores, atol=1e-4)

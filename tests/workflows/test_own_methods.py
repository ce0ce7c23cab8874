"""A user's own features and classifiers, with no edit of the package."""

import functools
import json
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import dtdask as dt
from dtdask.core.code_identity import identity_of, is_same_code
from dtdask.methods import registry
from dtdask.methods.plugins import load_plugin
from tests.support.media import texture, write_video

PLUGIN = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import dtdask as dt
from my_helpers import spread


class Logs(TransformerMixin, BaseEstimator):
    def fit(self, x, y):
        self.floor_ = x.min()
        return self

    def transform(self, x):
        return np.log1p(x + self.floor_)


def changes(video):
    return [spread(np.diff(video.astype(float), axis=axis)) for axis in range(3)]


mine = dt.Method(changes, make_pipeline(Logs(), RandomForestClassifier(10)), name="mine")
"""
HELPERS = """
import functools
from scipy.stats import norm

@functools.cache
def scale():
    return norm.ppf(0.9)

def spread(values):
    return values.std() * scale()
"""


@pytest.fixture(autouse=True)
def forget_methods():
    yield
    registry.DEFINED.clear()
    for name in ("my", "my_helpers"):
        sys.modules.pop(name, None)


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/my_helpers.py").write_text(HELPERS)
    (tmp_path / "code/my.py").write_text(PLUGIN)
    return tmp_path / "code/my.py"


def changes(video):
    video = video.astype(float)
    return np.log1p([np.diff(video, order, axis).std() for axis in range(3) for order in (1, 2)])


class Flicker(dt.CustomDescriptor):
    overlap = 1

    def summarise(self, video):
        return np.abs(np.diff(video.astype(float), axis=0)).mean(axis=(1, 2)).sum()

    def merge(self, earlier, later):
        return earlier + later

    def finish(self, summary, frames):
        return summary / (frames - 1)


class Words(dt.CustomDescriptor):
    def __init__(self):
        self.centre = 0

    def fit(self, videos, labels):
        self.centre = np.mean([video.mean() for video in videos])
        self.codebook = KMeans(4, n_init=1, random_state=0).fit(np.vstack(list(map(self.steps, videos))))

    def steps(self, video):
        return np.abs(np.diff(video[:9, ::8, ::8].astype(float), axis=0)).reshape(8, -1).T

    def summarise(self, video):
        return [*np.bincount(self.codebook.predict(self.steps(video)), minlength=4), video.mean() - self.centre]


def values(source, method, **options):
    return dt.features(source, method, **options)["features"].values


def test_a_function_sees_the_whole_of_a_long_clip_and_is_never_merged(tmp_path, many_shares):
    many_shares(8)
    path = write_video(tmp_path / "long.mp4", texture(600, 64, 96))
    video = dt.open_video(path).values
    method = dt.Method(lambda video: [*video.shape, np.median(video.mean(axis=(1, 2)))])
    np.testing.assert_allclose(values(path, method), [method.features(video)], rtol=1e-6)
    dt.extract(path, tmp_path / "store", method)
    assert dt.export(tmp_path / "store", tmp_path / "f.csv")["features"] == 4
    assert pd.read_csv(tmp_path / "f.csv")["f0"].tolist() == [600]

    expected = np.abs(np.diff(video.astype(float), axis=0)).mean()
    np.testing.assert_allclose(values(path, dt.Method(Flicker())), [[expected]], rtol=1e-6)
    unmerged = type("Unmerged", (dt.CustomDescriptor,), {"summarise": lambda self, video: video.mean()})
    np.testing.assert_allclose(values(path, dt.Method(unmerged())), [[video.mean()]], rtol=1e-6)


def test_a_function_gets_each_block_and_colour_if_it_asks_and_may_spoil_its_copy():
    video = np.random.default_rng(0).integers(40, 200, (8, 16, 16, 3), np.uint8).repeat(2, 1).repeat(2, 2)

    def spoiling(block):
        means = block.mean(axis=(0, 1, 2))
        block[:] = 0
        return means

    found = values(video, dt.Method(spoiling, color=True), block=16, window=4, step=2)
    blocks = [video[t : t + 4, y : y + 16, x : x + 16] for t in (0, 2, 4) for y in (0, 16) for x in (0, 16)]
    np.testing.assert_allclose(found, [block.mean(axis=(0, 1, 2)) for block in blocks], atol=0.2)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(max_iter=1000),
        make_pipeline(FunctionTransformer(np.sqrt), StandardScaler(), SVC()),
        RandomForestClassifier(5, random_state=3),
        RidgeClassifier(),
        KNeighborsClassifier(20),  # more neighbours than a pretrial has rows
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_answers_as_it_does_alone_and_is_saved_without_pickle(estimator, synthetic, tmp_path):
    corpus, method = dt.open_corpus(synthetic), dt.Method(changes, estimator, name="mine")
    x, result = values(corpus, method), dt.evaluate(corpus, method)[0]
    for (train, test), answers in zip(result.folds, result.answers, strict=True):
        expected = clone(estimator).fit(x[train], corpus.labels[train]).predict(x[test])
        assert np.array(result.classes)[answers.predicted].tolist() == expected.tolist()

    model = dt.train(corpus, method, out=tmp_path / "m")
    assert dt.load_model(tmp_path / "m").name == model.name
    expected = clone(estimator).fit(x, corpus.labels).predict(x)
    assert dt.predict(tmp_path / "m", corpus)["label"].tolist() == expected.tolist()
    assert all(name.endswith((".json", ".npy")) for name in zipfile.ZipFile(tmp_path / "m").namelist())


def test_dtdask_s_features_take_another_classifier_and_such_a_model_opens_alone(synthetic, tmp_path):
    method = dt.Method("lbp-top", RidgeClassifier(1e-4), name="ridge")
    x, labels = values(synthetic, "lbp-top", radius=2), dt.open_corpus(synthetic).labels
    dt.train(synthetic, method, radius=2, out=tmp_path / "m")
    registry.DEFINED.clear()
    fitted = dt.load_model(tmp_path / "m").estimator.estimator_
    np.testing.assert_allclose(fitted.coef_, RidgeClassifier(1e-4).fit(x, labels).coef_, rtol=1e-3, atol=1e-3)


def test_a_model_that_names_other_code_is_refused_and_the_code_is_not_run(synthetic, tmp_path):
    model = dt.train(synthetic, dt.Method(changes, make_pipeline(FunctionTransformer(), RidgeClassifier())))
    forged = make_pipeline(FunctionTransformer(subprocess.getoutput), model.estimator.estimator_[-1])
    model.estimator.packed_ = np.frombuffer(skops.io.dumps(forged), np.uint8)
    with pytest.raises(dt.InputError, match=r"holds subprocess\.getoutput"):
        model.save(tmp_path / "m")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model.estimator), "unpack", lambda *arguments: None)
        model.save(tmp_path / "m")
    with pytest.raises(dt.InputError, match=r"m: its estimator holds subprocess\.getoutput"):
        dt.load_model(tmp_path / "m")


def test_every_command_takes_a_plugin_that_the_workers_cannot_import(plugin, synthetic, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = ("--plugin", plugin, "--method", "mine")
    assert cli("evaluate", synthetic, "--method", "mine").refused("no method 'mine'", "--plugin")
    assert cli("extract", synthetic, "--out", "store", *own, "--json").json["described"] == 30
    from_store = cli("evaluate", "store", "--plugin", plugin, "--json").json["results"][0]
    assert from_store["confusion"] == cli("evaluate", synthetic, *own, "--json").json["results"][0]["confusion"]
    with dask.config.set(scheduler="sync"):
        assert from_store["confusion"] == dt.evaluate(synthetic, "mine")[0].confusion.tolist()
    assert cli("train", synthetic, "--out", "m", "--block", 16, "--window", 12, *own).status == 0
    clip = min(synthetic.glob("*/*.mp4"))
    (answer,) = cli("predict", "m", clip, "--plugin", plugin, "--json").json["results"]
    with dask.config.set(scheduler="sync"):
        assert answer["confidence"] == pytest.approx(dt.predict("m", clip)["confidence"][0])
    (tmp_path / "job.toml").write_text(
        f"command = 'label'\nmodel = 'm'\ncorpus = '{clip}'\nout = 'labels'\nplugin = 'code/my.py'\noverlay = false"
    )
    assert cli("run", "job.toml").status == 0

    registry.DEFINED.clear()
    assert cli("predict", "m", clip).refused("m: these features come from your own changes", "--plugin")
    assert cli("export", "store", "--out", "f.parquet").status == 0
    plugin.write_text("# A comment changes nothing.\n" + PLUGIN)
    assert cli("extract", synthetic, "--out", "store", *own, "--json").json["reused"] == 30
    (plugin.parent / "my_helpers.py").write_text("def spread(values):\n    return abs(values).mean()\n")
    del sys.modules["my_helpers"]
    for command in (("extract", synthetic, "--out", "store", *own), ("evaluate", "store", *own)):
        assert cli(*command).refused("store: it was made with an earlier changes")
    assert cli("predict", "m", clip, "--plugin", plugin).refused("no method that is defined here has the same code")


def test_an_entry_point_offers_a_method(plugin, synthetic, monkeypatch):
    (about := plugin.parent / "my-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: my\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[dtdask.methods]\nmine = my:mine\n")
    monkeypatch.syspath_prepend(plugin.parent)
    assert dt.evaluate(synthetic, "lbp").results
    assert "my" not in sys.modules
    assert values(synthetic, "mine").shape == (30, 3)


def defined(source):
    exec(textwrap.dedent(source), names := {"__name__": "__main__", "np": np, "functools": functools})
    return identity_of(names["f"])


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("f = lambda v: v {} 1", "+", "-"),
        ("f = lambda v: [np.{}(x) for x in v]", "mean", "std"),
        ("BINS = {}\nf = lambda v: np.histogram(v, BINS)", "8", "9"),
        ("W = np.arange({})\nf = lambda v: v @ W", "3", "3.0"),
        ("g = functools.cache(lambda: {})\nf = lambda v: g()", "1", "2"),
        ("f = (lambda n: lambda v: v * n)({})", "1", "2"),
        ("from {} import sobel\nf = lambda v: sobel(v)", "scipy.ndimage", "skimage.filters"),
        ("F = [np.mean, np.std, np.{}]\nf = lambda v: F", "mean", "std"),
        ("f = lambda v: v * f.k\nf.k = {}", "2", "3"),
        ("g = functools.singledispatch(len)\ng.register(int, lambda x: {})\nf = lambda v: g(v)", "2", "3"),
        ("from scipy import stats\nN = stats.norm({})\nf = lambda v: N.cdf(v)", "2", "3"),
        ("f = lambda v, n={}: v * n", "1", "2"),
        ("f = functools.partial(np.mean, axis={})", "1", "2"),
        ("f = lambda v: v in {{'a', {!r}}}", "b", "c"),
        ("class A:\n  def __init__(self, n): self.n = n\n  def __call__(self, v): return v\nf = A({})", "1", "2"),
        ("class A:\n  @staticmethod\n  def g(): return {}\nclass B(A): pass\nf = B()", "1", "2"),
    ],
)
def test_any_change_that_a_function_reaches_is_noticed(source, before, after):
    assert is_same_code(
        defined(source.format(before)), defined("# moved\nimport numpy as np\n" + source.format(before))
    )
    assert not is_same_code(defined(source.format(before)), defined(source.format(after)))


def test_a_function_has_one_identity_in_every_process(plugin):
    plugin.write_text(PLUGIN + "NAMES = {'a', 'b', 'c'}\nf = lambda v: [changes, Logs(), NAMES, v in {'d', 'e', 'f'}]")
    script = "import sys; sys.path.append('.'); import my\n"
    script += "from dtdask.core.code_identity import identity_of; print(identity_of(my.f))"
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", script], cwd=plugin.parent, text=True)
    first = run().strip()
    assert first == run().strip()
    compiled, written, _ = first.split(":")
    assert is_same_code(first, f"other:{written}:2.7")
    assert not is_same_code(first, f"{compiled}:other:2.7")


def test_what_a_function_keeps_for_itself_is_no_change_but_a_new_setting_is(synthetic, tmp_path):
    calls, cache, settings = [], {}, {"gain": 1}

    def counting(video):
        calls.append(key := video.shape)
        cache[key] = True
        return changes(video) * settings["gain"]

    model = dt.train(synthetic, method := dt.Method(counting))
    dt.extract(synthetic, tmp_path, method)
    calls_before = len(calls)
    assert (dt.extract(synthetic, tmp_path, method).reused, len(calls)) == (30, calls_before)
    assert len(dt.predict(model, synthetic)) == 30
    settings["gain"] = 5
    with pytest.raises(dt.InputError, match="has changed since this model was trained"):
        dt.predict(model, synthetic)


def test_a_classifier_opens_after_its_file_is_renamed_and_a_lambda_is_refused(plugin, synthetic, tmp_path, monkeypatch):
    load_plugin(str(plugin))
    expected = dt.predict(dt.train(synthetic, "mine", out=tmp_path / "m"), synthetic)
    monkeypatch.setitem(sys.modules, "renamed", None)
    del sys.modules["my"], sys.modules["renamed"]
    load_plugin(str(plugin.rename(plugin.with_name("renamed.py"))))
    pd.testing.assert_frame_equal(dt.predict(tmp_path / "m", synthetic), expected)
    dt.train(synthetic, dt.Method(changes, make_pipeline(StandardScaler(), dt.FusedClassifier())), out=tmp_path / "m")
    with pytest.raises(dt.InputError, match="cannot be saved"):
        dt.train(
            synthetic, dt.Method(changes, make_pipeline(FunctionTransformer(lambda x: x), SVC())), out=tmp_path / "m"
        )


def test_a_version_takes_the_place_of_the_code(synthetic, tmp_path):
    dt.extract(synthetic, tmp_path, dt.Method(changes, name="mine", version=1))
    assert dt.extract(synthetic, tmp_path, dt.Method(lambda v: changes(v), name="mine", version=1)).reused == 30
    with pytest.raises(dt.InputError, match="changed since"):
        dt.extract(synthetic, tmp_path, dt.Method(changes, name="mine", version=2))


@pytest.mark.parametrize("cut", [{}, {"block": 8, "window": 4}], ids=["clips", "blocks"])
def test_a_fitted_descriptor_never_sees_a_sample_that_it_is_tested_on(cut):
    class Remembering(dt.CustomDescriptor):
        def fit(self, videos, labels):
            self.seen = [int(video[0, 0, 0]) for video in videos]

        def summarise(self, video):
            return [int(video[0, 0, 0]) in self.seen, len(self.seen)]

    class Witness(KNeighborsClassifier):
        def fit(self, x, y):
            self.is_whole_ = len(x) == x[0, 1]  # and not a part of the pretrial
            assert x[:, 0].all()
            return super().fit(x, y)

        def predict(self, x):
            if self.is_whole_:
                tested.extend(x[:, 0])
            return super().predict(x)

    # Each window of each block of each clip starts with a gray level of its own.
    clips, tested = np.random.default_rng(0).integers(0, 256, (12, 8, 16, 16), np.uint8), []
    clips[:, ::4, ::8, ::8] = np.arange(96).reshape(12, 2, 2, 2)
    corpus, method = dt.open_corpus(list(clips), labels="ab" * 6), dt.Method(Remembering(), Witness(1))
    dt.evaluate(corpus, method, **cut)
    assert len(tested) >= 12
    assert not any(tested)
    tested.clear()
    if not cut:
        dt.train(corpus, method)
        assert len(tested) == 12
        assert not any(tested)


def test_what_a_descriptor_learnt_is_kept_by_its_model_and_its_store(synthetic, tmp_path):
    corpus, method = dt.open_corpus(synthetic), dt.Method(Words(), RidgeClassifier())
    model = dt.train(corpus[::2], method, out=tmp_path / "m")
    pd.testing.assert_frame_equal(dt.predict(tmp_path / "m", corpus), dt.predict(model, corpus))
    dt.extract(corpus[:12], tmp_path / "store", method)
    assert dt.extract(corpus, tmp_path / "store", method).described == 18
    dt.export(tmp_path / "store", tmp_path / "f.csv")
    means = np.array([video.values.mean() for video in corpus])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "f.csv")["f4"], means - means[:12].mean(), atol=1e-4)
    with pytest.raises(dt.InputError, match="learnt its features from these very clips"):
        dt.evaluate(tmp_path / "store", method)
    with pytest.raises(dt.InputError, match="were learnt from the same clips"):
        dt.evaluate(tmp_path / "f.csv", "precomputed")
    assert not model.calibrated
    assert dt.train(tmp_path / "store", method).training["scores"]["new_cameras"] is None


def test_precomputed_features_score_as_the_function_does(synthetic, tmp_path, cli, decoded):
    corpus, method = dt.open_corpus(synthetic), dt.Method(changes, name="mine")
    x = values(corpus, method)
    by_path = pd.DataFrame(x, list(map(Path, corpus.clips["path"])))[::-1]
    own, *others = dt.evaluate(corpus, [method, dt.Method(x, name="array"), dt.Method(by_path, name="frame")]).results
    assert all(np.array_equal(other.answers[0].confidence, own.answers[0].confidence) for other in others)

    table = pd.DataFrame(x).add_prefix("f").assign(label=corpus.labels)
    table.to_parquet(tmp_path / "f.parquet")
    table.to_csv(tmp_path / "f.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    decoded.clear()
    for source in (table, tmp_path / "f.csv"):
        assert np.array_equal(dt.evaluate(source, "precomputed")[0].confusion, own.confusion)
    assert not decoded
    for faulty, cause in ((table.assign(f_9=1), "'f_9' would be ignored"), (table.assign(f2="n/a"), "f2 of row 2")):
        with pytest.raises(dt.InputError, match=cause):
            dt.evaluate(faulty, "precomputed")
    assert cli("evaluate", tmp_path / "f.parquet", "--method", "precomputed", "--out", tmp_path / "out").status == 0
    assert json.loads((tmp_path / "out/results.json").read_text())["results"][0]["accuracy"] == own.accuracy


@pytest.mark.parametrize(
    ("features", "estimator", "cause"),
    [
        (lambda video: {}[3], None, r"\.mp4: <lambda> raised KeyError: 3 \(.*test_own_methods.py, line \d+\)"),
        (lambda video: [np.nan], None, "NaN or infinite"),
        (lambda video: None, None, "must give an array of real numbers"),
        (lambda video: np.unique(video), None, "as many for every sample"),
        (np.zeros((29, 2)), None, "29 rows of features, for 30 clips"),
        (Flicker, None, "give an instance"),
        (changes, LogisticRegression, "must be a scikit-learn classifier"),
        (changes, LinearRegression(), "must be a scikit-learn classifier"),
        (changes, SVC(C=-1), "SVC raised InvalidParameterError"),
    ],
)
def test_a_mistake_in_a_method_is_named(features, estimator, cause, synthetic):
    with pytest.raises(dt.InputError, match=cause):
        dt.evaluate(synthetic, dt.Method(features, estimator))


def test_a_plugin_that_fails_is_named(plugin, synthetic, cli):
    plugin.write_text("import numpy\n1 / 0")
    assert cli("evaluate", synthetic, "--plugin", plugin).refused("ZeroDivisionError", "my.py, line 2")
    assert cli("evaluate", synthetic, "--plugin", "s3://bucket/my.py").refused("a file on this machine")

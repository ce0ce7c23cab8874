import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier

import dtdask as dt
from dtdask.learning.protocols import same_camera_folds
from dtdask.methods.registry import METHODS
from tests.support.media import texture, write_video

LIGHT = [name for name, method in METHODS.items() if "network" not in method.options]


def manifest(path, corpus, **columns):
    pd.DataFrame({"path": corpus.clips["url"], "label": corpus.labels, **columns}).to_csv(path, index=False)
    return path


def test_every_method_beats_chance_and_gives_the_same_on_any_workers(synthetic, cli):
    methods = [word for name in LIGHT for word in ("--method", name)]
    on_cluster = cli("evaluate", synthetic, *methods, "--protocol", "kfold:3", "--json").json
    assert (
        on_cluster["results"]
        == cli("evaluate", synthetic, *methods, "--protocol", "kfold:3", "--json", "--workers", 1).json["results"]
    )
    rates = {result["method"]: result["accuracy"] for result in on_cluster["results"]}
    assert rates == {
        result.method: result.accuracy for result in dt.evaluate(synthetic, LIGHT, protocol="kfold:3").results
    }
    # Guessing gets 12 of the 30 right once in a hundred tries. test_models.py has floors for the two weak methods.
    floors = dict.fromkeys(LIGHT, 0.4) | {"fused": 0.65, "lbp-top": 0.75, "lbp-frames": 0.3, "impulse": 0}
    assert {name: rate for name, rate in rates.items() if rate < floors[name]} == {}


def test_results_equal_a_plain_cross_validation(synthetic, tmp_path):
    corpus, folds = dt.open_corpus(synthetic), np.arange(30) % 3
    result = dt.evaluate(manifest(tmp_path / "m.csv", corpus, fold=folds), "lbp", test_frames=[2])[0]
    x, short = (dt.super_histogram(corpus, frames=frames).values.reshape(30, -1) for frames in (None, "0:2"))
    peer, expected = (
        KNeighborsClassifier(1, metric=lambda a, b: ((a - b) ** 2 / (a + b + 1e-30)).sum()),
        corpus.labels.copy(),
    )
    for fold in range(3):
        expected[folds == fold] = peer.fit(x[folds != fold], corpus.labels[folds != fold]).predict(short[folds == fold])
    assert result.predictions.sort_values("path")["label"].tolist() == expected.tolist()
    assert result.accuracy == pytest.approx(metrics.accuracy_score(corpus.labels, expected))
    assert result.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(corpus.labels, expected))
    assert result.accuracy_std == pytest.approx(pd.Series(expected == corpus.labels).groupby(folds).mean().std())
    np.testing.assert_array_equal(result.confusion[:, :-1], metrics.confusion_matrix(corpus.labels, expected))


def test_test_labels_reach_no_fit(synthetic, tmp_path):
    corpus, split = dt.open_corpus(synthetic), np.where(np.arange(30) % 3, "train", "test")
    wrong = np.where(split == "test", np.roll(corpus.labels, 6), corpus.labels)
    runs = [
        dt.evaluate(manifest(tmp_path / "m.csv", corpus, split=split, label=labels), ["pi-lbp", "fused"])
        for labels in (corpus.labels, wrong)
    ]
    pd.testing.assert_frame_equal(*(run.predictions.drop(columns="true_label") for run in runs))


@pytest.mark.parametrize("protocol", [None, "kfold:4", "halves:6"])
def test_a_copy_is_never_on_both_sides(clips, protocol):
    for path in list(clips.glob("*/*.mp4")):
        shutil.copy(path, path.with_name("copy-" + path.name))
    result = dt.evaluate(clips, "lbp", protocol=protocol)[0]
    names = pd.Series(result.table.column("path")).str.replace("copy-", "")
    assert all(not set(names[train]) & set(names[test]) for train, test in result.folds)
    assert result.tests == (180 if protocol == "halves:6" else 60)


def test_clips_of_one_file_stay_together_and_the_seed_decides_the_rest(synthetic, tmp_path):
    path = manifest(tmp_path / "m.csv", dt.open_corpus(synthetic)[np.repeat(np.arange(30), 2)], start=[0, 12] * 30)
    runs = [dt.evaluate(path, "lbp", seed=seed).predictions for seed in (0, 0, 1)]
    assert (runs[0].groupby("path")["trial"].nunique() == 1).all()
    assert runs[0].equals(runs[1])
    assert not runs[0].equals(runs[2])


def test_a_group_typed_in_other_capitals_is_the_same_group(synthetic, tmp_path):
    groups = ["gate", "Gate", "weir", "WEIR", "roof", "roof"] * 5
    result = dt.evaluate(manifest(tmp_path / "m.csv", dt.open_corpus(synthetic), group=groups), "lbp")[0]
    assert [len(test) for _, test in result.folds] == [10] * 3


def test_classes_of_one_clip_or_one_file_are_named(clips, cli):
    write_video(clips / "lonely/a.mp4", texture())
    outcome = cli("evaluate", clips, "--method", "lbp", "--json")
    assert (outcome.status, outcome.json["results"][0]["tests"]) == (0, 30)
    assert "the class lonely" in outcome.err
    assert "One file or group holds all of lonely" in cli("evaluate", clips, "--method", "lbp", "--block", 16).err
    assert cli("evaluate", clips / "*/synthetic-0.mp4").refused("billows", "only one")


def test_a_sweep_runs_each_setting_that_applies(synthetic, cli):
    arguments = ["--method", "ulbp", "--method", "fused", "--sweep", "patches=1x1,2x2", "--test-frames", "5,24"]
    results = cli("evaluate", synthetic, *arguments, "--json").json["results"]
    assert [(r["method"], r.get("patches"), r["test_frames"]) for r in results] == [
        (method, patches, frames)
        for method, patches in [("ulbp", "1x1"), ("ulbp", "2x2"), ("fused", None)]
        for frames in (5, 24)
    ]
    assert results[3]["accuracy"] == dt.evaluate(synthetic, "ulbp", patches=2).accuracy
    assert "test frames" in cli("evaluate", synthetic, *arguments).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--radius 2", "radius does not apply to fused"),
        ("--method martin --classifier svm", "classifier does not apply to martin"),
        ("--method pi_lbp", "did you mean pi-lbp"),
        ("--method lbp --patches 3by3", "ROWSxCOLUMNS"),
        ("--method lbp --radius 0", "positive"),
        ("--method lbp --neighbors 16 --patches 99x99", "past the limit"),
        ("--method lbp --sweep radius=a,b", "positive"),
        ("--sweep colour=1,2", "no option 'colour'"),
        ("--sweep fps=a", "fps"),
        ("--protocol kfold:1", "protocol"),
        ("--protocol fold", "needs a fold column"),
        ("--frames 9:3", "START:STOP"),
        ("--resize 320", "WIDTHxHEIGHT"),
        ("--step 4", "needs a window"),
        ("--test-frames 1", "fused needs 5"),
        ("--block 4", "fused needs 8"),
        ("--no-smooth", "only to blocks"),
        ("--seed -1", "seed"),
        ("--workers 0", "workers"),
        ("--storage-option secret=abc", "environment"),
        ("--colour", "--colour"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(synthetic, cli, tmp_path, arguments, cause):
    assert cli("evaluate", synthetic, "--out", tmp_path / "out", *arguments.split()).refused(cause)
    assert not list(tmp_path.iterdir())


def test_a_large_rectangle_neither_trains_nor_scores_more_than_the_rest(tmp_path):
    for number, (label, side) in enumerate([("rustle", 32), ("rustle", 32), ("rustle", 256), *[("stream", 32)] * 3]):
        write_video(tmp_path / label / f"{number}.mp4", texture(24, side, side, number, label))
    result = dt.evaluate(tmp_path, "lbp-top", block=16, window=12)[0]
    data = result.data
    assert np.bincount(data.samples["clip"]).tolist() == [8, 8, 512, 8, 8, 8]
    assert np.bincount(data.samples["clip"][data.thinned(np.arange(552), 0)]).tolist() == [8, 8, 48, 8, 8, 8]
    np.testing.assert_allclose(np.bincount(data.samples["clip"], data.weights), 1)
    assert result.same_cameras["balanced_accuracy"] > 0.8
    for train, test in same_camera_folds(data):
        for fields in (["clip", "start"], ["clip", "top", "left"]):
            assert not set(data.samples[train][fields].tolist()) & set(data.samples[test][fields].tolist())


def test_fused_works_from_three_short_blocks_a_class():
    names = ["flicker", "ripples", "stream"]
    blocks = [texture(12, 16, 16, seed, names[seed % 3]) for seed in range(69)]
    model = dt.train(dt.open_corpus(blocks[:9], labels=names * 3))
    assert (dt.predict(model, blocks[9:])["label"] == names * 20).mean() > 0.7


@pytest.mark.parametrize(
    ("name", "options", "floors"),
    [
        ("traffic/clips.csv", {"radius": 2, "patches": "3x3"}, {"lbp": 0.93, "pi-lbp": 0.917, "fused": 0.965}),
        ("scenes/crops.csv", {"radius": 1, "patches": "1x1"}, {"lbp": 0.67, "pi-lbp": 0.76, "fused": 0.925}),
        ("scenes/blocks.csv", {}, {"martin": 0.9, "impulse-invariant": 0.93, "impulse": 0.35, "fused": 0.98}),
    ],
)
def test_accuracy_on_real_footage(footage, name, options, floors):
    for result in dt.evaluate(footage / name, list(floors), **options).results:
        assert result.accuracy >= floors[result.method], result.method

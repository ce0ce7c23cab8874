"""Intervals, comparisons and their tables, from real evaluations and from answers that are made up."""

import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import dtdask as dt
from dtdask.cli.summaries import evaluation_lines
from dtdask.engine.table import FeatureTable
from dtdask.learning.folds import as_origins
from dtdask.learning.protocols import Labelled
from dtdask.learning.trials import Answers, score
from dtdask.methods.evaluation import Evaluation, Result
from dtdask.storage.samples import SAMPLE


def made_up(name, right, groups=None, clips=None, codes=None, classes=("a", "b")):
    """A result whose trials (rows of `right`) answered each sample rightly (1), wrongly (0) or not at all (-1)."""
    right = np.atleast_2d(right)
    count = right.shape[1]
    samples = np.zeros(count, SAMPLE)
    samples["clip"] = np.arange(count) if clips is None else clips
    codes = samples["clip"] % 2 if codes is None else np.asarray(codes)
    data = Labelled(samples, np.array(classes), codes, as_origins(groups, count), samples["clip"], clips is not None)
    answers = [
        Answers(np.arange(count), np.where(trial == 1, codes, -1), np.ones(count), {}, 0).of(trial >= 0)
        for trial in right
    ]
    table = FeatureTable(None, pd.DataFrame(index=range(samples["clip"].max() + 1)), samples, None)
    unused = dict.fromkeys(["same_cameras", "seconds_per_sample", "overlap", "folds"])
    return Result(name, {}, {"sampling": {}}, **score(data, answers), **unused, table=table, data=data, answers=answers)


def together(*results):
    return Evaluation(list(results), [], [], {"protocol": "split"}, None)


@pytest.fixture(scope="module")
def evaluation(synthetic):
    return dt.evaluate(synthetic, ["lbp", "lbp-top"])


def test_clips_that_are_their_own_groups_get_the_exact_binomial_answers(evaluation):
    right = [each.predictions.sort_values("path").eval("label == true_label").to_numpy() for each in evaluation.results]
    for row, hits in zip(evaluation.to_pandas().itertuples(), right, strict=True):
        assert (row.accuracy_low, row.accuracy_high) == pytest.approx(stats.binomtest(hits.sum(), 30).proportion_ci())
    (pair,) = evaluation.compare().pairs
    assert pair.difference == pytest.approx(right[1].mean() - right[0].mean())
    assert pair.p_corrected == pytest.approx(
        stats.binomtest(sum(right[1] > right[0]), sum(right[1] != right[0])).pvalue
    )
    assert (pair.first, pair.second, pair.groups) == ("lbp-top", "lbp", 30)


def test_the_command_says_it_and_writes_the_tables(evaluation, synthetic, tmp_path, cli):
    out = cli("evaluate", synthetic, "--method", "lbp", "--method", "lbp-top", "--out", tmp_path).out
    assert "{:.1f} to {:.1f}".format(*100 * np.array(evaluation[0].accuracy_interval)) in out
    assert evaluation.compare().sentences[0] in out
    assert json.loads((tmp_path / "results.json").read_text())["comparison"] == evaluation.compare().to_dict()
    assert (tmp_path / "results.tex").read_text() == evaluation.to_latex()
    assert (tmp_path / "classes.md").read_text() == evaluation.to_markdown("classes")
    assert (tmp_path / "comparison.md").read_text() == evaluation.compare().to_markdown()
    dt.write_report(dataclasses.replace(evaluation, results=evaluation.results[:1]), tmp_path)
    assert "lbp" not in (tmp_path / "comparison.md").read_text()


def test_more_tests_of_the_same_groups_or_samples_do_not_narrow_the_interval():
    right = np.arange(40) < 30
    exact = pytest.approx(stats.binomtest(30, 40).proportion_ci())
    assert made_up("many clips", right.repeat(50), groups=np.arange(40).repeat(50)).accuracy_interval == exact
    assert made_up("the same answers", [right] * 20).accuracy_interval == exact
    assert made_up("other answers", [np.roll(right, n) for n in range(20)]).accuracy_interval == exact
    clips = np.arange(40).repeat(np.arange(1, 41))  # a long clip has more windows, and no more weight
    assert made_up("windows", right[clips], groups=clips, clips=clips).accuracy_interval == exact


def test_a_rare_class_widens_the_balanced_interval_and_can_decide_a_comparison():
    codes = (np.arange(200) < 8).astype(int)
    lazy, fair = made_up("lazy", codes == 0, codes=codes), made_up("fair", np.arange(200) < 190, codes=codes)
    low, high = lazy.balanced_accuracy_interval
    assert 0.25 < low < 0.35 < 0.65 < high < 0.75 < 0.9 < lazy.accuracy_interval[0]
    assert together(lazy, fair).compare().pairs[0][:3] == ("lazy", "fair", "could be chance")
    pair = together(lazy, fair).compare("balanced_accuracy").pairs[0]
    assert pair[:4] == ("fair", "lazy", "real", pytest.approx(fair.balanced_accuracy - 0.5))


def test_one_group_or_few_or_one_for_each_class_are_owned_up_to():
    def perfect_and_hopeless(groups, **options):
        return together(*(made_up(name, [right] * 600, groups, **options) for name, right in (("good", 1), ("bad", 0))))

    one = perfect_and_hopeless(np.zeros(600))
    assert one[0].accuracy_interval is one[0].to_dict()["accuracy_low"] is one.compare().pairs[0].p_value is None
    assert all(words in "\n".join(evaluation_lines(one)) for words in ("none", "no honest", "cannot be compared"))
    few = perfect_and_hopeless(np.arange(600) % 5)
    assert few[0].accuracy_interval == pytest.approx((0.025**0.2, 1))
    assert "5 groups are too few" in repr(few.compare())
    scenes = np.arange(600) % 20
    crops = perfect_and_hopeless(scenes, codes=scenes, classes=list("abcdefghijklmnopqrst"))
    assert crops[0].balanced_accuracy_interval == pytest.approx((0.025**0.05, 1))
    assert "Each class is a single group" in crops.caveats[0]
    json.dumps([each.to_dict() for each in (one, few, crops)], allow_nan=False)


def test_a_lead_that_comes_from_few_groups_is_not_real():
    groups = np.arange(1200) // 100
    ahead, behind = np.ones(1200), (groups > 1) * 1
    assert together(made_up("a", ahead, groups), made_up("b", behind, groups)).compare().pairs[0].p_value == 0.5
    assert repr(together(made_up("b", behind), made_up("a", ahead)).compare()) == (
        "a leads b by 16.7 points of accuracy, and the difference is real (p < 0.001)."
    )


def test_other_samplings_are_paired_by_clip_and_group():
    # Group 0 has eleven clips, which weigh more whole than in windows. The windows number the groups otherwise.
    groups = np.append(np.zeros(10, int), np.arange(10))
    right, clips, codes = (groups > 0) * 1, np.arange(20).repeat(3), groups % 2
    whole = made_up("whole", right, groups, codes=codes)
    windows = made_up("windows", right[clips], 9 - groups[clips], clips, codes[clips])
    assert (whole.accuracy, windows.accuracy) == pytest.approx((0.45, 0.9))
    comparison = together(whole, windows).compare()
    assert comparison.pairs[0][3:] == (0, 10, 1, 1)
    assert "same weights" in comparison.notes[-1]
    halves = [made_up(name, np.where(np.arange(20) // 10 == n, 1, -1)) for n, name in enumerate("ab")]
    assert together(*halves).compare().sentences == ["a and b cannot be compared, since they share no tested clip."]


def test_a_real_sweep_of_samplings_is_compared(synthetic):
    swept = dt.evaluate(synthetic, "lbp", sweep={"window": [6, 12]})
    (pair,) = swept.compare().pairs
    assert (pair.groups, pair.difference) == (30, pytest.approx(abs(swept[0].accuracy - swept[1].accuracy)))


def test_many_results_are_corrected_for_and_summed_up():
    results = [made_up(f"m{n}", np.arange(100) >= wrong) for n, wrong in enumerate([0, 7, 40, 41, 42])]
    everything, against = together(*results).compare(), together(*results).compare(baseline="m1")
    assert everything.pairs[0][:3] == ("m0", "m1", "could be chance")
    assert everything.pairs[0][5:] == pytest.approx((2**-6, 4 * 2**-6))  # six of the ten tests have a smaller p
    assert everything.sentences == [
        "Of the 10 differences in accuracy, 6 are real.",
        "Any lead of m0 over m1 could be chance.",
        "m0 is really better than m2, m3, m4.",
        "m1 is really better than m2, m3, m4.",
    ]
    assert against.to_pandas()["verdict"].tolist() == ["real"] * 4
    for options, cause in (({"baseline": "m9"}, "no result"), ({"alpha": 5}, "alpha"), ({"metric": "f1"}, "metric")):
        with pytest.raises(dt.InputError, match=cause):
            together(*results).compare(**options)


NAMES = ["a|b\\|", "<b>*x*</b> &amp; _y_", "[l](u) `c` ~~s~~", "50% $x^2$ #1 {z}", "\\input{x}\n--", "www.a.org"]


@pytest.fixture
def awkward():
    codes = np.arange(60) % 6
    return together(*(made_up(name, np.arange(60) >= n, codes=codes, classes=NAMES) for n, name in enumerate(NAMES)))


def test_markdown_shows_names_as_they_are(awkward):
    shown = {name.replace("\n", " ") for name in NAMES}
    for text, size in (
        (awkward.to_markdown(), 7 * 6),
        (awkward.to_markdown("classes"), 7 * 7),
        (awkward.compare().to_markdown(), 16 * 7),
    ):
        cells = [
            token.children for token in MarkdownIt("js-default", {"html": True}).parse(text) if token.type == "inline"
        ]
        assert len(cells) == size
        assert all([part.type for part in cell] == ["text"] for cell in cells)
        assert shown <= {cell[0].content for cell in cells}


def test_latex_has_no_command_of_the_users(awkward):
    assert r"50\% \$x\textasciicircum{}2\$ \#1 \{z\}" in awkward.to_latex()
    for text, columns in ((awkward.to_latex(), 6), (awkward.to_latex("classes"), 7), (awkward.compare().to_latex(), 7)):
        for row in text.splitlines()[4:-2]:
            bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*]?\}", "", row.removesuffix(r"\\"))
            assert bare.count("&") == columns - 1
            assert not re.search(r"[\\%$#_{}^~<>|]", bare)
            assert "--" not in row
            assert row[0] not in "[*"

"""What `Evaluation.compare` gives: paired tests between results, and what they mean in words."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtdask.core.provenance import count, listed
from dtdask.core.typesetting import TextTable, percent
from dtdask.learning.clip_rates import ClipRates, common_groups, paired_test
from dtdask.learning.significance import holm, least_p_value

REAL, CHANCE, TOO_FEW, NOT_COMPARABLE = "real", "could be chance", "too few groups", "not comparable"

_PAIRS_TOLD = 6  # more pairs than this get a summary, in place of a sentence each
_LEADERS_TOLD = 5  # the summary names the real leads of at most this many results


class Pair(NamedTuple):
    """`first` leads `second` by `difference`, from 0 to 1. Numbers are None where the two cannot be compared."""

    first: str
    second: str
    verdict: str
    difference: float | None
    groups: int
    p_value: float | None
    p_corrected: float | None


@dataclass(eq=False, repr=False)
class Comparison:
    """`pairs` has the outcome of each test, the best result's first. `sentences` says which differences are real."""

    pairs: list[Pair]
    metric: str
    alpha: float
    baseline: str | None
    notes: list[str]

    @property
    def sentences(self) -> list[str]:
        """A sentence for each pair or, if there are many, a summary."""
        if not self.pairs:
            return ["There is only one result, so there is nothing to compare."]
        if len(self.pairs) <= _PAIRS_TOLD:
            return [self._sentence(pair) for pair in self.pairs]
        return self._summary()

    @property
    def explanation(self) -> str:
        tests = sum(pair.p_value is not None for pair in self.pairs)
        corrected = f", after Holm's correction for {tests:,} tests" if tests > 1 else ""
        return f"A difference is called real if a paired test over groups gives p at most {self.alpha:g}{corrected}."

    def _sentence(self, pair: Pair) -> str:
        if pair.difference is None or pair.p_corrected is None:
            shared = "only one tested group" if pair.groups else "no tested clip"
            return f"{pair.first} and {pair.second} cannot be compared, since they share {shared}."
        metric, p = self.metric.replace("_", " "), _shown_p(pair.p_corrected)
        if not pair.difference:
            return f"{pair.first} and {pair.second} are level in {metric}."
        lead = f"{pair.first} leads {pair.second} by {percent(pair.difference)} points of {metric}"
        if pair.verdict == TOO_FEW:
            return f"{lead}, but {pair.groups} groups are too few for any difference to be shown real."
        meaning = "and the difference is real" if pair.verdict == REAL else "which could be chance"
        return f"{lead}, {meaning} (p {p if p.startswith('<') else '= ' + p})."

    def _summary(self) -> list[str]:
        by_verdict: dict[str, dict[str, list[str]]] = {REAL: {}, CHANCE: {}, TOO_FEW: {}, NOT_COMPARABLE: {}}
        for pair in self.pairs:
            by_verdict[pair.verdict].setdefault(pair.first, []).append(pair.second)
        totals = {verdict: sum(map(len, leads.values())) for verdict, leads in by_verdict.items()}
        real, best = totals[REAL], self.pairs[0].first
        differences = f"{len(self.pairs):,} differences in {self.metric.replace('_', ' ')}"
        lines = [f"Of the {differences}, {f'{real:,}' if real else 'none'} {'are' if real > 1 else 'is'} real."]
        if close := by_verdict[CHANCE].get(best):
            lines.append(f"Any lead of {best} over {listed(close)} could be chance.")
        leaders = [f"{name} is really better than {listed(beaten)}." for name, beaten in by_verdict[REAL].items()]
        lines += leaders[:_LEADERS_TOLD]
        if untold := len(leaders[_LEADERS_TOLD:]):
            lines.append(f"The full comparison has the real leads of {count(untold, 'more result')}.")
        if totals[TOO_FEW]:
            lines.append(f"For {count(totals[TOO_FEW], 'pair')}, the groups are too few to show any difference real.")
        if totals[NOT_COMPARABLE]:
            lines.append(f"{count(totals[NOT_COMPARABLE], 'pair')} cannot be compared, for lack of two common groups.")
        return lines

    @property
    def text_table(self) -> TextTable:
        header = ["first", "second", "verdict", f"lead in {self.metric.replace('_', ' ')}, points", "groups", "p"]
        rows = [
            [
                *pair[:3],
                percent(pair.difference),
                f"{pair.groups:,}",
                _shown_p(pair.p_value),
                _shown_p(pair.p_corrected),
            ]
            for pair in self.pairs
        ]
        return TextTable([*header, "corrected p"], rows, text_columns=3)

    def to_markdown(self) -> str:
        """Give a row for each pair of results, as a Markdown table.

        Returns
        -------
        str
            A pipe table. Names are escaped, so they stay plain text.

        Examples
        --------
        >>> print(dt.evaluate("clips", ["lbp", "ulbp"]).compare().to_markdown())
        | first | second | verdict | lead in accuracy, points | groups | p | corrected p |
        ...
        """
        return self.text_table.to_markdown()

    def to_latex(self) -> str:
        r"""Give a row for each pair of results, as a LaTeX table.

        Returns
        -------
        str
            A `tabular` that needs no package. Names are escaped, so they stay plain text.

        Examples
        --------
        >>> print(dt.evaluate("clips", ["lbp", "ulbp"]).compare().to_latex())
        \begin{tabular}{lllrrrr}
        ...
        """
        return self.text_table.to_latex()

    def to_pandas(self) -> pd.DataFrame:
        """A row for each pair of results."""
        numbers = dict.fromkeys(("difference", "p_value", "p_corrected"), float)
        return pd.DataFrame(self.pairs, columns=Pair._fields).astype(numbers)

    def to_dict(self) -> dict[str, Any]:
        settings = {"metric": self.metric, "alpha": self.alpha, "baseline": self.baseline}
        pairs = [pair._asdict() for pair in self.pairs]
        return settings | {"pairs": pairs, "sentences": self.sentences, "notes": self.notes}

    def __repr__(self) -> str:
        return "\n".join([*self.sentences, *self.notes])

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(index=False, float_format="{:.3g}".format, na_rep="")


def compare(
    ranked: Sequence[tuple[str, ClipRates]], metric: str, baseline: int | None, alpha: float, notes: list[str]
) -> Comparison:
    """Test all pairs of the named results, which come best first, or only the pairs that hold the `baseline`."""
    names, rates = zip(*ranked, strict=True)
    places = [pair for pair in itertools.combinations(range(len(names)), 2) if baseline is None or baseline in pair]
    groups = common_groups(rates)
    tests = [paired_test(rates[first], rates[second], groups, metric) for first, second in places]
    p_values = np.array([test.p_value for test in tests])
    is_tested = ~np.isnan(p_values)
    corrected, test_count = p_values.copy(), is_tested.sum()
    corrected[is_tested] = holm(p_values[is_tested])

    pairs = []
    for place, test, p in zip(places, tests, corrected.tolist(), strict=True):
        first, second = (names[each] for each in (place[::-1] if test.lead < 0 else place))
        if np.isnan(p):
            pairs.append(Pair(first, second, NOT_COMPARABLE, None, test.groups, None, None))
            continue
        if p <= alpha:
            verdict = REAL
        elif least_p_value(test.groups) * test_count > alpha:
            verdict = TOO_FEW
        else:
            verdict = CHANCE
        pairs.append(Pair(first, second, verdict, abs(test.lead), test.groups, test.p_value, p))
    if any(test.is_reweighted and test.groups > 1 for test in tests):
        notes = [
            *notes,
            "Some results tested other clips, or weighed them otherwise. They are compared on the clips that both "
            "tested, with the same weights, so a lead may not equal the gap between their scores.",
        ]
    return Comparison(pairs, metric, alpha, None if baseline is None else names[baseline], notes)


def _shown_p(p: float | None) -> str:
    if p is None:
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"

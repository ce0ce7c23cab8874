"""What `evaluate` gives."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dtdask.core.errors import InputError, suggestion
from dtdask.core.provenance import listed
from dtdask.core.typesetting import TextTable, percent, percent_range
from dtdask.corpus.corpus import Corpus
from dtdask.learning.clip_rates import METRICS
from dtdask.learning.folds import lone_classes
from dtdask.methods.comparison import Comparison, compare
from dtdask.methods.result import Result

_FEW_GROUPS = 10


@dataclass(eq=False, repr=False)
class Evaluation:
    """`evaluation[0]` and `evaluation["pi-lbp"]` give a `Result`."""

    results: list[Result]
    skipped: list[dict[str, str]]
    notes: list[str]
    settings: dict[str, Any]
    corpus: Corpus
    _comparisons: dict[Any, Comparison] = field(default_factory=dict, init=False)

    def __getitem__(self, key: int | str) -> Result:
        return self.results[key] if isinstance(key, int) else {result.name: result for result in self.results}[key]

    @property
    def accuracy(self) -> float:
        """That of the only result."""
        if len(self.results) != 1:
            raise InputError(f"there are {len(self.results)} results; pick one, as in evaluation[0].accuracy")
        return self.results[0].accuracy

    @property
    def predictions(self) -> pd.DataFrame:
        return pd.concat([result.predictions for result in self.results], ignore_index=True)

    @property
    def caveats(self) -> list[str]:
        """Sentences on what the groups of this corpus keep the intervals and the tests from saying."""
        fewest = min(self.results, key=lambda result: result.groups)
        if fewest.groups == 1:
            return [
                "All tests come from one group, which cannot show how groups differ. So there is no honest interval "
                "or test; add footage from other groups."
            ]
        data, caveats = fewest.data, []
        lone = data.classes[lone_classes(data.codes, data.origins.groups)].tolist()
        if len(lone) == len(data.classes):
            caveats.append(
                "Each class is a single group, so there is no honest interval or test for new footage of these "
                f"classes. Those given treat the {fewest.groups:,} groups as a draw from many such classes."
            )
        elif lone := [name for name in lone if name in fewest.class_rates]:
            caveats.append(f"One group holds all of {listed(lone)}, so no interval covers new footage of such a class.")
        if fewest.groups < _FEW_GROUPS:
            caveats.append(f"Only {fewest.groups} groups were tested, so intervals are wide, however many the tests.")
        return caveats

    def compare(
        self, metric: str = "accuracy", *, baseline: int | str | None = None, alpha: float = 0.05
    ) -> Comparison:
        """Test which differences between the results are real.

        Each pair gets a two-sided sign-flip test of its differences within groups, and the p-values are corrected
        for their number by Holm's method. If each clip is its own group, the test is McNemar's exact one.

        Parameters
        ----------
        metric : {"accuracy", "balanced_accuracy"}
            The rate to compare.
        baseline : int or str, optional
            The number or the name of a result, to test the others only against it. Fewer tests need less correction.
        alpha : float
            The accepted chance of calling any difference real that is not.

        Returns
        -------
        Comparison
            It prints as sentences. `to_pandas`, `to_markdown` and `to_latex` give a row for each pair.

        Examples
        --------
        >>> comparison = dt.evaluate("clips", ["lbp", "lbp-top"]).compare()
        >>> comparison
        lbp-top leads lbp by ... points of accuracy, ... (p ...).
        >>> comparison.to_pandas()[["first", "second", "groups"]]
             first second  groups
        0  lbp-top    lbp      30
        """
        if metric not in METRICS:
            raise InputError(f"metric must be {' or '.join(METRICS)}, not {metric!r}")
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1, such as 0.05; not {alpha!r}")
        ranked = sorted(self.results, key=lambda result: -getattr(result, metric))
        place = None if baseline is None else ranked.index(self._baseline(baseline))
        # The terminal, the report and results.json all ask, and a large sweep has a thousand pairs.
        if (key := (*ranked, metric, place, alpha)) not in self._comparisons:
            rates = [(result.name, result.clip_rates) for result in ranked]
            self._comparisons[key] = compare(rates, metric, place, alpha, self.caveats)
        return self._comparisons[key]

    def _baseline(self, key: int | str) -> Result:
        try:
            return self[key]
        except LookupError:
            names = [result.name for result in self.results]
            raise InputError(f"there is no result {key!r}; {suggestion(str(key), names)}") from None

    def to_markdown(self, table: str = "results") -> str:
        """Give the rates, in percent, as a Markdown table.

        Parameters
        ----------
        table : {"results", "classes"}
            A row for each result, with its intervals; or a row for each class, with its rate under each result.

        Returns
        -------
        str
            A pipe table. Names are escaped, so they stay plain text.

        Examples
        --------
        >>> print(dt.evaluate("clips", "lbp").to_markdown("classes"))
        | class | lbp |
        ...
        | billows | ... |
        ...
        """
        return self._text_table(table).to_markdown()

    def to_latex(self, table: str = "results") -> str:
        r"""Give the rates, in percent, as a LaTeX table.

        Parameters
        ----------
        table : {"results", "classes"}
            As for `to_markdown`.

        Returns
        -------
        str
            A `tabular` that needs no package. Names are escaped, so they stay plain text.

        Examples
        --------
        >>> print(dt.evaluate("clips", "lbp").to_latex())
        \begin{tabular}{lrrrrr}
        \hline
        method & accuracy, \% & 95\% interval & balanced, \% & 95\% interval & groups \\
        ...
        """
        return self._text_table(table).to_latex()

    def _text_table(self, table: str) -> TextTable:
        results = self.results
        if table == "classes":
            classes = sorted({name for result in results for name in result.class_rates})
            rows = [[name, *(percent(result.class_rates.get(name)) for result in results)] for name in classes]
            return TextTable(["class", *(result.name for result in results)], rows)
        if table != "results":
            raise InputError(f"table must be results or classes, not {table!r}")
        rows = [
            [each.name, percent(each.accuracy), percent_range(each.accuracy_interval), percent(each.balanced_accuracy),
             percent_range(each.balanced_accuracy_interval), f"{each.groups:,}"]
            for each in results
        ]  # fmt: skip
        return TextTable(["method", "accuracy, %", "95% interval", "balanced, %", "95% interval", "groups"], rows)

    def to_pandas(self) -> pd.DataFrame:
        """A row of rates for each result."""
        rows = []
        for result in self.results:
            row = {"method": result.method} | result.shown_settings | result.headline
            if result.same_cameras:
                row["same_cameras"] = result.same_cameras["balanced_accuracy"]
            rows.append(row | ({"seconds_per_sample": result.seconds_per_sample} if result.seconds_per_sample else {}))
        leading = dict.fromkeys(["method", *(name for result in self.results for name in result.varied)])
        return pd.DataFrame(rows)[list(leading | {name: None for row in rows for name in row})]

    def to_dict(self) -> dict[str, Any]:
        results = [result.to_dict() for result in self.results]
        tests = {"caveats": self.caveats} | ({"comparison": self.compare().to_dict()} if len(results) > 1 else {})
        return {"results": results, **tests, "skipped": self.skipped, "notes": self.notes, "settings": self.settings}

    def __repr__(self) -> str:
        return self.to_pandas().to_string(index=False)

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(index=False, float_format="{:.3f}".format, na_rep="")

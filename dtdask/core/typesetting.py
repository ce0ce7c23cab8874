"""Tables in Markdown and LaTeX, whose cells stay plain text whatever users typed."""

import re
from collections.abc import Callable
from typing import NamedTuple

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~$^@:{}]|(?<=www)\.", re.IGNORECASE)  # @, : and www. would make links
_LATEX_SIGNS = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in '[]*"'},  # at the start of a row, [ and * would be options of the \\ before
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip


class TextTable(NamedTuple):
    """The first `text_columns` are aligned to the left, and the others, of numbers, to the right."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1

    def to_markdown(self) -> str:
        header, *rows = self._aligned(_as_markdown)
        rule = [
            ":".ljust(len(cell), "-") if column < self.text_columns else ":".rjust(len(cell), "-")
            for column, cell in enumerate(header)
        ]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def to_latex(self) -> str:
        header, *rows = (" & ".join(row) + r" \\" for row in self._aligned(_as_latex))
        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def _aligned(self, escaped: Callable[[str], str]) -> list[list[str]]:
        cells = [[escaped(_UNPRINTABLE.sub(" ", cell)) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        pads = [str.ljust if column < self.text_columns else str.rjust for column in range(len(widths))]
        return [[pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)] for row in cells]


def _as_markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", text)


def _as_latex(text: str) -> str:
    """Signs that TeX would join, as it joins -- into a dash, are kept apart too."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(str.maketrans(_LATEX_SIGNS)))


def percent(rate: float | None) -> str:
    """Blank if there is no rate."""
    return "" if rate is None or rate != rate else f"{100 * rate:.1f}"


def percent_range(ends: tuple[float, float] | None) -> str:
    return "none" if ends is None else " to ".join(map(percent, ends))

"""Results go to standard output, and everything else to standard error."""

import dataclasses
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dtdask.core.provenance import count

DONE, FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 0, 1, 2, 3, 130


def printable(text: object) -> str:
    """With control characters spelt out, so that a file's name cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(text))


def say(message: object) -> None:
    print(printable(message), file=sys.stderr)


def finish(data: dict[str, Any], as_json: bool, lines: Callable[[], Iterable[str]]) -> int:
    """Print a result, name the clips that it lacks, and give the exit status."""
    for line in [json.dumps(data)] if as_json else map(printable, lines()):
        print(line, flush=True)
    for clip in data.get("skipped", ()):
        say(f"skipped {clip['path']}: {clip['reason']}")
    return INCOMPLETE if data.get("skipped") else DONE


def finish_table(table: Any, out: str | None, as_json: bool, lines: list[str], to_stdout: bool = True) -> int:
    """The same for a DataFrame, which goes to standard output as CSV unless it went to a file."""
    if out is None and to_stdout and not as_json:
        from dtdask.core.spreadsheets import write_table

        write_table(table, sys.stdout.buffer)
    data = {"results": json.loads(table.to_json(orient="records"))} | table.attrs if as_json else table.attrs
    return finish(data, as_json, lambda: lines)


def finish_estimate(estimate: Any, as_json: bool) -> int:
    footage = f"{count(estimate.files, 'file')} to read: {duration(3600 * estimate.hours)}, {size(estimate.bytes)}"
    line = (
        f"{footage}; about {_round(estimate.core_hours)} core-hours. {count(estimate.reused, 'clip')} would be reused."
    )
    return finish(dataclasses.asdict(estimate), as_json, lambda: [line])


def _round(number: float) -> str:
    """To two figures, with no exponent."""
    return f"{float(f'{number:.2g}'):,.10f}".rstrip("0").rstrip(".")


def shown(location: object) -> str:
    from dtdask.core.urls import redact

    return redact(location)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def size(count_of_bytes: int) -> str:
    from rich.filesize import decimal

    return decimal(count_of_bytes)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1) -> list[str]:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [c.ljust(w) if n < text_columns else c.rjust(w) for n, (c, w) in enumerate(zip(row, widths, strict=True))]
        for row in cells
    )
    return ["  ".join(row).rstrip() for row in aligned]

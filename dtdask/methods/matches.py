"""What `search` gives."""

import dataclasses
from typing import Any

import pandas as pd

from dtdask.corpus.corpus import Corpus


@dataclasses.dataclass(eq=False, repr=False)
class Matches:
    """`table` has a row for each match, nearest first. `corpus` holds the same matches as clips."""

    table: pd.DataFrame
    corpus: Corpus
    query: Corpus
    settings: dict[str, Any]

    def to_pandas(self) -> pd.DataFrame:
        return self.table

    def to_dict(self) -> dict[str, Any]:
        return {"results": self.table.to_dict("records"), "settings": self.settings}

    def __repr__(self) -> str:
        return self.table.to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False)

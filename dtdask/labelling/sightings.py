"""A prediction by a model that looks for events. A small fire decides its clip, though most blocks show none."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dtdask.kernels.grid import window_keys
from dtdask.labelling.clip_labels import as_rows_and_columns, label_windows
from dtdask.labelling.events import patches_in, strength_of
from dtdask.labelling.rules import Judge
from dtdask.methods.predictions import Totals
from dtdask.storage.samples import Grid


@dataclass
class Sightings(Totals):
    """Also counts the windows that show each class. Each is judged alone, so that the counts merge."""

    judge: Judge

    def columns_of(self, samples: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        thresholds, area = self.judge.thresholds_by_code(), self.judge.rules.min_area
        firsts = np.flatnonzero(np.diff(window_keys(samples), prepend=-1))
        strengths, is_first = np.zeros((len(self.judge.classes), len(samples))), np.zeros(len(samples), int)
        for first, stop in zip(firsts, [*firsts[1:], len(samples)], strict=False):
            grid = Grid.of_rows(samples[first:stop], chances[first:stop])
            (window,) = label_windows([grid], np.zeros(as_rows_and_columns(grid.blocks).shape, bool), self.judge)
            for code, patch in patches_in(window, thresholds, area):
                strengths[code, first] = max(strengths[code, first], strength_of(patch, window, area))
        is_first[firsts] = 1
        counts = {f"shown {code}": (own > 0).astype(int) for code, own in enumerate(strengths)}
        return {"windows": is_first, **counts, **{f"strength {code}": own for code, own in enumerate(strengths)}}

    def answers(self, totals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The surest class that two windows show, or that the only one does; failing that, the commonest."""
        codes, confidence = super().answers(totals)
        best = np.zeros(len(totals))
        for code, name in enumerate(self.judge.classes):
            shown, strengths = totals[f"shown {code}"].to_numpy(), totals[f"strength {code}"].to_numpy()
            for row in np.flatnonzero(shown >= np.minimum(totals["windows"].to_numpy(), 2)):
                if (sure := self.judge.detection.confidence(name, strengths[row] / shown[row])) > best[row]:
                    codes[row], confidence[row], best[row] = code, sure, sure
        return codes, confidence

"""What `discover` gives."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core.caching import cached
from dtdask.core.provenance import Notes, count
from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.engine.sampling import Sampling
from dtdask.kernels.pixels import is_still
from dtdask.learning.clustering import Clustering
from dtdask.storage.samples import where_and_when


@dataclasses.dataclass(eq=False, repr=False)
class Discovery:
    """The cluster of each sample. Clusters are named `cluster-01`, `cluster-02` and so on, largest first."""

    corpus: Corpus
    sampling: Sampling
    samples: np.ndarray
    clustering: Clustering
    skipped: list[dict[str, str]]
    notes: Notes
    settings: dict[str, Any]

    @cached
    def names(self) -> list[str]:
        """They are of one length, so that replacing one in a spreadsheet cannot change another."""
        clusters = int(self.clustering.codes.max()) + 1
        return [f"cluster-{number:0{max(2, len(str(clusters)))}}" for number in range(1, clusters + 1)]

    @property
    def labels(self) -> np.ndarray:
        """For each sample, the name of its cluster."""
        return np.array(self.names)[self.clustering.codes]

    @property
    def unit(self) -> str:
        """What a sample is."""
        return "block" if self.sampling.block else "window" if self.sampling.window else "clip"

    @cached
    def sources(self) -> np.ndarray:
        """For each sample, the number of its file."""
        return source_numbers(self.corpus.clips)[self.samples["clip"]]

    @cached
    def members(self) -> list[np.ndarray]:
        """For each cluster, the numbers of its samples, from the most typical to the oddest."""
        codes = self.clustering.codes
        return np.split(np.lexsort((self.clustering.distances, codes)), np.bincount(codes).cumsum()[:-1])

    @cached
    def clusters(self) -> list[dict[str, Any]]:
        """For each cluster: its numbers of samples and files, how many samples are still, and their given labels."""
        labels, names = pd.factorize(self.corpus.clips["label"], sort=True)
        summaries = []
        for name, rows in zip(self.names, self.members, strict=True):
            counts = np.bincount(labels[self.samples["clip"][rows]])
            commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            summaries.append({
                "name": name, "samples": len(rows), "files": len(np.unique(self.sources[rows])),
                "still": int(is_still(self.samples["motion"][rows]).sum()),
                "given_labels": {names[label]: int(counts[label]) for label in commonest if names[label]},
            })  # fmt: skip
        return summaries

    def rows(self, chosen: Any) -> pd.DataFrame:
        """The rows of `to_pandas` for these samples."""
        samples = self.samples[chosen]
        clips = self.corpus.clips[["path", "label"]].take(samples["clip"]).reset_index(drop=True)
        return clips[["path"]].assign(
            label=np.array(self.names)[self.clustering.codes[chosen]],
            **where_and_when(samples),
            distance=self.clustering.distances[chosen],
            given_label=clips["label"],
        )

    def to_pandas(self) -> pd.DataFrame:
        """A row for each sample: its cluster as `label`, its frames and pixels, and its `distance` from the centre."""
        return self.rows(slice(None))

    def to_dict(self) -> dict[str, Any]:
        """As results.json has it."""
        found = self.clustering
        return {
            "samples": len(self.samples), "unit": self.unit, "learnt_from": found.learnt_from,
            "silhouette": found.silhouette, "silhouettes": {str(k): score for k, score in found.silhouettes.items()},
            "clusters": self.clusters, "skipped": self.skipped, "notes": self.notes, "settings": self.settings,
        }  # fmt: skip

    @property
    def summary(self) -> str:
        """Such as `30 clips in 5 clusters`."""
        return f"{count(len(self.samples), self.unit)} in {count(len(self.names), 'cluster')}"

    def __repr__(self) -> str:
        return f"<Discovery {self.corpus.name}: {self.summary}>"

"""The command that finds the textures in footage that has no labels."""

from typing import Any

import dtdask as dt
from dtdask.cli import output
from dtdask.cli.options import Corpus, DescriptorOptions, FrameOptions, RunOptions, SampleOptions, given
from dtdask.cli.session import session

_LISTED_CLUSTERS = 50


def discover(
    corpus: Corpus,
    *,
    out: str,
    clusters: int | None = None,
    method: str | None = None,
    seed: int = 0,
    descriptor: DescriptorOptions = DescriptorOptions(),
    framing: FrameOptions = FrameOptions(),
    samples: SampleOptions = SampleOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Cluster clips, windows or blocks, and write a manifest to rename and train on.

    Parameters
    ----------
    out
        A folder for report.html, clusters.csv, members.csv and results.json.
    clusters
        The number of clusters. By default it is chosen, from 2 to 50.
    method
        The method whose features are clustered. By default it is fused, or a store's own. The LDS methods are refused.
    seed
        The seed of every random choice.
    """
    options = given(descriptor, framing, samples) | run.reading()
    with session(run, corpus, methods=[method]):
        found = dt.discover(corpus, method, clusters=clusters, out=out, seed=seed, **options)
    return output.finish(found.to_dict(), run.json, lambda: _lines(found, out))


def _lines(found: Any, out: str) -> list[str]:
    from dtdask.report.discovery_folder import command_for

    rows = ((each["name"], f"{each['samples']:,}", f"{each['files']:,}") for each in found.clusters[:_LISTED_CLUSTERS])
    return [
        f"{output.shown(out)}: {found.summary}, with a silhouette of {found.clustering.silhouette:.2f}",
        *output.table(["cluster", f"{found.unit}s", "files"], rows),
        *(["..."] if len(found.clusters) > _LISTED_CLUSTERS else []),
        "Look at report.html, rename the clusters in clusters.csv, and then run:",
        f"  {command_for(found, out)}",
    ]

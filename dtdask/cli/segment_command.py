"""The command that splits a video into regions."""

from typing import Literal

import dtdask as dt
from dtdask.cli import output
from dtdask.cli.options import FrameOptions, RunOptions, given
from dtdask.cli.session import session
from dtdask.core.provenance import count


def segment(
    video: str,
    *,
    out: str,
    regions: int | None = None,
    method: Literal["merging", "mixture"] = "merging",
    seed: int = 0,
    framing: FrameOptions = FrameOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Split a video into regions of like texture.

    Parameters
    ----------
    video
        One clip from a fixed camera, at any URL.
    out
        A folder for the mask regions.png, the overlay regions.mp4, and results.json.
    regions
        The number of regions, up to 32. By default there are as many as are distinct, up to 8.
    method
        Merge superpixels that are alike, or fit a mixture of dynamic textures.
    seed
        The seed of the mixture's draw of patches.
    """
    with session(run, video, threads_suffice=True):
        from dtdask.workflows.segment import summary

        options = {"method": method, "seed": seed, **given(framing)}
        data = summary(dt.segment(video, regions, out=out, storage_options=run.storage(), **options))
    rows = [(each["region"], each["colour"], f"{100 * each['share']:.1f}%") for each in data["regions"]]
    lines = [
        f"{output.shown(out)}: {count(len(rows), 'region')}",
        *output.table(["region", "colour", "share"], rows, 2),
    ]
    return output.finish(data, run.json, lambda: lines)

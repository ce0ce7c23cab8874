"""`dtdask demo`: the main jobs, on a corpus that it makes for itself."""

from pathlib import Path
from typing import Any

import dtdask as dt
from dtdask.cli import output, summaries
from dtdask.cli.options import RunOptions
from dtdask.cli.session import session

_METHODS = ("lbp", "pi-lbp", "impulse-invariant", "fused")


def demo(*, out: str = "demo", run: RunOptions = RunOptions()) -> int:
    """Evaluate, train and label on a small synthetic corpus. Nothing is downloaded.

    Parameters
    ----------
    out
        A local folder for the corpus and the results.
    """
    output.say("Starting the workers.")
    with session(run, learns=True):
        from dtdask.core import urls
        from dtdask.core.errors import InputError

        if urls.is_url(out):
            raise InputError(f"{urls.redact(out)}: the demo writes to a local folder")
        folder = Path(out)
        tiles = _make_footage_and_model(folder)
        output.say("Step 3 of 5: comparing four methods by cross-validation.")
        evaluation = dt.evaluate(folder / "synthetic", _METHODS)
        dt.write_report(evaluation, folder / "evaluation")
        output.say("Step 4 of 5: labelling a mosaic of clips that the model has not seen.")
        dt.label(folder / "blocks.model", folder / "mosaic.mp4", folder / "labels", smooth=False)
        share = _share_right(folder / "labels" / "mosaic.labels.zarr", tiles)
        output.say("Step 5 of 5: painting a landscape, and finding its fire, smoke, water and foliage.")
        found = _label_a_landscape(folder / "landscape")

    lines = [
        "Synthetic textures, not real footage:",
        *summaries.evaluation_lines(evaluation),
        f"A mosaic of {len(tiles)} tiles from unseen clips: {100 * share:.0f}% labelled right.",
        f"Events in the landscape: {', '.join(found) or 'none'}.",
        f"See {folder / 'evaluation/report.html'} and {folder / 'landscape/labels/report.html'}",
    ]
    results = evaluation.to_dict() | {"mosaic_accuracy": share, "landscape_events": found}
    return output.finish(results, run.json, lambda: lines)


def _make_footage_and_model(folder: Path) -> list[str]:
    """Write the corpus, the mosaic and a model of blocks. Gives the class of each tile of the mosaic."""
    from dtdask.core import files, urls
    from dtdask.corpus.synthetic import write_corpus
    from dtdask.storage.results import publishing
    from dtdask.workflows.mosaic import mosaic

    names = ("synthetic", "mosaic.mp4", "mosaic.tiles.csv", "blocks.model")
    with publishing(urls.absolute(folder), names, "demo") as draft:
        output.say("Step 1 of 5: making synthetic clips of five textures.")
        write_corpus(draft / "synthetic")
        write_corpus(draft / "unseen", clips=30, shape=(44, 32, 32), seed=1)  # the mosaic takes only their middles
        tiles = mosaic(draft / "unseen", str(draft / "mosaic.mp4"))
        files.remove(str(draft / "unseen"))
        output.say("Step 2 of 5: training a model of blocks. A first run also compiles kernels, which slows each step.")
        dt.train(draft / "synthetic", block=16, window=44, out=draft / "blocks.model")
    return tiles["label"].tolist()


def _label_a_landscape(folder: Path) -> list[str]:
    """The job with which the README opens, and its picture. Gives the class of each event."""
    from dtdask.core import urls
    from dtdask.report.stills import write_comparison, write_examples, write_landscape
    from dtdask.storage.results import publishing

    video = folder / "camera.mp4"
    with publishing(urls.absolute(folder), ("clips", video.name, "textures.model"), "demo") as draft:
        write_examples(draft / "clips")
        write_landscape(draft / video.name)
        dt.train(draft / "clips", block=16, window=22, out=draft / "textures.model")
    labelled: Any = dt.label(folder / "textures.model", video, folder / "labels")
    events = labelled.events
    with publishing(urls.absolute(folder), ["landscape.jpg"], "demo") as draft:
        write_comparison(video, folder / "labels/camera.overlay.mp4", events, draft / "landscape.jpg")
    return sorted(events["label"])


def _share_right(label_map: Path, truth: list[str]) -> float:
    import xarray as xr

    labels = xr.open_zarr(label_map, chunks=None)
    return float((labels["name"].values[labels["label"].values[0].ravel()] == truth).mean())

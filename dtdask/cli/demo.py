"""`dtdask demo`: the main jobs, on a corpus that it makes for itself."""

from pathlib import Path

import dtdask as dt
from dtdask.cli import output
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
    with session(run):
        from dtdask.core import files, urls
        from dtdask.core.errors import InputError
        from dtdask.corpus.synthetic import write_corpus
        from dtdask.report.stills import write_comparison
        from dtdask.storage.results import publishing
        from dtdask.workflows.mosaic import mosaic

        if urls.is_url(out):
            raise InputError(f"{urls.redact(out)}: the demo writes to a local folder")
        output.say("Making a synthetic corpus. A first run also compiles the kernels, which takes a while.")
        with publishing(
            urls.absolute(out), ("synthetic", "mosaic.mp4", "mosaic.tiles.csv", "blocks.model"), "demo"
        ) as draft:
            write_corpus(draft / "synthetic")
            write_corpus(draft / "unseen", clips=30, seed=1)
            tiles = mosaic(draft / "unseen", str(draft / "mosaic.mp4"))
            files.remove(str(draft / "unseen"))
            dt.train(draft / "synthetic", block=16, window=44, out=draft / "blocks.model")
        folder = Path(out)
        evaluation = dt.evaluate(folder / "synthetic", _METHODS)
        dt.write_report(evaluation, folder / "evaluation")
        dt.label(folder / "blocks.model", folder / "mosaic.mp4", folder / "labels", smooth=False)
        with publishing(urls.absolute(out), ["mosaic.jpg"], "demo") as draft:
            write_comparison(folder / "mosaic.mp4", folder / "labels/mosaic.overlay.mp4", draft / "mosaic.jpg")
        share = _share_right(folder / "labels" / "mosaic.labels.zarr", tiles["label"].to_numpy())

    lines = [
        "Synthetic textures, not real footage:",
        *output.evaluation_lines(evaluation),
        f"A mosaic of {len(tiles)} tiles from unseen clips: {100 * share:.0f}% labelled right.",
        f"See {folder / 'evaluation/report.html'} and {folder / 'labels/mosaic.overlay.mp4'}",
    ]
    return output.finish(evaluation.to_dict() | {"mosaic_accuracy": share}, run.json, lambda: lines)


def _share_right(label_map: Path, truth: object) -> float:
    import xarray as xr

    labels = xr.open_zarr(label_map, chunks=None)
    return float((labels["name"].values[labels["label"].values[0].ravel()] == truth).mean())

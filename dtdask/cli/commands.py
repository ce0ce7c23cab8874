"""The commands. Each checks its options, calls one public function, and prints the result."""

import dataclasses
import json
import sys
from typing import Annotated, Any

from cyclopts import Parameter

import dtdask as dt
from dtdask.cli import output
from dtdask.cli.options import (
    DescriptorOptions,
    Flag,
    FrameOptions,
    LearningOptions,
    NetworkOptions,
    RuleOptions,
    RunOptions,
    SampleOptions,
    StorageOptions,
    WindowOptions,
    given,
    sweeps,
    whole_numbers,
)
from dtdask.cli.session import session
from dtdask.core.provenance import count

Corpus = Annotated[
    str, Parameter(help="A video, folder, glob, ZIP archive, CSV manifest or feature store, at any URL.")
]
Footage = Annotated[str, Parameter(help="A video, folder, glob, ZIP archive or CSV manifest, at any URL.")]
Model = Annotated[str, Parameter(help="A file that `dtdask train` wrote.")]
Method = Annotated[str | None, Parameter(help="fused (the default), fused-deep, lbp, ulbp, pca-clbp, pi-lbp, pd-lbp, "
    "lbp-top, lbp-mean-image, lbp-frames, martin, impulse or impulse-invariant.")]  # fmt: skip
Ucla = Annotated[int | None, Parameter(help="For the UCLA database: 50, 9 or 8 classes.")]
Repeated = Annotated[list[str] | None, Parameter(negative="")]


def info(
    corpus: Corpus, *, frames: str | None = None, ucla_classes: Ucla = None, run: RunOptions = RunOptions()
) -> int:
    """Summarise classes, sizes and unreadable files.

    Parameters
    ----------
    frames
        START:STOP of each clip to check; by default, all.
    """
    with session(run, corpus):
        summary = dt.info(corpus, frames=frames, ucla_classes=ucla_classes, storage_options=run.storage())
    return output.finish(summary, run.json, lambda: output.info_lines(summary))


def extract(
    corpus: Footage,
    *,
    out: str,
    method: Method = None,
    prune: Flag = False,
    ucla_classes: Ucla = None,
    descriptor: DescriptorOptions = DescriptorOptions(),
    framing: FrameOptions = FrameOptions(),
    samples: SampleOptions = SampleOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Write features to a zarr store; run again, do only what is missing.

    Parameters
    ----------
    out
        The store, on disk or in a bucket.
    prune
        Delete the features of clips that have changed or are no longer listed.
    """
    options = given(descriptor, framing, samples) | _reading(run, ucla_classes=ucla_classes)
    with session(run, corpus):
        done = dt.extract(corpus, out, method, prune=prune, **options)
    data = dataclasses.asdict(done)
    line = f"{done.store}: {count(done.samples, 'sample')} of {count(done.clips, 'clip')} ({output.work_done(data)})"
    return output.finish(data, run.json, lambda: [line])


def evaluate(
    corpus: Corpus,
    *,
    method: Repeated = None,
    protocol: str | None = None,
    out: str | None = None,
    test_frames: str | None = None,
    sweep: Repeated = None,
    smooth: bool = True,
    timing: Flag = False,
    ucla_classes: Ucla = None,
    descriptor: DescriptorOptions = DescriptorOptions(),
    learning: LearningOptions = LearningOptions(),
    framing: FrameOptions = FrameOptions(),
    samples: SampleOptions = SampleOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Cross-validate one or more methods, from one decode.

    Parameters
    ----------
    method
        Repeat it to compare: fused (the default), fused-deep, lbp, ulbp, pca-clbp, pi-lbp, pd-lbp, lbp-top,
        lbp-mean-image, lbp-frames, martin, impulse, impulse-invariant.
    protocol
        split or fold (the manifest's), groups:K, kfold:K or halves:N. By default the manifest's, or groups:5.
    out
        A folder for results.json, predictions.csv and report.html.
    test_frames
        Test on only the first frames, such as 1,2,5; training uses all.
    sweep
        OPTION=VALUE,VALUE to try each, such as patches=1x1,2x2.
    smooth
        Let neighbouring blocks sway each other, as `label` does.
    timing
        Report the time taken to classify a sample.
    """
    counts, swept = whole_numbers(test_frames, "test-frames"), sweeps(sweep)
    options = given(descriptor, learning, framing, samples) | _reading(run, ucla_classes=ucla_classes)
    with session(run, corpus):
        _check_results_folder(out, "evaluate", run)
        evaluation = dt.evaluate(
            corpus, method, protocol=protocol, test_frames=counts, sweep=swept, smooth=smooth, timing=timing, **options
        )
        if out is not None:
            dt.write_report(evaluation, out, run.storage())
    return output.finish(evaluation.to_dict(), run.json, lambda: output.evaluation_lines(evaluation))


def train(
    corpus: Corpus,
    *,
    out: str,
    method: Method = None,
    ucla_classes: Ucla = None,
    descriptor: DescriptorOptions = DescriptorOptions(),
    learning: LearningOptions = LearningOptions(),
    framing: FrameOptions = FrameOptions(),
    samples: SampleOptions = SampleOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Fit a model, and score it on the same cameras and on held-out ones.

    Parameters
    ----------
    out
        The model file.
    """
    options = given(descriptor, learning, framing, samples) | _reading(run, ucla_classes=ucla_classes)
    with session(run, corpus):
        model = dt.train(corpus, method, out=out, **options)
    data = {"method": model.method, "classes": model.classes, "calibrated": model.calibrated} | model.training
    return output.finish(data, run.json, lambda: output.training_lines(model, _redacted(out)))


def predict(
    model: Model,
    corpus: Corpus,
    *,
    out: str | None = None,
    prune: Flag = False,
    windows: WindowOptions = WindowOptions(),
    framing: FrameOptions = FrameOptions(),
    network: NetworkOptions = NetworkOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Give each clip, or each window of it, a label and a confidence.

    Parameters
    ----------
    out
        A CSV file; by default, standard output. The scores are kept beside it, in NAME.parts, so that another run
        reads only what is missing.
    prune
        Delete the kept scores that this run does not use.
    """
    with session(run, corpus):
        table = dt.predict(model, corpus, out=out, prune=prune, **_reading(run), **given(windows, framing, network))
    if out is None and not run.json:
        from dtdask.core.spreadsheets import write_table

        write_table(table, sys.stdout.buffer)
    data = {"results": json.loads(table.to_json(orient="records"))} | table.attrs if run.json else table.attrs
    lines = [f"{_redacted(out)}: {count(len(table), 'prediction')} ({output.work_done(data)})"] if out else []
    return output.finish(data, run.json, lambda: lines)


def label(
    model: Model,
    corpus: Footage,
    *,
    out: str,
    overlay: bool = True,
    prune: Flag = False,
    rules: RuleOptions = RuleOptions(),
    samples: SampleOptions = SampleOptions(),
    framing: FrameOptions = FrameOptions(),
    network: NetworkOptions = NetworkOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Find where and when each class appears: label maps, a timeline, events and an overlay.

    Parameters
    ----------
    out
        A folder for the results. It keeps those of earlier runs, and only what is missing is read.
    overlay
        Write a tinted video of each clip.
    prune
        Delete the labels and events of clips that are not listed, and the scores of earlier models.
    """
    options = {name: value for name, value in given(rules, samples, framing, network).items() if value is not None}
    with session(run, corpus):
        result = dt.label(model, corpus, out, overlay=overlay, prune=prune, **_reading(run), **options)
    data = result.to_dict()
    heading = f"{_redacted(out)}: {count(len(result.clips), 'clip')} labelled, {count(len(result.events), 'event')}"
    heading += f" ({output.work_done(data)})"
    return output.finish(data, run.json, lambda: [heading, *output.table(["class", "events"], data["events"].items())])


def annotate(
    corpus: Footage, *, out: str, port: int = 0, browser: bool = True, storage: StorageOptions = StorageOptions()
) -> int:
    """Open a page on which to draw labelled rectangles for `train`.

    Parameters
    ----------
    out
        The manifest. If it exists, it is reopened.
    port
        On 127.0.0.1; by default, any free one.
    browser
        Open the page in a browser.
    """
    from dtdask.app.server import serve

    def announce(url: str) -> None:
        print(json.dumps({"url": url}) if storage.json else url, flush=True)
        output.say("Draw on this page; each rectangle is saved as it is added. Ctrl-C stops the server.")
        if browser:
            import threading
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    serve(corpus, out, port, announce, storage.storage())
    return output.DONE


def search(
    store: str,
    query: str,
    *,
    top: int = 10,
    frames: str | None = None,
    out: str | None = None,
    run: RunOptions = RunOptions(),
) -> int:
    """List the clips or windows that look most like a clip or an image.

    Parameters
    ----------
    store
        A feature store that `dtdask extract` wrote.
    query
        A clip or an image.
    top
        How many to list.
    frames
        START:STOP of the query to use.
    out
        A folder for results.json, matches.csv and report.html.
    """
    with session(run, threads_suffice=True):
        _check_results_folder(out, "search", run)
        matches = dt.search(store, query, top, frames=frames, storage_options=run.storage())
        if out is not None:
            dt.write_report(matches, out, run.storage())
    return output.finish(matches.to_dict(), run.json, lambda: output.match_lines(matches))


def synthesize(
    video: str,
    *,
    out: str,
    length: int | None = None,
    order: int | None = None,
    seed: int = 0,
    framing: FrameOptions = FrameOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Make new frames of a texture from an LDS fitted to it.

    Parameters
    ----------
    video
        The clip to learn from.
    out
        The new MP4 file.
    length
        Frames to make; by default, as many as were fitted.
    order
        The states of the LDS; by default, 50.
    seed
        The seed of the noise that drives it.
    """
    with session(run, threads_suffice=True):
        from dtdask.workflows.synthesize import write_video

        url = _checked_file(out, ".mp4", video, run)
        new = dt.synthesize(video, length, order=order, seed=seed, storage_options=run.storage(), **given(framing))
        write_video(new, url, run.storage())
    data = {"out": _redacted(out), "frames": len(new), "seed": seed}
    return output.finish(data, run.json, lambda: [f"{data['out']}: {count(len(new), 'frame')}"])


def mosaic(
    corpus: Footage, *, out: str, block: int = 16, seed: int = 0, storage: StorageOptions = StorageOptions()
) -> int:
    """Tile a block of each test clip into one video, for `label` to find them in.

    Parameters
    ----------
    out
        The new MP4 file. A manifest of its tiles, NAME.tiles.csv, is written beside it.
    block
        The side of a tile.
    seed
        The seed of the shuffle.
    """
    from dtdask.workflows.mosaic import mosaic as tile

    tiles = tile(corpus, _checked_file(out, ".mp4", corpus, storage), block, seed, storage.storage())
    data = {"out": _redacted(out), "tiles": len(tiles)}
    return output.finish(data, storage.json, lambda: [f"{data['out']}: {count(len(tiles), 'tile')}"])


def plot(corpus: Footage, *, figure: str, out: str, storage: StorageOptions = StorageOptions()) -> int:
    """Draw a corpus's LBP histograms or impulse responses, as the papers do.

    Parameters
    ----------
    figure
        histograms or responses.
    out
        The PNG file.
    """
    from dtdask.workflows.plot import plot as draw

    draw(figure, corpus, _checked_file(out, ".png", corpus, storage), storage.storage())
    return output.finish({"out": _redacted(out)}, storage.json, lambda: [_redacted(out)])


def _reading(run: StorageOptions, **others: Any) -> dict[str, Any]:
    return {"errors": "record", "storage_options": run.storage(), **others}


def _redacted(location: object) -> str:
    from dtdask.core.urls import redact

    return redact(location)


def _check_results_folder(out: str | None, command: str, run: StorageOptions) -> None:
    """Before the work, so that a clash does not waste it."""
    if out is not None:
        from dtdask.core import urls
        from dtdask.report.pages import REPORT_FILES
        from dtdask.storage.results import check_folder

        check_folder(urls.absolute(out), REPORT_FILES[command], command, run.storage())


def _checked_file(out: str, suffix: str, source: str, run: StorageOptions) -> str:
    from dtdask.storage.results import replaceable_file

    return replaceable_file(out, suffix, source, run.storage())

"""The commands. Each checks its options, calls one public function, and prints the result."""

import dataclasses
from typing import Annotated, Any

from cyclopts import Parameter

import dtdask as dt
from dtdask.cli import output, summaries
from dtdask.cli.options import (
    ClockOptions,
    Corpus,
    DescriptorOptions,
    DryRun,
    Flag,
    Footage,
    FrameOptions,
    LearningOptions,
    Model,
    NetworkOptions,
    RunOptions,
    SampleOptions,
    StorageOptions,
    WindowOptions,
    given,
    sweeps,
    whole_numbers,
)
from dtdask.cli.progress_display import showing_progress
from dtdask.cli.session import session
from dtdask.core.provenance import count

_METHODS = (
    "fused (the default), fused-deep, network, lbp, ulbp, pca-clbp, pi-lbp, pd-lbp, lbp-top, vlbp, bsif-top, "
    "lbp-mean-image, lbp-frames, martin, impulse, impulse-invariant or bos; or one of your own, with --plugin."
)
Method = Annotated[str | None, Parameter(help=f"One of {_METHODS}")]
Methods = Annotated[
    list[str] | None,
    Parameter(
        negative="", help=f"Repeat it to compare several of {_METHODS} For a table of features, give precomputed."
    ),
]
Ucla = Annotated[int | None, Parameter(help="For the UCLA database, choose its 50, 9 or 8 classes.")]
Repeated = Annotated[list[str] | None, Parameter(negative="")]


def info(
    corpus: Corpus,
    *,
    frames: str | None = None,
    ucla_classes: Ucla = None,
    clocks: ClockOptions = ClockOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Summarise the classes, sizes and unreadable files, or each camera's hours, bytes and gaps.

    Parameters
    ----------
    frames
        Check only the frames START:STOP of each clip. By default all are checked.
    """
    with session(run, corpus):
        summary = dt.info(
            corpus, frames=frames, ucla_classes=ucla_classes, storage_options=run.storage(), **given(clocks)
        )
    return output.finish(summary, run.json, lambda: summaries.info_lines(summary))


def extract(
    corpus: Footage,
    *,
    out: str,
    method: Method = None,
    prune: Flag = False,
    dry_run: DryRun = False,
    ucla_classes: Ucla = None,
    descriptor: DescriptorOptions = DescriptorOptions(),
    framing: FrameOptions = FrameOptions(),
    samples: SampleOptions = SampleOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Write features to a zarr store. A second run does only what is missing.

    Parameters
    ----------
    out
        The store, on disk or in a bucket.
    prune
        Delete the features of clips that have changed or are no longer listed.
    """
    options = given(descriptor, framing, samples) | run.reading(ucla_classes=ucla_classes)
    with session(run, corpus, threads_suffice=dry_run, methods=[method]):
        done: Any = dt.extract(corpus, out, method, prune=prune, dry_run=dry_run, **options)
    if dry_run:
        return output.finish_estimate(done, run.json)
    data = dataclasses.asdict(done)
    line = f"{done.store}: {count(done.samples, 'sample')} of {count(done.clips, 'clip')} ({summaries.work_done(data)})"
    return output.finish(data, run.json, lambda: [line, *summaries.settings_lines(done.settings)])


def evaluate(
    corpus: Corpus,
    *,
    method: Methods = None,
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
    protocol
        Test by split, fold, groups:K, kfold:K or halves:N. The default is the manifest's, or groups:5.
    out
        A folder for report.html, results.json, predictions.csv, and the tables as Markdown and LaTeX.
    test_frames
        Test on only so many first frames of each clip, such as 1,2,5. Training uses all of them.
    sweep
        Try each value of an option, given as OPTION=VALUE,VALUE, such as patches=1x1,2x2.
    smooth
        Let neighbouring blocks sway each other, as `label` does.
    timing
        Report the time taken to classify a sample.
    """
    counts, swept = whole_numbers(test_frames, "test-frames"), sweeps(sweep)
    options = given(descriptor, learning, framing, samples) | run.reading(ucla_classes=ucla_classes)
    with session(run, corpus, methods=method or (), learns=True):
        _check_results_folder(out, "evaluate", run)
        evaluation = dt.evaluate(
            corpus, method, protocol=protocol, test_frames=counts, sweep=swept, smooth=smooth, timing=timing, **options
        )
        if out is not None:
            dt.write_report(evaluation, out, run.storage())
    return output.finish(evaluation.to_dict(), run.json, lambda: summaries.evaluation_lines(evaluation))


def train(
    corpus: Corpus,
    *,
    out: str,
    base: Annotated[str | None, Parameter(name="--from")] = None,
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
    base
        Add the examples to this model of blocks, or to builtin. None of its own footage is needed.
    """
    options = given(descriptor, learning, framing, samples) | run.reading(ucla_classes=ucla_classes)
    with session(run, corpus, model=base, methods=[method], learns=True):
        model = dt.train(corpus, method, out=out, base=base, **options)
    data = {"method": model.method, "classes": model.classes, "calibrated": model.calibrated} | model.training
    return output.finish(data, run.json, lambda: summaries.training_lines(model, output.shown(out)))


def predict(
    model: Model,
    corpus: Corpus,
    *,
    out: str | None = None,
    prune: Flag = False,
    dry_run: DryRun = False,
    clocks: ClockOptions = ClockOptions(),
    windows: WindowOptions = WindowOptions(),
    framing: FrameOptions = FrameOptions(),
    network: NetworkOptions = NetworkOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Give each clip, or each window of it, a label and a confidence.

    Parameters
    ----------
    out
        Write this CSV or Parquet file. Scores are kept in NAME.parts, so another run reads only what is missing.
    prune
        Delete the kept scores that this run does not use.
    """
    options = given(clocks, windows, framing, network) | run.reading()
    with session(run, corpus, threads_suffice=dry_run, model=model):
        table: Any = dt.predict(model, corpus, out=out, prune=prune, dry_run=dry_run, **options)
    if dry_run:
        return output.finish_estimate(table, run.json)
    line = f"{output.shown(out)}: {count(len(table), 'prediction')} ({summaries.work_done(table.attrs)})"
    return output.finish_table(table, out, run.json, [line] if out else [])


def export(store: str, *, out: str, storage: StorageOptions = StorageOptions()) -> int:
    """Write a feature store as a table, with a row for each sample.

    Parameters
    ----------
    store
        A feature store that `dtdask extract` wrote.
    out
        A Parquet or CSV file.
    """
    with showing_progress():
        data = dt.export(store, out, storage_options=storage.storage())
    line = f"{data['out']}: {count(data['samples'], 'row')} of {count(data['features'], 'feature')}"
    return output.finish(data, storage.json, lambda: [line])


def search(
    store: str,
    query: str,
    *,
    top: int = 10,
    frames: str | None = None,
    out: str | None = None,
    network: NetworkOptions = NetworkOptions(),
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
        The number of matches to list.
    frames
        Use only the frames START:STOP of the query.
    out
        A folder for results.json, matches.csv and report.html.
    """
    with session(run, threads_suffice=True):
        _check_results_folder(out, "search", run)
        matches = dt.search(store, query, top, frames=frames, storage_options=run.storage(), **given(network))
        if out is not None:
            dt.write_report(matches, out, run.storage())
    return output.finish(matches.to_dict(), run.json, lambda: summaries.match_lines(matches))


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
    """Make new frames of a texture, from a linear dynamical system (LDS) that is fitted to it.

    Parameters
    ----------
    video
        The clip to learn from.
    out
        The new MP4 file.
    length
        The number of frames to make. By default there are as many as were fitted.
    order
        The number of states of the LDS. By default it is 50.
    seed
        The seed of the noise that drives it.
    """
    with session(run, threads_suffice=True):
        from dtdask.workflows.synthesize import write_video

        url = _checked_file(out, ".mp4", video, run)
        new = dt.synthesize(video, length, order=order, seed=seed, storage_options=run.storage(), **given(framing))
        write_video(new, url, run.storage())
    data = {"out": output.shown(out), "frames": len(new), "seed": seed}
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
        The side of a tile, in pixels.
    seed
        The seed of the shuffle.
    """
    from dtdask.workflows.mosaic import mosaic as tile

    tiles = tile(corpus, _checked_file(out, ".mp4", corpus, storage), block, seed, storage.storage())
    data = {"out": output.shown(out), "tiles": len(tiles)}
    return output.finish(data, storage.json, lambda: [f"{data['out']}: {count(len(tiles), 'tile')}"])


def plot(corpus: Footage, *, figure: str, out: str, storage: StorageOptions = StorageOptions()) -> int:
    """Draw a corpus's LBP histograms or impulse responses, as the papers do.

    Parameters
    ----------
    figure
        The figure to draw, which is histograms or responses.
    out
        The PNG file.
    """
    from dtdask.workflows.plot import plot as draw

    draw(figure, corpus, _checked_file(out, ".png", corpus, storage), storage.storage())
    return output.finish({"out": output.shown(out)}, storage.json, lambda: [output.shown(out)])


def _check_results_folder(out: str | None, command: str, run: StorageOptions) -> None:
    """Check the folder before the work, so that a clash does not waste it."""
    if out is not None:
        from dtdask.core import urls
        from dtdask.report.pages import REPORT_FILES
        from dtdask.storage.results import check_folder

        check_folder(urls.absolute(out), REPORT_FILES[command], command, run.storage())


def _checked_file(out: str, suffix: str, source: str, run: StorageOptions) -> str:
    from dtdask.storage.results import replaceable_file

    return replaceable_file(out, suffix, source, run.storage())

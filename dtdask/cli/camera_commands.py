"""The commands that find events and review them."""

import json
import os
import time
from collections.abc import Callable
from typing import Annotated, Any

from cyclopts import Parameter

import dtdask as dt
from dtdask.cli import output, summaries
from dtdask.cli.options import (
    ClockOptions,
    DryRun,
    Flag,
    Footage,
    FrameOptions,
    Model,
    NetworkOptions,
    RuleOptions,
    RunOptions,
    SampleOptions,
    SpanOptions,
    StorageOptions,
    given,
)
from dtdask.cli.session import session
from dtdask.core.errors import OutageError

Choice = Annotated[bool | None, Parameter(show_default=False)]
Labels = Annotated[str, Parameter(help="A folder that `dtdask label` wrote, on disk or in a bucket.")]
Manifest = Annotated[str, Parameter(help="The manifest that gets the examples. If it exists, it is added to.")]
Port = Annotated[
    int, Parameter(help="The port on 127.0.0.1 at which the page is served. With 0, any free one is taken.")
]
Browser = Annotated[bool, Parameter(help="Open the page in a browser.")]

# In a docstring, these would keep their line breaks in the help.
_EVERY_HELP = (
    "Glance at the video once in this time, such as 10s, and look closely only around what is found. A shorter event "
    "may be missed."
)
_NOTIFY_HELP = (
    "Post each new event to this URL as JSON. Others on this machine can see a command line, so prefer to set "
    "DTDASK_NOTIFY."
)


def label(
    model: Model,
    corpus: Footage,
    *,
    out: str,
    every: Annotated[str | None, Parameter(help=_EVERY_HELP)] = None,
    watch: str | None = None,
    notify: Annotated[str | None, Parameter(help=_NOTIFY_HELP)] = None,
    overlay: Choice = None,
    maps: Choice = None,
    pixels: Flag = False,
    prune: Flag = False,
    dry_run: DryRun = False,
    clocks: ClockOptions = ClockOptions(),
    rules: RuleOptions = RuleOptions(),
    samples: SampleOptions = SampleOptions(),
    framing: FrameOptions = FrameOptions(),
    network: NetworkOptions = NetworkOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """Find where and when each class appears, and list the events.

    Parameters
    ----------
    out
        A folder for the results. It keeps those of earlier runs, and only what is missing is read.
    watch
        Keep running, and look for new files this often, such as 60s.
    overlay
        Write a tinted video of each clip. That is the default, unless clips have clock times or --every is given.
    maps
        Write a label map of each clip. That is the default, unless clips have clock times.
    pixels
        Refine the blocks of each label map to a mask of pixels, which the overlay then shows.
    prune
        Delete the labels and events of clips that are not listed, and the scores of earlier models.
    """
    options = _not_none(clocks, rules, samples, framing, network) | run.reading()
    options |= {"every": every, "overlay": overlay, "maps": maps, "pixels": pixels, "prune": prune, "dry_run": dry_run}
    options["notify"] = notify or os.environ.get("DTDASK_NOTIFY") or None

    def once() -> int:
        result: Any = dt.label(model, corpus, out, **options)
        if dry_run:
            return output.finish_estimate(result, run.json)
        status = output.finish(data := result.to_dict(), run.json, lambda: summaries.labelling_lines(data, out))
        return output.FAILED if result.undelivered else status

    with session(run, corpus, model=model, threads_suffice=dry_run):
        return once() if watch is None or dry_run else _again_and_again(once, watch)


def _again_and_again(once: Callable[[], int], watch: str) -> int:
    """An outage may be over by the next round. A lost scheduler or a bad option will not."""
    from dtdask.core import tasks
    from dtdask.corpus.wall_clock import parse_seconds

    interval = parse_seconds(watch, "watch")
    while True:
        began = time.monotonic()
        try:
            once()
        except OutageError as error:
            if (client := tasks.current_client()) and client.status != "running":
                raise
            output.say(f"dtdask: {error}; trying again in {watch}")
        time.sleep(max(0, began + interval - time.monotonic()))


def events(
    folder: Labels,
    *,
    truth: str | None = None,
    out: str | None = None,
    span: SpanOptions = SpanOptions(),
    rules: RuleOptions = RuleOptions(),
    run: RunOptions = RunOptions(),
) -> int:
    """List the events that other rules find in the stored scores, or score them. The folder is not changed.

    Parameters
    ----------
    truth
        A CSV file of the true events. Each class's recall, false events an hour and delay are then printed.
    out
        A CSV or Parquet file for the events. By default they go to standard output.
    """
    with session(run):
        table = dt.events(folder, truth=truth, out=out, storage_options=run.storage(), **_not_none(span, rules))
    return output.finish_table(table, out, run.json, summaries.event_lines(table, out), to_stdout=truth is None)


def review(
    folder: Labels,
    *,
    out: Manifest,
    port: Port = 0,
    browser: Browser = True,
    storage: StorageOptions = StorageOptions(),
) -> int:
    """Open a page on which to judge the events. The verdicts become examples for `train --from`."""
    from dtdask.app.server import app_to_review

    return _serve(app_to_review(folder, out, storage.storage()), port, browser, storage.json)


def annotate(
    corpus: Footage,
    *,
    out: Manifest,
    port: Port = 0,
    browser: Browser = True,
    storage: StorageOptions = StorageOptions(),
) -> int:
    """Open a page on which to draw labelled rectangles for `train`."""
    from dtdask.app.server import app_to_annotate

    return _serve(app_to_annotate(corpus, out, storage.storage()), port, browser, storage.json)


def _serve(app: Any, port: int, browser: bool, as_json: bool) -> int:
    def announce(url: str) -> None:
        print(json.dumps({"url": url}) if as_json else url, flush=True)
        output.say("Open this page. Each change is saved as you make it. Ctrl-C stops the server.")
        if browser:
            import threading
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    app.serve(port, announce)
    return output.DONE


def _not_none(*groups: Any) -> dict[str, Any]:
    return {name: value for name, value in given(*groups).items() if value is not None}

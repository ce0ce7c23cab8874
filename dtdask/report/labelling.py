"""`label`: the labelling workflow, with everything that is drawn from its result."""

from typing import Any

from dtdask.core import files, urls
from dtdask.engine.failures import Errors
from dtdask.kernels.pixels import STILL
from dtdask.labelling.clip_labels import Rules
from dtdask.labelling.masks import Mask
from dtdask.methods.inputs import open_footage
from dtdask.methods.model import Model, load_model
from dtdask.report.overlay import write_overlays
from dtdask.report.pages import write_json, write_label_page
from dtdask.report.stills import write_thumbnail
from dtdask.storage.results import publishing
from dtdask.workflows.label import Labelling, label_into, labelling_view


def label(
    model: urls.Location | Model,
    corpus: Any,
    out: urls.Location,
    *,
    overlay: bool = True,
    smooth: bool = True,
    still: float = STILL,
    mask: Any = None,
    min_area: int = 4,
    min_duration: float = 2.0,
    min_confidence: float = 0.6,
    block: int | None = None,
    window: int | None = None,
    step: int | None = None,
    frames: Any = None,
    resize: Any = None,
    fps: float | None = None,
    gray: bool = False,
    network: str | None = None,
    errors: Errors = "raise",
    storage_options: files.Options = None,
) -> Labelling:
    """Label each block of each time window, and write the results into the folder `out`.

    Each clip gets NAME.labels.zarr and NAME.overlay.mp4; all share timeline.csv, events.csv, results.json and
    report.html. Blocks whose motion is under `still` gray levels are `static`. `mask` leaves out rectangles,
    (top, left, height, width), or the black parts of an image. An event needs `min_area` touching blocks, each
    with `min_confidence`, for `min_duration` seconds. Memory does not grow with a video's length.
    """
    rules = Rules(smooth, still, min_area, min_duration, min_confidence)
    rules.check()
    model, corpus = load_model(model, storage_options), open_footage(corpus, storage_options)
    sampling = {"block": block, "window": window, "step": step, "frames": frames, "resize": resize, "fps": fps}
    view, excluded = labelling_view(model, still, network, gray=gray, **sampling), Mask(mask, storage_options)
    url, names = urls.absolute(out), ("timeline.csv", "events.csv", "events", "results.json", "report.html")
    outdated: list[str] = []
    with publishing(url, names, storage_options, outdated) as folder:
        result = label_into(folder, model, corpus, view, rules, excluded, errors, write_thumbnail)
        outdated += [clip.overlay for clip in result.clips]  # an earlier overlay would contradict the new map
        if overlay:
            write_overlays(corpus, result, folder)
        write_json(result.to_dict(), folder / "results.json")
        write_label_page(result, folder, overlay)
    return result

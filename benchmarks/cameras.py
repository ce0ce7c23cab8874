"""Smoke, fire and water on cameras that a model never saw: blocks, events, teaching, and what is unknown."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

import dtdask as dt
from benchmarks.measure import DATA, fresh, row
from dtdask.core import files
from dtdask.core.cluster import local_cluster
from dtdask.descriptors import network
from dtdask.kernels.pixels import is_still, still_blocks
from tools.build_builtin import RECIPE, with_gray_copies

REGIONS, EXAMPLES, TRUTH = (
    DATA / name for name in ("scenes/regions.csv", "cameras/examples.csv", "cameras/events.csv")
)
SAMPLING = {"block": 16, "window": 22}
ALARMS = ["fire", "smoke"]


def blocks():
    with local_cluster():
        for manifest, methods, options in (
            (REGIONS, ("fused", "fused-deep"), SAMPLING),
            (EXAMPLES, ("fused",), SAMPLING),
            (EXAMPLES, ("network",), {name: value for name, value in RECIPE.items() if name != "method"}),
        ):
            for result in dt.evaluate(manifest, methods, **options).results:
                rates = ", ".join(f"{name} {100 * rate:.0f}" for name, rate in result.class_rates.items())
                scores = (result.same_cameras["balanced_accuracy"], result.balanced_accuracy, result.calibration_error)
                row(manifest.name, result.method, *(f"{100 * score:.1f}" for score in scores), rates)


def _remember_tokens(folder):
    """The folds show the network the same frames again and again."""
    run = network._run

    def remembering(module, pictures):
        path = Path(folder, hashlib.sha1(pictures.tobytes()).hexdigest() + f"{module.dtype}.npy")
        if not path.exists():
            with files.writing(str(path)) as file:
                np.save(file, run(module, pictures))
        return np.load(path)

    network._run = remembering


def _label_folds(models, **options):
    """Each video is labelled, whole, by the model that never saw its camera; not even to choose its thresholds."""
    truth, out = pd.read_csv(TRUTH), fresh("labels")
    for fold, model in models.items():
        paths = [TRUTH.parent / path for path in truth["path"][truth["fold"] == fold].unique()]
        dt.label(model, paths, out, overlay=False, **options)
    return out


def _report(name, out):
    events = dt.events(out, truth=TRUTH)
    scores = {score["label"]: score for score in events.attrs["scores"]}
    found = [f"{label} {scores[label]['found']} of {scores[label]['true']}" for label in (*ALARMS, "water")]
    is_false = events["id"].isin([each for score in scores.values() for each in score["false_ids"]])
    false, quiet = events[is_false & events["label"].isin(ALARMS)], scores["fire"]
    hourly = (
        f"{len(false)} false in {60 * quiet['quiet_hours']:.1f} min, {len(false) / quiet['quiet_hours']:.0f} an hour"
    )
    gaps = (events["confidence"] - ~is_false).groupby(np.minimum(events["confidence"] // 0.1, 9)).sum()
    row(name, *found, f"{false['path'].nunique()} of {quiet['quiet_clips']} quiet clips", hourly,
        f"{len(events)} events", f"calibration error {100 * gaps.abs().sum() / len(events):.1f}")  # fmt: skip
    return events[is_false]


def builtin():
    """The recipe of `builtin`, by the five folds. Then each false event in turn is marked `other`, and taught."""
    with local_cluster() as client:
        client.run(_remember_tokens, str(fresh("tokens")))
        (folder := Path(fresh("gray"))).mkdir()
        rows = with_gray_copies(EXAMPLES, folder)
        models = {fold: dt.train(rows[rows["fold"] != fold], **RECIPE) for fold in sorted(rows["fold"].unique())}
        false = _report("builtin's recipe", out := _label_folds(models))
        _report("the same, on gray footage", _label_folds(models, gray=True))
        _teach(models, out, false)


def _teach(models, out, false):
    truth = pd.read_csv(TRUTH).assign(path=lambda rows: [str(TRUTH.parent / path) for path in rows["path"]])
    before = dt.events(out, truth=TRUTH)
    for event in false.drop_duplicates("path").itertuples():
        fold = truth["fold"][truth["path"] == event.path].iat[0]
        marked = false.loc[[event.Index], ["path", "start_time", "stop_time", "top", "left", "height", "width"]]
        after = dt.events(_label_folds({fold: dt.train(marked.assign(label="other"), base=models[fold])}), truth=TRUTH)
        again = dt.events(_label_folds({fold: models[fold]}), truth=TRUTH)
        left = [((each["path"] == event.path) & (each["label"] == event.label)).sum() for each in (before, after)]
        found = [sum(score["found"] for score in each.attrs["scores"]) for each in (again, after)]
        row(f"{event.label} in {Path(event.path).name}", "such events: {} then {}".format(*left),
            "true events of its fold: {} then {}".format(*found))  # fmt: skip


def fused():
    """The same folds by `fused`, with no network."""
    rows = pd.read_csv(EXAMPLES).assign(path=lambda rows: [str(EXAMPLES.parent / path) for path in rows["path"]])
    with local_cluster():
        models = {fold: dt.train(rows[rows["fold"] != fold], **SAMPLING) for fold in rows["fold"].unique()}
        _teach(models, out := _label_folds(models), _report("fused", out).drop_duplicates("path").head(6))


def unknown():
    """A model of traffic on its own test clips, by the published folds; and on all of the other footage."""
    traffic = dt.open_corpus(DATA / "traffic/clips.csv")
    foreign = [*sorted((DATA / "cameras/video").iterdir()), *pd.unique(dt.open_corpus(REGIONS).clips["url"])]
    with local_cluster():
        for method in ("fused", "pi-lbp", "lbp-top"):
            own = []
            for fold in traffic.clips["fold"].unique():
                is_test = (traffic.clips["fold"] == fold).to_numpy()
                own.append(dt.predict(model := dt.train(traffic[~is_test], method), traffic[is_test]))
            answers, own = dt.predict(model, foreign, frames=(0, 50), errors="record")["label"], pd.concat(own)
            row(method, f"own: {(own['label'] == 'unknown').sum()} of {len(own)} unknown",
                f"{100 * (own['label'] == own['true_label']).mean():.1f}% right",
                f"foreign: {(answers == 'unknown').sum()} of {len(answers)} unknown")  # fmt: skip


def still():
    """The share of each rectangle of smoke that is static: block by block, and as `label` has it."""
    with local_cluster():
        for manifest, options in ((REGIONS, SAMPLING), (EXAMPLES, {"block": 16, "window": 11, "side": 448, "fps": 12})):
            corpus = dt.open_corpus(manifest)
            smoke, shares = corpus.clips[corpus.labels == "smoke"], []
            for url, marks in smoke.groupby("url"):
                blocks = dt.features(url, "lbp", **options).drop_vars("features").compute().to_dataframe()
                grids = (
                    blocks["motion"]
                    .to_numpy()
                    .reshape(-1, blocks["block_row"].max() + 1, blocks["block_column"].max() + 1)
                )
                blocks = blocks.assign(
                    alone=is_still(grids).ravel(), together=np.ravel([still_blocks(grid) for grid in grids])
                )
                for mark in marks.itertuples():
                    is_inside = (blocks["top"] + blocks["height"] / 2).between(mark.top, mark.top + mark.height)
                    is_inside &= (blocks["left"] + blocks["width"] / 2).between(mark.left, mark.left + mark.width)
                    is_inside &= ((blocks["start"] + blocks["stop"]) / 2).between(mark.start, mark.stop)
                    shares.append(blocks.loc[is_inside, ["alone", "together"]].mean())
            shares = 100 * pd.DataFrame(shares).dropna()
            row(
                manifest.name,
                *(f"{name}: mean {own.mean():.1f}, worst {own.max():.0f}" for name, own in shares.items()),
            )


PARTS = [blocks, builtin, fused, unknown, still]

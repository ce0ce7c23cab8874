"""How well `segment` and `label --pixels` find known regions.

The constants of the method were chosen on seeds from 100 up, of `scenes` and of the folds 0 and 1 of `cameras`.
The seeds here are others, and so are the cameras.
"""

import numpy as np
import xarray as xr
from sklearn.metrics import adjusted_rand_score, rand_score

import dtdask as dt
from benchmarks.composites import FRAMES, composite, textures
from benchmarks.measure import fresh, row

COUNTS, SEEDS = (2, 3, 4), range(20)
FOOTAGE = {"scenes": ("scenes",), "other cameras": ("cameras", "234")}


def _scores(sources, count, seeds, blur=0, given=True, method="merging"):
    """The mean Rand index, the adjusted one, and the share of cases with the right number of regions."""
    scores = []
    for seed in seeds:
        video, truth, _ = composite(sources, count, seed, blur)
        pair = truth.ravel(), dt.segment(video, count if given else None, method=method).values.ravel()
        scores.append((rand_score(*pair), adjusted_rand_score(*pair), pair[1].max() + 1 == count))
    return np.mean(scores, axis=0)


def _rand_row(title, sources, seeds=SEEDS, **options):
    row(title, *("{:.3f} ({:.3f})".format(*_scores(sources, count, seeds, **options)) for count in COUNTS))


def given():
    row("Rand index (adjusted)", *(f"{count} regions" for count in COUNTS))
    for title, footage in FOOTAGE.items():
        _rand_row(f"{title}, {len(textures(*footage))} textures", textures(*footage))
    others = textures("scenes", others=True)
    _rand_row(f"scenes, {len(others)} rectangles of other things", others)
    for title, footage in FOOTAGE.items():
        _rand_row(f"{title}, borders blurred by 1.5 pixels", textures(*footage), blur=1.5)


def chosen():
    row("Rand index, and right number", "1 region", *(f"{count} regions" for count in COUNTS))
    for title, footage in FOOTAGE.items():
        sources = textures(*footage)
        scores = [np.mean([_scores([source], 1, [0], given=False) for source in sources], axis=0)]
        scores += [_scores(sources, count, SEEDS, given=False) for count in COUNTS]
        row(title, *(f"{rand:.3f}, {100 * right:.0f}%" for rand, _, right in scores))


def mixture():
    row("Rand index (adjusted) of the mixture", *(f"{count} regions" for count in COUNTS))
    for title, footage in FOOTAGE.items():
        _rand_row(title, textures(*footage), SEEDS[:10], method="mixture")


def pixels():
    """Each texture is a class. The model learns from the first half of the frames, and labels the second."""
    row("mean IoU, blocks → pixels", *(f"{count} regions" for count in COUNTS))
    for title, footage in FOOTAGE.items():
        sources = textures(*footage)
        clips = [(128 + source[: FRAMES // 2]).clip(0, 255).astype(np.uint8) for source in sources]
        model = dt.train(dt.open_corpus(clips, labels=range(len(clips))), block=16, window=15)
        scores = [np.mean([_ious(model, *composite(sources, n, seed)) for seed in SEEDS], axis=0) for n in COUNTS]
        row(title, *("{:.3f} → {:.3f}".format(*pair) for pair in scores))


def _ious(model, video, truth, chosen):
    out = fresh("regions")
    result = dt.label(model, video[FRAMES // 2 :], out, pixels=True, overlay=False, still=0)
    labels = xr.open_zarr(out / result.clips[0].label_map)
    blocks = labels["label"].values.repeat(16, axis=1).repeat(16, axis=2)
    pairs = [(truth == region, result.names.index(str(source))) for region, source in enumerate(chosen)]
    return [
        np.mean([np.sum((found == code) & true) / np.sum((found == code) | true) for true, code in pairs])
        for found in (blocks, labels["pixel_label"].values)
    ]


PARTS = [given, chosen, mixture, pixels]

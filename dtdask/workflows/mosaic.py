"""The tiled video of Fujita and Nayar's figure 10: blocks of several textures, side by side."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import write_table
from dtdask.corpus.corpus import Corpus
from dtdask.learning.rows import balanced_sample
from dtdask.methods.checks import check_seed
from dtdask.methods.inputs import open_footage, require_labels
from dtdask.video.clip_pixels import ClipPixels
from dtdask.video.framing import Framing
from dtdask.video.writer import write_mp4

_MOST_TILES, _MOST_FRAMES = 400, 200


def mosaic(
    corpus: Any, out: str, block: int = 16, seed: int = 0, storage_options: files.Options = None
) -> pd.DataFrame:
    """Tile the central block of each clip, or of each test clip if there is a split, in a seeded shuffle.

    Writes the video to `out`, as lossless H.264. Beside it, and returned, is a manifest of the tiles.
    """
    check_seed(seed)
    if block < 1:
        raise InputError(f"block must be a whole number from 1, not {block}")
    corpus = open_footage(corpus, storage_options)
    corpus = corpus[is_test] if (is_test := corpus.clips["split"] == "test").any() else corpus
    require_labels(corpus.clips, corpus.name)
    chosen = balanced_sample(pd.factorize(corpus.labels)[0], _MOST_TILES, seed)
    rows = math.isqrt(len(chosen) * 2 // 3) or 1
    chosen = np.random.default_rng(seed).permutation(chosen)[: rows * (len(chosen) // rows)]
    tiles = central_blocks(corpus, chosen, block, color=True)
    length = min(map(len, tiles))
    grid = np.stack([tile[:length] for tile in tiles]).reshape(rows, -1, length, block, block, 3)
    frames = grid.transpose(2, 0, 3, 1, 4, 5).reshape(length, rows * block, -1, 3)
    url, timed = urls.absolute(out), corpus.pixels(chosen[-1], Framing())
    with files.writing(url, storage_options) as file:
        write_mp4(file, zip(timed.index.times[timed.numbers], frames, strict=False), crf=0)
    tops, lefts = np.indices(grid.shape[:2]).reshape(2, -1) * block
    boxes = {"top": tops, "left": lefts, "height": block, "width": block}
    manifest = pd.DataFrame({"path": url.rpartition("/")[2], "label": corpus.labels[chosen], **boxes})
    with files.writing(url.removesuffix(".mp4") + ".tiles.csv", storage_options) as file:
        write_table(manifest, file)
    return manifest


def central_blocks(corpus: Corpus, numbers: Iterable[int], side: int, color: bool = False) -> list[np.ndarray]:
    """The middle square of the first frames of each of these clips."""

    def task(pixels: ClipPixels) -> Any:
        height, width = pixels.shape[1:3]
        if min(height, width) < side:
            raise InputError(f"{pixels.name}: it is {width}x{height}, and a block needs {side}x{side}")
        top, left = (height - side) // 2, (width - side) // 2
        return tasks.call(operator.getitem, pixels, np.s_[:, top : top + side, left : left + side])

    clips = corpus.pixels_of_each(numbers, Framing((0, _MOST_FRAMES)), color)
    return [block for _, block in tasks.run_in_order(clips, task)]

"""The fused descriptor joined with DINOv2's patch tokens. Nothing else in dtdask imports torch."""

import importlib.util
import os
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dtdask.core.errors import InputError
from dtdask.descriptors.descriptor import Cells, Pieces
from dtdask.descriptors.fused import Fused
from dtdask.video.framing import resized
from dtdask.video.pictures import ArrayPicture, Picture

NETWORK = "facebook/dinov2-small"

_TOKEN_WIDTH = 384
_PATCH = 14
_PIXELS_A_TOKEN, _FEWEST_TOKENS, _MOST_TOKENS = 16, 8, 40  # along the longer side
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # as in training
_PIECE_FRAMES, _PIECE_PIXELS = 50, 200 << 20

_loading = threading.Lock()
_scene_tokens: WeakKeyDictionary[Picture, dict[Any, np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True)
class FusedDeep(Fused):
    """`Fused`, after the mean token of each cell in the last frame of each window or piece.

    With `context` the network sees the whole frame, and a cell takes the tokens that lie on it. Without, it
    sees the cell alone.
    """

    name = "fused-deep"
    cost = 40
    parts = (("embedding", _TOKEN_WIDTH), *Fused.parts)

    network: str = NETWORK
    context: bool = False

    def check_installed(self) -> None:
        if not all(importlib.util.find_spec(package) for package in ("torch", "transformers")):
            raise InputError('fused-deep needs the deep extra: pip install "dtdask[deep]" (in a checkout, ".[deep]")')

    def pieces(self, area: int) -> Pieces:
        length, step, _ = super().pieces(area)
        longer = step * max(1, min(_PIECE_FRAMES, _PIECE_PIXELS // area) // step)
        return Pieces(longer + length - step, longer)

    def summarise(self, cells: Cells) -> np.ndarray:
        in_colour, frames = cells.chroma is not None, cells.gray.shape[1]
        picture = cells.scene.rgb if in_colour else ArrayPicture(cells.scene.gray).rgb
        if self.context:
            known = _scene_tokens.setdefault(cells.scene, {})  # the rectangles on one frame share one pass
            if (key := (self.network, in_colour)) not in known:
                known[key] = _tokens(picture, self.network)
            pooled = _pool(known[key], cells.boxes / np.tile(cells.scene.shape, 2))
        else:
            crops = (picture[top : top + height, left : left + width] for top, left, height, width in cells.boxes)
            pooled = np.stack([_tokens(crop, self.network).mean(axis=(0, 1)) for crop in crops])
        return np.hstack([np.full((len(pooled), 1), frames), pooled * frames, super().summarise(cells)])

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        weights, tokens, rest = np.split(summaries, [1, 1 + _TOKEN_WIDTH], axis=1)
        return np.hstack([tokens / weights, super().finish(rest, frames)], dtype=np.float32)

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        columns = Fused().histograms(query[_TOKEN_WIDTH:], frames)
        return None if columns is None else columns + _TOKEN_WIDTH


def _tokens(rgb: np.ndarray, network: str) -> np.ndarray:
    """The patch tokens (row, column, feature) of one picture."""
    with _loading:
        model = _load(network)
    import torch

    longest = max(rgb.shape[:2])
    tokens = np.clip(longest / _PIXELS_A_TOKEN, _FEWEST_TOKENS, _MOST_TOKENS)
    rows, columns = (max(1, round(side * tokens / longest)) for side in rgb.shape[:2])
    pixels = (resized(rgb, (rows * _PATCH, columns * _PATCH)) / np.float32(255) - _MEAN) / _DEVIATION
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            states = model(pixel_values=torch.from_numpy(pixels).permute(2, 0, 1)[None]).last_hidden_state
    finally:
        torch.set_num_threads(threads)
    return states[0, 1:].numpy().reshape(rows, columns, -1)


@cache
def _load(network: str) -> Any:
    FusedDeep().check_installed()
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if os.path.isabs(network) and not os.path.isdir(network):
        raise InputError(f"{network}: no such folder; give the network's folder with --network")
    try:
        model, report = transformers.Dinov2Model.from_pretrained(
            network, use_safetensors=True, output_loading_info=True
        )
    except Exception as error:
        raise InputError(f"{network}: the network cannot be loaded: {str(error).splitlines()[0]}") from None
    if report["missing_keys"] or (model.config.hidden_size, model.config.patch_size) != (_TOKEN_WIDTH, _PATCH):
        raise InputError(f"{network}: this is not a small DINOv2, with {_TOKEN_WIDTH} features to a token")
    return model.eval()


def _pool(tokens: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The mean token under each box, given as (top, left, height, width) in fractions of the picture."""
    shares = []
    for axis, count in enumerate(tokens.shape[:2]):
        edges, start, stop = np.arange(count + 1) / count, boxes[:, [axis]], boxes[:, [axis]] + boxes[:, [axis + 2]]
        shares.append(np.diff(edges.clip(start, stop), axis=1) / (stop - start))
    weights = (shares[0][:, :, None] * shares[1][:, None, :]).reshape(len(boxes), -1)
    return weights.astype(np.float32) @ tokens.reshape(-1, tokens.shape[2])

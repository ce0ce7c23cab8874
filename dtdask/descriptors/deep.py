"""Descriptors made of an image network's tokens: alone, and joined with the fused descriptor."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from dtdask.descriptors import network as networks
from dtdask.descriptors.descriptor import Additive, Cells, Pieces
from dtdask.descriptors.encoders import Signature, SmallDino
from dtdask.descriptors.fused import Fused
from dtdask.descriptors.network import PINNED
from dtdask.descriptors.network_files import NETWORK
from dtdask.video.framing import PLAIN, resized
from dtdask.video.pictures import ArrayPicture, Picture

_PIXELS_A_TOKEN, _FEWEST_TOKENS, _MOST_TOKENS = 16, 8, 40  # along the longer side
_PIECE_FRAMES, _PIECE_PIXELS = 50, 200 << 20
_scene_tokens: WeakKeyDictionary[Picture, dict[object, np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Tokens(Additive):
    """The mean token of each cell in the last frame of each window or piece.

    With `context` the network sees the whole frame, and a cell takes the tokens that lie on it. Without, it
    sees the cell alone. A token is the network's last state at one place: a patch of a transformer, or a position
    of a ConvNet's last map. `identified` fills in the `signature` and the `token_width` of the `network`.
    """

    name = "network"
    uses_chroma = True
    uses_motion = False
    cost = 100
    colour_width = 0
    network: str = NETWORK
    context: bool = False
    signature: Signature = PINNED
    token_width: int = SmallDino.width

    def __post_init__(self) -> None:
        object.__setattr__(self, "network", os.fspath(self.network))
        object.__setattr__(self, "signature", tuple(self.signature))

    @property
    def width(self) -> int:
        return self.token_width

    @property
    def parts(self) -> tuple[tuple[str, int], ...]:
        return (("embedding", self.token_width),)

    @property
    def smallest(self) -> tuple[int, int, int]:
        return 1, 8, 8

    def check_installed(self) -> None:
        networks.check_installed(self.name)

    def identified(self) -> Self:
        if self.network == NETWORK:
            return self
        found = networks.network_named(self.network, None)
        if networks.is_same_network(found.signature, PINNED):
            return self
        return replace(self, signature=found.signature, token_width=found.encoder.width)

    def to_dict(self) -> dict[str, Any]:
        """The usual width is left out, since the digests of models and stores of DINOv2-small do not include it."""
        recorded = super().to_dict()
        if self.token_width == SmallDino.width:
            del recorded["settings"]["token_width"]
        return recorded

    def pieces(self, area: int) -> Pieces:
        length = max(1, min(_PIECE_FRAMES, _PIECE_PIXELS // area))
        return Pieces(length, length)

    def summarise(self, cells: Cells) -> np.ndarray:
        if self.context:
            known = _scene_tokens.setdefault(cells.scene, {})  # the rectangles on one frame share one pass
            if (key := (self._network_key, cells.chroma is None, cells.zoom)) not in known:
                known[key] = self._tokens([_picture(cells)], cells.zoom)[0]
            pooled = _pool(known[key], cells.boxes / np.tile(cells.scene.shape, 2))
        else:
            picture = _picture(cells)
            crops = [picture[top : top + height, left : left + width] for top, left, height, width in cells.boxes]
            pooled = self._tokens(crops, cells.zoom).mean(axis=(1, 2))
        frames = cells.gray.shape[1]
        return np.hstack([np.full((len(pooled), 1), frames), pooled * frames])

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return (summaries[:, 1:] / summaries[:, :1]).astype(np.float32)

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        return features

    @property
    def _is_exact(self) -> bool:
        """Whether the network must run in single precision, on a picture that was shrunk in one step."""
        return False

    @property
    def _network_key(self) -> tuple[str, Signature | None, bool]:
        """The arguments of `network_named`."""
        return self.network, None if self._is_exact else self.signature, self._is_exact

    def _tokens(self, pictures: list[np.ndarray], zoom: float) -> np.ndarray:
        longest = max(pictures[0].shape[:2])
        tokens = np.clip(longest * zoom / _PIXELS_A_TOKEN, _FEWEST_TOKENS, _MOST_TOKENS)
        rows, columns = (max(1, round(side * tokens / longest)) for side in pictures[0].shape[:2])
        network = networks.network_named(*self._network_key)
        shape = network.encoder.shape_for(rows, columns, is_scene=self.context)
        resampling = PLAIN if self._is_exact else network.encoder.resampling
        return network.tokens(np.stack([resized(picture, shape, resampling) for picture in pictures]))


@dataclass(frozen=True)
class FusedDeep(Tokens):
    """`Tokens`, and then `Fused`. Version 1 ran in single precision, and did not record which network it used."""

    name = "fused-deep"
    uses_motion = True
    cost = 30
    colour_width = Fused.colour_width
    version: int = field(default=2, kw_only=True)

    @property
    def width(self) -> int:
        return self.token_width + Fused().width

    @property
    def parts(self) -> tuple[tuple[str, int], ...]:
        return *super().parts, *Fused.parts

    @property
    def smallest(self) -> tuple[int, int, int]:
        return Fused().smallest

    @property
    def _is_exact(self) -> bool:
        return self.version == 1

    def pieces(self, area: int) -> Pieces:
        length, step, _ = Fused().pieces(area)
        longer = step * max(1, super().pieces(area).length // step)
        return Pieces(longer + length - step, longer)

    def summarise(self, cells: Cells) -> np.ndarray:
        return np.hstack([super().summarise(cells), Fused().summarise(cells)])

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        tokens, rest = np.split(summaries, [1 + self.token_width], axis=1)
        return np.hstack([super().finish(tokens, frames), Fused().finish(rest, frames)])

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        columns = Fused().histograms(query[self.token_width :], frames)
        return None if columns is None else columns + self.token_width

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        return Fused().likeness(features[:, self.token_width :])


def _picture(cells: Cells) -> np.ndarray:
    return ArrayPicture(cells.scene.gray).rgb if cells.chroma is None else cells.scene.rgb


def _pool(tokens: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The mean token under each box, given as (top, left, height, width) in fractions of the picture."""
    shares = []
    for axis, count in enumerate(tokens.shape[:2]):
        edges, start, stop = np.arange(count + 1) / count, boxes[:, [axis]], boxes[:, [axis]] + boxes[:, [axis + 2]]
        shares.append(np.diff(edges.clip(start, stop), axis=1) / (stop - start))
    weights = (shares[0][:, :, None] * shares[1][:, None, :]).reshape(len(boxes), -1)
    return weights.astype(np.float32) @ tokens.reshape(-1, tokens.shape[2])

"""Image models behind one interface: pictures in, a grid of tokens out. torch is imported only when one runs."""

import inspect
import itertools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from PIL import Image

from dtdask.video.framing import QUICK, Resampling

Signature = tuple[float, ...]
"""Numbers from a network's output for a fixed picture. Unlike a hash of its file, it survives being saved again."""

_SIGNATURE_LENGTH = 8
_MOST_LEADING_TOKENS = 10  # such as a class token and registers, which lie on no part of the picture


class Encoder(ABC):
    """`width` is the number of features in a token, and `stride` the number of pixels from one token to the next."""

    width: int
    stride: int
    resampling: Resampling
    bears_half_precision = False

    def __init__(self, module: Any) -> None:
        self.module = module.eval()

    @property
    def dtype(self) -> Any:
        return next(self.module.parameters()).dtype

    def shape_for(self, rows: int, columns: int, is_scene: bool) -> tuple[int, int]:
        """The height and width to give a picture on which so many tokens are wanted."""
        return self.stride * rows, self.stride * columns

    @abstractmethod
    def tokens(self, pictures: np.ndarray) -> np.ndarray:
        """Tokens (picture, row, column, feature) from 8-bit RGB (picture, y, x, 3)."""

    @abstractmethod
    def signature(self) -> Signature: ...

    def _last_states(self, pixels: np.ndarray, **options: Any) -> np.ndarray:
        """The model's output for normalised pixels (picture, y, x, 3), from one thread."""
        import torch

        threads, device = torch.get_num_threads(), next(self.module.parameters()).device
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                batch = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(device, self.dtype)
                return self.module(pixel_values=batch, **options).last_hidden_state.float().cpu().numpy()
        finally:
            torch.set_num_threads(threads)


class SmallDino(Encoder):
    """DINOv2-small, however it was tuned. `builtin` and stored features rest on each detail here."""

    width, stride = 384, 14
    resampling = QUICK
    bears_half_precision = True
    _MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # as in training

    @classmethod
    def suits(cls, config: Any) -> bool:
        return config.model_type == "dinov2" and (config.hidden_size, config.patch_size) == (cls.width, cls.stride)

    def tokens(self, pictures: np.ndarray) -> np.ndarray:
        states = self._last_states((pictures / np.float32(255) - self._MEAN) / self._DEVIATION)
        return states[:, 1:].reshape(len(pictures), pictures.shape[1] // self.stride, -1, self.width)

    def signature(self) -> Signature:
        return _rounded(self.tokens(_probe(2 * self.stride, 2 * self.stride))[0, 0, 0, :_SIGNATURE_LENGTH])


class AnyEncoder(Encoder):
    """Any other transformer or ConvNet. Its sizes and its normalisation are found by trying it and its `processor`."""

    def __init__(self, module: Any, processor: Any) -> None:
        super().__init__(module.float())
        self._arguments = inspect.signature(module.forward).parameters
        self.resampling = Resampling(
            Image.Resampling(getattr(processor, "resample", None) or Image.Resampling.BILINEAR)
        )
        self._learn_normalisation(processor)
        self._trial = self._states(_probe(*self._own_shape))
        is_map = self._trial.ndim == 4
        rows, columns = self._trial.shape[2:] if is_map else _grid_within(self._trial.shape[1], *self._own_shape)
        self._own_grid, self.stride = (rows, columns), round(self._own_shape[0] / rows)
        self._leading = 0 if is_map else self._trial.shape[1] - rows * columns
        if self._leading > _MOST_LEADING_TOKENS or not np.isfinite(self._trial).all():
            raise ValueError("its output is not a grid of finite features")
        self.width = self._trial.shape[1 if is_map else 2]
        # Transformers that merge patches, such as Swin, have windows that suit only their own size.
        has_one_scale = getattr(module.config, "patch_size", None) == self.stride
        self._takes_any_shape = (is_map or has_one_scale) and self._takes(1, 3)

    def shape_for(self, rows: int, columns: int, is_scene: bool) -> tuple[int, int]:
        """A network knows its own size best. Only a scene of many blocks needs more tokens than that gives."""
        return super().shape_for(rows, columns, is_scene) if is_scene and self._takes_any_shape else self._own_shape

    def tokens(self, pictures: np.ndarray) -> np.ndarray:
        states, shape = self._states(pictures), pictures.shape[1:3]
        if states.ndim == 4:
            return states.transpose(0, 2, 3, 1)
        grid = self._own_grid if shape == self._own_shape else [side // self.stride for side in shape]
        return states[:, self._leading :].reshape(len(pictures), *grid, self.width)

    def signature(self) -> Signature:
        """Projections of the whole output, since most single features of a ConvNet are zero, and then its size."""
        output = self._trial.ravel().astype(np.float64)
        length = max(float(np.linalg.norm(output)), 1e-30)
        directions = np.sin(np.outer(np.sqrt(np.arange(_SIGNATURE_LENGTH) + 0.5), np.arange(len(output)) ** 2))
        # The factor makes a change of a few parts in a thousand count as another network.
        return _rounded(10 * np.append(directions @ output / length, np.log(length)))

    def _learn_normalisation(self, processor: Any) -> None:
        """Every processor maps colours linearly, so black, red, green and blue tell all that it does to them."""
        side = getattr(self.module.config, "image_size", 224)
        size = (side, side) if isinstance(side, int) else tuple(side)[::-1]
        swatches = [Image.new("RGB", size, colour) for colour in ("black", "red", "lime", "blue")]
        pixels = np.asarray(processor(images=swatches, return_tensors="pt")["pixel_values"].numpy(), np.float32)
        _, _, height, width = pixels.shape
        colours = pixels[:, :, height // 2, width // 2]
        self._own_shape, self._black, self._gains = (height, width), colours[0], (colours[1:] - colours[0]) / 255

    def _states(self, pictures: np.ndarray) -> np.ndarray:
        import torch

        options: dict[str, Any] = {}
        if "interpolate_pos_encoding" in self._arguments and pictures.shape[1:3] != self._own_shape:
            options["interpolate_pos_encoding"] = True
        if "noise" in self._arguments:  # a masked autoencoder sorts its patches by this, and by default at random
            patches = np.prod(np.array(pictures.shape[1:3]) // self.module.config.patch_size)
            options["noise"] = torch.arange(patches, device=self.module.device).expand(len(pictures), -1)
        return self._last_states(pictures.astype(np.float32) @ self._gains + self._black, **options)

    def _takes(self, rows: int, columns: int) -> bool:
        try:
            return self.tokens(_probe(rows * self.stride, columns * self.stride)).shape[1:3] == (rows, columns)
        except Exception:  # each architecture has its own way to refuse a size
            return False


def _grid_within(tokens: int, height: int, width: int) -> tuple[int, int]:
    """The finest grid of square patches on a picture that needs no more than so many tokens."""
    grids = ((height // patch, width // patch) for patch in itertools.count(1))
    return next((rows, columns) for rows, columns in grids if rows * columns <= tokens)


def _probe(height: int, width: int) -> np.ndarray:
    return (np.arange(height * width * 3) * 37 % 251).astype(np.uint8).reshape(1, height, width, 3)


def _rounded(values: np.ndarray) -> Signature:
    return tuple(round(float(value), 3) for value in values)

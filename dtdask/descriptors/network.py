"""Running a network: one copy in each process, on a GPU if there is one, and only if it is the right one."""

import importlib.util
import os
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dtdask.core import tasks
from dtdask.core.errors import InputError
from dtdask.descriptors.encoders import Encoder, Signature, SmallDino
from dtdask.descriptors.network_files import NETWORK, REVISION, last_written
from dtdask.descriptors.pretrained import read_encoder

PINNED: Signature = (0.106, 1.075, 2.227, -1.701, -1.319, -0.773, -0.01, 8.051)
"""The signature of the default network, at its pinned revision."""

_SIGNATURE_ERROR = 0.02
_BATCH_PIXELS = 14 * 14 << 14
_NETWORKS_HELD = 8
_loading = threading.Lock()


def check_installed(user: str) -> None:
    if not all(importlib.util.find_spec(package) for package in ("torch", "transformers")):
        raise InputError(
            f'{user} needs the deep extra: pip install "dtdask[deep]" (in a checkout, ".[deep]"). Without a GPU, first '
            "run `pip install torch --index-url https://download.pytorch.org/whl/cpu`, which saves several GB"
        )


def gpu_count() -> int:
    """Importing torch takes a second, so it is asked only on a machine that has NVIDIA's driver."""
    if not (shutil.which("nvidia-smi") or os.path.exists("/dev/nvidiactl")) or not importlib.util.find_spec("torch"):
        return 0
    import torch

    return torch.cuda.device_count()


def network_named(name: str, signature: Signature | None, exact: bool = False) -> "Network":
    """This process's one copy of a network. `exact` asks for a small DINOv2, in single precision."""
    with _loading:
        network = _load(name, exact, last_written(name))
    is_another = signature and not is_same_network(network.signature, signature)
    if is_another or (exact and not isinstance(network.encoder, SmallDino)):
        wanted = f", which is {NETWORK} at revision {REVISION[:8]}" if signature == PINNED else ""
        raise InputError(f"{name}: this is not the network that the model or store was made with{wanted}")
    return network


def is_same_network(first: Signature, second: Signature) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=_SIGNATURE_ERROR)


@dataclass(eq=False)
class _Request:
    pictures: np.ndarray
    tokens: np.ndarray | None = None


class Network:
    """With `takes_turns`, as on a GPU, one thread at a time runs its pictures together with those that wait."""

    def __init__(self, encoder: Encoder, signature: Signature, takes_turns: bool) -> None:
        self.encoder, self.signature, self._takes_turns = encoder, signature, takes_turns
        self._turn = threading.Lock()
        self._waiting: list[_Request] = []

    def tokens(self, pictures: np.ndarray) -> np.ndarray:
        """The tokens (picture, row, column, feature) of 8-bit RGB (picture, y, x, 3) of a shape that it takes."""
        if not self._takes_turns:
            return _run(self.encoder, pictures)
        request = _Request(pictures)
        self._waiting.append(request)
        with self._turn:
            try:
                if request.tokens is None:
                    self._serve([other for other in self._waiting[:] if _can_join(other, request)])
            finally:
                self._waiting.remove(request)
        assert request.tokens is not None
        return request.tokens

    def _serve(self, requests: Sequence[_Request]) -> None:
        tokens = _run(self.encoder, np.concatenate([request.pictures for request in requests]))
        edges = np.cumsum([len(request.pictures) for request in requests])[:-1]
        for request, own in zip(requests, np.split(tokens, edges), strict=True):
            request.tokens = own


def _can_join(other: _Request, request: _Request) -> bool:
    return other.tokens is None and other.pictures.shape[1:] == request.pictures.shape[1:]


def _run(encoder: Encoder, pictures: np.ndarray) -> np.ndarray:
    size = max(1, _BATCH_PIXELS // (pictures.shape[1] * pictures.shape[2]))
    return np.concatenate([encoder.tokens(pictures[first : first + size]) for first in range(0, len(pictures), size)])


@lru_cache(_NETWORKS_HELD)
def _load(name: str, exact: bool, written: tuple[int, ...]) -> Network:
    """`written` is only a part of the cache's key."""
    check_installed("this method")
    import torch

    gpus = gpu_count()
    is_bfloat16 = not (gpus or exact) and _has_fast_bfloat16()
    # On a processor, torch's fused attention gains nothing from 16 bits, and plain products do.
    encoder = read_encoder(name, dino_attention="eager" if is_bfloat16 else "sdpa")
    signature = encoder.signature()
    may_round = encoder.bears_half_precision and not exact
    if gpus:
        # A local cluster has one worker for each GPU, and numbers them.
        name_of_worker = getattr(tasks.current_worker(), "name", 0)
        device = f"cuda:{name_of_worker % gpus if isinstance(name_of_worker, int) else 0}"
        encoder.module.to(device, torch.float16 if may_round else torch.float32)
    elif is_bfloat16 and may_round:
        encoder.module.to(torch.bfloat16)
    return Network(encoder, signature, takes_turns=bool(gpus))


def _has_fast_bfloat16() -> bool:
    """On other processors it is emulated, and slower than single precision."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))

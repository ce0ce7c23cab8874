"""DINOv2-small: finding it, checking that it is the right one, and running it. Nothing else in dtdask imports torch."""

import contextlib
import importlib.util
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from dtdask.core import tasks
from dtdask.core.errors import InputError, OutageError

NETWORK, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
TOKEN_WIDTH, PATCH = 384, 14

Signature = tuple[float, ...]
"""A network's first few outputs for a fixed picture. Unlike a hash of its file, it survives being saved again."""

PINNED: Signature = (0.106, 1.075, 2.227, -1.701, -1.319, -0.773, -0.01, 8.051)
_SIGNATURE_ERROR = 0.02
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # as in training
_BATCH_TOKENS = 1 << 14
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
    """This process's one copy of a network. `exact` keeps it in single precision."""
    with _loading:
        network = _load(name, exact)
    if signature and not is_same_network(network.signature, signature):
        wanted = f"{NETWORK} at revision {REVISION[:8]}" if signature == PINNED else "another small DINOv2"
        raise InputError(f"{name}: this is not the network that the model or store was made with, which is {wanted}")
    return network


def is_same_network(first: Signature, second: Signature) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=_SIGNATURE_ERROR)


@dataclass(eq=False)
class _Request:
    pictures: np.ndarray
    tokens: np.ndarray | None = None


class Network:
    """With `takes_turns`, as on a GPU, one thread at a time runs its pictures together with those that wait."""

    def __init__(self, module: Any, signature: Signature, takes_turns: bool) -> None:
        self._module, self.signature, self._takes_turns = module, signature, takes_turns
        self._turn = threading.Lock()
        self._waiting: list[_Request] = []

    def tokens(self, pictures: np.ndarray) -> np.ndarray:
        """The patch tokens (picture, row, column, feature) of 8-bit RGB (picture, y, x, 3) in whole patches."""
        if not self._takes_turns:
            return _run(self._module, pictures)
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
        tokens = _run(self._module, np.concatenate([request.pictures for request in requests]))
        edges = np.cumsum([len(request.pictures) for request in requests])[:-1]
        for request, own in zip(requests, np.split(tokens, edges), strict=True):
            request.tokens = own


def _can_join(other: _Request, request: _Request) -> bool:
    return other.tokens is None and other.pictures.shape[1:] == request.pictures.shape[1:]


def _run(module: Any, pictures: np.ndarray) -> np.ndarray:
    import torch

    rows, columns = (side // PATCH for side in pictures.shape[1:3])
    size, threads, batches = max(1, _BATCH_TOKENS // (rows * columns)), torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for first in range(0, len(pictures), size):
            pixels = torch.from_numpy((pictures[first : first + size] / np.float32(255) - _MEAN) / _DEVIATION)
            with torch.inference_mode():
                states = module(pixel_values=pixels.permute(0, 3, 1, 2).to(module.device, module.dtype))
            batches.append(states.last_hidden_state[:, 1:].float().cpu().numpy())
    finally:
        torch.set_num_threads(threads)
    return np.concatenate(batches).reshape(len(pictures), rows, columns, -1)


@cache
def _load(name: str, exact: bool) -> Network:
    check_installed("this method")
    import torch

    gpus = gpu_count()
    is_bfloat16 = not (gpus or exact) and _has_fast_bfloat16()
    # On a processor, torch's fused attention gains nothing from 16 bits, and plain products do.
    module = _read_weights(name, "eager" if is_bfloat16 else "sdpa").eval()
    probe = (np.arange(PATCH * PATCH * 12) * 37 % 251).astype(np.uint8).reshape(1, 2 * PATCH, 2 * PATCH, 3)
    signature = tuple(round(float(value), 3) for value in _run(module, probe)[0, 0, 0, :8])
    if gpus:
        # A local cluster has one worker for each GPU, and numbers them.
        name_of_worker = getattr(tasks.current_worker(), "name", 0)
        device = f"cuda:{name_of_worker % gpus if isinstance(name_of_worker, int) else 0}"
        return Network(module.to(device, torch.float32 if exact else torch.float16), signature, takes_turns=True)
    return Network(module.to(torch.bfloat16) if is_bfloat16 else module, signature, takes_turns=False)


def _has_fast_bfloat16() -> bool:
    """On other processors it is emulated, and slower than single precision."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))


def _read_weights(name: str, attention: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if os.path.isabs(name) and not os.path.isdir(name):
        raise InputError(f"{name}: no such folder; give the network's folder with --network")
    folder = name if os.path.isdir(name) else _downloaded(name)
    try:
        module, report = transformers.Dinov2Model.from_pretrained(
            folder, use_safetensors=True, attn_implementation=attention, output_loading_info=True
        )
    except Exception as error:
        raise InputError(f"{name}: the network cannot be loaded: {str(error).splitlines()[0]}") from None
    if getattr(module.config, "num_register_tokens", 0):
        raise InputError(f"{name}: this DINOv2 has register tokens, and gives other features than {NETWORK}")
    if report["missing_keys"] or (module.config.hidden_size, module.config.patch_size) != (TOKEN_WIDTH, PATCH):
        raise InputError(f"{name}: this is not a small DINOv2, with {TOKEN_WIDTH} features to a token")
    return module


def _downloaded(name: str) -> str:
    """The network's folder in Hugging Face's cache. Once it is there, the hub is never asked again."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, RepositoryNotFoundError

    def fetch(cached_only: bool) -> str:
        revision = REVISION if name == NETWORK else None
        for file in ("config.json", "model.safetensors"):
            path = hf_hub_download(name, file, revision=revision, local_files_only=cached_only)
        return os.path.dirname(path)

    try:
        with contextlib.suppress(LocalEntryNotFoundError):
            return fetch(cached_only=True)
        with _one_download_at_a_time():
            return fetch(cached_only=False)
    except (HFValidationError, RepositoryNotFoundError):
        raise InputError(f"{name}: there is no such folder, and no such network on Hugging Face") from None
    except Exception as error:
        raise OutageError(
            f"{name}: the network cannot be downloaded ({type(error).__name__}). To work offline, copy it to a folder, "
            "and give that with --network"
        ) from None


@contextlib.contextmanager
def _one_download_at_a_time() -> Iterator[None]:
    """Workers that share a cache then find the network in it."""
    if tasks.current_worker() is None:
        yield
        return
    from distributed import Lock

    with Lock("dtdask-network"):
        yield

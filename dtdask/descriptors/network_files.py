"""Where a network's files are: in a folder, or on Hugging Face. Weights are read only from safetensors."""

import contextlib
import json
import os
from collections.abc import Iterator

from dtdask.core import tasks
from dtdask.core.errors import InputError, OutageError

NETWORK, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"


class NetworkFiles:
    """Files are fetched as they are asked for, so a model that is refused by its configuration costs no download."""

    def __init__(self, name: str) -> None:
        self.name, self._is_local = name, os.path.isdir(name)
        self._revision = REVISION if name == NETWORK else None
        if os.path.isabs(name) and not self._is_local:
            raise InputError(f"{name}: no such folder; give the network's folder with --network")
        if not (config := self.find(CONFIG)):
            raise InputError(f"{name}: it has no {CONFIG}, so it is not a Hugging Face model")
        self.folder = os.path.dirname(config)
        # The cache names each folder after its commit. The other files must come from the same one.
        self._revision = os.path.basename(self.folder)

    def find(self, file: str) -> str | None:
        """The file's local path, or None if the network has no such file."""
        if not self._is_local:
            return self._downloaded(file)
        return path if os.path.isfile(path := os.path.join(self.name, file)) else None

    def fetch_weights(self) -> None:
        if self.find(_WEIGHTS):
            return
        if not (index := self.find(_SHARD_INDEX)):
            raise InputError(
                f"{self.name}: it has no {_WEIGHTS}. Weights in other formats can run code, and are not read"
            )
        with open(index, "rb") as file:
            shards = sorted(set(json.load(file)["weight_map"].values()))
        for shard in shards:
            if not (shard.endswith(".safetensors") and self.find(shard)):
                raise InputError(f"{self.name}: its weights in {shard} are missing, or are not safetensors")

    def _downloaded(self, file: str) -> str | None:
        """Once the cache holds a file, or knows that there is none, the hub is never asked again."""
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            if cached := try_to_load_from_cache(self.name, file, revision=self._revision):
                return cached if isinstance(cached, str) else None
            with _one_download_at_a_time():
                return hf_hub_download(self.name, file, revision=self._revision)
        except (errors.HFValidationError, errors.RepositoryNotFoundError):
            raise InputError(f"{self.name}: there is no such folder, and no such network on Hugging Face") from None
        except Exception as error:
            if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
                return None
            raise OutageError(
                f"{self.name}: the network cannot be downloaded ({type(error).__name__}). To work offline, copy it to "
                "a folder, and give that with --network"
            ) from None


def last_written(name: str) -> tuple[int, ...]:
    """When a folder's own files were written, to notice that another network was saved over it."""
    paths = (os.path.join(name, file) for file in (CONFIG, PREPROCESSOR, _WEIGHTS, _SHARD_INDEX))
    return tuple(os.stat(path).st_mtime_ns for path in paths if os.path.isfile(path))


@contextlib.contextmanager
def _one_download_at_a_time() -> Iterator[None]:
    """Workers that share a cache then find the network in it."""
    if tasks.current_worker() is None:
        yield
        return
    from distributed import Lock

    with Lock("dtdask-network"):
        yield

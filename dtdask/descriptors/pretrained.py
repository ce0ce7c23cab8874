"""Reading a Hugging Face model as an encoder, or saying why it is none. No code that comes with a model is run."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from dtdask.core.errors import DtdaskError, InputError
from dtdask.descriptors.encoders import AnyEncoder, Encoder, SmallDino
from dtdask.descriptors.network_files import CONFIG, PREPROCESSOR, NetworkFiles

_UNUSED_WEIGHTS = ("pooler.", "num_batches_tracked")  # a checkpoint may lack these, since no token depends on them
_WANTED = "give an image encoder, such as a ViT or a ResNet"


def read_encoder(name: str, dino_attention: str) -> Encoder:
    """From a folder, or from the hub. Other networks than DINOv2-small get plain attention, which they all have."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    files = NetworkFiles(name)
    with _refusing(name, "the network cannot be loaded"):
        config = _image_config(files)
        if SmallDino.suits(config):
            return SmallDino(_read_module(files, config, dino_attention))
        processor = _read_processor(files)
        module = _read_module(files, config, "eager")
    with _refusing(name, f"this {config.model_type} model does not encode a picture as a grid of features"):
        return AnyEncoder(module, processor)


def _image_config(files: NetworkFiles) -> Any:
    from transformers import CONFIG_MAPPING, MODEL_MAPPING, AutoConfig

    with open(os.path.join(files.folder, CONFIG), "rb") as file:
        kind = json.load(file).get("model_type")
    if kind not in CONFIG_MAPPING or kind.startswith("timm"):
        raise InputError(
            f"{files.name}: transformers does not have its architecture, and dtdask runs no other code; {_WANTED}"
        )
    config = AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
    model = MODEL_MAPPING.get(type(config), None)
    takes_pixels = getattr(model, "main_input_name", None) == "pixel_values" or _has_two_towers(model)
    if not takes_pixels or getattr(config, "is_encoder_decoder", False):
        raise InputError(f"{files.name}: this {kind} model is not an image encoder; {_WANTED}")
    if kind == "vit_mae":
        config.mask_ratio = 0.0  # or it would hide most of each picture from itself
    return config


def _has_two_towers(model: Any) -> bool:
    """As CLIP has: one for images, and one for text."""
    return hasattr(model, "get_image_features") and hasattr(model, "get_text_features")


def _read_processor(files: NetworkFiles) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    if not files.find(PREPROCESSOR):
        raise InputError(
            f"{files.name}: it has no {PREPROCESSOR}, which tells the size and the normalisation of its pictures; "
            "save its image processor in the same folder"
        )
    return AutoImageProcessor.from_pretrained(files.folder, trust_remote_code=False)


def _read_module(files: NetworkFiles, config: Any, attention: str) -> Any:
    from transformers import AutoModel

    files.fetch_weights()
    module, report = AutoModel.from_pretrained(
        files.folder, config=config, use_safetensors=True, trust_remote_code=False, attn_implementation=attention,
        output_loading_info=True,
    )  # fmt: skip
    if missing := sorted(key for key in report["missing_keys"] if not any(word in key for word in _UNUSED_WEIGHTS)):
        raise InputError(f"{files.name}: its weights do not fit its {CONFIG}: {missing[0]} is missing")
    return module.vision_model if _has_two_towers(module) else module


@contextlib.contextmanager
def _refusing(name: str, problem: str) -> Iterator[None]:
    """transformers raises errors of every kind for files that it cannot use."""
    try:
        yield
    except DtdaskError:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(f"{name}: {problem}: {cause}") from None

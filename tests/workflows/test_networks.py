"""Other networks than DINOv2-small: tiny ones with random weights, checked against transformers called plainly."""

import importlib.util
import json
import shutil

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy.spatial.distance import cdist

import dtdask as dt
from dtdask.descriptors.deep import FusedDeep, Tokens
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from tests.support.media import texture

MEAN, DEVIATION = [0.3, 0.5, 0.6], [0.2, 0.4, 0.3]
TEXT = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TEXT | {"image_size": 32, "patch_size": 8}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 20], "depths": [1, 1]}


@pytest.fixture(scope="module")
def transformers(require):
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"), "the deep extra")
    return importlib.import_module("transformers")


def saved(transformers, folder, kind, seed=0, **options):
    """A network of this kind, most of them with a head, as they are published."""
    import torch

    torch.manual_seed(seed)
    t = transformers
    module = {
        "vit": lambda: t.ViTForImageClassification(t.ViTConfig(**VISION)),
        "resnet": lambda: t.ResNetForImageClassification(t.ResNetConfig(**RESNET)),
        "registers": lambda: t.Dinov2WithRegistersModel(t.Dinov2WithRegistersConfig(**VISION)),
        "clip": lambda: t.CLIPModel(t.CLIPConfig(vision_config=VISION, text_config=TEXT)),
        "mae": lambda: t.ViTMAEModel(t.ViTMAEConfig(**VISION)),
        "swin": lambda: t.SwinModel(
            t.SwinConfig(image_size=32, embed_dim=6, depths=[1, 1], num_heads=[1, 1], window_size=2)
        ),
        "bert": lambda: t.BertModel(t.BertConfig(**TEXT, vocab_size=9)),
        "video": lambda: t.VideoMAEModel(t.VideoMAEConfig(**VISION)),
    }[kind]().eval()
    module.save_pretrained(folder, **options)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}, "resample": 3}
    (folder / "preprocessor_config.json").write_text(
        json.dumps(processor | {"image_mean": MEAN, "image_std": DEVIATION})
    )
    return module


def plain_tokens(module, kind, picture, height, width):
    """Shaped (token, feature)."""
    import torch

    pixels = np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BICUBIC)) / 255
    pixels = torch.tensor((pixels - MEAN) / DEVIATION).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        if kind == "resnet":
            return module.resnet(pixels).last_hidden_state[0].flatten(1).T.numpy()
        if kind in ("registers", "swin"):
            return module(pixels).last_hidden_state[0, 5 * (kind == "registers") :].numpy()
        encoder = module.vit if kind == "vit" else module.vision_model
        return encoder(pixels, interpolate_pos_encoding=True).last_hidden_state[0, 1:].numpy()


def features_of(frames, folder, block=None):
    descriptor = Tokens(network=folder, context=bool(block)).identified()
    return describe(dt.open_corpus(frames), [Pipeline(descriptor, Sampling(block=block))])[0].features


@pytest.mark.parametrize("kind", ["vit", "resnet", "registers", "clip", "swin"])
def test_clips_and_blocks_get_the_tokens_that_transformers_gives(transformers, tmp_path, kind):
    module, frames = saved(transformers, tmp_path, kind), texture(3, 96, 128, colour=True)
    own_size = plain_tokens(module, kind, frames[-1], 32, 32)
    np.testing.assert_allclose(features_of(frames, tmp_path), own_size.mean(axis=0, keepdims=True), atol=1e-4)
    if kind == "swin":  # it keeps to its own size, so each of its 4x4 tokens lies on 2 columns and 1.5 rows of blocks
        np.testing.assert_allclose(features_of(frames, tmp_path, 16)[:8], own_size[:4].repeat(2, axis=0), atol=1e-4)
    else:
        np.testing.assert_allclose(
            features_of(frames, tmp_path, 16), plain_tokens(module, kind, frames[-1], 48, 64), atol=1e-4
        )


def test_a_masked_autoencoder_sees_every_patch_in_its_place(transformers, tmp_path):
    saved(transformers, tmp_path, "mae")
    frames = np.zeros((2, 128, 128, 3), np.uint8)
    marked = frames.copy()
    marked[:, 32:48, 80:96] = 255
    changes = np.linalg.norm(features_of(marked, tmp_path, 16) - features_of(frames, tmp_path, 16), axis=1)
    assert changes.argmax() == 2 * 8 + 5


def test_the_default_network_is_recorded_as_it_always_was():
    assert (
        list(Tokens().to_dict()["settings"])
        == list(FusedDeep().to_dict()["settings"])
        == ["network", "context", "signature"]
    )


@pytest.mark.parametrize(("kind", "method"), [("vit", "network"), ("resnet", "network"), ("resnet", "fused-deep")])
def test_models_and_stores_know_their_network(transformers, synthetic, tmp_path, kind, method):
    folder, copy, other = (tmp_path / name for name in ("net", "copy", "other"))
    saved(transformers, folder, kind)
    saved(transformers, copy, kind, max_shard_size="4KB")
    saved(transformers, other, kind, seed=1)
    corpus, store, model = dt.open_corpus(synthetic)[[6, 7, 8, 24, 25, 26]], tmp_path / "f.zarr", tmp_path / "m"
    dt.extract(corpus, store, method, network=str(folder))
    dt.train(store, out=model)
    assert dt.evaluate(store, protocol="kfold:2")[0].tests == 6
    answers = dt.predict(model, store)["confidence"]
    np.testing.assert_allclose(dt.predict(model, corpus, network=str(copy))["confidence"], answers, atol=1e-3)
    assert dt.search(store, corpus[:1], network=str(copy)).table["distance"][0] < 1e-3

    with pytest.raises(dt.InputError, match="not the network that"):
        dt.predict(model, corpus, network=str(other))
    with pytest.raises(dt.InputError, match="not the network that"):
        dt.predict("builtin", corpus, network=str(folder))
    saved(transformers, folder, kind, seed=1)
    with pytest.raises(dt.InputError, match="not the network that"):
        dt.search(store, corpus[:1])
    with pytest.raises(dt.InputError, match="made with signature"):
        dt.extract(corpus, store, method, network=str(folder))


def test_blocks_are_trained_and_labelled(transformers, synthetic, tmp_path):
    saved(transformers, tmp_path / "net", "resnet")
    corpus = dt.open_corpus(synthetic)[[6, 7, 8, 24, 25, 26]]
    dt.train(corpus, "network", network=str(tmp_path / "net"), block=16, window=12, out=tmp_path / "m")
    assert dt.label(tmp_path / "m", corpus[:1], tmp_path / "out", min_area=1).events["label"].tolist() == ["flicker"]


def test_a_model_from_before_signatures_takes_only_a_small_dino(transformers, tmp_path):
    saved(transformers, tmp_path, "vit")
    with pytest.raises(dt.InputError, match="not the network that"):
        describe(dt.open_corpus(texture(6)), [Pipeline(FusedDeep(network=tmp_path, version=1), Sampling())])


@pytest.mark.parametrize("method", ["network", "fused-deep"])
def test_search_uses_the_embedding(transformers, synthetic, tmp_path, method):
    saved(transformers, tmp_path / "net", "vit")
    dt.extract(synthetic, tmp_path / "f.zarr", method, network=str(tmp_path / "net"), gray=True)
    stored = xr.open_zarr(tmp_path / "f.zarr")["features"]
    embeddings, histograms, _ = np.split(stored.values.astype(float), [12, 12 + 1728], axis=1)
    squares = cdist(embeddings[[8]], embeddings, "cosine")[0].clip(0) / 2
    if method == "fused-deep":
        squares = 0.7 * squares + 0.3 * cdist(histograms[[8]] ** 0.5, histograms**0.5, "sqeuclidean")[0] / (2 * 9)
    found = dt.search(tmp_path / "f.zarr", stored["path"].values[8], top=30).table
    assert found["path"].tolist() == stored["path"].values[np.argsort(squares)].tolist()
    np.testing.assert_allclose(found["distance"], np.sqrt(np.sort(squares)), atol=1e-4)
    assert len(dt.search(tmp_path / "f.zarr", dt.open_video(stored["path"].values[8])[3], top=2).table) == 2


def _with_own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))


def _with_more_layers(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))


@pytest.mark.parametrize(
    ("kind", "spoil", "cause"),
    [
        ("bert", None, "this bert model is not an image encoder"),
        ("video", None, "does not encode a picture"),
        ("vit", _with_own_code, "runs no other code"),
        ("vit", _with_more_layers, "weights do not fit"),
        ("vit", lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "no model.safet"),
        ("vit", lambda folder: (folder / "model.safetensors").write_text("?"), "cannot be loaded"),
        ("vit", lambda folder: (folder / "preprocessor_config.json").unlink(), "no preprocessor_config.json"),
        ("vit", lambda folder: (folder / "config.json").unlink(), "no config.json"),
        ("vit", shutil.rmtree, "no such folder"),
    ],
)
def test_what_is_no_image_encoder_is_refused(transformers, synthetic, tmp_path, kind, spoil, cause):
    saved(transformers, folder := tmp_path / "net", kind)
    if spoil:
        spoil(folder)
    with pytest.raises(dt.InputError, match=cause) as refusal:
        dt.evaluate(synthetic, "network", network=str(folder))
    assert str(refusal.value).startswith(str(folder))
    assert not (folder / "ran").exists()

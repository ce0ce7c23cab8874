import importlib.util
import subprocess
import sys

import numpy as np
import pytest

import dtdask as dt
from dtdask.descriptors.deep import NETWORK, FusedDeep
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from tests.support.media import texture


@pytest.fixture(scope="module")
def network(require):
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"), "the deep extra")
    from transformers import AutoModel

    return AutoModel.from_pretrained(NETWORK)


def test_a_block_takes_the_token_that_lies_on_it(network):
    import torch
    from PIL import Image

    frames = texture(6, 96, 128, colour=True)
    (table,) = describe(dt.open_corpus(frames), [Pipeline(FusedDeep(context=True), Sampling(block=16, window=6))])
    pixels = np.asarray(Image.fromarray(frames[-1]).resize((112, 84), Image.Resampling.BILINEAR)) / 255
    pixels = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)
    with torch.no_grad():
        np.testing.assert_allclose(table.features[:, :384], network(pixels[None]).last_hidden_state[0, 1:], atol=2e-3)


@pytest.mark.parametrize("sampling", [{}, {"block": 16, "window": 12}])
def test_train_and_label_with_a_local_folder(network, synthetic, tmp_path, sampling):
    network.save_pretrained(tmp_path / "dino")
    corpus = dt.open_corpus(synthetic)[[6, 7, 8, 24, 25, 26]]
    dt.train(corpus, "fused-deep", network=str(tmp_path / "dino"), out=tmp_path / "m", **sampling)
    assert dt.predict(tmp_path / "m", corpus)["label"].tolist() == corpus.labels.tolist()
    assert dt.label(tmp_path / "m", corpus[:1], tmp_path / "out", min_area=1).events["label"].tolist() == ["flicker"]
    with pytest.raises(dt.InputError, match="no such folder"):
        dt.predict(tmp_path / "m", corpus, network=str(tmp_path / "elsewhere"))


def test_without_the_extra_the_install_command_is_given_and_the_rest_works(synthetic):
    script = f"""
import sys, importlib.util
import dtdask as dt
[getattr(dt, name) for name in dt.__all__]
dt.evaluate({str(synthetic)!r}, "lbp")
assert "torch" not in sys.modules and "transformers" not in sys.modules
sys.modules["torch"] = None
from dtdask.cli.main import execute
sys.exit(execute(["evaluate", {str(synthetic / "*/*-[01].mp4")!r}, "--method", "fused-deep", "--workers", "1"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert 'pip install "dtdask[deep]"' in done.stderr

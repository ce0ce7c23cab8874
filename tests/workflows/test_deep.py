import importlib.util
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dtdask as dt
from dtdask.descriptors import network as networks
from dtdask.descriptors import network_files
from dtdask.descriptors.deep import FusedDeep, Tokens
from dtdask.descriptors.network_files import NETWORK, REVISION
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from tests.support.media import texture


@pytest.fixture(scope="module")
def network(require):
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"), "the deep extra")
    from transformers import AutoModel

    return AutoModel.from_pretrained(NETWORK, revision=REVISION)


def test_a_block_takes_the_token_that_lies_on_it(network):
    import torch
    from PIL import Image

    frames = texture(6, 96, 128, colour=True)
    descriptors = FusedDeep(context=True, version=1), Tokens(context=True)
    exact, quick = describe(dt.open_corpus(frames), [Pipeline(d, Sampling(block=16, window=6)) for d in descriptors])
    pixels = np.asarray(Image.fromarray(frames[-1]).resize((112, 84), Image.Resampling.BILINEAR)) / 255
    pixels = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)
    with torch.no_grad():
        expected = network(pixels[None]).last_hidden_state[0, 1:].numpy()
    np.testing.assert_allclose(exact.features[:, :384], expected, atol=2e-3)
    assert np.linalg.norm(quick.features - expected) < 0.05 * np.linalg.norm(expected)  # perhaps in 16 bits


def test_only_the_network_that_trained_is_accepted(network, synthetic, tmp_path):
    import copy

    tuned = copy.deepcopy(network)
    tuned.encoder.layer[5].mlp.fc1.weight.data *= 1.1
    network.save_pretrained(tmp_path / "same")
    tuned.save_pretrained(tmp_path / "tuned")
    corpus = dt.open_corpus(synthetic)[[6, 7, 24, 25]]
    assert len(dt.predict("builtin", corpus[:1], network=str(tmp_path / "same"))) == 1
    with pytest.raises(dt.InputError, match="not the network that"):
        dt.predict("builtin", corpus[:1], network=str(tmp_path / "tuned"))
    dt.train(corpus, "network", network=str(tmp_path / "tuned"), out=tmp_path / "m")
    assert dt.predict(tmp_path / "m", corpus)["label"].tolist() == corpus.labels.tolist()
    with pytest.raises(dt.InputError, match="not the network that"):
        dt.predict(tmp_path / "m", corpus, network=str(tmp_path / "same"))


def test_threads_that_share_a_gpu_have_their_pictures_batched(monkeypatch):
    batches = []

    def run(module, pictures):
        batches.append(len(pictures))
        time.sleep(0.05)
        return pictures + 1

    monkeypatch.setattr(networks, "_run", run)
    shared, pictures = (
        networks.Network(None, (), takes_turns=True),
        [np.full((1, 1 + n % 2, 1, 3), n) for n in range(16)],
    )
    with ThreadPoolExecutor(8) as pool:
        assert all(
            (tokens == own + 1).all() for tokens, own in zip(pool.map(shared.tokens, pictures), pictures, strict=True)
        )
    assert sum(batches) == 16 > len(batches)


def test_workers_download_the_network_one_at_a_time(network, scheduler, tmp_path):
    import distributed

    def download(log):
        with network_files._one_download_at_a_time():
            for word in ("start ", "end "):
                with open(log, "a") as file:
                    file.write(word)
                time.sleep(0.2)

    with distributed.Client(scheduler) as client:
        workers = list(client.nthreads())
        client.gather([client.submit(download, tmp_path / "log", workers=[each], pure=False) for each in workers])
    assert (tmp_path / "log").read_text() == "start end " * 2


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

"""Seeded fuzzing of each parser that dtdask wrote: any input gives a result or one of dtdask's own errors."""

import copy
import io
import json
import random
import zipfile

import numpy as np
import pytest
import xarray as xr

import dtdask as dt
from dtdask.cli.jobs import command_lines
from dtdask.cli.main import app
from dtdask.core import urls
from dtdask.engine.sampling import Sampling
from dtdask.labelling.masks import Mask
from dtdask.video.containers import has_whole_index, shortfall
from dtdask.video.sequences import frame_times, sequences
from tests.support.media import texture, write_video

PIECES = [*"\"',;:\t\n\r\0 #[]{}=.-+/\\*|xs0é²٣", "::", "1e999", "nan", "9" * 30, "9" * 5000, "path", "[" * 5000, ""]
WRONG = [None, True, -1, 0, 1.5, 10**30, "", "text", [], [1], {}, {"a": 1}]


def mutants(text, count):
    """The text with a few pieces put in, over or in place of its own."""
    chance = random.Random(text)
    for _ in range(count):
        mutant = text
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(mutant) + 1)
            mutant = mutant[:at] + chance.choice(PIECES) + mutant[at + chance.choice([0, 0, 1, 4]) :]
        yield mutant


def refusals(parse, inputs):
    """The share of the inputs that are refused. Any other exception fails the test."""
    refused = []
    for each in inputs:
        try:
            parse(each)
        except dt.DtdaskError:
            refused.append(True)
        except Exception as error:
            error.add_note(f"from {each!r:.300}")
            raise
        else:
            refused.append(False)
    return np.mean(refused)


@pytest.mark.parametrize(
    "text",
    [
        "path,label,fold,split,start,stop,top,height\na.mp4,fire,1,train,0,20,0,32\na.mp4,sea,2,test,0.2s,0:01,,\n",
        "path;label;time_start;time_end;xmin;xmax\na.mp4;fire;0,5;1;8;20\n",
        "a.mp4 0\nframes 12 1\n",
    ],
)
def test_manifests(tmp_path, text):
    def parse(mutant):
        (tmp_path / "clips.csv").write_text(mutant)
        dt.open_corpus(tmp_path / "clips.csv")

    write_video(tmp_path / "a.mp4", texture())
    assert 0 < refusals(parse, mutants(text, 200)) < 1


def test_job_files(tmp_path):
    def parse(mutant):
        (tmp_path / "job.toml").write_text(mutant)
        assert not any("\0" in word for line in command_lines(app, str(tmp_path / "job.toml"), []) for word in line)

    text = 'corpus = "clips"\n[[steps]]\ncommand = "evaluate"\nmethod = ["lbp"]\nsweep = { radius = [1, 2] }\n'
    assert 0 < refusals(parse, mutants(text, 300)) < 1
    assert refusals(parse, [text.replace("clips", r"a\u0000"), text + "seed = " + "[" * 5000 + "]" * 5000]) == 1


@pytest.mark.parametrize(("name", "text"), [("frames", "10:50"), ("resize", "320x240"), ("levels", "-5.5:4e3")])
def test_options(name, text):
    assert 0 < refusals(lambda mutant: Sampling(**{name: mutant}), mutants(text, 500)) < 1


def test_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert 0 < refusals(lambda mutant: Mask(mutant, None), mutants("0,10,20,30", 300)) < 1


@pytest.mark.parametrize("name", ["cam_2024-07-01_11-58-00.jpg", "1719835080.250.png", "f_0001.rf.0a1b2c3d4e.jpg"])
def test_the_names_of_frames(name):
    names = sorted({mutant[:255] for mutant in mutants(name, 600)})
    runs = sequences(names).values()
    assert len({name for run in runs for name in run}) == sum(map(len, runs)) > 0
    for run in runs:
        times = frame_times(run)
        assert times is None or (np.diff(times) > 0).all(), run


def test_secrets_never_outlive_redaction():
    for mutant in mutants("https://host/a b.mp4", 300):
        url = f"{mutant}?X-Amz-Signature=secret"
        assert "".join(urls.split_chain(url)) == url
        assert "secret" not in urls.redact(f"cannot read {url}: it is gone"), url


@pytest.mark.parametrize(("name", "kind"), [("a.mp4", "mov"), ("a.avi", "avi"), ("a.mkv", "matroska,webm")])
def test_containers(tmp_path, name, kind):
    content, chance, found = write_video(tmp_path / name, texture(4)).read_bytes(), random.Random(0), set()
    for _ in range(500):
        mutant = bytearray(content[: chance.choice([len(content), chance.randrange(1, len(content))])])
        for _ in range(3):
            at = chance.randrange(min(80, len(mutant)))
            mutant[at : at + 4] = chance.choice([b"\0\0\0\0", b"\0\0\0\1", b"\xff" * 4, chance.randbytes(4)])
        has_whole_index(io.BytesIO(mutant), len(mutant))
        found.add(bool(shortfall(io.BytesIO(mutant), kind, len(mutant))))
    assert found == {True, False}


def altered(document, chance):
    """The document with one key, at any depth, missing or of another type."""
    document = node = copy.deepcopy(document)
    while isinstance(node[key := chance.choice(sorted(node))], dict) and node[key] and chance.random() < 0.8:
        node = node[key]
    node[key] = chance.choice(WRONG)
    if chance.random() < 0.2:
        del node[key]
    return document


@pytest.mark.parametrize("method", ["fused", "pi-lbp", "impulse-invariant"])
def test_models(tmp_path, method):
    clips = [texture(24, 16, 16, seed, ["flicker", "stream"][seed % 2]) for seed in range(4)]
    dt.train(dt.open_corpus(clips, labels=list("abab")), method, out=tmp_path / "sound")
    with zipfile.ZipFile(tmp_path / "sound") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def parse(document):
        with zipfile.ZipFile(tmp_path / "m", "w") as archive:
            for name, content in (members | {"model.json": json.dumps(document)}).items():
                archive.writestr(name, content)
        dt.predict(tmp_path / "m", clips[0])

    chance = random.Random(0)
    assert 0 < refusals(parse, (altered(json.loads(members["model.json"]), chance) for _ in range(150))) < 1


def test_stores(synthetic, tmp_path):
    dt.extract(dt.open_corpus(synthetic)[::3], tmp_path / "f.zarr", "lbp")
    marker, chance = tmp_path / "f.zarr/dtdask.json", random.Random(0)

    def parse(document):
        marker.write_text(json.dumps(document))
        dt.info(tmp_path / "f.zarr")

    sound = json.loads(marker.read_text())
    assert 0 < refusals(parse, (altered(sound, chance) for _ in range(60))) < 1


@pytest.mark.parametrize("content", ["", "[", "null", "[1]", '{"a": 1}', "[" * 5000])
def test_a_damaged_ledger_claims_nothing(synthetic, tmp_path, cli, content):
    (tmp_path / ".dtdask-results.json").write_text(content)
    assert cli("evaluate", synthetic, "--method", "lbp", "--out", tmp_path).status == 0


def test_gray_makes_no_other_store_for_a_method_without_colour(synthetic, tmp_path):
    dt.extract(synthetic, tmp_path / "f.zarr", "lbp", gray=True)
    assert dt.extract(synthetic, tmp_path / "f.zarr", "lbp").described == 0
    assert xr.open_zarr(tmp_path / "f.zarr").attrs["sampling"]["gray"] is False


def test_a_mask_outside_the_frame_is_refused(synthetic, block_model, tmp_path, cli):
    outcome = cli("label", block_model, synthetic / "stream", "--mask", "40,0,8,8", "--out", tmp_path / "labels")
    assert outcome.refused("outside the frame", "32 high and 48 wide")


def test_a_network_is_refused_with_a_store(synthetic, tmp_path):
    store = dt.extract(synthetic, tmp_path / "f.zarr").store
    with pytest.raises(dt.InputError, match="network"):
        dt.predict(dt.train(store), store, network="folder")


def test_the_settings_in_force_are_shown_as_flags_that_give_the_same(synthetic, tmp_path, cli):
    asked = ("extract", synthetic, "--out", tmp_path, "--method", "lbp")
    shown = cli(*asked, "--block", 16, "--resize", "40x24", "--frames", "2:").out.partition("It ran with ")[2]
    assert shown == "--radius 1 --neighbors 8 --mapping plain --patches 1x1 --frames 2: --resize 40x24 --block 16\n"
    assert cli(*asked, *shown.split(), "--json").json["reused"] == 30

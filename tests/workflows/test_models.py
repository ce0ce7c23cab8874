import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import dtdask as dt
from dtdask.corpus.synthetic import TEXTURES
from dtdask.methods.registry import METHODS
from tests.support.media import texture, write_video

LIGHT = [name for name, method in METHODS.items() if "network" not in method.options]
# Guessing gets a fifth of the 20 tests right, and half of them once in 400 tries. The paper's vote is always weak.
FLOORS = dict.fromkeys(LIGHT, 0.5) | {"fused": 0.9, "lbp-top": 0.9, "impulse-invariant": 0.9, "impulse": 0.35}


@pytest.fixture(scope="module")
def earlier_and_later():
    """Two corpora of four places in each of five scenes. They share no frame."""
    scenes = [texture(48, 64, 96, seed, name) for seed, name in enumerate(TEXTURES)]
    places = [scene[:, y : y + 32, x : x + 48] for scene in scenes for y in (0, 32) for x in (0, 48)]
    labels = np.repeat(list(TEXTURES), 4)
    return [dt.open_corpus([place[start : start + 24] for place in places], labels=labels) for start in (0, 24)]


@pytest.mark.parametrize(
    ("method", "options"), [*((name, {}) for name in LIGHT), ("pd-lbp", {"classifier": "svm", "discriminants": 3})]
)
def test_a_saved_model_answers_as_the_trained_one_and_labels(earlier_and_later, tmp_path, method, options):
    earlier, later = earlier_and_later
    model = dt.train(earlier, method, out=tmp_path / "m", **options)
    expected = dt.predict(model, later)
    pd.testing.assert_frame_equal(dt.predict(tmp_path / "m", later), expected)
    assert (expected["label"] == later.labels).mean() >= FLOORS[method]
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert all(np.load(archive.open(name), allow_pickle=False).size for name in archive.namelist()[1:])
    assert len(dt.label(tmp_path / "m", later[:1], tmp_path / "labels", overlay=False).clips) == 1


def test_models_go_to_and_from_a_bucket(synthetic, bucket, cli):
    for _ in range(2):  # the second replaces the first
        assert cli("train", synthetic, "--method", "ulbp", "--out", f"{bucket}/m.model").status == 0
        said = cli("predict", f"{bucket}/m.model", synthetic, "--out", f"{bucket}/p.csv").out
    assert "(0 read, 30 reused)" in said
    table = pd.read_csv(io.StringIO(cli("predict", f"{bucket}/m.model", synthetic).out))
    assert list(table)[:3] == ["path", "label", "confidence"]
    assert (table["label"] == table["true_label"]).all()
    assert cli("predict", f"{bucket}/m.model", synthetic, "--json").json["results"][0]["label"] == "billows"


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        header = json.loads(members["model.json"])
        change(header, members)
        for name, content in (members | {"model.json": json.dumps(header)}).items():
            new.writestr(name, content)
    return target


def npy(array=None, shape=None):
    file = io.BytesIO()
    if shape:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    else:
        np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, members: header.update(version=3), "newer dtdask"),
        (lambda header, members: header["descriptor"].update(version=99), "version 99 of the descriptor"),
        (lambda header, members: header["estimator"].update(estimator="Popen"), "damaged"),
        (lambda header, members: header.pop("classes"), "damaged"),
        (lambda header, members: header["training"].clear(), "damaged"),
        (lambda header, members: members.update({"3.npy": npy(np.ones(2))}), "damaged"),
        (lambda header, members: members.update({"0.npy": npy(np.array([print], object))}), "damaged"),
        (lambda header, members: members.update({"0.npy": npy(shape=(10**7, 10**7))}), "claims the shape"),
    ],
)
def test_a_newer_or_altered_model_is_refused(block_model, synthetic, tmp_path, cli, change, cause):
    assert cli("predict", rewritten(block_model, tmp_path / "odd.model", change), synthetic).refused("odd.model", cause)


def test_a_cut_or_flipped_model_is_refused(block_model, tmp_path):
    content, middle = block_model.read_bytes(), block_model.stat().st_size // 2
    for broken in (b"", content[:middle], content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]):
        (tmp_path / "m").write_bytes(broken)
        with pytest.raises(dt.InputError, match="m: it is damaged"):
            dt.load_model(tmp_path / "m")


def test_outputs_replace_their_own_kind_and_nothing_else(clips, block_model, tmp_path, cli):
    video, sheet = clips / "stream/synthetic-0.mp4", tmp_path / "labels.csv"
    camera = write_video(tmp_path / "camera.mp4", texture())
    sheet.write_text("path,label\nhours,of work\n")
    (tmp_path / "report.html").write_text("mine")
    before = {path: path.read_bytes() for path in (camera, sheet, video, tmp_path / "report.html")}
    assert cli("train", clips, "--out", sheet).refused("left alone")
    assert cli("predict", block_model, video, "--out", sheet).refused("left alone")
    assert cli("synthesize", video, "--out", camera).refused("left alone")
    assert cli("synthesize", video, "--out", video).refused("left alone")
    assert cli("evaluate", clips, "--out", tmp_path).refused("report.html")
    assert cli("label", block_model, video, "--out", sheet).refused("a folder is needed")
    assert all(path.read_bytes() == content for path, content in before.items())
    for _ in range(2):
        assert cli("predict", block_model, video, "--out", tmp_path / "p.csv").status == 0
        assert cli("synthesize", video, "--out", tmp_path / "new.mp4").status == 0
        assert "6 clips" in cli("label", block_model, clips / "stream", "--out", clips / "stream").out


def test_training_reports_both_scores_and_a_class_of_one_camera(clips, cli, tmp_path):
    write_video(clips / "sparks/a.mp4", np.random.default_rng(0).integers(0, 255, (24, 64, 64), np.uint8))
    outcome = cli("train", clips, "--block", 16, "--window", 12, "--method", "lbp-top", "--out", tmp_path / "m")
    same, new = outcome.out.splitlines()[1:3]
    assert "same cameras" in same
    assert "sparks 100%" in same
    assert "held-out cameras" in new
    assert "sparks" not in new
    assert "Only one camera (one group, or one file) shows sparks" in outcome.err
    predicted = cli("predict", tmp_path / "m", clips / "sparks/a.mp4")
    assert "too few groups" in predicted.err
    assert ",False," in predicted.out


def test_training_leaves_out_the_test_split(synthetic, tmp_path):
    corpus = dt.open_corpus(synthetic)
    corpus.clips["split"] = np.where(corpus.labels == "stream", "test", "train")
    assert "stream" not in dt.train(corpus, "lbp").classes


def test_a_model_made_with_fps_applies_to_a_slower_camera(tmp_path):
    names = ["ripples", "stream"]
    for seed in range(8):
        frames = texture(48, seed=seed, name=names[seed % 2])
        write_video(tmp_path / f"fast/{names[seed % 2]}/{seed}.mkv", frames, "ffv1", rate=30)
        write_video(tmp_path / f"slow/{names[seed % 2]}/{seed}.mkv", frames[::3], "ffv1", rate=10)
    dt.train(tmp_path / "fast", fps=10, out=tmp_path / "m")
    fast, slow = (dt.predict(tmp_path / "m", tmp_path / camera) for camera in ("fast", "slow"))
    assert fast["confidence"].tolist() == slow["confidence"].tolist()
    assert not slow.attrs["notes"]
    (note,) = dt.predict(dt.train(tmp_path / "fast"), tmp_path / "slow").attrs["notes"]
    assert "has 10 frames a second (and 7 more differ), and the model was trained at 30 fps" in note
    model = dt.train(tmp_path / "slow")  # it brings faster footage down to its own rate, unasked
    assert (
        dt.predict(model, tmp_path / "fast")["confidence"].tolist()
        == dt.predict(model, tmp_path / "slow")["confidence"].tolist()
    )
    labelling = dt.label(model, tmp_path / "fast/stream/1.mkv", tmp_path / "out", overlay=False, fps=30)
    assert "give --fps 10" in labelling.notes[0]


def test_a_colour_model_classifies_gray_footage_without_colour(synthetic):
    corpus = dt.open_corpus(synthetic)
    train, test = corpus[::2], [video.values for video in corpus[1::2]]
    in_colour, in_gray = (dt.predict(dt.train(train, gray=gray), test)["label"] for gray in (False, True))
    assert (in_colour == in_gray).mean() > 0.85
    assert (in_colour == corpus.labels[1::2]).mean() > 0.6  # two models that fail alike would agree too


def test_a_timeline_of_a_long_video(synthetic, block_model, tmp_path, cli):
    corpus = dt.open_corpus(synthetic)
    path = write_video(tmp_path / "long.mp4", np.concatenate([corpus.video(n, color=True) for n in (6, 24)]), crf=1)
    dt.train(corpus, out=tmp_path / "whole.model")
    for model in (tmp_path / "whole.model", block_model):
        rows = cli("predict", model, path, "--window", 12, "--step", 6, "--json").json["results"]
        assert [row["start"] for row in rows] == [0, 6, 12, 18, 24, 30, 36]
        assert [row["label"] for row in rows[:3] + rows[4:]] == ["flicker"] * 3 + ["stream"] * 3
        assert (rows[-1]["stop_time"], rows[-1]["width"]) == (pytest.approx(1.92), 48)

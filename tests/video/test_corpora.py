"""Folders, globs, archives and manifests, as people make them."""

import shutil
import unicodedata

import fsspec
import numpy as np
import pandas as pd
import pytest

import dtdask as dt
from dtdask.video import lazy
from tests.support.media import decode_plainly, texture, write_video
from tests.support.servers import s3_client

NAMES = ["CLIP.MP4", "a b.mp4", "été.mp4", "no#1.mp4", "what?.mp4", "100%25.mp4", "take[1].mp4"]
LITTER = [".DS_Store", "._a.mp4", "Thumbs.db", "README.txt", "poster.jpg", "__MACOSX/x.mp4", "a.overlay.mp4"]


@pytest.fixture
def awkward(tmp_path):
    for number, name in enumerate(NAMES):
        write_video(tmp_path / "corpus [x]" / "fire" / name, texture(5 + number), container="mp4")
    for name in LITTER:
        (path := tmp_path / "corpus [x]" / "fire" / name).parent.mkdir(exist_ok=True)
        path.write_text("litter")
    (tmp_path / "corpus [x]" / "all.csv").write_text("\n".join(["path", *(f"fire/{name}" for name in NAMES * 5)]))
    return tmp_path / "corpus [x]"


def assert_awkward_is_read(root):
    for source, copies in ((root, 1), (f"{root}/all.csv", 5)):
        assert sorted(map(len, dt.open_corpus(source))) == sorted([*range(5, 12)] * copies)
    assert set(dt.open_corpus(root).labels) == {"fire"}
    assert [len(dt.open_video(f"{root}/fire/{name}")) for name in NAMES] == [*range(5, 12)]
    assert len(dt.open_corpus(f"{root}/*/*.mp4")) == 6


def test_awkward_names_are_read_and_litter_is_ignored(awkward):
    assert_awkward_is_read(awkward)


def test_the_same_in_a_bucket_with_folder_markers(awkward, bucket, s3):
    for path in filter(lambda path: path.is_file(), awkward.rglob("*")):
        s3_client(s3).pipe_file(f"{bucket}/c/{path.relative_to(awkward)}", path.read_bytes())
    s3_client(s3).call_s3("put_object", Bucket=bucket[5:], Key="c/fire/", Body=b"")
    assert_awkward_is_read(f"{bucket}/c")


def test_an_archive_is_a_folder(synthetic, tmp_path, cli):
    archive = shutil.make_archive(tmp_path / "set", "zip", synthetic.parent, synthetic.name)
    plain = dt.super_histogram(dt.open_corpus(synthetic))
    for source in (archive, f"zip://{synthetic.name}::{archive}", f"zip://*/*/*.mp4::{archive}"):
        zipped = dt.super_histogram(dt.open_corpus(source))
        np.testing.assert_array_equal(zipped, plain)
        assert zipped["label"].values.tolist() == plain["label"].values.tolist()
    assert cli("evaluate", archive, "--method", "lbp").out == cli("evaluate", synthetic, "--method", "lbp").out


def test_any_fsspec_file_system(synthetic):
    fsspec.filesystem("memory").pipe("/clips/a.mp4", (synthetic / "stream/synthetic-0.mp4").read_bytes())
    np.testing.assert_array_equal(
        dt.open_video("memory://clips/a.mp4"), decode_plainly(synthetic / "stream/synthetic-0.mp4")
    )


@pytest.mark.parametrize("layout", ["{split}/{label}", "{label}/{split}", "wrapper/{split}/{label}/camera"])
def test_train_and_test_folders_give_the_split(tmp_path, layout):
    for split in ("Train", "test"):
        for label in ("fire", "sea"):
            write_video(tmp_path / layout.format(split=split, label=label) / "a.mp4", texture(5))
    found = dt.open_corpus(tmp_path).clips
    assert sorted(found["split"] + " " + found["label"]) == ["test fire", "test sea", "train fire", "train sea"]


CLEAN = "path,label,start,stop,top\nclips/a.mp4,fire,2,10,4\nclips/b.mp4,sea,0,,0\n"
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "a title": "My clips, 2026\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "capitals": CLEAN.replace("path,label", "Path,LABEL"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("fire", '"fire"').replace(",", ", "),
    "backslashes": CLEAN.replace("/", "\\"),
    "floats": CLEAN.replace("10", "10.0").replace(",2,", ",2.00,"),
    "decimal commas": CLEAN.replace(",", ";").replace("10", "10,0"),
    "exponents": CLEAN.replace("10", "1.000000000000000000e+01"),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "trailing commas": CLEAN.replace("4\n", "4,,\n"),
    "short rows": CLEAN.replace("0,,0", "0"),
    "an index and notes": ",notes,path,label,start,stop,top\n0,x,clips/a.mp4,fire,2,10,4\n1,,clips/b.mp4,sea,0,,0",
    "times": CLEAN.replace("2,10", "0.08s,0:00.4"),
}


@pytest.fixture
def manifest(tmp_path):
    for seed, name in enumerate("ab"):
        write_video(tmp_path / f"clips/{name}.mp4", texture(12, seed=seed))

    def write(text):
        (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "m.csv"

    return write


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_people_save_it(manifest, tmp_path, form):
    corpus = dt.open_corpus(manifest(SAVED[form]))
    assert corpus.labels.tolist() == ["fire", "sea"]
    expected = [decode_plainly(tmp_path / "clips/a.mp4")[2:10, 4:], decode_plainly(tmp_path / "clips/b.mp4")]
    for video, histogram, pixels in zip(corpus, dt.super_histogram(corpus), expected, strict=True):
        np.testing.assert_array_equal(video, pixels)
        np.testing.assert_allclose(histogram, dt.super_histogram(pixels), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\na.mp4,fire\n", "column named path"),
        ("path,lable\na.mp4,fire\n", "name it 'label'"),
        ("path,start,end\na.mp4,0,4\n", "name it 'stop'"),
        ("path,label,Label\na.mp4,a,b\n", "twice"),
        ("path,label\n\na.mp4,fire, big\n", "row 3: more cells"),
        ("path,start\na.mp4,2.5\n", "row 2: start is '2.5'"),
        ("path;stop\na.mp4;1.000\n", "thousands"),
        ("path,top\na.mp4,-1\n", "row 2: top"),
        ("path,start,stop\na.mp4,5,5\n", "row 2: stop"),
        ("path,split\na.mp4,dev\n", "train or test"),
        ("path,label\n,fire\n", "row 2: path"),
        ('path,label\n"a.mp4,fire\n', "EOF inside string"),
        ("path,label\n", "no clips"),
        ("path,label\nété.mp4,a\n".encode("cp1252"), "save the file as UTF-8"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (CLEAN.replace("sea", ""), "row 3: clips/b.mp4 has no label"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(manifest, cli, text, cause):
    assert cli("evaluate", manifest(text)).refused("m.csv", cause)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("clips/a.mp4,,,30,5", "outside the frame"),
        ("clips/a.mp4,,13,,", r"stop \(13\) is past its end"),
        ("clips/a.mp4,12,,,", r"start \(12\) is past its end"),
        ("clips/a.mp4,,1:05,,", "65s is past its end"),
        ("clips/c.mp4,,,,", "no such file"),
    ],
)
def test_an_impossible_row_is_named(manifest, cli, row, cause):
    path = manifest(f"path,start,stop,top,height\nclips/a.mp4,0,12,,\n{row}\n")
    for read in (lambda corpus: corpus[1], dt.super_histogram):
        with pytest.raises(dt.ClipError, match=f"row 3.*{cause}"):
            read(dt.open_corpus(path)).compute()
    outcome = cli("info", path, "--json")
    assert (outcome.status, outcome.json["samples"], outcome.err.count("row 3")) == (3, 1, 1)


def test_labels_stay_as_typed_in_stores_models_and_tables(synthetic, tmp_path, cli):
    labels = ["NA", "None", "01", "1", "=1+1"]
    corpus = dt.open_corpus(synthetic)
    pd.DataFrame({"path": corpus.clips["url"], "label": np.repeat(labels, 6)}).to_csv(tmp_path / "m.csv", index=False)
    cli("extract", tmp_path / "m.csv", "--out", tmp_path / "f.zarr")
    cli("train", tmp_path / "f.zarr", "--out", tmp_path / "m.model")
    cli("predict", tmp_path / "m.model", tmp_path / "f.zarr", "--out", tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv", dtype=str, keep_default_na=False)
    assert written["label"].tolist() == np.repeat(["NA", "None", "01", "1", "'=1+1"], 6).tolist()
    assert dt.open_corpus(tmp_path / "p.csv").labels.tolist() == np.repeat(labels, 6).tolist()


def test_accents_match_in_either_unicode_form(tmp_path):
    write_video(tmp_path / unicodedata.normalize("NFD", "été.mp4"), texture(5))
    (tmp_path / "m.csv").write_text(unicodedata.normalize("NFC", "path\nété.mp4"))
    assert len(dt.open_video(tmp_path / "m.csv")) == 5


def test_mixed_clips_are_all_described_but_stack_only_when_made_equal(tmp_path):
    write_video(tmp_path / "a/1.mp4", texture(14, 32, 40, colour=True))
    write_video(tmp_path / "a/2.mkv", texture(20, 150, 151), "ffv1", "gray")
    write_video(tmp_path / "b/3.mkv", texture(12, 18, 18), "ffv1", "yuv420p10le")
    corpus = dt.open_corpus(tmp_path)
    with pytest.raises(dt.InputError, match=r"2\.mkv has the shape \(20, 150, 151\)"):
        corpus.to_xarray()
    assert corpus.to_xarray(frames="0:12", resize=(16, 20)).values.shape == (3, 12, 16, 20)
    for method in ("fused", "pd-lbp", "impulse-invariant"):
        assert np.isfinite(dt.predict(dt.train(corpus, method), corpus)["confidence"]).all()


def test_info_points_out_lone_classes_copies_and_repeated_frames(clips, cli):
    write_video(clips / "stutter/a.mp4", np.repeat(texture(12), 2, axis=0))
    shutil.copy(clips / "stream/synthetic-0.mp4", clips / "stream/copy.mp4")
    outcome = cli("info", clips)
    notes = [line for line in outcome.out.splitlines() if line.startswith("note")]
    assert (outcome.status, len(notes)) == (0, 3)
    assert "repeated in" in notes[0]
    assert "stutter/a.mp4;" in notes[0]
    assert "copy.mp4 = " in notes[1]
    assert "one file in the class stutter" in notes[2]
    assert "32 clips in 32 files, 0 unreadable" in outcome.out


@pytest.mark.parametrize(
    ("name", "cause"), [("nowhere", "no such file"), ("*.avi", "no file matches"), ("", "no clips")]
)
def test_nothing_to_read(tmp_path, cli, name, cause):
    assert cli("info", tmp_path / name).refused(cause)


@pytest.mark.parametrize("batch_bytes", [1, 150_000])  # a task for each clip, and for every four
def test_a_stacked_corpus_holds_each_clip_in_order(synthetic, monkeypatch, batch_bytes):
    monkeypatch.setattr(lazy, "_BATCH_BYTES", batch_bytes)
    corpus = dt.open_corpus(synthetic)[[7, 3, 29, 3, 0, 11, 12]]
    np.testing.assert_array_equal(corpus.to_xarray(), [decode_plainly(url) for url in corpus.clips["url"]])

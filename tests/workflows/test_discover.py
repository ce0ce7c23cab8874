import base64
import io
import json
import shlex
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import dtdask as dt
from dtdask.engine import layout, table
from dtdask.methods import cluster_manifest
from dtdask.report import discovery_folder
from dtdask.report.discovery_page import examples
from tests.support.media import write_video
from tests.support.reports import show
from tests.support.servers import s3_client

KINDS = ("noise", "stripes", "glow")


def frames_of(kind, seed, shape=(16, 32, 32)):
    random, (t, _, x) = np.random.default_rng(seed), np.indices(shape)
    pattern = {
        "noise": 40 * random.standard_normal(shape),
        "stripes": 70 * np.sin(x + t + random.uniform(0, 6)),
        "glow": 40 * np.sin(t / 2 + random.uniform(0, 6)),
    }[kind]
    return (128 + pattern + random.normal(0, 2, shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """Clip n is of the kind n % 3. Tests must not change it."""
    folder = tmp_path_factory.mktemp("unlabelled")
    for number in range(12):
        write_video(folder / f"{number:02}.mp4", frames_of(KINDS[number % 3], number), crf=10)
    return folder


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """Noise on the left, and on the right stripes and then a glow."""
    right = np.concatenate([frames_of("stripes", 1), frames_of("glow", 2)])
    frames = np.concatenate([frames_of("noise", 0, (32, 32, 32)), right], axis=2)
    return write_video(tmp_path_factory.mktemp("halves") / "halves.mp4", frames, crf=10)


def kinds_of(paths):
    return [KINDS[int(path[-6:-4]) % 3] for path in paths]


@pytest.mark.parametrize("method", [None, "lbp-top"])
def test_the_kinds_and_their_number_are_found(unlabelled, method):
    found = dt.discover(unlabelled, method).to_pandas()
    assert adjusted_rand_score(kinds_of(found["path"]), found["label"]) == 1


def test_histograms_of_single_frames_tell_only_the_stripes_apart(unlabelled):
    assert dt.discover(unlabelled, "lbp-frames").labels.tolist() == ["cluster-01", "cluster-02", "cluster-01"] * 4


def test_it_beats_k_means_on_real_crops(footage, tmp_path):
    crops = dt.open_corpus(footage / "scenes/crops.csv")
    crops = crops[(crops.clips["split"] == "test").to_numpy()][::3]
    dt.extract(crops, store := tmp_path / "crops.zarr")
    stored, found = xr.open_zarr(store), dt.discover(store, clusters=20).to_pandas()
    x = stored["features"].to_numpy()
    peer = KMeans(20, n_init=5, random_state=0).fit_predict(np.sign(x) * np.sqrt(np.abs(x)))
    ours = adjusted_rand_score(found["given_label"], found["label"])
    assert ours > max(0.85, adjusted_rand_score(stored["label"].to_numpy().tolist(), peer) + 0.05)


def test_names_labels_and_order_have_no_effect(synthetic, tmp_path):
    found = dt.discover(synthetic, clusters=4).to_pandas()
    order = np.random.default_rng(0).permutation(len(found))
    for place, row in enumerate(order):
        shutil.copy(found["path"][row], tmp_path / f"{place:02}.mp4")
    renamed = dt.discover(tmp_path, clusters=4).to_pandas()
    assert renamed[["label", "distance"]].equals(found[["label", "distance"]].iloc[order].reset_index(drop=True))


def test_renaming_is_all_that_training_needs_and_edits_are_kept(unlabelled, tmp_path, decoded):
    out, manifest = tmp_path / "found", tmp_path / "found/clusters.csv"
    dt.discover(unlabelled, clusters=2, out=out)
    dt.discover(unlabelled, clusters=4, out=out)
    rows = pd.read_csv(manifest)
    assert rows["label"].nunique() == 4
    assert rows["group"].equals(rows["path"])
    assert rows["height"].isna().all()
    assert rows.groupby("label")["distance"].is_monotonic_increasing.all()
    names = dict(zip(rows["label"], kinds_of(rows["path"]), strict=True))  # two clusters get one name
    rows.replace({"label": names}).to_csv(manifest, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    model = dt.train(manifest)
    assert dt.predict(model, [frames_of(kind, 99) for kind in KINDS])["label"].tolist() == list(KINDS)

    before = {path: path.read_bytes() for path in out.iterdir()}
    decoded.clear()
    with pytest.raises(dt.InputError, match=r"clusters\.csv: it has been edited"):
        dt.discover(unlabelled, out=out)
    assert not decoded
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    manifest.unlink()
    assert len(dt.discover(unlabelled, out=out).names) == 3


def test_an_edit_during_the_run_is_kept_too(unlabelled, tmp_path, monkeypatch):
    dt.discover(unlabelled, out=tmp_path)
    page, manifest = (tmp_path / "report.html").read_bytes(), tmp_path / "clusters.csv"
    monkeypatch.setattr(discovery_folder, "discovery_page", lambda *_: manifest.write_text("mine") and b"new")
    with pytest.raises(dt.InputError, match="it has been edited"):
        dt.discover(unlabelled, out=tmp_path)
    assert (manifest.read_text(), (tmp_path / "report.html").read_bytes()) == ("mine", page)


def test_blocks_of_a_store_that_is_too_large_for_memory(halves, tmp_path, monkeypatch):
    dt.extract(halves, store := tmp_path / "blocks.zarr", block=16, window=8)
    monkeypatch.setattr(table, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(cluster_manifest, "MOST_CUT_ROWS", 18)
    found = dt.discover(store, clusters=3, out=tmp_path / "found")
    members, rows = (pd.read_csv(tmp_path / "found" / name) for name in ("members.csv", "clusters.csv"))
    assert len(members) == 4 * 2 * 4
    assert adjusted_rand_score(np.where(members["left"] < 32, 0, 1 + members["start"] // 16), members["label"]) == 1
    assert np.array_equal(found.labels, dt.discover(halves, clusters=3, block=16, window=8).labels)
    assert rows["label"].value_counts().tolist() == [6, 6, 6]
    assert len(rows.merge(members)) == 18
    assert any("lists 18 of the 32 blocks" in note for note in found.notes)


def test_every_window_is_clustered_and_a_draw_of_blocks_is_named(halves, monkeypatch):
    assert not any("draw" in note for note in dt.discover(halves, block=24, window=10).notes)
    for name in ("_WINDOWS_OF_A_CLIP", "_BLOCKS_OF_A_CORPUS", "_FEWEST_OF_A_CLIP"):
        monkeypatch.setattr(layout, name, 12)
    assert dt.discover(halves, window=5, step=1).to_pandas()["start"].tolist() == list(range(28))
    found = dt.discover(halves, block=16, window=8)
    assert len(found.labels) == 12
    assert "at most 12 blocks was taken from 1 of the 1 clip" in found.notes[0]


@pytest.mark.parametrize(
    "options", [{"method": "lbp", "block": 6, "window": 3}, {"block": 16, "window": 8, "resize": 0.9, "fps": 15}]
)
def test_small_and_scaled_blocks_train_as_they_are_and_as_advised(halves, tmp_path, options):
    found = dt.discover(halves, clusters=2, out=tmp_path, **{"frames": "12:28"} | options)
    assert dt.train(tmp_path / "clusters.csv").training["samples"] == len(found.labels)
    words = shlex.split(discovery_folder.command_for(found, tmp_path))
    advised = {flag[2:]: value for flag, value in zip(words[3:-2:2], words[4:-2:2], strict=True)}
    assert {name: type(options[name])(value) for name, value in advised.items()} == options
    assert dt.train(words[2], **options).classes == found.names


def test_rectangles_members_groups_and_splits_survive_a_store(unlabelled, tmp_path):
    with h5py.File(tmp_path / "=both.h5", "w") as file:
        file["a"], file["b"] = frames_of("noise", 0), frames_of("glow", 0)
    paths = ["=both.h5#a", "=both.h5#b", *(str(unlabelled / f"0{number}.mp4") for number in range(3))]
    given = pd.DataFrame({"path": paths, "group": ["", "", "yard", "yard", "roof"], "split": ["train"] * 4 + ["test"]})
    given.assign(height=["", "", "", 20, ""], start=[0, 0, 2, 0, 0]).to_csv(tmp_path / "given.csv", index=False)
    dt.extract(tmp_path / "given.csv", tmp_path / "store.zarr")
    manifests = []
    for source in ("given.csv", "store.zarr"):
        dt.discover(tmp_path / source, clusters=2, out=tmp_path)
        manifests.append((tmp_path / "clusters.csv").read_text())
    assert manifests[0] == manifests[1]
    assert "\n'=both.h5#a," in manifests[0]
    clips = dt.open_corpus(tmp_path / "clusters.csv").clips.sort_values(["member", "url"])
    assert clips[["member", "group", "split", "start", "height"]].to_numpy().tolist() == [
        ["", "yard", "train", 2, 0], ["", "yard", "train", 0, 20], ["", "roof", "test", 0, 0],
        ["a", "=both.h5#a", "train", 0, 0], ["b", "=both.h5#b", "train", 0, 0],
    ]  # fmt: skip


def test_a_job_on_a_cluster_and_in_a_bucket(unlabelled, tmp_path, cli, bucket, s3, monkeypatch):
    monkeypatch.setattr(table, "IN_MEMORY_BYTES", 0)  # the features stay on the workers
    s3_client(s3).put(str(unlabelled), f"{bucket}/clips", recursive=True)
    s3_client(s3).pipe(f"{bucket}/clips/broken.mp4", b"no video")
    (tmp_path / "job.toml").write_text(f'command = "discover"\ncorpus = "{bucket}/clips"\nout = "{bucket}/found"\n')
    outcome = cli("run", tmp_path / "job.toml")
    assert outcome.status == 3
    assert "12 clips in 3 clusters" in outcome.out
    assert "broken.mp4" in outcome.err
    assert f"dtdask train {bucket}/found/clusters.csv --out" in outcome.out
    clips = dt.open_corpus(f"{bucket}/found/clusters.csv").clips.sort_values("url")
    assert (clips["size"] > 0).all()
    assert clips["label"].tolist() == dt.discover(unlabelled).labels.tolist()
    s3_client(s3).pipe(f"{bucket}/found/clusters.csv", b"path,label\n")
    assert cli("run", tmp_path / "job.toml").refused("it has been edited")


def test_the_page_shows_members_moving_and_names_as_text(unlabelled, tmp_path, page):
    label = "<img src=x onerror=alert(1)>"
    corpus = dt.open_corpus(sorted(unlabelled.iterdir()), labels=[label] * 12)
    dt.discover(corpus, out=tmp_path / "found", block=16, window=8, clusters=3)
    text = show(page, tmp_path / "found")
    assert "96 blocks in 3 clusters" in text
    assert label in text
    for section in page.locator("section").all():
        assert len(set(kinds_of(span.get_attribute("title") for span in section.locator("span").all()))) == 1
    pictures = page.evaluate("[...document.images].map(image => image.src)")
    assert len(pictures) == 3 * (4 + 3)
    assert all(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).n_frames > 4 for url in pictures)


def test_examples_are_the_nearest_and_the_farthest_from_several_files():
    members, sources = np.arange(40), np.isin(np.arange(40), [8, 20, 36])
    assert examples(members, sources) == ([0, 1, 2, 8], [39, 38, 36])
    assert examples(members[:3], sources) == ([0, 1], [2])
    assert examples(members[:1], sources) == ([0], [])


def test_a_store_outlives_its_footage(unlabelled, tmp_path):
    dt.extract(shutil.copytree(unlabelled, tmp_path / "clips"), tmp_path / "store.zarr")
    shutil.rmtree(tmp_path / "clips")
    dt.discover(tmp_path / "store.zarr", out=tmp_path / "found")
    assert (tmp_path / "found/report.html").read_text().count("no picture") == 12
    assert [each["samples"] for each in json.loads((tmp_path / "found/results.json").read_text())["clusters"]] == [
        4
    ] * 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clusters": 1}, "clusters must be a whole number from 2"),
        ({"clusters": 2.5}, "clusters must be a whole number from 2"),
        ({"clusters": 13}, r"unlabelled\d*: 13 clusters cannot be made of 12 distinct samples"),
        ({"method": "martin"}, "martin are bags of LDS fits"),
        ({"method": "lbp", "classifier": "svm"}, "classifier does not change the features"),
        ({"windw": 8}, "there is no option 'windw'"),
    ],
)
def test_bad_options(unlabelled, options, cause):
    with pytest.raises(dt.InputError, match=cause):
        dt.discover(unlabelled, **options)


def test_bad_outputs(unlabelled, tmp_path):
    with pytest.raises(dt.InputError, match="cannot name arrays in memory"):
        dt.discover([frames_of(kind, 0) for kind in KINDS], out=tmp_path)
    (tmp_path / "clusters.csv").write_text("mine")
    with pytest.raises(dt.InputError, match=r"clusters\.csv, which dtdask did not write"):
        dt.discover(unlabelled, out=tmp_path)

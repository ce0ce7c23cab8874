"""`extract`, `predict` and `label` read only what is missing, and end as one fresh run would."""

import math
import os
import re
import shutil
from typing import NamedTuple

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image

import dtdask as dt
from dtdask.engine import jobs, keys, plan
from dtdask.labelling import folder
from dtdask.storage import store_arrays
from tests.support.media import damage_packet, texture, write_video
from tests.support.outputs import assert_same_stores, disk_lost_after, stored, visible_files

PART = r"/(parts|scores/\w+)/\w+\.json$"


class Done(NamedTuple):
    described: int
    reused: int
    skipped: list


class Extract:
    def __init__(self, model, **options):
        self.model, self.options = dt.load_model(model), options

    def run(self, corpus, out):
        done = dt.extract(corpus, out, errors="record", **self.options)
        return Done(done.described, done.reused, done.skipped)

    def assert_same(self, first, second):
        assert_same_stores(first, second)


class Predict(Extract):
    def run(self, corpus, out):
        attrs = dt.predict(self.model, corpus, out=out / "p.csv", errors="record", **self.options).attrs
        return Done(attrs["described"], attrs["reused"], attrs["skipped"])

    def assert_same(self, first, second):
        assert (first / "p.csv").read_text() == (second / "p.csv").read_text()


class Label(Extract):
    def run(self, corpus, out):
        done = dt.label(self.model, corpus, out, errors="record", **{"overlay": False, "min_area": 1} | self.options)
        return Done(done.described, done.reused, done.skipped)

    def assert_same(self, first, second):
        assert visible_files(first) == visible_files(second)


@pytest.fixture(params=[Extract, Predict, Label], ids=lambda kind: kind.__name__.lower())
def command(request, block_model):
    return request.param(block_model)


@pytest.fixture
def few(tmp_path):
    for seed in range(4):
        write_video(tmp_path / f"few/cam{seed % 2}/{seed}.mp4", texture(seed=seed))
    return tmp_path / "few"


def test_more_files_changed_files_and_bad_files(command, few, tmp_path, decoded):
    (few / "cam0/bad.mp4").write_text("not yet")
    assert command.run(few, tmp_path / "out")[:2] == (4, 0)
    for seed, name in enumerate(["cam0/bad.mp4", "cam0/1.mp4", "cam1/3.mp4"], 10):
        write_video(few / name, texture(seed=seed))
    shutil.copy(few / "cam1/1.mp4", few / "cam0/0-copy.mp4")
    decoded.clear()
    assert command.run(few, tmp_path / "out") == (4, 3, [])
    assert command.run(few, tmp_path / "out") == (0, 7, [])
    assert sorted(decoded) == ["0-copy.mp4", "1.mp4", "3.mp4", "bad.mp4"]
    command.run(few, tmp_path / "fresh")
    command.assert_same(tmp_path / "out", tmp_path / "fresh")


@pytest.mark.parametrize("hashed_whole", [1 << 20, 100], ids=["small files", "large files"])
def test_a_new_owner_or_place_costs_nothing(command, few, tmp_path, decoded, monkeypatch, hashed_whole):
    monkeypatch.setattr(keys, "_HASHED_WHOLE", hashed_whole)
    monkeypatch.setattr(keys, "_SAMPLED", 30)
    (few / "frames").mkdir()
    for number, frame in enumerate(texture()):
        Image.fromarray(frame).save(few / f"frames/{number}.png")
    command.run(few, tmp_path / "out")
    decoded.clear()
    for path in few.rglob("*.*"):
        path.chmod(0o664)
    assert command.run(few, tmp_path / "out") == (0, 5, [])
    moved = shutil.copytree(few, tmp_path / "other disk")
    shutil.rmtree(few)
    assert (command.run(moved, tmp_path / "out"), decoded) == ((0, 5, []), [])
    command.run(moved, tmp_path / "fresh")
    command.assert_same(tmp_path / "out", tmp_path / "fresh")


@pytest.mark.parametrize("change", ["keeping its time", "between the sampled bytes"])
def test_a_file_that_is_replaced_by_one_of_its_size_is_read(tmp_path, monkeypatch, change):
    monkeypatch.setattr(keys, "_HASHED_WHOLE", 1000)
    monkeypatch.setattr(keys, "_SAMPLED", 200)
    path, frames = tmp_path / "a.npy", texture()
    np.save(path, frames)
    before = path.stat()
    dt.extract(path, tmp_path / "f.zarr")
    frames[slice(None) if change == "keeping its time" else 5] //= 2
    np.save(path, frames)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + (change != "keeping its time")))
    assert dt.extract(path, tmp_path / "f.zarr").described == 1


@pytest.mark.parametrize("tag", ["etag", "last_modified", "nothing"])
def test_storage_that_marks_versions_in_its_own_way(tmp_path, tag):
    class Blobs(MemoryFileSystem):
        """Azure's file system gives `etag` and `last_modified`."""

        protocol, store, pseudo_dirs = "blobs", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("blobs://"))

        def info(self, path, **options):
            found = super().info(path, **options)
            return {name: found[name] for name in ("name", "size", "type")} | {tag: found.get("created")}

    fsspec.register_implementation("blobs", Blobs, clobber=True)
    for seed in (0, 1):
        with Blobs().open("a.npy", "wb") as file:
            np.save(file, texture(seed=seed))
        assert [dt.extract("blobs://a.npy", tmp_path / "f.zarr").described for _ in range(2)] == [1, 0]
        np.testing.assert_array_equal(
            stored(tmp_path / "f.zarr")["features"], dt.features(texture(seed=seed))["features"]
        )


def test_a_clip_that_is_listed_and_out_of_reach_keeps_its_rows(command, few, tmp_path):
    dt.open_corpus(few).to_pandas().to_csv(tmp_path / "m.csv", index=False)
    command.run(tmp_path / "m.csv", tmp_path / "out")
    shutil.copytree(tmp_path / "out", tmp_path / "before")
    (few / "cam1").rename(tmp_path / "unmounted")
    command.options["prune"] = True
    done = command.run(tmp_path / "m.csv", tmp_path / "out")
    assert [clip["reason"].partition(": ")[2] for clip in done.skipped] == [
        "no such file or folder; its earlier results were kept"
    ] * 2
    for summary in ("results.json", "report.html") if isinstance(command, Label) else ():
        shutil.copy(tmp_path / "out" / summary, tmp_path / "before")  # these name what was skipped
    command.assert_same(tmp_path / "out", tmp_path / "before")
    (tmp_path / "unmounted").rename(few / "cam1")
    assert command.run(tmp_path / "m.csv", tmp_path / "out") == (0, 4, [])


@pytest.mark.parametrize("change", ["first run", "more files", "fewer files"])
def test_a_run_that_is_stopped_at_any_write(command, few, tmp_path, decoded, monkeypatch, change):
    monkeypatch.setattr(plan, "_PER_CLIP", 1)  # a job for each clip
    monkeypatch.setattr(store_arrays, "_CHUNK_BYTES", 1 << 14)
    monkeypatch.setattr(folder, "_APPENDED_BYTES", 0)
    corpus, before, out = dt.open_corpus(few), tmp_path / "before", tmp_path / "out"
    before.mkdir()
    if change != "first run":
        command.run(corpus[:3], before)
    if change == "fewer files":
        corpus, command.options["prune"] = corpus[1:], type(command) is not Extract
    command.run(corpus, tmp_path / "fresh")
    with disk_lost_after(math.inf) as writes:
        command.run(corpus, shutil.copytree(before, out))
    # The thirty columns of a store are all written alike, so one stop in every few serves for them.
    is_column = re.compile(r"/out/(?!features|parts|signatures)\w+/(c|\d|zarr.json)").search
    stops = [count for count, path in enumerate(writes) if not is_column(path) or count % 14 == 0]
    assert len(stops) >= 5  # the signatures, a part and the output at the least
    needed = 4 if change == "first run" else 1

    for count in stops:
        shutil.rmtree(out)
        shutil.copytree(before, out)
        with disk_lost_after(count), pytest.raises(dt.OutageError):
            command.run(corpus, out)
        if type(command) is Extract and change != "first run":
            assert any(stored(out).identical(stored(version)) for version in (before, tmp_path / "fresh"))
        decoded.clear()
        command.run(corpus, out)
        assert len(decoded) == max(0, needed - sum(bool(re.search(PART, path)) for path in writes[:count]))
        command.assert_same(out, tmp_path / "fresh")


@pytest.mark.parametrize("window", [None, 10])
def test_a_long_file_resumes_from_its_finished_shares(tmp_path, many_shares, frames_described, window):
    path = write_video(tmp_path / "v.mp4", texture(400, 80, 80), g=20, sc_threshold=0)
    dt.extract(path, tmp_path / "fresh.zarr", window=window)
    many_shares(64)
    frames_described.clear()
    dt.extract(path, tmp_path / "shared.zarr", window=window)
    in_all_shares = len(frames_described)
    with disk_lost_after(4, PART), pytest.raises(dt.OutageError):
        dt.extract(path, tmp_path / "f.zarr", window=window)
    frames_described.clear()
    dt.extract(path, tmp_path / "f.zarr", window=window)
    assert 0 < len(frames_described) <= in_all_shares - 4 * 60  # no share has fewer frames
    assert_same_stores(tmp_path / "f.zarr", tmp_path / "fresh.zarr")


@pytest.mark.parametrize("in_shares", ["before", "after"])
def test_parts_fit_together_when_the_plan_changes(command, tmp_path, monkeypatch, many_shares, in_shares):
    path, command.options["window"] = write_video(tmp_path / "v.mp4", texture(400), g=20), 12
    command.run(path, tmp_path / "fresh")
    monkeypatch.setattr(jobs, "_HELD_BYTES", 1)
    plain = {name: getattr(plan, name) for name in ("_PER_BYTE", "_FEWEST_FRAMES")}
    if in_shares == "before":
        many_shares(64)
    with disk_lost_after(13, PART), pytest.raises(dt.OutageError):
        command.run(path, tmp_path / "out")
    many_shares(64)
    for name, value in plain.items() if in_shares == "before" else ():
        monkeypatch.setattr(plan, name, value)
    command.run(path, tmp_path / "out")
    command.assert_same(tmp_path / "out", tmp_path / "fresh")


def test_a_file_with_one_keyframe_is_written_as_it_is_read(command, tmp_path, monkeypatch, frames_described):
    path, command.options["window"] = write_video(tmp_path / "v.mp4", texture(240), g=999, sc_threshold=0), 12
    command.run(path, tmp_path / "fresh")
    monkeypatch.setattr(jobs, "_HELD_BYTES", 1)
    frames_described.clear()
    with disk_lost_after(10, PART), pytest.raises(dt.OutageError):
        command.run(path, tmp_path / "out")
    assert frames_described == list(range(132))
    frames_described.clear()
    command.run(path, tmp_path / "out")
    assert frames_described == list(range(109, 240))  # from just after the start of the tenth window
    command.assert_same(tmp_path / "out", tmp_path / "fresh")


def test_a_damaged_file_keeps_its_sound_windows_and_is_named_every_time(command, tmp_path):
    path, command.options["window"] = write_video(tmp_path / "v.mp4", texture(60), g=20, bf=0, sc_threshold=0), 10
    damage_packet(path, 25)
    runs = [command.run(path, tmp_path / name) for name in ("out", "out", "fresh")]
    assert all("it is damaged at frame" in done.skipped[0]["reason"] for done in runs)
    command.assert_same(tmp_path / "out", tmp_path / "fresh")
    out, kind = tmp_path / "out", type(command)
    table = (
        xr.open_zarr(out) if kind is Extract else pd.read_csv(out / ("p.csv" if kind is Predict else "timeline.csv"))
    )
    assert table["start"].values.tolist() == [0, 10, 40, 49]  # a plain decode has no frame in the place of the lost one


def test_a_damaged_part_is_redone(block_model, few, tmp_path):
    command = Predict(block_model)
    command.run(few, tmp_path / "out")
    next(tmp_path.glob("out/p.parts/scores/*/*.npz")).write_bytes(b"PK junk")
    with pytest.raises(dt.InputError, match="damaged or gone; run the command again"):
        command.run(few, tmp_path / "out")
    assert command.run(few, tmp_path / "out") == (4, 0, [])


def test_predict_keeps_the_scores_of_each_model_until_pruned(block_model, synthetic, few, tmp_path, cli):
    dt.train(synthetic, "lbp", out=tmp_path / "other.model")

    def predict(model, corpus, *flags):
        return cli("predict", model, corpus, "--out", tmp_path / "p.csv", "--json", *flags).json["described"]

    assert [predict(model, few) for model in (block_model, tmp_path / "other.model", block_model)] == [4, 4, 0]
    assert (tmp_path / "p.csv").read_text() == cli("predict", block_model, few).out
    assert predict(block_model, few / "cam0", "--prune") == 0
    assert [predict(model, few) for model in (block_model, tmp_path / "other.model")] == [2, 4]
    assert cli("predict", block_model, few, "--prune").refused("needs --out")
    (tmp_path / "q.parts").mkdir()
    (tmp_path / "q.parts/mine.txt").touch()
    assert cli("predict", block_model, few, "--out", tmp_path / "q.csv").refused("q.parts", "did not write")

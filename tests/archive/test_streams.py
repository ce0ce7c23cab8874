"""A camera's files are one stream, whatever order they come in."""

import shutil
from datetime import datetime, timedelta

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dtdask as dt
from dtdask.core import files
from dtdask.corpus import archive
from tests.support.cameras import NAMES, NOON, listed_events, record, scene, snapshot_model, spans, write_clip

EVE = datetime(2026, 6, 1, 23, 59, 52)
FIRES = [(2.8, 5.2), (6.8, 13.2, 48), (15.6, 16.8)]  # across a file's end; across midnight and two ends; too short
EXPECTED = [("yard", "23:59:54.8", "23:59:57.2"), ("yard", "23:59:58.8", "00:00:05.2")]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    record(folder / "yard", scene(20, *FIRES), EVE)
    record(folder / "gate", scene(8), EVE)
    return folder


def label(model, corpus, out, **options):
    return dt.label(model, corpus, out, names=NAMES, timezone="Europe/Paris", **options)


def test_events_cross_files_and_midnight_as_they_would_in_one_file(model, night, tmp_path):
    result = label(model, night, tmp_path / "out")
    events = listed_events(tmp_path / "out")
    assert spans(events) == spans(result.events) == EXPECTED
    assert events["begin"][1] == "2026-06-01T23:59:58.800+02:00"
    assert events["path"].tolist() == [f"{night}/yard/2026-06-01_23-59-{second}.mp4" for second in (52, 56)]
    np.testing.assert_allclose(events[["start_time", "stop_time"]], [[2.8, 5.2], [2.8, 9.2]])
    whole = dt.label(model, write_clip(tmp_path / "whole.mp4", scene(20, *FIRES)), tmp_path / "whole").events
    box = ["top", "left", "height", "width"]
    assert whole[box].values.tolist() == events[box].values.tolist() == [[0, 0, 32, 32], [0, 48, 32, 32]]

    assert [len(clip) for clip in dt.open_corpus(tmp_path / "out/events.csv")] == [30, 30]  # in their first files
    assert len(dt.open_video(tmp_path / "out" / events["clip"][1])) > 12
    with Image.open(tmp_path / "out" / events["thumbnail"][1]) as thumbnail:
        assert thumbnail.size == (80, 48)
    assert not [*tmp_path.glob("out/**/*.zarr"), *tmp_path.glob("out/**/*.overlay.mp4")]
    assert label(model, night, tmp_path / "out", overlay=True).described == 0
    assert len([*tmp_path.glob("out/*/*.labels.zarr"), *tmp_path.glob("out/*/*.overlay.mp4")]) == 14


@pytest.mark.parametrize(("seed", "every"), [(0, None), (1, None), (2, "3s"), (3, "3s")])
def test_files_that_come_in_any_order_give_the_same_folder(model, night, tmp_path, seed, every):
    paths = sorted(night.glob("yard/*"))
    for number in np.random.default_rng(seed).permutation(len(paths)):
        (tmp_path / "in/yard").mkdir(parents=True, exist_ok=True)
        shutil.copy(paths[number], tmp_path / "in/yard")
        label(model, tmp_path / "in", tmp_path / "grown", every=every)
    label(model, tmp_path / "in", tmp_path / "fresh", every=every)
    assert (tmp_path / "grown/events.csv").read_text() == (tmp_path / "fresh/events.csv").read_text()
    assert EXPECTED[1] in spans(listed_events(tmp_path / "grown"))
    for name in ("events.parquet", "timeline.parquet"):
        pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / run / name) for run in ("grown", "fresh")))
    assert len(list(tmp_path.glob("grown/events/**/*.*"))) == 2 * len(listed_events(tmp_path / "grown"))


def test_night_by_night_opens_only_its_own_days(model, night, tmp_path, monkeypatch):
    assert label(model, night, tmp_path, until="2026-06-02").described == 4
    assert spans(listed_events(tmp_path)) == EXPECTED[:1]
    read, real = [], files.read_bytes
    monkeypatch.setattr(files, "read_bytes", lambda url, *rest: read.append(url) or real(url, *rest))
    result = label(model, night, tmp_path, since="2026-06-02")
    assert (result.described, result.kept, spans(result.events)) == (3, 4, EXPECTED[1:])
    assert spans(listed_events(tmp_path)) == EXPECTED
    assert {url.split("/")[-2] for url in read if ".dtdask-labels/" in url} == {".dtdask-labels", "2026-06-02"}


def test_a_gap_ends_an_event_and_pruning_forgets_a_file(model, tmp_path, cli):
    paths = record(tmp_path / "in/yard", scene(12, (0, 12)))
    assert spans(label(model, tmp_path / "in", tmp_path / "out").events) == [("yard", "12:00:00.0", "12:00:12.0")]
    paths[1].unlink()
    assert len(label(model, tmp_path / "in", tmp_path / "out").events) == 1
    assert label(model, tmp_path / "in", tmp_path / "out", prune=True).pruned == 1
    assert [span[1:] for span in spans(listed_events(tmp_path / "out"))] == [
        ("12:00:00.0", "12:00:04.0"),
        ("12:00:08.0", "12:00:12.0"),
    ]
    assert cli("label", model, paths[0], "--out", tmp_path / "out").refused("its clips have clock times")
    next(tmp_path.glob("out/.dtdask-labels/records/*/*.json")).unlink()
    assert cli("label", model, tmp_path / "in", "--out", tmp_path / "out", "--names", NAMES).refused("damaged or gone")


def test_a_file_that_is_still_being_written_waits(model, tmp_path, cli, monkeypatch):
    first, middle, last = record(tmp_path / "in/yard", scene(12, (6, 12)))
    whole = {path: path.read_bytes() for path in (middle, last)}
    last.write_bytes(whole[last][:5000])
    arguments = "label", model, tmp_path / "in", "--out", tmp_path / "out", "--names", NAMES, "--json"
    outcome = cli(*arguments)
    assert (outcome.status, outcome.json["unfinished"], outcome.json["described"]) == (0, [str(last)], 2)
    assert label(model, tmp_path / "in", tmp_path / "raising").unfinished == [str(last)]

    growing = write_clip(tmp_path / "in/gate/2026-06-01_12-00-00.ts", scene(2, (0, 2)))
    with monkeypatch.context() as recorder:
        recorder.setattr(archive.time, "sleep", lambda seconds: growing.write_bytes(2 * growing.read_bytes()))
        assert str(growing) in label(model, tmp_path / "in", tmp_path / "raising").unfinished
    growing.unlink()

    last.write_bytes(whole[last])
    first.write_bytes(b"no video")
    outcome = cli(*arguments)
    assert (outcome.status, outcome.json["unfinished"], outcome.json["skipped"][0]["path"]) == (3, [], str(first))
    assert spans(listed_events(tmp_path / "out")) == [("yard", "12:00:06.0", "12:00:12.0")]


def test_a_night_with_nothing_new_is_no_error(model, night, tmp_path, cli):
    outcome = cli("label", model, night, "--out", tmp_path, "--names", NAMES, "--since", "yesterday", "--every", "10s")
    assert (outcome.status, len(listed_events(tmp_path))) == (0, 0)
    assert (
        cli("events", tmp_path).status == cli("predict", model, night, "--names", NAMES, "--since", "today").status == 0
    )


def test_a_manifest_gives_cameras_and_times_and_each_camera_a_mask(model, night, tmp_path, cli):
    rows = [
        (path, camera, f"{EVE + timedelta(seconds=4 * number):%Y/%m/%d %H:%M:%S}")
        for camera in ("=a/b", "two")
        for number, path in enumerate(sorted(shutil.copytree(night / "yard", tmp_path / camera[-1]).iterdir()))
    ]
    pd.DataFrame(rows, columns=["Path", "Camera", "Recorded"]).to_csv(tmp_path / "files.csv", index=False, sep=";")
    Image.fromarray(np.tile(255 * (np.arange(80) < 48).astype(np.uint8), (48, 1))).save(tmp_path / "two.png")
    options = "--timezone", "Europe/Paris", "--mask", f"two={tmp_path}/two.png"
    assert cli("label", model, tmp_path / "files.csv", "--out", tmp_path / "out", *options).status == 0
    expected = [("'=a/b", *span[1:]) for span in EXPECTED] + [("two", *EXPECTED[0][1:])]
    assert spans(listed_events(tmp_path / "out")) == expected
    assert pd.read_parquet(tmp_path / "out/events.parquet")["camera"].tolist() == ["=a/b", "=a/b", "two"]
    assert len(dt.events(tmp_path / "out", min_duration=1)) == 5


def test_snapshots_are_a_camera(tmp_path):
    frames, model = scene(2.4, (0.8, 1.6)), snapshot_model()
    (tmp_path / "in/hill").mkdir(parents=True)
    for minute in [*range(30), *range(31, 60), 30]:
        Image.fromarray(frames[minute]).save(
            tmp_path / (NOON + timedelta(minutes=minute)).strftime("in/hill/%F_%H-%M-%S.png")
        )
        if minute in (59, 30):
            result = label(model, tmp_path / "in", tmp_path / "out")
    assert result.described == 5  # the late picture, and the four that are described together with it
    ((_, begin, end),) = spans(result.events)
    assert "12:20:00.0" <= begin <= "12:24:00.0"
    assert "12:39:00.0" <= end <= "12:43:00.0"
    assert len(dt.open_video(tmp_path / "out" / result.events["clip"][0])) == 5


def test_the_tables_open_in_pandas_dask_and_duckdb(model, night, tmp_path, cli):
    label(model, night, tmp_path / "out")
    for day in ("--until", "--since"):
        cli("predict", model, night, "--names", NAMES, day, "2026-06-01T23:59:55", "--out", tmp_path / "out/p.parquet")
    for name, column, rows in (("events", "confidence", 2), ("timeline", "share", None), ("p", "confidence", 7)):
        folder = tmp_path / f"out/{name}.parquet"
        query = f"select camera, day, {column} from read_parquet('{folder}/*/*/*.parquet') order by begin, camera"
        tables = pd.read_parquet(folder), dd.read_parquet(folder).compute(), duckdb.sql(query).df()
        assert {len(table) for table in tables} == {rows or len(tables[0])}
        assert np.ptp([table[column].sum() for table in tables]) < 1e-6
        assert set(tables[2]["camera"]) == set(tables[0]["camera"]) <= {"yard", "gate"}
    timeline = pd.read_parquet(tmp_path / "out/timeline.parquet")
    np.testing.assert_allclose(timeline.groupby(["camera", "begin"], observed=True)["share"].sum(), np.ones(70))
    assert timeline.query("label == 'fire'")["begin"].min() == pd.Timestamp("2026-06-01T21:59:54.8Z")
    (tmp_path / "mine.parquet").mkdir()
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "mine.parquet/a.parquet")
    assert cli("predict", model, night, "--names", NAMES, "--out", tmp_path / "mine.parquet").refused("left alone")


def test_a_store_is_exported_exactly(synthetic, tmp_path, cli):
    dt.extract(synthetic, tmp_path / "f.zarr", "ulbp", window=12)
    store = dt.features(synthetic, "ulbp", window=12)
    for name, read in (("f.parquet", pd.read_parquet), ("f.csv", pd.read_csv)):
        for _ in range(2):
            assert cli("export", tmp_path / "f.zarr", "--out", tmp_path / name).status == 0
        table = read(tmp_path / name)
        np.testing.assert_array_equal(table.loc[:, "f0":].to_numpy(np.float32), store["features"])
        assert (
            table[["label", "start"]].values.tolist()
            == store[["label", "start"]].to_dataframe()[["label", "start"]].values.tolist()
        )
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "mine.parquet")
    assert cli("export", tmp_path / "f.zarr", "--out", tmp_path / "mine.parquet").refused("left alone")
    assert cli("export", synthetic, "--out", tmp_path / "g.csv").refused("not a feature store")

"""A folder of labels accumulates, names its files by their sources, and touches nothing that is not its own."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtdask as dt
from dtdask.labelling import folder
from dtdask.report import overlay
from tests.support.media import texture, write_video
from tests.support.outputs import disk_lost_after, snapshot, visible_files


@pytest.fixture(scope="module")
def model(block_model):
    return dt.load_model(block_model)


@pytest.fixture(scope="module")
def other_model(synthetic):
    return dt.train(dt.open_corpus(synthetic)[12:], "lbp", block=16, window=12)


@pytest.fixture
def archive(tmp_path):
    for seed, name in enumerate(["cam1/0800", "cam1/0900", "cam3/0800"]):
        write_video(tmp_path / f"archive/{name}.mp4", texture(seed=seed))
    return tmp_path / "archive"


def events_in(out):
    return pd.read_csv(out / "events.csv")


def maps_in(out):
    return sorted(str(path.relative_to(out)).removesuffix(".labels.zarr") for path in out.rglob("*.labels.zarr"))


def test_events_of_footage_that_is_gone_stay_with_their_ids_until_pruned(model, archive, tmp_path, cli, block_model):
    out = tmp_path / "out"
    dt.label(model, archive, out)
    first_night = events_in(out)
    assert first_night["path"].nunique() == 3
    shutil.rmtree(archive / "cam1")
    write_video(archive / "cam3/0700.mp4", texture(seed=9))
    assert "2 clips labelled" in (said := cli("label", block_model, archive, "--out", out).out)
    assert "(1 read, 1 reused, 2 others kept)" in said
    both = events_in(out)
    pd.testing.assert_frame_equal(both[both["id"].isin(first_night["id"])].reset_index(drop=True), first_night)
    assert (both["path"].nunique(), both["id"].is_unique) == (4, True)
    assert all((out / name).exists() for name in both["thumbnail"])
    assert len(json.loads((out / "results.json").read_text())["clips"]) == 4

    assert dt.label(model, archive, out, prune=True).pruned == 2
    dt.label(model, archive, tmp_path / "fresh")
    assert visible_files(out) == visible_files(tmp_path / "fresh")
    write_video(archive / "cam1/0800.mp4", texture(seed=0))
    assert dt.label(model, archive, out).described == 1


@pytest.mark.parametrize(
    "rules", [{"min_area": 1, "min_confidence": 0.99}, {"mask": "0,0,32,16"}, {"smooth": False}, {"still": 14}]
)
def test_other_rules_describe_nothing_and_give_what_a_fresh_run_gives(model, archive, tmp_path, decoded, rules):
    dt.label(model, archive, tmp_path / "out")
    before = visible_files(tmp_path / "out")
    decoded.clear()
    assert (dt.label(model, archive, tmp_path / "out", **rules).reused, decoded) == (3, [])
    dt.label(model, archive, tmp_path / "fresh", **rules)
    assert visible_files(tmp_path / "out") == visible_files(tmp_path / "fresh") != before


def test_a_lower_still_level_scores_the_blocks_that_were_passed_over(model, tmp_path):
    path = write_video(tmp_path / "faint.mkv", 100 + texture() // 128, "ffv1")
    assert dt.label(model, path, tmp_path / "out", overlay=False).events.empty
    assert dt.label(model, path, tmp_path / "out", overlay=False, still=0).described == 1
    assert not xr.open_zarr(tmp_path / "out/faint.labels.zarr")["confidence"].isnull().any()


def test_another_model_relabels_the_files_that_it_is_given(model, other_model, archive, tmp_path):
    out = tmp_path / "out"
    rules = {"min_area": 1, "min_duration": 0, "min_confidence": 0}
    dt.label(model, archive, out, **rules)
    assert dt.label(other_model, archive / "cam3/0800.mp4", out, **rules).described == 1
    assert maps_in(out) == ["cam1/0800", "cam1/0900", "cam3/0800"]
    timeline = pd.read_csv(out / "timeline.csv")
    for table in (events_in(out), timeline):
        assert table.groupby("path")["model"].unique().map(list).tolist() == [[model.name]] * 2 + [[other_model.name]]
    assert model.name.startswith("blocks.model:")
    assert timeline["billows"].isna().tolist() == (timeline["model"] == other_model.name).tolist()
    assert dt.label(model, archive, out, **rules).reused == 3
    assert "model" not in pd.read_csv(out / "timeline.csv")


def test_a_kill_between_a_map_and_its_record_is_mended_under_the_old_rules_too(model, archive, tmp_path):
    dt.label(model, archive, tmp_path / "before", overlay=False)
    for count in range(1, 40, 6):
        out = shutil.copytree(tmp_path / "before", tmp_path / str(count))
        with disk_lost_after(count), pytest.raises(dt.OutageError):
            dt.label(model, archive, out, overlay=False, mask="0,0,32,40")
        assert dt.label(model, archive, out, overlay=False).described == 0
        assert visible_files(out) == visible_files(tmp_path / "before")


def test_only_missing_overlays_are_drawn_and_deleted_outputs_come_back(model, archive, tmp_path, monkeypatch):
    out = tmp_path / "out"
    dt.label(model, archive, out)
    expected, drawn, real = visible_files(out), [], overlay.reading
    monkeypatch.setattr(overlay, "reading", lambda source: drawn.append(source.url) or real(source))
    for name in ("cam1/0900.overlay.mp4", "timeline.csv"):
        (out / name).unlink()
    (out / "events.csv").write_text("edited")
    assert (dt.label(model, archive, out).described, drawn) == (0, [str(archive / "cam1/0900.mp4")])
    shutil.rmtree(out / "cam3/0800.labels.zarr")
    shutil.rmtree(out / "events/cam1")
    assert dt.label(model, archive, out).described == 0
    assert visible_files(out) == expected


def test_large_tables_are_added_to_in_place(model, archive, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_APPENDED_BYTES", 100)
    out = tmp_path / "out"
    dt.label(model, archive, out, overlay=False)
    before, contents = snapshot(out), visible_files(out)
    write_video(archive / "cam1/0700.mp4", texture(seed=9))
    dt.label(model, archive, out, overlay=False)
    changed = {path.name for path, entry in snapshot(out).items() if before.get(path, entry) != entry}
    assert changed == {"events.csv", "timeline.csv", "results.json", "report.html", "commit.json"}
    dt.label(model, archive, tmp_path / "fresh", overlay=False)
    for name in ("events.csv", "timeline.csv"):
        assert (out / name).read_bytes().startswith(contents[name])
        assert sorted((out / name).read_text().split()) == sorted((tmp_path / "fresh" / name).read_text().split())


def test_outputs_are_named_by_the_path_below_the_corpus(model, archive, tmp_path):
    shutil.make_archive(tmp_path / "archive", "zip", archive)
    paths = sorted(archive.rglob("*.mp4"))
    (archive / "m.csv").write_text("path\ncam3/0800.mp4\ncam1/0900.mp4\ncam1/0800.mp4\ncam3/0800.mp4")
    (archive / "lists").mkdir()
    (archive / "lists/m.csv").write_text("\n".join(["path", "../cam3/0800.mp4", *map(str, paths[:2])]))
    corpora = [
        archive,
        archive / "*/*.mp4",
        tmp_path / "archive.zip",
        archive / "m.csv",
        archive / "lists/m.csv",
        paths,
    ]
    ids = set()
    for number, corpus in enumerate(corpora):
        ids.add(frozenset(dt.label(model, corpus, tmp_path / str(number), overlay=False).events["id"]))
        assert maps_in(tmp_path / str(number)) == ["cam1/0800", "cam1/0900", "cam3/0800"]
    assert len(ids) == 1
    dt.label(model, paths[0], tmp_path / "lone", overlay=False)
    assert maps_in(tmp_path / "lone") == ["0800"]


def test_two_sources_never_share_a_name(model, archive, tmp_path):
    out = tmp_path / "out"
    for camera in ("cam1", "cam3", "cam1", "cam3"):
        done = dt.label(model, archive / camera / "0800.mp4", out, overlay=False)
    assert (maps_in(out), events_in(out)["path"].nunique(), done.reused) == (["0800", "0800.mp4"], 2, 1)

    for seed, name in enumerate(["a.mp4", "a.avi", "A.mp4", "a b.mp4", "a_b.mp4", "a.mp4.mp4"]):
        write_video(tmp_path / "alike" / name, texture(seed=seed))
    np.save(tmp_path / "alike/stack.npy", np.stack([texture(seed=0), texture(seed=1)]))
    done = dt.label(model, tmp_path / "alike", tmp_path / "second", overlay=False)
    assert len({name.casefold() for name in maps_in(tmp_path / "second")}) == 8
    assert "Other sources have the usual names" in done.notes[-1]
    for clip in done.clips:
        assert xr.open_zarr(tmp_path / "second" / clip.label_map).attrs["path"] == clip.path

    (archive / "m.csv").write_text("path,start,stop,left\ncam1/0800.mp4,,,\ncam1/0800.mp4,4,20,\ncam1/0800.mp4,0.2s,,8")
    dt.label(model, archive / "m.csv", tmp_path / "regions", overlay=False)
    assert maps_in(tmp_path / "regions") == ["cam1/0800", "cam1/0800.200ms-end.t0-l8-h0-w0", "cam1/0800.4-20"]


def test_a_users_files_among_the_outputs_are_never_deleted(model, other_model, tmp_path):
    out = tmp_path / "out"
    source = write_video(out / "events/fire.mp4", texture())
    dt.label(model, source, out)
    mine = [source, out / "events/notes.txt", out / "fire.labels.zarr/notes.txt", out / "fire.labels.zarr/label/a"]
    for path in mine[1:]:
        path.write_text("mine")
    before = [path.read_bytes() for path in mine]
    dt.label(other_model, source, out, overlay=False)
    dt.label(model, [texture()], out, prune=True)
    assert [path.read_bytes() for path in mine] == before


@pytest.mark.parametrize("name", ["cam3/0800.overlay.mp4", "cam3/0800.labels.zarr/zarr.json", "events.csv", "cam3"])
def test_a_users_file_in_the_way_is_refused_before_any_work(block_model, archive, tmp_path, cli, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    assert cli("label", block_model, archive, "--out", tmp_path / "out").refused(name.removesuffix("/zarr.json"))
    assert [each for each in (tmp_path / "out").rglob("*") if each.is_file()] == [path]


def test_a_users_video_in_the_place_of_an_overlay_stays(model, other_model, archive, tmp_path):
    dt.label(model, archive, tmp_path / "out")
    mine = shutil.copy(archive / "cam1/0800.mp4", tmp_path / "out/cam1/0800.overlay.mp4")
    with pytest.raises(dt.InputError, match="did not write"):
        dt.label(other_model, archive, tmp_path / "out")
    dt.label(other_model, archive, tmp_path / "out", overlay=False)
    assert list((tmp_path / "out").rglob("*.mp4")) == [mine]


@pytest.mark.parametrize("ledger", ["of this release", "of the first"])
def test_the_reports_of_other_commands_are_not_overwritten(block_model, synthetic, archive, tmp_path, cli, ledger):
    label, evaluate = ["label", block_model, archive], ["evaluate", synthetic, "--method", "lbp"]
    for first, second in ((evaluate, label), (label, evaluate)):
        out = tmp_path / first[0]
        assert cli(*first, "--out", out).status == 0
        if ledger == "of the first":
            for later in [*out.glob("*.md"), *out.glob("*.tex")]:  # the first release wrote no such tables
                later.unlink()
            (out / ".dtdask-results.json").write_text(json.dumps([path.name for path in out.glob("[a-z]*")]))
        before = visible_files(out)
        assert cli(*second, "--out", out).refused(f"a result of `dtdask {first[0]}`")
        assert visible_files(out) == before
        assert cli(*first, "--out", out).status == 0


def test_bad_input_leaves_no_folder(block_model, tmp_path, cli):
    (tmp_path / "bad.mp4").write_text("?")
    assert cli("label", block_model, tmp_path / "bad.mp4", "--out", tmp_path / "out").refused("not a video")
    assert cli("predict", block_model, tmp_path / "bad.mp4", "--out", tmp_path / "p.csv").refused("not a video")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.mp4"]


@pytest.mark.parametrize("lost", ["records/*.json", "records/*.npz", ""])
def test_a_damaged_folder_is_refused_before_its_events_are_lost(model, archive, tmp_path, lost):
    out = tmp_path / "out"
    dt.label(model, archive / "cam1", out, overlay=False)
    before = visible_files(out)
    if lost:
        next((out / ".dtdask-labels").glob(lost)).write_text("?")
    else:
        shutil.rmtree(out / ".dtdask-labels")
    for _ in range(2):
        with pytest.raises(dt.InputError, match="gone"):
            dt.label(model, archive / "cam3", out, overlay=False, min_area=99)
        assert (out / "events.csv").read_bytes().startswith(before["events.csv"])
    if lost:
        assert dt.label(model, archive, out, overlay=False, prune=True).events["path"].nunique() == 3


def test_a_name_of_many_bytes_leaves_room_for_its_thumbnails(model, tmp_path):
    events = dt.label(model, write_video(tmp_path / ("火" * 82 + ".mp4"), texture()), tmp_path / "out").events
    assert (tmp_path / "out" / events["thumbnail"][0]).exists()

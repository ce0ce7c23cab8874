import io
import shutil

import pandas as pd
import pytest

import dtdask as dt
from tests.support.cameras import NAMES, listed_events, record, scene, write_clip

FIRES = [(2, 6), (10, 12.4, 48), (16, 17.2)]


@pytest.fixture(scope="module")
def folders(model, tmp_path_factory):
    """The labels of the same footage, as files of one camera and as a lone file. The footage is gone."""
    folder = tmp_path_factory.mktemp("labelled")
    record(folder / "in/yard", scene(20, *FIRES))
    record(folder / "in/gate", scene(16))
    dt.label(model, folder / "in", folder / "dated", names=NAMES, timezone="Europe/Paris")
    for name, frames in (("a/x.mp4", scene(20, *FIRES)), ("b/x.mp4", scene(8, (0, 8))), ("b/y.mp4", scene(4))):
        write_clip(folder / "in/plain" / name, frames)
    dt.label(model, folder / "in/plain", folder / "plain", overlay=False)
    shutil.rmtree(folder / "in")
    return folder


@pytest.mark.parametrize(("kind", "usual"), [("dated", 2), ("plain", 3)])
def test_other_rules_need_no_video_and_change_nothing(folders, cli, tmp_path, kind, usual):
    folder = folders / kind
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    def count(*options):
        return len(cli("events", folder, "--json", *options).json["results"])

    assert cli("events", folder).out == (folder / "events.csv").read_text()
    assert [count("--min-duration", 1), count(), count("--min-duration", 3)] == [usual + 1, usual, usual - 1]
    assert [count("--min-area", 5), count("--still", 99), count("--mask", "0,48,32,32")] == [0, 0, usual - 1]
    assert set(pd.read_csv(io.StringIO(cli("events", folder, "--classes", "Other").out))["label"]) == {"other"}
    assert cli("events", folder, "--out", tmp_path / "e.parquet").status == 0
    assert pd.read_parquet(tmp_path / "e.parquet")["id"].tolist() == listed_events(folder)["id"].tolist()
    assert cli("events", folder, "--out", folder / "events.csv").refused("left alone")
    assert cli("events", folder, "--still", 0.5).refused("have no scores")
    assert cli("events", tmp_path).refused("not a folder of labels")
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_list_of_cameras_and_clock_times(folders, cli, tmp_path):
    (tmp_path / "truth.csv").write_text(
        "Camera;Class;Begin;End\n"
        "yard;Fire;2026-06-01 12:00:00.5;2026-06-01 12:00:06\n"
        "yard;fire;2026-06-01T10:00:16Z;2026-06-01T10:00:18.5Z\n"
        "yard;fire;2026-06-05 12:00;2026-06-05 13:00\n",
        "utf-8-sig",
    )
    outcome = cli("events", folders / "dated", "--truth", tmp_path / "truth.csv", "--json")
    (score,) = outcome.json["scores"]
    assert [score[name] for name in ("true", "found", "recall", "false", "delay")] == [2, 1, 0.5, 1, 1.5]
    assert score["false_per_hour"] == pytest.approx(3600 / (36 - 5.5 - 2.5))
    assert "1 rows are of times that were not labelled" in outcome.err
    curve = pd.DataFrame(outcome.json["curve"])
    assert curve["found"].is_monotonic_decreasing
    assert curve["threshold"].is_monotonic_increasing
    assert "2 of 2" in cli("events", folders / "dated", "--truth", tmp_path / "truth.csv", "--min-duration", 1).out
    assert cli("events", folders / "plain", "--truth", tmp_path / "truth.csv").refused("the clips have none")
    (tmp_path / "truth.csv").write_text("camera,class,begin,end\nyard,fire,06/01/2026 12:00,06/01/2026 12:01\n")
    assert cli("events", folders / "dated", "--truth", tmp_path / "truth.csv").refused("row 2", "year first")
    (tmp_path / "truth.csv").write_text("class,begin,end\nfire,2026-06-01 12:00,2026-06-01 12:01\n")
    assert cli("events", folders / "dated", "--truth", tmp_path / "truth.csv").refused("named path or camera")


def test_a_manifest_of_frames_and_boxes(folders, tmp_path):
    (tmp_path / "truth.csv").write_text(
        "path,label,required,start,stop,top,left,height,width\n"
        "video/a/x.mp4,fire,yes,25,150,0,0,40,40\n"
        "video/a/x.mp4,fire,yes,250,310,0,0,40,40\n"  # at the right time, in the wrong place
        "video/a/x.mp4,fire,no,400,430,,,,\n"
        "video/b/x.mp4,,,,,,,,\n"
        "video/gone.mp4,fire,yes,,,,,,\n"
    )
    events = dt.events(folders / "plain", truth=tmp_path / "truth.csv")
    (score,) = events.attrs["scores"]
    assert [score[name] for name in ("true", "found", "false", "delay", "quiet_clips")] == [2, 1, 1, 1, 1]
    assert events["path"][events["id"].isin(score["false_ids"])].str.endswith("b/x.mp4").tolist() == [True]
    assert score["quiet_hours"] == pytest.approx((28 - 5 - 2.4 - 1.2) / 3600)
    assert "gone.mp4" in events.attrs["notes"][0]

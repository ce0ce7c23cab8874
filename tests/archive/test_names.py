import os
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import dtdask as dt
from dtdask.core import files
from dtdask.corpus import day_listing
from dtdask.corpus.archive import Clocks, open_archive
from dtdask.corpus.listing import list_tree
from dtdask.corpus.names import NamePattern
from dtdask.corpus.wall_clock import parse_bound, parse_seconds
from tests.support.cameras import NAMES, NOON, record, scene, write_clip
from tests.support.servers import s3_client

RECORDERS = {
    "%Y-%m-%d/%H/{camera}/%M.%S": "%Y-%m-%d/%H/CAMERA/%M.%S.mp4",  # Frigate
    "{camera}/%y/%m/%d/%H/%M/%S/*-video": "CAMERA/%y/%m/%d/%H/%M/%S/4711-video.mp4",  # ZoneMinder
    "{camera}/*-%Y%m%d%H%M%S": "CAMERA/07-02-%Y%m%d%H%M%S.mkv",  # Motion
    NAMES: "CAMERA/%Y-%m-%d_%H-%M-%S.mp4",
    "{camera}_%Y%m%d_%H%M%S.mp4": "CAMERA_%Y%m%d_%H%M%S.mp4",
    "{camera}/%F/%FT%T": "CAMERA/%Y-%m-%d/%Y-%m-%dT%H:%M:%S.ts",
    "%Y/{camera}/%d.%m %H%M%S": "%Y/CAMERA/%d.%m %H%M%S.avi",
}


@pytest.mark.parametrize(("pattern", "written"), RECORDERS.items())
@pytest.mark.parametrize("camera", ["12", "front door_2"])
def test_a_pattern_reads_back_what_strftime_wrote(pattern, written, camera):
    moment = datetime(2026, 10, 5, 7, 8, 9)
    named = NamePattern(pattern).read("/media/2020-01-01/" + moment.strftime(written).replace("CAMERA", camera))
    assert (named.camera, named.moment) == (camera, moment)


def test_offsets_epochs_and_impossible_times():
    instant = datetime(2026, 10, 5, 5, 8, 9, 250000, UTC)
    assert NamePattern("%s.%f").read(f"a/{int(instant.timestamp())}.25.jpg").moment == instant
    assert NamePattern("%FT%H%M%S.%f%z").read("2026-10-05T070809.250+0200.mp4").moment == instant
    assert NamePattern(NAMES).read("a/2026-02-30_00-00-00.mp4") is None
    for pattern, cause in [("{camera}/%H-%M", "date and the time"), ("{cam}/%s", "{cam}"), ("%v-%s", "write \\*")]:
        with pytest.raises(dt.InputError, match=cause):
            NamePattern(pattern)


def test_times_as_users_type_them():
    paris = ZoneInfo("Europe/Paris")
    midnight = datetime.now(paris).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    assert parse_bound(" Yesterday", "Europe/Paris", "since") == midnight.timestamp()
    typed = ["2026-06-01 02:00", "2026/6/1 2:00:00", "2026-06-01T00:00Z", datetime(2026, 6, 1, 2)]
    assert {parse_bound(each, "Europe/Paris", "since") for each in typed} == {parse_bound(date(2026, 6, 1), "UTC", "")}
    assert [parse_seconds(each, "every") for each in ("10s", "1.5 min", "2h", 7)] == [10, 90, 7200, 7]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "01/06/2026"], "since must be"),
        (["--since", "2026-06-01", "--until", "2026-06-01"], "the day after the last"),
        (["--timezone", "europe/pari"], "did you mean Europe/Paris"),
        (["--every", "often"], "length of time"),
        (["--since", "today", "--prune"], "cannot go with"),
        (["--notify", "ftp://secret"], "http or https"),
        (["--classes", "fier"], "did you mean fire"),
        (["--mask", "yrad=0,0,8,8"], "did you mean yard"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_left(model, tmp_path, cli, options, cause):
    record(tmp_path / "in/yard", scene(1))
    assert cli("label", model, tmp_path / "in", "--out", tmp_path / "out", "--names", NAMES, *options).refused(cause)
    assert not (tmp_path / "out").exists()


def _paths(written, days):
    moments = (datetime(2025, 12, 1, 3 * (n % 8)) + timedelta(days=n // 8) for n in range(8 * days))
    return [moment.strftime(written).replace("CAMERA", camera) for moment in moments for camera in ("1", "12", "1_2")]


@pytest.mark.parametrize(("pattern", "written"), RECORDERS.items())
def test_listing_some_days_gives_those_of_the_whole_listing(pattern, written, tmp_path):
    for path in [*_paths(written, 40), *(f"site 2/{path}" for path in _paths(written, 33)), "notes/odd.mp4"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    names, first, last = NamePattern(pattern), date(2025, 12, 31), date(2026, 1, 2)
    days = {path: (named := names.read(path)) and named.moment.date() for path in list_tree(str(tmp_path))}
    expected = {path for path, day in days.items() if day is None or first <= day <= last}
    assert day_listing.list_days(str(tmp_path), names, first, last).keys() == expected
    assert len(expected) == 1 + 2 * 3 * 8 * 3


@pytest.mark.parametrize("pattern", [NAMES, "{camera}_%Y%m%d_%H%M%S.mp4"])
def test_a_bucket_is_not_asked_for_the_other_days(pattern, bucket, s3, monkeypatch):
    paths = _paths(RECORDERS[pattern], 50)
    s3_client(s3).pipe({f"{bucket}/in/{path}": b"x" for path in paths})
    monkeypatch.setattr(day_listing, "_FIRST_PAGE", 3)
    monkeypatch.setattr(day_listing, "_FULL_PAGE", 10)
    fs, given = files.locate(bucket)[0], []
    call = fs.call_s3
    monkeypatch.setattr(fs, "call_s3", lambda *args, **named: given.append(call(*args, **named)) or given[-1])
    found = day_listing.list_days(f"{bucket}/in", NamePattern(pattern), date(2026, 1, 9), date(2026, 1, 10))
    assert found.keys() == {path for path in paths if path.replace("-", "")[-19:].startswith(("20260109", "20260110"))}
    assert found.items() <= list_tree(f"{bucket}/in").items()
    assert sum(page["KeyCount"] for page in given) < len(paths) / 7


@pytest.mark.parametrize("evidence", ["times of change", "neighbours", "order of arrival", "overlap"])
def test_the_repeated_hour(tmp_path, evidence):
    """Paris goes from 03:00 back to 02:00 at 01:00 UTC."""
    change, paris = datetime(2026, 10, 25, 1, tzinfo=UTC), ZoneInfo("Europe/Paris")
    seconds = {"neighbours": [-3604, -3600, -3596, 3595, 3599, 3603], "overlap": [-1800, 1801]}.get(
        evidence, [-8, -4, 0, 4]
    )
    instants = [change + timedelta(seconds=each) for each in seconds]
    for number, instant in enumerate(instants):
        path = write_clip(tmp_path / instant.astimezone(paris).strftime("a/%Y-%m-%d_%H-%M-%S.mp4"), scene(4))
        changed = {"times of change": instant.timestamp() + 4, "order of arrival": 2e9 + number}.get(evidence, 2e9)
        os.utime(path, (changed, changed))
    corpus = open_archive(tmp_path, Clocks(NAMES, "Europe/Paris")).corpus
    assert corpus.clips["recorded"].tolist() == [
        each.astimezone(paris).isoformat(timespec="milliseconds") for each in instants
    ]
    assert bool(corpus.notes) == (evidence in ("order of arrival", "overlap"))


def test_info_gives_hours_bytes_and_gaps(tmp_path, cli):
    paths = record(tmp_path / "yard", scene(16)) + record(tmp_path / "gate", scene(6), NOON + timedelta(days=1))
    paths.pop(1).unlink()
    write_clip(tmp_path / "yard/stray.mp4", scene(1))
    outcome = cli("info", tmp_path, "--names", NAMES, "--timezone", "+02:00", "--json")
    yard, gate = (outcome.json["cameras"][name] for name in ("yard", "gate"))
    np.testing.assert_allclose([yard["hours"], gate["hours"]], [12 / 3600, 6 / 3600])
    assert yard["bytes"] + gate["bytes"] == sum(path.stat().st_size for path in paths)
    gap = {"begin": "2026-06-01T12:00:04.000+02:00", "end": "2026-06-01T12:00:08.000+02:00", "seconds": 4}
    assert (yard["gaps"], gate["gaps"], outcome.json["classes"]) == ([gap], [], {})
    assert outcome.status == 3
    assert "stray.mp4: its name does not end like" in outcome.err
    assert "yard" not in cli("info", tmp_path, "--names", NAMES, "--since", "2026-06-02").out.partition("camera")[2]
    assert cli("info", tmp_path, "--names", "%s").refused("no name ends like")

"""Camera archives with `builtin`: speed against decoding, bytes fetched, spliced events, and the cost of a night."""

import os
from datetime import datetime, timedelta

import numpy as np

import dtdask as dt
from benchmarks import footage
from benchmarks.measure import CACHE, DATA, command, decoding, faster, fresh, row, seconds, shown, slower, watched
from dtdask.core.cluster import local_cluster
from tests.support import servers
from tests.support.media import write_video

NAMES = "{camera}/%Y-%m-%d_%H-%M-%S"
QUIET = ("nightyard", "wetleaves")


def _label(corpus, **options):
    return dt.label("builtin", corpus, fresh("labels"), overlay=False, **options)


def speed():
    with local_cluster() as client:
        _label(footage.quiet_video(QUIET[0], 1))
        videos = {"the wall": footage.long_video(1080, 6)} | {name: footage.quiet_video(name, 15) for name in QUIET}
        for name, video in videos.items():
            floor = decoding(client, dt.open_corpus(video))
            slower(f"`label builtin`, a minute of 1080p, {name}", seconds(lambda: _label(video), 2, False), floor, 2)
            if name in QUIET:
                long, files = footage.quiet_video(name, 150), _as_files(video, 10)
                for kind, corpus, names in (("one file", long, None), ("ten files", files, NAMES)):
                    ours = seconds(lambda: _label(corpus, every=10, names=names), 2, False)
                    faster(f"`--every 10s`, ten minutes of it, {kind}", ours, 10 * floor, 3)
    whole = seconds(lambda: command("label", "builtin", long, "--out", fresh("labels"), "--every", "10s"), 1, False)
    faster("the same file by the whole command", whole, 10 * floor, 3)


def _as_files(video, count):
    (camera := fresh("files") / "camera").mkdir(parents=True)
    for number in range(count):
        os.link(video, camera / (datetime(2026, 6, 1) + timedelta(minutes=number)).strftime("%F_%H-%M-%S.mp4"))
    return camera.parent


def fetched():
    with servers.s3_server(fresh("s3")) as endpoint, servers.proxy_to(endpoint) as proxy:
        servers.s3_client(endpoint).mkdir("archive")
        for name in QUIET:
            servers.s3_client(endpoint).put(str(video := footage.quiet_video(name, 150)), f"archive/{name}.mp4")
            before, options = (proxy.sent, len(proxy.requests)), {"endpoint_url": proxy.url}
            with local_cluster():
                _label(f"s3://archive/{name}.mp4", every=10, storage_options=options)
            share, requests = (proxy.sent - before[0]) / video.stat().st_size, len(proxy.requests) - before[1]
            row(
                f"`--every 10s` from S3, {name}", f"{100 * share:.1f}% of {video.stat().st_size / 1e6:.0f} MB", requests
            )


def spliced():
    """Scenes that `builtin` never saw are played to and fro for 20 to 30 s, in a part of ten minutes of traffic."""
    marks = dt.open_corpus(DATA / "scenes/regions.csv").clips
    marks = (
        marks[marks["label"].isin(["fire", "smoke", "water"])]
        .drop_duplicates(["label", "group"])
        .groupby("label")
        .head(3)
    )
    quiet, random = dt.open_video(DATA / "cameras/video/motorway-m6.mp4", color=True).values, np.random.default_rng(0)
    frames = quiet[np.arange(25 * 60 * len(marks)) % len(quiet)]
    for number, mark in enumerate(marks.itertuples()):
        scene = dt.open_video(mark.url, color=True, frames=(mark.start, mark.start + 100), resize=(180, 240)).values
        start, length = 25 * 60 * number + random.integers(0, 25 * 20), random.integers(25 * 20, 25 * 30)
        frames[start : start + length, :180, :240] = np.concatenate([scene, scene[::-1]])[
            np.arange(length) % (2 * len(scene))
        ]
    video = write_video(fresh("spliced.mp4"), frames, g=50, sc_threshold=0, preset="veryfast")
    with local_cluster():
        full, quick = (_label(video, every=every).events for every in (None, 10))
    columns, long = (
        ["label", "start_time", "stop_time", "top", "left", "height", "width"],
        full.eval("stop_time - start_time >= 20"),
    )
    same = [len(each.merge(quick, on=columns)) for each in (full[long], full)]
    row(f"{len(marks)} splices", f"events of 20 s or more: {same[0]} of {long.sum()} are identical with --every",
        f"all events: {same[1]} of {len(full)}, and {len(quick) - same[1]} others")  # fmt: skip


def night():
    """Whole commands on archives of 20 cameras, in which only the last 100 files are of the day that is asked for."""
    measured = {}
    model = dt.train(dt.open_corpus(footage.tiny(900))[::30], block=16, window=22, out=CACHE / "night.model")
    for count in (50_000, 500_000):
        runs = [
            watched("label", CACHE / model.file_name, footage.camera_archive(count), "--out", fresh("labels"),
                    "--names", NAMES, "--since", "2026-06-01")
            for _ in range(3)
        ]  # fmt: skip
        measured[count] = np.min(runs, axis=0)
        row(f"{count:,} files, 100 new", shown(measured[count][0]), f"client {measured[count][1] / 1e6:.0f} MB")
    row(
        "ten times the files",
        *(f"{ratio:.2f}x" for ratio in (measured[500_000] / measured[50_000])[:2]),
        "at most 1.5x",
    )


def events():
    """A day of 360p, in which every file is the same minute. Labelling is timed on its first ten."""
    minute = footage.quiet_video(QUIET[1], 15, 360)
    with local_cluster() as client:
        _label(minute)
        day_of_labelling = 144 * seconds(lambda: _label(_as_files(minute, 10), names=NAMES), 1, False)
        client.run(_remember_scores)
        dt.label("builtin", _as_files(minute, 1440), out := fresh("day"), names=NAMES)
    faster(
        "`dtdask events` on a day",
        seconds(lambda: command("events", out, "--min-duration", 4), 2, False),
        day_of_labelling,
        200,
    )


def _remember_scores():
    """Every file is the same minute, so each worker reads it once."""
    from dtdask.engine import jobs

    sweep, known = jobs.sweep, {}

    def remembering(work, pipelines, missing, share, *rest):
        if share not in known:
            known[share] = list(sweep(work, pipelines, missing, share, *rest))
        return (result._replace(clip=work.clips[0].number) for result in known[share])

    jobs.sweep = remembering


PARTS = [speed, fetched, spliced, night, events]

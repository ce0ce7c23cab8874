"""Many clips, long files, stores larger than memory, more workers, and a slow bucket."""

import os
import time

import distributed
import numpy as np
import xarray as xr

import dtdask as dt
from benchmarks import footage
from benchmarks.measure import CACHE, DATA, command, faster, fresh, row, seconds, slower, watched
from dtdask.core import tasks
from dtdask.core.cluster import local_cluster
from dtdask.methods.inputs import open_input
from tests.support.servers import proxy_to, s3_client, s3_server

TRAFFIC = DATA / "traffic"


def many_clips():
    runs = [
        watched("extract", footage.tiny(count), "--out", fresh(f"{count}.zarr"), "--method", "pi-lbp")
        for count in (10_000, 100_000)
    ]
    slower("`extract` of 100,000 clips, against 10,000", runs[1][0], runs[0][0], 11)
    row("its client's peak memory", f"{runs[1][1] / 1e6:.0f} MB", "", "", "under 1 GB")
    rerun = watched("extract", footage.tiny(100_000), "--out", CACHE / "100000.zarr", "--method", "pi-lbp")
    faster("a rerun, against the first run", rerun[0], runs[1][0])


def large_store():
    """Needs the store of `many_clips`: 0.9 GB of features, against two workers of 0.4 GB."""
    (table,) = (source := open_input(CACHE / "100000.zarr", None)).tables([source.stored], "raise")
    analysis, labels = dt.PrincipalHistogramAnalysis(50, n_patches=9), table.column("label")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.Client(n_workers=2, threads_per_worker=1, memory_limit="440MB", **local):
        started = time.perf_counter()
        lazy, elapsed = analysis.fit(table.features, labels).components_, time.perf_counter() - started
    plain = analysis.fit(np.asarray(table.features), labels).components_
    row(f"PI-LBP fitted from {table.features.nbytes / 1e6:.0f} MB on two workers of 440 MB", f"{elapsed:.1f} s", "",
        f"differs by {np.abs(lazy - plain).max() / np.abs(plain).max():.0e} from memory", "agrees")  # fmt: skip


def search():
    """Needs the store of `many_clips`."""
    store, query = CACHE / "100000.zarr", footage.tiny(900) / "sea/0.mp4"
    reading = seconds(lambda: xr.open_zarr(store)["features"].values)
    slower(
        "`search` of 100,000 clips, against reading their features",
        seconds(lambda: dt.search(store, query)),
        reading,
        2,
    )
    elapsed, client, worker, _ = watched("train", store, "--out", fresh("model"))
    row(
        "`train` from that store",
        f"{elapsed:.0f} s",
        "",
        f"client {client / 1e6:.0f} MB, worker {worker / 1e6:.0f} MB",
        "",
    )


def long_files():
    model = fresh("model")
    command(
        "train", footage.tiny(900) / "*/?0.mp4", "--block", 16, "--window", 22, "--method", "pi-lbp", "--out", model
    )
    for name, before in (("extract", []), ("label", [model])):
        for times in (2, 20):
            elapsed, client, worker, busy = watched(
                name, *before, footage.long_video(720, times), "--out", fresh("out")
            )
            memory = f"client {client / 1e6:.0f} MB, worker {worker / 1e6:.0f} MB, {busy:.2f} cores busy"
            row(f"`{name}` of {10 * times} s of 720p", f"{elapsed:.1f} s", "", memory, "the same memory, under 1 GB")


def two_workers():
    times, corpus = [], dt.open_corpus(footage.tiny(10_000))[::2]
    for workers in (2, 1):
        with local_cluster(workers):
            dt.extract(corpus[:500], fresh("store"))
            times.append(seconds(lambda: dt.extract(corpus, fresh("store")), 1, warm=False))
    faster("`extract` of 5,000 clips on two workers, against one", *times, 1.8)


def slow_bucket():
    with s3_server(fresh("s3")) as endpoint, proxy_to(endpoint, delay=0.03) as proxy:
        s3_client(endpoint).mkdir("bench")
        s3_client(endpoint).put(str(TRAFFIC), "bench/traffic", recursive=True)
        options = {"endpoint_url": proxy.url}
        sources = ("s3://bench/traffic/clips.csv", TRAFFIC / "clips.csv")
        with local_cluster():
            times = [seconds(lambda s=s: dt.extract(s, fresh("store"), storage_options=options)) for s in sources]
        slower("`dt.extract` of traffic from S3 with 30 ms a request, against disk", *times, 1.3)
        env = os.environ | {"AWS_ENDPOINT_URL": proxy.url}
        times = [
            seconds(lambda s=s: command("extract", s, "--out", fresh("store"), env=env), 2, False) for s in sources
        ]
        slower("the same as a whole command", *times, 1.3)


def cost_of_a_task():
    """The client and the scheduler share a process here, so this is their cost together."""
    with local_cluster():
        started = time.process_time()
        count = len(list(tasks.run_in_order(range(2000), lambda number: tasks.call(abs, number))))
        row(
            "processor time of the client and scheduler, for each task",
            f"{(time.process_time() - started) / count * 1e3:.1f} ms",
            "",
            "",
            "",
        )


PARTS = [many_clips, large_store, search, long_files, two_workers, slow_bucket, cost_of_a_task]

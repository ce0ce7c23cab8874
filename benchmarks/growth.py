"""A corpus that grows: the cost of one more clip, what the client does, and work that must stay bounded."""

import shutil
import time
from statistics import median

import distributed

import dtdask as dt
from benchmarks import footage
from benchmarks.matrix import bucket
from benchmarks.measure import CACHE, CORES, DATA, command, decoding, fresh, row, seconds, slower, watched
from dtdask.core.cluster import local_cluster
from tests.support.outputs import snapshot


def _block_model(method="fused"):
    path = fresh(f"{method}.model")
    dt.train(dt.open_corpus(footage.tiny(900))[::20], method, block=16, window=22, out=path)
    return path


def _memory(client, worker):
    return f"client {client / 1e6:.0f} MB, worker {worker / 1e6:.0f} MB"


def _one_more(name, arguments, out):
    """Whole commands. Runs with nothing to do take turns with runs that have one new clip."""
    corpus, idle, adding, shares = footage.tiny(100_000), [], [], []
    new = [corpus / f"flag/new-{number}.mp4" for number in range(3)]
    arguments = [name, *arguments, corpus, "--out", out]
    try:
        for number, path in enumerate(new):
            idle.append(seconds(lambda: command(*arguments), 1, warm=False))
            shutil.copy(corpus / f"sea/{9 * number}.mp4", path)
            before = snapshot(out) if number == 0 else None
            adding.append(seconds(lambda: command(*arguments), 1, warm=False))
            if before:
                shares.append(_written(before, snapshot(out)) / sum(size for size, _ in before.values()))
    finally:
        for path in new:
            path.unlink(missing_ok=True)
    slower("adding one clip, against a run with nothing to do", median(adding), median(idle), 1.5)
    row("the share of its bytes that are written", f"{100 * shares[0]:.2f}%", "", "", "under 1%")


def _written(before, after):
    """A table that has the same inode and has grown was appended to. Any other changed file counts whole."""
    total = 0
    for path, (size, (inode, changed)) in after.items():
        old_size, (old_inode, old_changed) = before.get(path, (0, (None, None)))
        if (inode, changed) != (old_inode, old_changed):
            total += size - old_size if path.suffix == ".csv" and inode == old_inode else size
    return total


def one_more_in_a_store():
    """Needs the store of `scale.many_clips`."""
    _one_more("extract", ["--method", "pi-lbp"], CACHE / "100000.zarr")


def one_more_in_labels():
    arguments, out = [_block_model(), "--no-overlay"], fresh("many-labels")
    elapsed, client, worker, _ = watched("label", *arguments, footage.tiny(100_000), "--out", out)
    row("`label` of 100,000 clips", f"{elapsed:.0f} s", "", _memory(client, worker), "")
    _one_more("label", arguments, out)
    fresh("many-labels")


def client_share():
    """The client's own thread, without its event loop, which a local cluster shares with the scheduler."""
    model, video = dt.load_model(_block_model()), footage.long_video(720, 12)
    with local_cluster() as client:
        dt.label(model, footage.long_video(720, 1), fresh("labels"), overlay=False)
        out = fresh("labels")
        before, started = sum(client.run(time.process_time).values()), time.thread_time()
        dt.label(model, video, out, overlay=False)
        own, workers = time.thread_time() - started, sum(client.run(time.process_time).values()) - before
    row("`label` of 2 min of 720p: the client's thread, and the workers", f"{own:.3f} s", f"{workers:.1f} s",
        f"{100 * own / workers:.2f}%", "at most 0.3%")  # fmt: skip


def busy_workers():
    model, corpus = dt.load_model(_block_model()), footage.tiny(900)
    with bucket() as options, local_cluster():
        dt.label(model, corpus / "sea", "s3://bench/warm", overlay=False, storage_options=options)
        with distributed.get_task_stream() as stream:
            elapsed = seconds(
                lambda: dt.label(model, corpus, "s3://bench/out", overlay=False, storage_options=options), 1, False
            )
    spans = [span for task in stream.data for span in task["startstops"] if span["action"] == "compute"]
    busy = sum(span["stop"] - span["start"] for span in spans) / CORES / elapsed
    row(
        "`label` of 900 tiny clips to S3",
        f"{elapsed:.1f} s",
        "",
        f"workers in tasks {100 * busy:.0f}% of the time",
        "90%",
    )


def training():
    examples = DATA / "cameras/examples.csv"
    with local_cluster() as client:
        floor = decoding(client, dt.open_corpus(examples))
    elapsed, client, worker, _ = watched("train", examples, "--block", 16, "--window", 22, "--out", fresh("model"))
    slower("`dtdask train` on the cameras' examples, against decoding", elapsed, floor, 3)
    row("its peak memory", "", "", _memory(client, worker), "under 1 GB")


def one_keyframe():
    for name, before in (("extract", ["--block", 32, "--window", 22]), ("label", [_block_model()])):
        for keyframes in ("many", "one"):
            source = footage.one_keyframe(keyframes) / "v.mp4"
            elapsed, client, worker, _ = watched(name, *before, source, "--out", fresh("out"))
            memory = _memory(client, worker)
            row(f"`{name}` of 7 min of 360p, keyframes: {keyframes}", f"{elapsed:.0f} s", "", memory, "the same memory")


PARTS = [one_more_in_a_store, one_more_in_labels, client_share, busy_workers, training, one_keyframe]

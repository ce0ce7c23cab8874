"""Clocks, floors and the printing of rows."""

import contextlib
import io
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import psutil

from dtdask.core import files, urls
from tests.support.servers import DTDASK

DATA = Path(__file__).parents[2] / "shared" / "data"
CACHE = Path(tempfile.gettempdir()) / "dtdask-benchmarks"
CORES = 2


def seconds(work, repeats=3, warm=True):
    """The best of several runs."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def shown(duration):
    return (
        f"{duration:.2f} s"
        if duration >= 0.1
        else f"{1e3 * duration:.2g} ms"
        if duration >= 1e-3
        else f"{1e6 * duration:.0f} µs"
    )


def faster(what, ours, peer, target=None):
    verdict = "" if target is None else f"{target}x" + ", missed" * (peer / ours < target)
    row(what, shown(ours), shown(peer), f"{peer / ours:.3g}x as fast", verdict)


def slower(what, ours, floor, target=None):
    verdict = "" if target is None else f"at most {target}x" + ", missed" * (ours / floor > target)
    row(what, shown(ours), shown(floor), f"{ours / floor:.3g}x the time", verdict)


def decode(addresses, options=None):
    """The floor: PyAV alone, on one thread, converting nothing."""
    for url in addresses:
        with av.open(io.BytesIO(files.read_bytes(url, options)) if urls.is_url(url) else url) as container:
            container.streams.video[0].thread_count = 1
            for _ in container.decode(video=0):
                pass


def decoding(client, corpus):
    """Seconds to decode a corpus on the cluster. A lone file is taken to divide perfectly among the cores."""
    addresses = corpus.clips["url"].unique().tolist()
    if len(addresses) == 1:
        return seconds(lambda: decode(addresses, corpus.storage_options), 2, warm=False) / CORES
    lots = [lot.tolist() for lot in np.array_split(addresses, min(len(addresses), 16))]
    return seconds(lambda: client.gather(client.map(decode, lots, options=corpus.storage_options, pure=False)))


def command(*arguments, env=None):
    subprocess.run([*DTDASK, *map(str, arguments)], check=True, capture_output=True, env=env)


def watched(*arguments):
    """Run a command. Gives its seconds, the peak memory of the client and of any worker, and the busy cores."""
    started, peaks, busy = time.perf_counter(), {}, {}
    process = subprocess.Popen([*DTDASK, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, IndexError):
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                peaks[member.pid] = 1024 * int(
                    Path(f"/proc/{member.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                )
                busy[member.pid] = sum(member.cpu_times()[:2])
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.25)
    elapsed = time.perf_counter() - started
    assert process.returncode == 0, arguments
    return elapsed, peaks.pop(process.pid), max(peaks.values(), default=0), sum(busy.values()) / elapsed


def fresh(name):
    """A path in the cache at which there is nothing."""
    CACHE.mkdir(exist_ok=True)
    shutil.rmtree(CACHE / name, ignore_errors=True)
    (CACHE / name).unlink(missing_ok=True)
    return CACHE / name

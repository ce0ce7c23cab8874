"""Real processes and servers, killed and starved in mid-run."""

import contextlib
import itertools
import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import dask
import distributed
import numpy as np
import psutil
import pytest
import xarray as xr

import dtdask as dt
from dtdask.core import stalls
from tests.support import servers
from tests.support.media import texture, write_video
from tests.support.servers import DTDASK, dask_command, dtdask_process, running, wait_until

SLOW = ["--method", "lbp", "--neighbors", "16", "--mapping", "uniform", "--resize", "4"]


@pytest.fixture(scope="module")
def many(synthetic, tmp_path_factory):
    """A corpus of a few dozen jobs, and its features."""
    folder = tmp_path_factory.mktemp("many")
    for copy in range(8):
        shutil.copytree(synthetic, folder / "clips" / str(copy))
    for path in folder.glob("clips/*/*/*.mp4"):  # a `free` box, so that the plan takes each for more work than it is
        path.write_bytes(path.read_bytes() + (200_000).to_bytes(4) + b"free" + bytes(200_000 - 8))
    dt.extract(folder / "clips", folder / "f.zarr", "lbp", neighbors=16, mapping="uniform", resize=4)
    return folder / "clips", xr.open_zarr(folder / "f.zarr")["features"].values


def parts(store):
    with contextlib.suppress(FileNotFoundError):  # they go when the store is complete
        return {path.name: path.stat().st_mtime_ns for path in store.glob("parts/*.json")}
    return {}


def features(store):
    return xr.open_zarr(store)["features"].values


@contextlib.contextmanager
def real_scheduler():
    port = servers.free_port()
    with running(dask_command("scheduler", "--port", port)) as process:
        wait_until(lambda: servers.is_listening(port), "the scheduler")
        yield f"tcp://127.0.0.1:{port}", process


def real_worker(address, **options):
    return running(dask_command("worker", address, "--nthreads", 1, "--no-nanny"), **options)


def test_workers_are_killed_and_join_in_mid_run(many, tmp_path):
    store = tmp_path / "f.zarr"
    with (
        real_scheduler() as (address, _),
        real_worker(address) as first,
        running([*DTDASK, "extract", many[0], "--out", store, "--scheduler", address, *SLOW]) as client,
    ):
        wait_until(lambda: len(parts(store)) > 2, "some parts")
        first.kill()
        assert client.poll() is None
        with real_worker(address):
            assert client.wait(120) == 0
    np.testing.assert_array_equal(features(store), many[1])


def test_real_kills_of_the_client_and_of_the_scheduler(many, tmp_path):
    store = tmp_path / "f.zarr"
    with real_scheduler() as (address, scheduler), real_worker(address):
        command = [*DTDASK, "extract", many[0], "--out", store, "--scheduler", address, *SLOW]
        for victim in ("client", "scheduler"):
            wanted = len(parts(store)) + 3  # the last client's worker may still add one
            with running(command, stderr=subprocess.PIPE, text=True) as client:
                wait_until(lambda: len(parts(store)) >= wanted, "some parts")  # noqa: B023
                (client if victim == "client" else scheduler).kill()
                message = client.communicate(timeout=90)[1]
    assert (client.returncode, message.count("\n"), "was lost" in message) == (1, 1, True), message
    kept = {span[0] for name in parts(store) for span in json.loads((store / "parts" / name).read_text())}
    done = dt.extract(many[0], store, "lbp", neighbors=16, mapping="uniform", resize=4)
    assert 0 < len(kept) == done.reused < 240
    np.testing.assert_array_equal(features(store), many[1])


def test_a_clip_that_crashes_its_worker_is_named_and_the_rest_are_kept(clips, tmp_path):
    shutil.copy(clips / "stream/synthetic-0.mp4", clips / "stream/poison.mp4")
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "is_poison = lambda event, what: event == 'open' and str(what[0]).endswith('poison.mp4')\n"
        "sys.addaudithook(lambda *call: is_poison(*call) and os.kill(os.getpid(), 9))"
    )
    done = dtdask_process("extract", clips, "--out", tmp_path / "f.zarr", env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr.count("\n")) == (3, 1), done.stderr
    assert "poison.mp4: reading it crashes the worker" in done.stderr
    assert len(features(tmp_path / "f.zarr")) == 30


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_progress_shows_sockets_are_loopback_and_a_stop_leaves_no_process(many, tmp_path, stop):
    screen, terminal = pty.openpty()
    command = [*DTDASK, "extract", many[0], "--out", tmp_path / "f.zarr", *SLOW]
    with running(command, {"TERM": "xterm"}, stderr=terminal, start_new_session=True) as client:
        shown = b""
        while b"Reading video" not in shown:
            shown += os.read(screen, 1 << 16)
        family = [psutil.Process(client.pid), *psutil.Process(client.pid).children(recursive=True)]
        listening = [c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        (os.killpg if stop == signal.SIGINT else os.kill)(client.pid, stop)
        assert client.wait(30) == (130 if stop == signal.SIGINT else -stop)
        wait_until(lambda: not any(map(servers.is_alive, family)), "every process to end", 10)
        assert b"Traceback" not in os.read(screen, 1 << 16)


def test_a_cluster_that_cannot_do_the_job_says_so_at_once(synthetic, tmp_path, cli):
    other = tmp_path / "other"
    (other / "dtdask").mkdir(parents=True)
    (other / "dtdask/__init__.py").write_text("__version__ = '0.0.1'")
    (tmp_path / "absent").mkdir()
    (tmp_path / "absent/sitecustomize.py").write_text("import sys; sys.modules['dtdask'] = None")
    (tmp_path / "blind").mkdir()
    (tmp_path / "blind/sitecustomize.py").write_text(
        "import builtins, os\nreal, stat = builtins.open, os.stat\n"
        f"hide = lambda path: '/nowhere' if str(path).startswith({str(synthetic)!r}) else path\n"
        "builtins.open = lambda path, *a, **k: real(hide(path), *a, **k)\n"
        "os.stat = lambda path, **k: stat(hide(path), **k)"
    )
    for folder, cause in [("other", "has dtdask 0.0.1"), ("absent", "does not have dtdask"), ("blind", "cannot see")]:
        with (
            real_scheduler() as (address, _),
            real_worker(address, env={"PYTHONPATH": str(tmp_path / folder)}, cwd=tmp_path),
        ):
            assert cli("evaluate", synthetic, "--scheduler", address).refused(cause)
    assert (
        dtdask_process(
            "info", synthetic, "--scheduler", address, env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
        ).returncode
        == 2
    )


def test_mutual_tls_from_dasks_own_settings(synthetic, tmp_path):
    security, port = distributed.Security.temporary(), servers.free_port()
    (tmp_path / "cert.pem").write_text(security.tls_ca_file)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    tls = {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": f"{tmp_path}/cert.pem",
    }
    trusting = tls | {
        "DASK_SCHEDULER_ADDRESS": f"tls://127.0.0.1:{port}",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s",
    }
    for role, kind in itertools.product(("CLIENT", "SCHEDULER", "WORKER"), ("CERT", "KEY")):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__{kind}"] = f"{tmp_path}/{kind.lower()}.pem"
    with running(dask_command("scheduler", "--port", port, "--protocol", "tls"), tls):
        wait_until(lambda: servers.is_listening(port), "the scheduler")
        with real_worker(f"tls://127.0.0.1:{port}", env=tls):
            assert dtdask_process("info", synthetic, env=tls | trusting).returncode == 0
            stranger = dtdask_process("info", synthetic, env=trusting)
    assert (stranger.returncode, stranger.stderr.count("\n")) == (2, 1), stranger.stderr


@pytest.mark.parametrize("most_bytes", [2000, 80_000])  # too little for a part, and for a chunk
def test_a_full_disk_is_a_clear_error_and_the_store_stays_sound(many, tmp_path, most_bytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    dt.extract(many[0], tmp_path / "fresh.zarr")
    done = dtdask_process("extract", many[0], "--out", tmp_path / "f.zarr", preexec_fn=limit)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "File too large" in done.stderr
    dt.extract(many[0], tmp_path / "f.zarr")
    np.testing.assert_array_equal(features(tmp_path / "f.zarr"), features(tmp_path / "fresh.zarr"))


def test_absurd_sizes_are_refused_under_a_cap_on_memory_and_time(tmp_path, block_model):
    import h5py
    import zarr

    zarr.create_array(tmp_path / "wide.zarr", shape=(9, 10**6, 10**6), chunks=(1, 9, 9), dtype="u1")
    zarr.create_array(tmp_path / "lump.zarr", shape=(10**6, 1000, 1000), chunks=(10**6, 1000, 1000), dtype="u1")
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file.create_dataset("v", (10**12, 32, 32), "u1", chunks=(1, 32, 32))
    with open(tmp_path / "claim.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "u1", "fortran_order": False, "shape": (10**6, 4000, 4000)}
        )
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W15000 H15000 F25:1 Cmono\nFRAME\n" + bytes(999))
    (tmp_path / "rows.csv").write_text("path\n" + "a\n" * 21_000_000)
    write_video(tmp_path / "v.mp4", texture(9, 360, 640))
    cases = {
        "wide.zarr": "past the limit", "lump.zarr": "past the limit", "long.h5": "past the limit",
        "claim.npy": "needs 16,000", "huge.y4m": "15000x15000", "rows.csv": "21,000,001 rows",
        "v.mp4": "and a worker has",
    }  # fmt: skip
    script = """
import sys, dtdask.cli.main as main
for path in sys.argv[2:]:
    print(main.execute(["predict", sys.argv[1], path, "--window", "9000000" if ".mp4" in path else "9"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, block_model, *cases], cwd=tmp_path, capture_output=True, text=True, timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30)),
    )  # fmt: skip
    assert done.stdout.split() == ["2"] * len(cases), done.stderr
    assert all(cause in line for cause, line in zip(cases.values(), done.stderr.splitlines(), strict=True)), done.stderr


@pytest.mark.parametrize("command", [DTDASK, [Path(sys.executable).with_name("dtdask")]], ids=["module", "script"])
def test_no_file_of_the_current_folder_is_imported(synthetic, tmp_path, monkeypatch, command):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    for name in ("queue", "sparse", "distributed", "multiprocessing"):
        (tmp_path / f"{name}.py").write_text(f"open('{name}.ran', 'w')")
    done = subprocess.run([*command, "info", synthetic, "--workers", "1"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, list(tmp_path.glob("*.ran"))) == (0, "", [])


def test_a_local_cluster_closes_in_silence_and_leaves_no_worker():
    script = """
import logging, time, psutil
from dtdask.core.cluster import local_cluster

def fail_to_send(loop):  # as the scheduler may, up to the last turn of its loop
    logging.getLogger("distributed.batched").info("Batched Comm Closed")
    loop.add_callback(fail_to_send, loop)

for turn in range(3):
    with local_cluster(2) as client:
        client.loop.add_callback(fail_to_send, client.loop)
        workers = client.run(__import__("os").getpid).values()
        busy = client.map(time.sleep, [600 + n for n in range(turn % 3)])
    assert not any(map(psutil.pid_exists, workers))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")


LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


def test_an_adaptive_cluster_with_no_workers_is_given_a_task(synthetic, cli):
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert cli("info", synthetic, "--scheduler", cluster.scheduler_address, "--json").json["samples"] == 30


def test_a_worker_that_is_paused_for_memory_is_named(synthetic, cli, monkeypatch):
    monkeypatch.setattr(stalls, "_PATIENCE_WITH_PAUSES", 2)
    with (
        dask.config.set({"distributed.worker.memory.pause": 0.01, "distributed.worker.memory.target": False}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="2GB", **LOOPBACK) as cluster,
    ):
        wait_until(lambda: not cluster.scheduler.running, "the worker to pause")
        outcome = cli("info", synthetic, "--scheduler", cluster.scheduler_address)
    assert (outcome.status, "paused the worker" in outcome.err, "2.0 GB" in outcome.err) == (1, True, True), outcome

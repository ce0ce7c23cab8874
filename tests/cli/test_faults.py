"""Real processes and servers, killed and starved in mid-run."""

import contextlib
import itertools
import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr

import dtdask as dt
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
        return {path.name: path.stat().st_mtime_ns for path in store.glob("parts/*.part")}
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


def test_twenty_kills_of_the_client_or_the_scheduler(many, tmp_path):
    chance, store, kills, finished = random.Random(0), tmp_path / "f.zarr", 0, 0
    while kills < 20:
        with real_scheduler() as (address, scheduler), real_worker(address):
            command = ["extract", many[0], "--out", store, "--scheduler", address, *SLOW]
            for victim in ["client"] * 4 + ["scheduler"]:
                before = parts(store)
                with running([*DTDASK, *command], stderr=subprocess.PIPE, text=True) as client:
                    wait_until(lambda: client.poll() is not None or len(parts(store)) > len(before), "a part")  # noqa: B023
                    time.sleep(chance.uniform(0, 0.6))
                    (client if victim == "client" else scheduler).kill()
                    message = client.communicate(timeout=90)[1]
                assert "Traceback" not in message
                if (store / "zarr.json").exists():
                    np.testing.assert_array_equal(features(store), many[1])
                    shutil.rmtree(store)
                    finished += 1
                    continue
                kills += 1
                # The task that the last client left running may end late: it can be done twice, and its part
                # can bring the kill forward to before this client has joined.
                assert len(before.items() - parts(store).items()) <= 1
                told = (client.returncode, "was lost" in message, "cannot join" in message)
                assert victim == "client" or told in [(1, True, False), (2, False, True)], message
    kept = sum(len(np.load(store / "parts" / name)["keys"]) for name in parts(store))
    done = dt.extract(many[0], store, "lbp", neighbors=16, mapping="uniform", resize=4)
    assert done.reused >= min(kept, 240) * 0.9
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
    import distributed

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

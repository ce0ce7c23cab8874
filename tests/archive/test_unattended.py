import contextlib
import json
import signal
import subprocess
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import dtdask as dt
from dtdask.cli import progress_display
from dtdask.core import cluster, progress
from dtdask.labelling import outbox
from tests.support.cameras import NAMES, NOON, listed_events, record, scene
from tests.support.servers import DTDASK, s3_client, wait_until

SECRET = "T0P-S3CRET"


@pytest.fixture
def hook():
    """A server that keeps the events that it takes. It first answers with its `statuses`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), 204
            if server.statuses:
                status = server.statuses.pop(0)
            else:
                server.events.append(event)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.statuses, server.url = [], [], f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("clocks", [["--names", NAMES], []])
def test_each_new_event_is_posted_even_after_an_outage(model, tmp_path, cli, hook, monkeypatch, clocks):
    monkeypatch.setattr(outbox, "_WAITS", (0, 0))
    said = []

    def run():
        said.append(cli("label", model, tmp_path / "in", "--out", tmp_path / "out", "--notify", hook.url, *clocks))
        return said[-1].status

    record(tmp_path / "in/yard", scene(4, (0.4, 3.2)))
    hook.statuses += [503, 503]
    assert (run(), hook.events) == (1, [])
    assert "1 event could not be posted" in said[-1].err
    record(tmp_path / "in/gate", scene(4, (0.4, 3.2)))
    hook.statuses += [500]
    assert run() == run() == 0
    assert sorted(event["id"] for event in hook.events) == sorted(listed_events(tmp_path / "out")["id"])
    assert [event["label"] for event in hook.events] == ["fire"] * 2
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert SECRET not in written.decode(errors="ignore") + "".join(each.out + each.err for each in said)


def test_watching_a_bucket(model, tmp_path, bucket, s3, scheduler, hook, monkeypatch):
    monkeypatch.setenv("DTDASK_NOTIFY", hook.url)
    paths = record(tmp_path, scene(8, (1, 8))) + record(tmp_path, scene(4, (0, 4)), NOON + timedelta(hours=1))
    s3_client(s3).put(str(paths[0]), f"{bucket}/in/yard/{paths[0].name}")
    command = ["label", model, f"{bucket}/in", "--out", f"{bucket}/out", "--names", NAMES, "--watch", "0.2s"]
    with subprocess.Popen([*DTDASK, *command, "--scheduler", scheduler], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: hook.events, "the first event", 60)
            for path in paths[1:]:
                s3_client(s3).put(str(path), f"{bucket}/in/yard/{path.name}")
            wait_until(lambda: len(hook.events) > 1, "the second event", 60)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert [event["begin"][11:16] for event in hook.events] == ["12:00", "13:00"]  # one that grew is not new
    assert dt.events(f"{bucket}/out")["end"].str[11:19].tolist() == ["12:00:08", "13:00:04"]


@pytest.mark.parametrize(("command", "out"), [("label", "out"), ("predict", "p.csv"), ("extract", "f.zarr")])
def test_a_dry_run_says_what_is_left_and_writes_nothing(model, tmp_path, cli, command, out):
    arguments = [command, *[model] * (command != "extract"), tmp_path / "in", "--out", tmp_path / out]
    arguments += ["--names", NAMES] * (command != "extract")
    record(tmp_path / "in/yard", scene(8))
    assert cli(*arguments, "--dry-run").out.startswith("2 files to read: 8 s, ")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert cli(*arguments).status == 0
    new = record(tmp_path / "in/gate", scene(10))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    left = cli(*arguments, "--dry-run", "--json").json
    assert (left["files"], left["reused"], left["bytes"]) == (3, 2, sum(path.stat().st_size for path in new))
    assert left["hours"] == pytest.approx(10 / 3600)
    assert 0 < left["core_hours"] < left["hours"]
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress_display, "_LOG_SECONDS", 0.01)
    with progress_display.showing_progress():
        progress.stage("Reading video", 8)(2)
        wait_until(lambda: "Reading video: 25% done in 0 s, about " in capsys.readouterr().err, "a line")


def test_the_steps_of_a_job_share_a_cluster(model, tmp_path, cli, monkeypatch):
    record(tmp_path / "in/yard", scene(4, (0, 4)))
    (tmp_path / "job.toml").write_text(
        f'workers = 1\n[[steps]]\ncommand = "label"\nmodel = "{model}"\ncorpus = "in"\nout = "out"\nnames = "{NAMES}"\n'
        'since = 2026-06-01\nevery = "2s"\nmask = { yard = "40,0,8,8" }\n'
        '[[steps]]\ncommand = "events"\nfolder = "out"\nout = "events.parquet"\n'
    )
    started = []
    monkeypatch.setattr(cluster, "local_cluster", lambda *sizes: started.append(sizes) or contextlib.nullcontext())
    monkeypatch.setattr(cluster, "prepare_workers", lambda *modules: None)
    assert "events.parquet: 1 event" in cli("run", tmp_path / "job.toml").out
    assert started == [(1, 0)]

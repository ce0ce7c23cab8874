"""The rendered pods' own commands, settings and Secrets, run as local processes against S3."""

import base64
import contextlib
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import urllib.error
import urllib.request
import uuid
from types import SimpleNamespace

import distributed
import pytest
import xarray as xr

from tests.helm.charts import ROOT, LocalPod, of_kind, render
from tests.support import servers

JOB = """
corpus = "{corpus}"
method = "lbp"
workers = 1

[[steps]]
command = "extract"
out = "{out}/features.zarr"

[[steps]]
command = "evaluate"
out = "{out}/report"
"""


@pytest.fixture(scope="module")
def release(s3, synthetic, tmp_path_factory):
    folder, storage, bucket = tmp_path_factory.mktemp("pods"), servers.s3_client(s3), f"s3://{uuid.uuid4().hex}"
    storage.mkdir(bucket)
    storage.put(str(synthetic), f"{bucket}/clips", recursive=True)
    keys = {name: base64.b64encode(text.encode()).decode() for name, text in servers.KEYS.items() if "KEY" in name}
    manifests = render({
        "job": {"file": JOB.format(corpus=f"{bucket}/clips", out=bucket), "flags": ["--json"]},
        "s3": {"existingSecret": "keys", "endpoint": s3, "region": "us-east-1"},
        "env": {"AWS_EC2_METADATA_DISABLED": "true"},
    })  # fmt: skip
    manifests.append({"kind": "Secret", "metadata": {"name": "keys"}, "data": keys})
    ports = {"8786": servers.free_port(), "8787": servers.free_port()}

    def pod(component):
        return LocalPod(manifests, component, folder / uuid.uuid4().hex, ports)

    scheduler, worker, early = pod("scheduler"), pod("worker"), pod("job")
    address = f"tls://127.0.0.1:{scheduler.port('dask')}"
    with contextlib.ExitStack() as stack:
        waiting = stack.enter_context(early.running("initContainers"))
        with pytest.raises(subprocess.TimeoutExpired):  # pods start in any order
            waiting.wait(3)
        stack.enter_context(worker.running())
        stack.enter_context(scheduler.running())
        assert waiting.wait(90) == 0, early.log.read_text()
        certificate = save_certificate(manifests, folder / "laptop")
        client = stack.enter_context(distributed.Client(address, security=security(certificate), set_as_default=False))
        client.wait_for_workers(2, timeout=90)
        yield SimpleNamespace(
            pod=pod, scheduler=scheduler, worker=worker, address=address, client=client, certificate=certificate,
            bucket=bucket, storage=storage,
        )  # fmt: skip


def save_certificate(manifests, folder):
    (folder / "tls").mkdir(parents=True)
    for name, data in of_kind(manifests, "Secret")["x-tls"]["data"].items():
        (folder / "tls" / name).write_bytes(base64.b64decode(data))
    return folder / "tls"


def security(folder):
    files = {"tls_ca_file": "ca.crt", "tls_client_cert": "tls.crt", "tls_client_key": "tls.key"}
    return distributed.Security(require_encryption=True, **{key: str(folder / name) for key, name in files.items()})


def run_job(release):
    """What the job's steps printed, in a new pod."""
    pod = release.pod("job")
    with pod.running(stdout=subprocess.PIPE, text=True) as process:
        printed = process.communicate(timeout=200)[0]
    assert process.returncode == 0, pod.log.read_text()
    assert servers.KEYS["AWS_SECRET_ACCESS_KEY"] not in printed + pod.log.read_text() + release.worker.log.read_text()
    extraction, end = json.JSONDecoder().raw_decode(printed)
    return extraction, json.loads(printed[end:])


def test_a_killed_job_resumes_and_matches_a_local_run(release, synthetic, tmp_path):
    store = f"{release.bucket}/features.zarr"
    with (pod := release.pod("job")).running() as process:
        servers.wait_until(
            lambda: process.poll() is not None or release.storage.glob(f"{store}/parts/*.json"), "a part"
        )
        assert process.poll() is None, pod.log.read_text()
    extraction, evaluation = run_job(release)
    assert extraction["reused"] > 0
    assert extraction["clips"] == 30
    assert release.storage.exists(f"{release.bucket}/report/report.html")

    (tmp_path / "job.toml").write_text(JOB.format(corpus=synthetic, out=tmp_path))
    local = servers.dtdask_process("run", tmp_path / "job.toml")
    assert local.returncode == 0, local.stderr
    expected = json.loads((tmp_path / "report/results.json").read_text())
    assert evaluation["results"] == expected["results"]
    here, there = (xr.open_zarr(url, chunks=None)["features"].values for url in (tmp_path / "features.zarr", store))
    assert here.any()
    assert here.tobytes() == there.tobytes()

    # The workers did the work, whatever the file said, and kept their kernels where a pod may write.
    assert list(release.worker.scratch.glob(".cache/numba/*/lbp.*.nbc"))


def test_workers_are_set_up_as_the_values_say(release):
    workers = release.client.scheduler_info(n_workers=-1)["workers"]
    assert [(w["nthreads"], w["memory_limit"]) for w in workers.values()] == [(1, 1920 << 20)] * 2
    assert all(address.startswith("tls://") for w in workers.values() for address in (w["nanny"], *workers))
    for name, value in (("MALLOC_TRIM_THRESHOLD_", None), ("OPENBLAS_NUM_THREADS", "1")):
        assert set(release.client.run(os.getenv, name).values()) == {value}


def test_http_serves_the_probe_and_nothing_else(release):
    probe = release.scheduler.spec["containers"][0]["startupProbe"]["httpGet"]
    site = f"http://127.0.0.1:{release.scheduler.port(probe['port'])}"
    with urllib.request.urlopen(site + probe["path"]) as answer:
        assert answer.status == 200
    for path in ("/json/identity.json", "/info/main/workers.html"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(site + path)


def from_a_laptop(release, address, tls):
    """Runs a command with the settings that the manual gives."""
    env = dict(re.findall(r"^export (DASK_\w+)=(\S+)", (ROOT / "docs/kubernetes.md").read_text(), re.MULTILINE))
    env = (env if tls else {}) | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
    return servers.dtdask_process(
        "info", f"{release.bucket}/clips", "--scheduler", address, env=env, cwd=tls and tls.parent
    )


def test_a_laptop_needs_the_certificate(release, tmp_path):
    member = from_a_laptop(release, release.address, release.certificate)
    assert member.returncode == 0, member.stderr

    # This one trusts the scheduler, so the refusal is the scheduler's.
    other = save_certificate(render({}), tmp_path)
    shutil.copy(release.certificate / "ca.crt", other)
    for address, tls in ((release.address, other), (release.address.replace("tls:", "tcp:"), None)):
        stranger = from_a_laptop(release, address, tls)
        assert stranger.returncode == 2
        assert "cannot join this scheduler" in stranger.stderr


def test_no_port_talks_to_a_client_that_shows_no_certificate(release):
    workers = release.client.scheduler_info(n_workers=-1)["workers"]
    for address in (release.address, *workers, *(worker["nanny"] for worker in workers.values())):
        context = ssl.create_default_context(cafile=release.certificate / "ca.crt")
        context.check_hostname = False
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        with pytest.raises((ssl.SSLError, ConnectionError, EOFError)) as refusal:
            greeting(address, context)
        assert not isinstance(refusal.value, ssl.SSLCertVerificationError)
        context.load_cert_chain(release.certificate / "tls.crt", release.certificate / "tls.key")
        assert greeting(address, context)


def greeting(address, context):
    """The first byte of dask's handshake, which a server sends unasked."""
    port = int(address.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), 20) as plain, context.wrap_socket(plain) as connection:
        if not (first := connection.recv(1)):
            raise EOFError
        return first

import gc
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple

import dask
import distributed
import pytest

import dtdask as dt
from dtdask.cli.main import execute
from dtdask.corpus.synthetic import write_corpus
from dtdask.engine import collector, plan, sweep
from tests.support import servers

os.environ.update(servers.KEYS)
os.environ.pop("DASK_SCHEDULER_ADDRESS", None)


def pytest_collection_finish():
    """Importing makes a million lasting objects, and each full collection would visit them all."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def require():
    """Skips a test that lacks something, except in CI, where it fails."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def footage(require):
    folder = Path(__file__).parents[2] / "shared" / "data"
    require(folder.is_dir(), "the real footage in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """Five classes of six clips, in class folders. Tests must not change it."""
    folder = tmp_path_factory.mktemp("synthetic")
    write_corpus(folder, clips=6, shape=(24, 32, 48))
    return folder


@pytest.fixture
def clips(synthetic, tmp_path):
    """A copy of the synthetic corpus to change at will."""
    return shutil.copytree(synthetic, tmp_path / "clips")


@pytest.fixture(scope="session")
def block_model(synthetic, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "blocks.model"
    dt.train(synthetic, block=16, window=12, out=path)
    return path


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        yield endpoint


@pytest.fixture
def bucket(s3):
    """The URL of a new, empty bucket."""
    name = uuid.uuid4().hex
    servers.s3_client(s3).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def scheduler(s3):
    """The address of a cluster of two processes, which is not the current one."""
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        yield cluster.scheduler_address


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *causes):
        return (
            self.status == 2 and not self.out and self.err.count("dtdask: ") == 1 and all(c in self.err for c in causes)
        )


@pytest.fixture
def cli(scheduler, capsys, monkeypatch):
    """Runs a command line in this process, on the shared cluster."""
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", scheduler)

    def run(*arguments):
        capsys.readouterr()
        return Outcome(execute(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def many_shares(monkeypatch):
    """Makes the plan cut even a small file into shares of so many frames."""

    def cut(frames):
        monkeypatch.setattr(plan, "_PER_BYTE", 1e-3)
        monkeypatch.setattr(plan, "_FEWEST_FRAMES", frames)
        monkeypatch.setattr(plan, "_longest_pieces", lambda pipelines, pixels: 0)

    return cut


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that this process opens to describe."""
    names, real = [], sweep.reading
    monkeypatch.setattr(
        sweep, "reading", lambda source, *rest: names.append(Path(source.url).name) or real(source, *rest)
    )
    return names


@pytest.fixture
def frames_described(monkeypatch):
    """The number of each frame that this process hands to a descriptor."""
    numbers, real = [], collector.Collector.add
    monkeypatch.setattr(
        collector.Collector, "add", lambda self, frame: numbers.append(frame.number) or real(self, frame)
    )
    return numbers


@pytest.fixture
def no_compute():
    """A context in which any dask computation fails the test."""
    return lambda: dask.config.set(scheduler=lambda *arguments, **options: pytest.fail("something was computed"))


@pytest.fixture(scope="module")
def browser(require):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
    executable = require(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=quiet)


@pytest.fixture
def page(browser):
    """A page on which any script error or dialog fails the test."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not problems

import contextlib
import subprocess

import pytest

from tests.support.servers import DTDASK, running


@pytest.fixture
def serving():
    """Runs `annotate` or `review`, and gives its address and its process."""

    @contextlib.contextmanager
    def serve(command, source, out):
        with running(
            [*DTDASK, command, source, "--out", out, "--no-browser"], stdout=subprocess.PIPE, text=True
        ) as server:
            yield server.stdout.readline().strip(), server

    return serve

import shutil

import pytest


@pytest.fixture(scope="package", autouse=True)
def helm(require):
    require(shutil.which("helm"), "helm")

import pytest

from dtdask.corpus import archive
from tests.support.cameras import fire_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "fire.model"
    fire_model().save(path)
    return path


@pytest.fixture(autouse=True)
def no_wait_for_growth(monkeypatch):
    monkeypatch.setattr(archive, "_GROWTH_WAIT", 0)

import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

import making
from mudabench.protocols.metrics import METRICS
from mudabench.protocols.rules import RULES

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("MUDABENCH_DATA")


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_no_data_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUDABENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("MUDABENCH_DATA", raising=False)  # not on import, which would hide it from pytest's workers
        yield


@pytest.fixture(scope="session")
def real_data():
    if REAL_DATA is None:
        pytest.skip("MUDABENCH_DATA is not set")
    return Path(REAL_DATA).resolve()


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


@pytest.fixture
def results():
    return Path("results").resolve()


@pytest.fixture
def tree(tmp_path):
    return making.image_tree(tmp_path / "sites")


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    return making.feature_files(tmp_path_factory.mktemp("data") / "features")


@pytest.fixture
def own_registry(monkeypatch, tmp_path_factory):
    """Forget the plug-ins that a test loads."""
    from mudabench.interface import registry
    from mudabench.plugins import loading

    registry.registered_methods()
    monkeypatch.setattr(registry, "_built_ins", dict(registry._built_ins))
    monkeypatch.setattr(registry, "_plugins", {})
    monkeypatch.setattr(registry, "_backbones", {})
    monkeypatch.setattr(loading, "_unloaded", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    with mock.patch.dict(RULES), mock.patch.dict(METRICS):
        yield
    for name in set(sys.modules) - before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        if Path(file).is_relative_to(tmp_path_factory.getbasetemp()) or file.endswith("entropy_minimization.py"):
            del sys.modules[name]

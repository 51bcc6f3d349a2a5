import os
import sys

import pytest

from togi.custom import registry


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setenv(registry.FILES_VARIABLE, "")
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    registry._REGISTERED.clear()
    registry._installed.cache_clear()


@pytest.fixture
def environment(tmp_path):
    """For a process that imports from `tmp_path`, and must not take an edited module for its bytecode."""
    return os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

import os

import pytest
from hypothesis import HealthCheck, settings
from support.sshd import loopback_sshd

settings.register_profile(
    "togi", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("togi")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOGI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TOGI_RECORDS", raising=False)
    monkeypatch.delenv("TOGI_ALLOW_LIST", raising=False)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with loopback_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def board(sshd, monkeypatch):
    """Makes `ssh://board` lead to the loopback server, and checks that nothing is left there."""
    monkeypatch.setenv("PATH", str(sshd.programs), prepend=os.pathsep)
    yield sshd
    assert not list(sshd.temporary.iterdir())

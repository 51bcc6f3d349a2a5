import os

import pytest
from support.sshd import loopback_sshd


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

import pytest

from togi import host

if (host.architecture(), host.system()) != ("x86_64", "linux"):
    collect_ignore_glob = ["test_*.py"]  # they run what they export for x86-64 Linux


@pytest.fixture(autouse=True)
def no_compiler_settings(monkeypatch):
    for name in "CC", "CPPFLAGS", "CFLAGS", "LDFLAGS":
        monkeypatch.delenv(name, raising=False)

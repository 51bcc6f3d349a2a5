import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "togi", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("togi")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOGI_CACHE_DIR", str(tmp_path / "cache"))

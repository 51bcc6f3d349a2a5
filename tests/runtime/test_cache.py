import errno
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.small_models import inert_artifact

from togi.errors import InputError
from togi.runtime import cache as cache_module
from togi.runtime.cache import Cache, Kind, cache_key

A, B, C = (letter * 64 for letter in "abc")
ARTIFACT = inert_artifact(100_000)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def cache(tmp_path):
    """With room for two artifacts."""
    return Cache(tmp_path / "cache", limit_bytes=250_000)


def test_what_is_stored_is_loaded(cache):
    cache.store_artifact(A, ARTIFACT)
    cache.store_record(A, {"answer": 42})
    assert cache.load_artifact(A).code == ARTIFACT.code
    assert cache.load_record(A) == {"answer": 42}
    assert cache.load_artifact(B) is cache.load_record(B) is None


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-2] + b"3}"])
def test_a_damaged_entry_is_a_miss(cache, damage):
    cache.store_artifact(A, ARTIFACT)
    cache.store_record(A, {"answer": 42})
    for entry in cache.entries():
        entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert cache.load_artifact(A) is cache.load_record(A) is None


def test_the_least_recently_used_entry_goes_first(cache):
    for age, key in enumerate((A, B)):
        cache.store_artifact(key, ARTIFACT)
        os.utime(cache.directory / f"{key}.togi", (age, age))
    cache.load_artifact(A)
    cache.store_artifact(C, ARTIFACT)
    assert {entry.path.stem for entry in cache.entries()} == {A, C}


def test_an_entry_that_cannot_fit_evicts_nothing(cache):
    cache.store_artifact(A, ARTIFACT)
    cache.store_artifact(B, inert_artifact(300_000))
    assert [entry.path.stem for entry in cache.entries()] == [A]


def test_clearing_spares_other_files(cache):
    cache.store_artifact(A, ARTIFACT)
    (cache.directory / "mine.togi").touch()
    cache.clear()
    assert [path.name for path in cache.directory.iterdir()] == ["mine.togi"]


def test_a_killed_write_is_swept_away_but_a_running_one_is_not(cache):
    cache.directory.mkdir()
    killed, running = (cache.directory / f".togi-{name}.partial" for name in "12")
    killed.touch()
    running.touch()
    os.utime(killed, (0, 0))
    cache.store_record(A, {})
    assert (killed.exists(), running.exists()) == (False, True)


def test_racing_writers_never_show_a_partial_entry(tmp_path):
    cache = Cache(tmp_path, limit_bytes=1_000_000)

    def store_and_load(_):
        cache.store_artifact(A, ARTIFACT)
        return cache.load_artifact(A)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(store_and_load, range(40)))
    assert len(list(cache.directory.iterdir())) == 1


def test_an_unwritable_directory_is_no_failure(cache):
    cache.directory.write_text("a file is in the way")
    cache.store_artifact(A, ARTIFACT)
    assert cache.load_artifact(A) is None
    assert cache.entries() == []


def test_a_full_disk_is_no_failure(cache, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    cache.store_artifact(A, ARTIFACT)
    assert list(cache.directory.iterdir()) == []


@posix_only
def test_entries_are_private(cache):
    cache.store_artifact(A, ARTIFACT)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (cache.directory, cache.entries()[0].path)]
    assert modes == [0o700, 0o600]


@posix_only
def test_code_that_others_could_have_written_is_not_served(cache):
    cache.store_artifact(A, ARTIFACT)
    cache.entries()[0].path.chmod(0o666)
    assert cache.load_artifact(A) is None


def test_keys_depend_on_their_parts():
    assert cache_key("a", [1, 2]) == cache_key("a", (1, 2))
    assert len({cache_key("a", [1, 2]), cache_key("a", [12]), cache_key("a", [1], [2])}) == 3


def test_the_code_version_follows_the_source_and_llvmlite(tmp_path, monkeypatch):
    files = [tmp_path / "togi" / "pass.py", tmp_path / "llvmlite" / "_version.py"]
    for file in files:
        file.parent.mkdir()
        file.touch()
    (tmp_path / "llvmlite" / "__init__.py").touch()
    monkeypatch.setattr(cache_module, "__file__", str(tmp_path / "togi" / "runtime" / "cache.py"))
    monkeypatch.delitem(sys.modules, "llvmlite", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    versions = {cache_module.code_version.__wrapped__()}
    for file in files:
        file.write_text("edited")
        versions.add(cache_module.code_version.__wrapped__())
    assert len(versions) == 3


def test_the_environment_configures_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TOGI_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TOGI_CACHE_MAX_MB", "5")
    assert Cache.from_environment() == Cache(tmp_path, 5_000_000)
    monkeypatch.delenv("TOGI_CACHE_DIR")
    assert "togi" in Cache.from_environment().directory.parts
    monkeypatch.setenv("TOGI_CACHE_MAX_MB", "5GB")
    with pytest.raises(InputError, match="TOGI_CACHE_MAX_MB"):
        Cache.from_environment()


@pytest.mark.parametrize("kind", [Kind.RECORD, Kind.GPU_PROGRAM, Kind.VERDICT])
def test_every_kind_of_entry_is_bounded_and_tied_to_its_key(cache, kind):
    for number in range(70):
        cache.store_bytes(cache_key(number), kind, b"{}")
    assert len(cache.entries(kind)) == cache.limit_bytes // 4096
    newest = cache.entries()[0].path
    assert cache.load_bytes(newest.stem, kind) == b"{}"
    newest.rename(newest.with_stem(A))
    assert cache.load_bytes(A, kind) is None


def test_clearing_spares_verdicts(cache):
    for kind in Kind.RECORD, Kind.VERDICT:
        cache.store_record(A, {}, kind)
    cache.clear()
    assert [entry.path.suffix for entry in cache.entries()] == [Kind.VERDICT]

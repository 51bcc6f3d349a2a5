"""The cache under real compiles. trials/cache.py runs the same for longer, and on real file systems."""

import os
import random
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from support.cache_mishaps import (
    compiles_in_use,
    damage_an_entry,
    kill_in_mid_write,
    partial_bytes,
    partial_files,
    race,
)
from support.service import fork_is_meant, forks, in_fork, wait_until
from support.small_models import inert_artifact

from togi import host
from togi.runtime.cache import Cache
from togi.targets import resolve_target

pytestmark = fork_is_meant
NOBODY = 65534


def entries():
    return Cache.from_environment().entries()


def drop_privileges():
    """Permissions mean nothing to root."""
    if os.geteuid() == 0:
        os.setgid(NOBODY)
        os.setuid(NOBODY)


@pytest.fixture
def open_folder(monkeypatch):
    """A cache folder that another user can reach, as pytest's own cannot be."""
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setenv("TOGI_CACHE_DIR", name)
        Path(name).chmod(0o777)
        yield Path(name)


@forks
@pytest.mark.parametrize("kind", ["fixed", "free"])
def test_processes_race_on_one_key(kind):
    race(3, kind)
    assert (sum(entry.is_artifact for entry in entries()), partial_files()) == (1, [])


@forks
def test_writers_that_are_killed_neither_spoil_the_cache_nor_overfill_it(monkeypatch):
    monkeypatch.setenv("TOGI_CACHE_MAX_MB", "5")
    artifact = inert_artifact(2_000_000)
    for _ in range(6):
        wait_until(lambda: kill_in_mid_write(artifact, delay=0.001))
        assert partial_bytes() <= 5_000_000
    assert [compiles_in_use(), compiles_in_use()] == [True, False]


def test_damaged_entries_are_replaced():
    draw, recompiled = random.Random(0), []
    compiles_in_use("free")
    for _ in range(8):
        damage_an_entry(draw)
        recompiled.append(compiles_in_use("free"))
        assert not compiles_in_use("free")
    assert any(recompiled)


@forks
def test_a_write_that_finds_no_room_leaves_nothing():
    def scenario():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # It binds root too.
        assert [compiles_in_use(), compiles_in_use()] == [True, True]

    in_fork(scenario)
    assert ([entry.is_artifact for entry in entries()], partial_files()) == ([False], [])


@forks
def test_a_read_only_cache_serves_what_it_has(open_folder):
    def scenario():
        drop_privileges()
        assert [compiles_in_use("fixed"), compiles_in_use("free"), compiles_in_use("free")] == [
            False,
            True,
            True,
        ]

    compiles_in_use("fixed")
    for entry in entries():
        entry.path.chmod(0o444)
    open_folder.chmod(0o555)
    in_fork(scenario)


@forks
def test_entries_are_private_whatever_the_umask():
    in_fork(lambda: (os.umask(0), compiles_in_use("free")))
    folder = Cache.from_environment().directory
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


@forks
def test_another_users_entries_are_not_run(monkeypatch):
    compiles_in_use()
    if os.geteuid() == 0:
        for entry in entries():
            os.chown(entry.path, NOBODY, NOBODY)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: NOBODY)
    assert compiles_in_use()


def test_one_models_code_is_not_served_under_anothers_name():
    """Whoever may write to the folder can rename entries, even without reading them."""
    compiles_in_use("fixed")
    (fixed,) = (entry.path for entry in entries() if entry.is_artifact)
    compiles_in_use("looping")
    (looping,) = {entry.path for entry in entries() if entry.is_artifact} - {fixed}
    shutil.move(looping, fixed)
    assert compiles_in_use("fixed")


@pytest.mark.skipif(host.architecture() != "x86_64", reason="names x86-64 features")
def test_a_lesser_cpu_that_shares_the_folder_gets_code_of_its_own(monkeypatch):
    assert compiles_in_use()
    with monkeypatch.context() as patch:
        patch.setattr(host, "cpu_features", lambda: resolve_target("x86-64").features)
        assert [compiles_in_use(), compiles_in_use()] == [True, False]
    assert not compiles_in_use()


@forks
def test_a_user_with_no_home_does_without_a_cache(monkeypatch, tmp_path):
    def unknown(_):
        raise KeyError

    for name in "TOGI_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", unknown)
    monkeypatch.chdir(tmp_path)
    assert [compiles_in_use(), compiles_in_use()] == [True, True]
    assert list(tmp_path.iterdir()) == []

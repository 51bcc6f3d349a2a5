"""A target follows from the CPU's features, never from its name."""

import pytest

from togi import host
from togi.errors import TargetError
from togi.targets import resolve_target
from togi.targets.x86 import LEVELS

V1, V2, V3, V4 = LEVELS.values()


@pytest.fixture
def native_with(monkeypatch):
    def resolve(features, cache_sizes=(32 << 10, 1 << 20)):
        monkeypatch.setattr(host, "cpu_features", lambda: frozenset(features))
        monkeypatch.setattr(host, "cache_sizes", lambda: cache_sizes)
        return resolve_target("native")

    return resolve


@pytest.mark.parametrize(
    ("available", "used", "lanes"),
    [
        pytest.param(V1 | {"sse3", "ssse3"}, V1 | {"sse3", "ssse3"}, 4, id="Core 2"),
        pytest.param(V2 | {"lzcnt", "movbe"}, V2, 4, id="Pentium G4560"),
        pytest.param(
            V2 | {"avx", "fma", "f16c", "bmi", "lzcnt"}, V2 | {"avx", "fma"}, 4, id="FMA without AVX2"
        ),
        pytest.param(V3 - {"fma"}, V2 | {"avx", "avx2"}, 8, id="AVX2 without FMA"),
        pytest.param(V3 | {"avx512f", "avx512cd"}, V3, 8, id="part of AVX-512"),
        pytest.param(V3 | {"avx512vnni"}, V3, 8, id="an extension without its level"),
        pytest.param(V3 | {"avxvnni"}, V3 | {"avxvnni"}, 8, id="Alder Lake"),
        pytest.param(V4 | {"avx512vnni", "sha"}, V4 | {"avx512vnni"}, 16, id="Ice Lake"),
    ],
)
def test_native_uses_features_that_have_all_they_imply(native_with, available, used, lanes):
    target = native_with(available)
    assert (target.features, target.lanes) == (used, lanes)
    assert target.fused_multiply_add == ("fma" in used)


@pytest.mark.parametrize("missing", sorted(V4 - V1))
def test_native_never_uses_a_missing_feature(native_with, missing):
    assert native_with(V4 - {missing}).features <= V4 - {missing}


def test_named_levels_do_not_depend_on_this_machine(native_with):
    before = [resolve_target(name) for name in LEVELS]
    native_with(V1, cache_sizes=(1, 2))
    assert [resolve_target(name) for name in LEVELS] == before


def test_fingerprint_covers_features_and_caches(native_with):
    targets = [native_with(V3), native_with(V3 | {"avxvnni"}), native_with(V3, (48 << 10, 2 << 20))]
    assert len({target.fingerprint for target in targets}) == len(targets)
    assert native_with(V3 | {"sha"}).fingerprint == targets[0].fingerprint


def test_unknown_name_gets_a_suggestion():
    with pytest.raises(TargetError, match=r"did you mean 'x86-64-v3'.*togi targets"):
        resolve_target("x68-64-v3")


def test_another_architecture_is_named(monkeypatch):
    monkeypatch.setattr(host, "architecture", lambda: "s390x")
    with pytest.raises(TargetError, match="this machine is s390x"):
        resolve_target("native")

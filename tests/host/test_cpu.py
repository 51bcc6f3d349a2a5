import struct
import subprocess
import sys

import llvmlite.binding as llvm
import pytest
from support.emulated_python import python_on

from togi import host
from togi.host import cpu, x86

x86_only = pytest.mark.skipif(host.architecture() != "x86_64", reason="asks an x86-64 CPU")


def test_architecture_is_the_one_in_llvms_triple():
    assert llvm.get_process_triple().replace("arm64", "aarch64").startswith(host.architecture() + "-")


@x86_only
def test_features_agree_with_llvm():
    known = {name for bits in x86.FEATURE_BITS.values() for name in bits}
    by_llvm = llvm.get_host_cpu_features()
    assert host.cpu_features() == {name for name in known if by_llvm[name]}


@x86_only
@pytest.mark.skipif(sys.platform != "linux", reason="qemu-user runs on Linux")
@pytest.mark.parametrize(
    ("emulated", "present", "absent"),
    [
        ("Haswell", {"avx2", "fma"}, {"avx512f"}),
        ("Nehalem", {"sse4.2", "popcnt"}, {"avx", "movbe", "bmi"}),
        ("Skylake-Client,-avx,-avx2,-fma,-f16c,-bmi1,-bmi2", {"sse4.2", "movbe"}, {"avx", "avx2", "fma"}),
        ("Haswell,-xsave", {"bmi2"}, {"avx", "avx2", "fma"}),  # has AVX, but nothing saves its registers
    ],
)
def test_features_are_those_of_an_emulated_cpu(emulated, present, absent):
    script = "from togi.host import cpu_features; print(*cpu_features())"
    command = [*python_on(emulated), "-c", script]
    features = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert present <= features
    assert not absent & features


@x86_only
def test_a_leaf_beyond_the_last_reads_as_zeros():
    assert x86._cpuid(0x7FFF) == (0, 0, 0, 0)


def test_name_is_printable():
    assert host.cpu_name().strip()
    assert host.cpu_name().isprintable()


def test_cache_sizes_are_plausible():
    level1, level2 = host.cache_sizes()
    assert 8 << 10 <= level1 < level2 <= 64 << 20


def test_cache_sizes_have_defaults(monkeypatch, tmp_path):
    monkeypatch.setattr(cpu, "_LINUX_CACHES", tmp_path)
    monkeypatch.setattr(x86, "data_cache_sizes", dict)
    assert host.cache_sizes.__wrapped__() == (32 << 10, 256 << 10)


@x86_only
@pytest.mark.parametrize(
    ("vendor", "signature", "has_clflushopt", "expected"),
    [
        pytest.param(b"AuthenticAMD", 0x830F10, True, 1, id="Zen 2"),
        pytest.param(b"AuthenticAMD", 0xA00F11, True, 2, id="Zen 3"),
        pytest.param(b"GenuineIntel", 0x306F2, False, 1, id="Haswell"),
        pytest.param(b"GenuineIntel", 0x506E3, True, 2, id="Skylake"),
    ],
)
def test_integer_multipliers(vendor, signature, has_clflushopt, expected, monkeypatch):
    ebx, edx, ecx = struct.unpack("<3I", vendor)
    leaves = {0: (7, ebx, ecx, edx), 1: (signature,), 7: (0, has_clflushopt << 23)}
    monkeypatch.setattr(x86, "_cpuid", lambda leaf: x86._Registers(*leaves[leaf]))
    monkeypatch.setattr(x86, "features", lambda: {"avx2"})
    assert host.integer_multipliers() == expected

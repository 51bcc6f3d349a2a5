"""A saved /proc/cpuinfo gives the target of its features, whatever the CPU calls itself."""

import pytest

from togi.errors import TargetError
from togi.targets import resolve_target

V2 = "fpu lm sse sse2 pni ssse3 sse4_1 sse4_2 popcnt movbe abm"
V3 = f"{V2} avx avx2 fma f16c bmi1 bmi2"
V4 = f"{V3} avx512f avx512bw avx512cd avx512dq avx512vl"


@pytest.fixture
def resolve(tmp_path):
    def saved(*cores, encoding="utf-8", newline="\n"):
        text = "".join(f"processor\t: {number}\n{core}\n\n" for number, core in enumerate(cores))
        (path := tmp_path / "My Board, saved.txt").write_text(text, encoding, newline=newline)
        return resolve_target(str(path))

    return saved


@pytest.mark.parametrize(
    ("cores", "name"),
    [
        ([f"model name\t: Intel Core Processor (Skylake)\nflags\t\t: {V2}\nvmx flags\t: ept"], "x86-64-v2"),
        ([f"flags\t\t: {V2} avx"], "x86-64-v2+avx"),
        ([f"flags\t\t: {V4} avx512_vnni"], "x86-64-v4+avx512vnni"),
        ([f"flags\t\t: {V4}", f"flags\t\t: {V3}"], "x86-64-v3"),
        (["Features\t: fp asimd evtstrm crc32 cpuid"], "aarch64"),
        (["Features\t: fp asimd asimddp i8mm", "Features\t: fp asimd asimddp"], "aarch64+dotprod"),
        (["Features\t: half thumb fastmult vfp edsp java tls\nCPU architecture: 7"], "armv6"),
        (["Features\t: half thumb vfp edsp vfpv3 vfpv3d16 tls"], "armv7+vfpv3-d16"),
        (["Features\t: half thumb vfp neon vfpv3 vfpv4 idiva idivt"], "armv7+neon-vfpv4+idiv"),
        (["isa\t\t: rv64imafdc\nuarch\t\t: thead,c906"], "rv64imafdc"),
        (["isa\t\t: rv64imafdcvu"], "rv64imafdc"),
        (["isa\t\t: rv64imafdcvsu"], "rv64imafdc"),
        (["isa\t\t: rv64imafdcv_zicsr\nmvendorid\t: 0x5b7\nmarchid\t\t: 0x0"], "rv64imafdc"),
        (["isa\t\t: rv64imafdc_zicsr_xtheadvector"], "rv64imafdc"),
        (["isa\t\t: rv64imafdcv_zicsr_zba_zve64d_sstc\nhart isa\t: rv64imafdcv"], "rv64imafdcv_zba"),
    ],
)
def test_features_decide(resolve, cores, name):
    assert resolve(*cores) == resolve_target(name)


def test_a_file_may_have_passed_through_windows(resolve):
    assert resolve(f"flags : {V3}", encoding="utf-8-sig", newline="\r\n").name == "x86-64-v3"
    with pytest.raises(TargetError, match="UTF-8"):
        resolve(f"flags : {V3}", encoding="utf-16")


@pytest.mark.parametrize(
    ("core", "cause"),
    [("model name\t: Xeon", "lists no CPU's features"), ("flags\t: fpu sse sse2", "32-bit")],
)
def test_refusals(resolve, core, cause):
    with pytest.raises(TargetError, match=cause):
        resolve(core)

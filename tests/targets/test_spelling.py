"""What people type, against the plainest spelling of the same target."""

from dataclasses import replace

import pytest

from togi import host
from togi.errors import TargetError
from togi.targets import resolve_target, resolve_targets
from togi.targets.spelling.catalogue import NAMES

SAME = {
    "native": ["-march=native", "NATIVE", " -O2 -march=native -mtune=native ", "-mcpu=native"],
    "x86-64": ["x86_64", "AMD64", "/arch:SSE2", "-msse2", "x86_64-unknown-linux-gnu", "x86_64-linux-musl"],
    "x86-64+sse4.1": ["SSE4.1", "sse4_1", "SSE 4.1", "-msse4.1", "-msse4.2 -mno-sse4.2", "-march=penryn"],
    "x86-64+sse4.2": ["-msse4.2", "-msse4.1 -msse4.2", "--copt=-msse4.2"],
    "x86-64-v2": ["pentium-g4560", "Intel Pentium G4560", "x86_64_v2", "x86-64 v2", "-msse4.2 -mpopcnt"],
    "x86-64+avx": ["/arch:AVX", "AVX", "-mavx", "-mavx2 -mno-avx2", "-mavx -mfpmath=sse"],
    "x86-64-v3": ["/arch:AVX2", "-march=znver2", "x86-64-v4 -mno-avx512f"],
    "x86-64-v4": ["/arch:AVX512", "AVX-512", "-mavx512f -mavx512bw -mavx512dq -mavx512vl"],
    "x86-64-v3-windows": ["x86_64-w64-mingw32 -march=x86-64-v3",
                          "--target x86_64-pc-windows-msvc /arch:AVX2"],
    "aarch64": ["arm64", "raspberry-pi-4", "Raspberry Pi 4 Model B", "rpi3b+", "-march=armv8-a+crc+crypto",
                "aarch64-poky-linux", "-mcpu=cortex-a76+nodotprod", "Cortex A53"],
    "aarch64+dotprod": ["armv8.2-a+dotprod", "-march=armv8.4-a", "Pi 5", "armv9-a"],
    "aarch64+dotprod+i8mm": ["armv8.6-a", "-mcpu=neoverse-v1", "aarch64 +i8mm +dotprod"],
    "aarch64-macos": ["arm64-apple-darwin23.1.0", "arm64-apple-macosx14.0"],
    "aarch64+dotprod-macos": ["Apple M1"],
    "armv7": ["armv7l", "-march=armv7-a -mfpu=neon -mfloat-abi=hard", "arm-linux-gnueabihf",
              "arm-poky-linux-gnueabi -march=armv7-a -mthumb -mfpu=neon -mfloat-abi=hard"],
    "cortex-a7": ["-mcpu=cortex-a72 -mfpu=neon-fp-armv8", "raspberry-pi-4 arm-linux-gnueabihf"],
    "armv6": ["Raspberry Pi Zero W"],
    "cortex-m0": ["Cortex-M0+", "-mcpu=cortex-m0plus -mthumb", "thumbv6m-none-eabi"],
    "cortex-m4": ["ARM Cortex-M4F", "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard",
                  "thumbv7em-none-eabihf"],
    "cortex-m4+nofp": ["-mcpu=cortex-m4 -mfloat-abi=soft", "thumbv7em-none-eabi",
                       "arm-none-eabi -mcpu=cortex-m4"],
    "armv7+neon-vfpv4": ["cortex-a7+noidiv"],
    "cortex-m55": ["armv8.1-m.main+mve.fp+fp.dp"],
    "rv64gc": ["rv64imafdc", "RV64GC", "thead-c906", "T-Head C906", "Lichee RV", "riscv64-unknown-linux-gnu",
               "riscv64gc-unknown-linux-gnu", "-march=rv64gc -mabi=lp64d", "rv64i2p1_m2p0_a_f_d_c_zicsr2p0",
               "rv64imafdcv0p7", "rv64gcv0p7_zfh_xtheadc", "rv64gc_xtheadvector", "rv64imafdcvxthead"],
    "rv64gcv": ["rv64imafdcv", "rv64gcv1p0_zvl256b", "rv64gc+v", "riscv64-linux-gnu -march=rv64gcv"],
    "rv64imafc": ["rv64gcv+nod"],
    "rv64imac": ["rv64gc+nof", "rv64gcv+nof"],
    "rv32imc": ["rv32imc_zicsr", "-march=rv32imc -mabi=ilp32", "riscv32-unknown-elf", "ESP32-C3"],
}  # fmt: skip


def facts(text):
    return replace(resolve_target(text), name="")


@pytest.mark.parametrize("plain", SAME)
def test_spellings(plain):
    assert [text for text in SAME[plain] if facts(text) != facts(plain)] == []


def test_plain_spellings_differ():
    distinct = [name for name in SAME if name != "native"]
    assert len(set(map(facts, distinct))) == len(distinct)


def test_every_listed_name_resolves_and_keeps_its_name():
    assert [resolve_target(name).name for name in NAMES] == list(NAMES)


@pytest.mark.parametrize(
    ("text", "triple", "abi", "lanes", "rounding"),
    [
        ("x86-64-v3-windows", "x86_64-pc-windows-gnu", "", 8, "fast"),
        ("armv7 -mfpu=vfpv3-d16", "armv7a-unknown-linux-gnueabihf", "", 1, "fast"),
        ("cortex-m4 -mfloat-abi=softfp", "thumbv7em-unknown-none-eabi", "", 1, "fast"),
        ("cortex-m0", "thumbv6m-unknown-none-eabi", "", 1, "reference"),
        ("cortex-m55+nomve", "thumbv8.1m.main-unknown-none-eabihf", "", 1, "fast"),
        ("rv64gcv -mabi=lp64", "riscv64-unknown-linux-gnu", "lp64", 8, "fast"),
        ("rv64imac-none", "riscv64-unknown-none-elf", "lp64", 1, "reference"),
        ("rv32imafc", "riscv32-unknown-none-elf", "ilp32f", 1, "fast"),
    ],
)
def test_facts(text, triple, abi, lanes, rounding):
    target = resolve_target(text)
    assert (target.triple, target.abi, target.lanes, target.default_rounding) == (
        triple,
        abi,
        lanes,
        rounding,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cortex-m44", "did you mean 'cortex-m4'"),
        ("rasberry-pi-4", "did you mean 'raspberry-pi-4'"),
        ("-mavx3", "did you mean 'avx"),
        ("/arch:AVX3", "did you mean '/arch:avx"),
        ("aarch64+dotproduct", "did you mean 'dotprod'"),
        ("armv7 -mfpu=neonn", "did you mean 'neon'"),
        ("", "names no processor"),
        ("skylake", "Pentiums and Celerons of that generation lack AVX"),
        ("i686-linux-gnu", "no 32-bit x86"),
        ("-m32 -msse2", "no 32-bit x86"),
        ("aarch64 -march=rv64gc", "mixes aarch64 and riscv"),
        ("arm-none-eabi", "which core"),
        ("cortex-m0 -mfloat-abi=hard", "needs an FPU"),
        ("cortex-m4 -mfpu=neon", "no armv7e-m core has"),
        ("cortex-m0+dsp", "no armv6-m core has dsp"),
        ("cortex-m23+dsp", "no armv8-m.base core has dsp"),
        ("armv6+idiv", "no armv6 core has hwdiv"),
        ("cortex-m4-windows", "no windows code"),
        ("rv32imc -mabi=ilp32d", "is ilp32, not ilp32d"),
        ("rv32emc", "all 32 registers"),
        ("x86-64 -mabi=ms", "not ms"),
        ("x86-64,x86-64-v3", "only `togi export`"),
        ("boards/cpuinfo", "cannot be read"),
    ],
)
def test_mistakes_are_explained(text, cause):
    with pytest.raises(TargetError, match=cause):
        resolve_target(text)


def test_variants_are_distinct_and_ordered():
    variants = resolve_targets("x86-64-v4, x86-64,x86-64-v3,amd64,")
    assert [target.name for target in variants] == ["x86-64", "x86-64-v3", "x86-64-v4"]
    assert {target.system for target in resolve_targets("x86-64,x86-64-v3-windows")} == {"windows"}
    for text in "x86-64,aarch64", "x86-64-linux,x86-64-v3-windows", "x86-64,cortex-m4":
        with pytest.raises(TargetError, match="must share an architecture"):
            resolve_targets(text)


def test_an_arm_machine_is_a_host(monkeypatch):
    monkeypatch.setattr(host, "architecture", lambda: "aarch64")
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"fp-armv8", "neon", "dotprod"}))
    assert resolve_target("native").features == resolve_target("aarch64+dotprod").features

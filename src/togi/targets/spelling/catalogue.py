"""Names of processors and boards, each with a spelling by features.

A name stands for the least that anything sold under it has. So "skylake" is absent: its Pentiums lack AVX.
"""

import re

from togi.targets import x86

_DOT = "aarch64+dotprod"
_SPELLINGS = {
    "x86-64": "x86-64 x86-64-v1 amd64 x64 k8 athlon64 opteron kvm64 qemu64",
    "x86-64+ssse3": "core2 core-2-duo bonnell",
    "x86-64+sse4.1": "penryn",
    "x86-64-v2": "x86-64-v2 nehalem corei7 westmere silvermont goldmont goldmont-plus tremont pentium-g4400 "
    "pentium-g4560 pentium-g4600 pentium-gold-g5400 celeron-j1900 celeron-j4125 celeron-n4020 celeron-n5105",
    "x86-64-v2+avx": "sandybridge ivybridge btver2 bdver1",
    "x86-64-v3": "x86-64-v3 core-avx2 znver1 znver2 znver3 zen zen2 zen3 steam-deck",
    "x86-64-v3+avxvnni": "alderlake raptorlake meteorlake n100",
    "x86-64-v4": "x86-64-v4 skylake-avx512",
    "x86-64-v4+avx512vnni": "cascadelake icelake-server sapphirerapids emeraldrapids znver4 znver5 zen4 zen5",
    "aarch64": "aarch64 arm64 armv8 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73 graviton "
    "raspberry-pi-3 raspberry-pi-4 raspberry-pi-400 raspberry-pi-zero-2 raspberry-pi-cm4 rk3399 jetson-nano",
    _DOT: "cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-x1 neoverse-n1 graviton2 "
    "ampere-altra raspberry-pi-5 raspberry-pi-500 raspberry-pi-cm5 rk3566 rk3568 rk3588 jetson-orin apple-m1",
    f"{_DOT}+i8mm": "cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 cortex-x2 cortex-x3 "
    "cortex-x4 neoverse-n2 neoverse-v1 neoverse-v2 graviton3 graviton4 apple-m2 apple-m3 apple-m4",
    "armv6": "armv6 armv6l armv6kz armv6zk arm1176jzf-s raspberry-pi-1 raspberry-pi-zero",
    "armv7": "armv7 armv7a armv7l armhf thumbv7neon cortex-a8 cortex-a9 beaglebone-black",
    "armv7+neon-vfpv4+idiv": "armv7ve cortex-a7 cortex-a15 cortex-a17 raspberry-pi-2",
    "armv6-m": "armv6-m armv6s-m thumbv6m cortex-m0 cortex-m0plus cortex-m1 rp2040 raspberry-pi-pico",
    "armv7-m": "armv7-m thumbv7m cortex-m3 stm32f103",
    "armv7e-m": "armv7e-m thumbv7em",
    "armv7e-m+fp": "cortex-m4 cortex-m4f stm32f4 stm32l4 nrf52840 arduino-nano-33-ble",
    "armv7e-m+fpv5": "cortex-m7 stm32f7",
    "armv7e-m+fp.dp": "stm32h7 teensy-4",
    "armv8-m.base": "armv8-m.base thumbv8m.base cortex-m23",
    "armv8-m.main": "armv8-m.main thumbv8m.main",
    "armv8-m.main+dsp+fp": "cortex-m33 rp2350 raspberry-pi-pico-2",
    "armv8.1-m.main": "armv8.1-m.main thumbv8.1m.main",
    "armv8.1-m.main+mve.fp+fp.dp": "cortex-m55 cortex-m85",
    # The C906 and the C910 have the 0.7 draft of vectors, whose encoding is not that of RVV 1.0.
    "rv64gc": "riscv64 thead-c906 c906 thead-c910 c910 allwinner-d1 lichee-rv lichee-pi-4a "
    "milk-v-duo sifive-u54",
    "rv64gc_zba_zbb": "sifive-u74 jh7110 visionfive-2",
    "rv64gc_zba_zbb_zbs": "rva22u64",
    "rv64gcv_zba_zbb_zbs": "rva23u64 spacemit-x60 spacemit-k1 banana-pi-f3 kendryte-k230",
    "rv32imc": "riscv32 esp32-c3",
    "rv32imac": "esp32-c6 sifive-e31",
}
NAMES = {name: spelling for spelling, names in _SPELLINGS.items() for name in names.split()}

_ABBREVIATIONS = {
    r"^(rpi|raspi|pi)(?=\d|zero|pico|cm)": "raspberrypi",
    r"^(intel|amd(?!64)|arm(?=cortex))": "",
}
_BOARD_REVISION = re.compile(r"(?<=\d)(model)?[ab]$|(?<=zero|pico)w$|(?<=zero2|pico2)w$")


def key(name: str) -> str:
    """The same for all ways to capitalise and punctuate a name."""
    return re.sub(r"[\s_.+-]", "", name.lower())


_BY_KEY = {key(name): spelling for name, spelling in NAMES.items()}
_EXTENSIONS = set(map(key, x86.FEATURES))


def spelling_of(name: str) -> str | None:
    short = key(name)
    for pattern, meaning in _ABBREVIATIONS.items():
        short = re.sub(pattern, meaning, short)
    return _BY_KEY.get(_BOARD_REVISION.sub("", short) if short.startswith("raspberrypi") else short)


def is_listed(name: str) -> bool:
    return key(name) in _EXTENSIONS or spelling_of(name) is not None

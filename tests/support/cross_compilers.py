"""Debian's GCC for each principal target. Unlike zig, they have no libraries to build on first use."""

from support.files import program

_ARM_NONE = "arm-none-eabi-gcc"
GCC = {
    "x86-64": ("gcc", ""),
    "x86-64-v2": ("gcc", ""),
    "x86-64-v3": ("gcc", ""),
    "aarch64": ("aarch64-linux-gnu-gcc", ""),
    "aarch64+dotprod": ("aarch64-linux-gnu-gcc", ""),
    "aarch64+dotprod+i8mm": ("aarch64-linux-gnu-gcc", ""),
    "armv7": ("arm-linux-gnueabihf-gcc", ""),
    "rv64gc": ("riscv64-linux-gnu-gcc", ""),
    "rv64gcv": ("riscv64-linux-gnu-gcc", ""),
    "cortex-m0": (_ARM_NONE, "-mcpu=cortex-m0"),
    "cortex-m4": (_ARM_NONE, "-mcpu=cortex-m4 -mfloat-abi=hard"),
    "cortex-m7": (_ARM_NONE, "-mcpu=cortex-m7 -mfloat-abi=hard"),
    "cortex-m55": (_ARM_NONE, "-mcpu=cortex-m55 -mfloat-abi=hard"),
    "rv32imc": ("riscv64-unknown-elf-gcc", "-march=rv32imc -mabi=ilp32"),
}


def use_gcc(monkeypatch, target):
    """Sets the variables that a vendor's SDK would. A warning, as of a clash of ABIs, is an error."""
    compiler, flags = GCC[target]
    monkeypatch.setenv("CC", program(compiler))
    monkeypatch.setenv("CFLAGS", f"{flags} -Wall -Wextra -Werror")
    # LLVM marks objects as needing no executable stack. A bare-metal GCC does not, and warns of the mix.
    monkeypatch.setenv("LDFLAGS", "-Wl,--fatal-warnings")

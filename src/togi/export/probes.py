"""How exported code finds out, in baseline instructions, which features a CPU has."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

from togi.export.objects import bytes_constant
from togi.host import x86
from togi.targets import Target


@dataclass(frozen=True)
class Probe:
    """LLVM IR that reads some `i32` words. The default can tell nothing."""

    masks: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each feature, the bits that must all be set in each word."""
    reading: str = ""
    """Instructions that define the words."""
    definitions: str = ""
    """What they call."""
    needs_libc: bool = False


def probe_for(target: Target) -> Probe:
    if target.architecture == "x86_64":
        return _cpuid_probe()
    if target.system != "linux":
        return Probe()
    if target.architecture == "riscv64":
        return _trial_probe()
    return _hwcap_probe(_HWCAPS.get(target.architecture, {}), f"i{8 * target.word_bytes}")


def _machine_code(signature: str, code: bytes) -> str:
    """llvmlite cannot assemble, but a function may start with given bytes."""
    attributes = "naked noinline nounwind"
    return f"define internal {signature} {attributes} prologue {bytes_constant(code)} {{\nunreachable\n}}\n"


_REGISTERS = ("eax", "ebx", "ecx", "edx")
_X86_QUESTIONS = f"""
define internal i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register) #0 {{
  %registers = alloca [4 x i32]
  %ecx = getelementptr i32, ptr %registers, i32 2
  store i32 %leaf, ptr %registers
  store i32 %subleaf, ptr %ecx
  call x86_64_sysvcc void @cpuid_instruction(ptr %registers)
  %place = getelementptr i32, ptr %registers, i32 %register
  %value = load i32, ptr %place
  ret i32 %value
}}
; A CPU answers for a leaf that it lacks with another leaf's data.
define internal i32 @cpuid_or_zero(i32 %leaf, i32 %subleaf, i32 %register) #0 {{
  %first = and i32 %leaf, {-(1 << 31)}
  %last = call i32 @cpuid(i32 %first, i32 0, i32 0)
  %exists = icmp ule i32 %leaf, %last
  %value = call i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register)
  %result = select i1 %exists, i32 %value, i32 0
  ret i32 %result
}}
; The registers that the operating system saves on a context switch.
define internal i32 @saved_state() #0 {{
  %ecx = call i32 @cpuid(i32 1, i32 0, i32 2)
  %bit = lshr i32 %ecx, {x86.OSXSAVE_BIT}
  %may_ask = trunc i32 %bit to i1
  br i1 %may_ask, label %ask, label %unknown
ask:
  %state = call x86_64_sysvcc i32 @xgetbv_instruction()
  ret i32 %state
unknown:
  ret i32 0
}}
"""


def _cpuid_probe() -> Probe:
    masks: dict[str, dict[str, int]] = {}
    reading = {"saved": "call i32 @saved_state()"}
    for (leaf, subleaf, register, state), bits in x86.FEATURE_BITS.items():
        word = f"{register}.{leaf:x}.{subleaf}"
        reading[word] = (
            f"call i32 @cpuid_or_zero(i32 {leaf}, i32 {subleaf}, i32 {_REGISTERS.index(register)})"
        )
        masks |= {name: {word: 1 << bit, "saved": state} for name, bit in bits.items()}
    del masks["sse2"]  # which is the baseline
    definitions = (
        _machine_code("x86_64_sysvcc void @cpuid_instruction(ptr)", x86.RDI_TO_R8 + x86.CPUID_AT_R8),
        _machine_code("x86_64_sysvcc i32 @xgetbv_instruction()", x86.XGETBV),
        _X86_QUESTIONS,
    )
    return Probe(
        masks, "\n".join(f"%{word} = {call}" for word, call in reading.items()), "".join(definitions)
    )


# The bits of Linux's AT_HWCAP and AT_HWCAP2.
_VFPV3, _VFPV4, _32_DOUBLES = 1 << 13, 1 << 16, 1 << 19
_HWCAPS = {
    "aarch64": {"dotprod": {"hwcap": 1 << 20}, "i8mm": {"hwcap2": 1 << 13}},
    "arm": {
        "vfp3d16": {"hwcap": _VFPV3},
        "vfp3": {"hwcap": _VFPV3 | _32_DOUBLES},
        "vfp4d16": {"hwcap": _VFPV4},
        "vfp4": {"hwcap": _VFPV4 | _32_DOUBLES},
        "neon": {"hwcap": 1 << 12},
        "hwdiv-arm": {"hwcap": 1 << 17},
    },
}


def _hwcap_probe(masks: Mapping[str, Mapping[str, int]], word: str) -> Probe:
    reading = "\n".join(
        f"%{name}.whole = call {word} @getauxval({word} {key})\n"
        f"%{name} = {'bitcast' if word == 'i32' else 'trunc'} {word} %{name}.whole to i32"
        for name, key in (("hwcap", 16), ("hwcap2", 26))
    )
    return Probe(masks, reading, f"declare {word} @getauxval({word})\n", needs_libc=True)


_LOAD_ONE, _RETURN = 0x00100513, 0x00008067  # li a0, 1 and ret
_TRIALS = {
    "v": 0x00F022F3,  # csrr t0, vcsr, which the 0.7 draft lacks
    "zba": 0x200022B3,  # sh1add t0, zero, zero
    "zbb": 0x400072B3,  # andn t0, zero, zero
    "zbs": 0x280012B3,  # bset t0, zero, zero
}
_SIGILL, _SA_SIGINFO = 4, 4
# The layouts of glibc and musl agree. In a ucontext_t, the program counter is word 22, and a0 word 32.
_RISCV_QUESTIONS = f"""
%sigaction = type {{ ptr, [128 x i8], i32, ptr }}
declare i32 @sigaction(i32, ptr, ptr)
define internal void @skip_and_answer_no(i32 %signal, ptr %information, ptr %context) #0 {{
  %counter = getelementptr i64, ptr %context, i64 22
  %here = load i64, ptr %counter
  %next = add i64 %here, 4
  store i64 %next, ptr %counter
  %a0 = getelementptr i64, ptr %context, i64 32
  store i64 0, ptr %a0
  ret void
}}
@skipping = private constant %sigaction
  {{ ptr @skip_and_answer_no, [128 x i8] zeroinitializer, i32 {_SA_SIGINFO}, ptr null }}
"""


def _trial_probe() -> Probe:
    """Tries an instruction of each extension.

    RISC-V's AT_HWCAP has no bits for the longer names, and vendors' kernels set V for the 0.7 draft too.
    """
    reading = [
        "%former = alloca %sigaction",
        f"call i32 @sigaction(i32 {_SIGILL}, ptr @skipping, ptr %former)",
        *(f"%{name} = call i32 @try_{name}()" for name in _TRIALS),
        f"call i32 @sigaction(i32 {_SIGILL}, ptr %former, ptr null)",
    ]
    trials = (
        _machine_code(f"i32 @try_{name}()", struct.pack("<3I", _LOAD_ONE, instruction, _RETURN))
        for name, instruction in _TRIALS.items()
    )
    masks = {name: {name: 1} for name in _TRIALS}
    return Probe(masks, "\n".join(reading), _RISCV_QUESTIONS + "".join(trials), needs_libc=True)

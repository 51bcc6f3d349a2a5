"""Private definitions of the library functions that LLVM calls where a core lacks an instruction.

With them an object needs no libm, and under an operating system no libgcc either. Soft floats, and integer
arithmetic on bare metal, are left to the toolchain, whose versions are tuned and shared with the program.
"""

import re
from collections.abc import Collection

import numpy as np

from togi.targets import Target


def stand_ins(target: Target, declarations: Collection[str]) -> list[str]:
    """`declarations` are those of the intrinsics that the module uses."""
    definitions = [
        _square_root(bits)
        for bits, in_hardware in ((32, target.has_fpu), (64, target.has_double_fpu))
        if not in_hardware and any(re.search(rf"@llvm\.sqrt\.\w*f{bits}\(", line) for line in declarations)
    ]
    if target.architecture == "arm" and target.system != "none" and target.has_double_fpu:
        definitions += [_LONG_DIVISION, _SIGNED_LONG_DIVISION, _TO_UNSIGNED_LONG, _TO_SIGNED_LONG]
        definitions += [_FLOAT_TO_LONG.format(result=result) for result in ("lz", "ulz")]
        for u, sign in ("", "s"), ("u", "u"):
            definitions += [_DIVISION.format(u=u, sign=sign), _from_long(u, sign)]
    if names := re.findall(r"^define .*?(@\w+)", "\n".join(definitions), re.MULTILINE):
        # Nothing calls them until instructions are selected, so a pass would take them for dead.
        pointers = ", ".join(f"ptr {name}" for name in names)
        used = f"[{len(names)} x ptr] [{pointers}]"
        definitions.append(f'@llvm.compiler.used = appending global {used}, section "llvm.metadata"')
    return definitions


def _square_root(bits: int) -> str:
    """Correctly rounded, one bit at a time. Subnormals count as zero, as they do in an FPU that flushes."""
    info = np.finfo(f"float{bits}")
    name, real, word = ("sqrtf", "float", "i32") if bits == 32 else ("sqrt", "double", "i64")
    one, bias = 1 << info.nmant, info.maxexp - 1
    infinity = (2 * bias + 1) * one
    return f"""define internal {real} @{name}({real} %x) #0 {{
  %bits = bitcast {real} %x to {word}
  %above_least = sub {word} %bits, {one}
  %ordinary = icmp ult {word} %above_least, {infinity - one}
  br i1 %ordinary, label %start, label %special
special:
  %field = and {word} %bits, {infinity}
  %tiny = icmp eq {word} %field, 0
  %zero = and {word} %bits, {-1 << bits - 1}
  %infinite = icmp eq {word} %bits, {infinity}
  %large = select i1 %infinite, {word} %bits, {word} {infinity + one // 2}
  %unusual = select i1 %tiny, {word} %zero, {word} %large
  br label %done
start:
  %exponent = lshr {word} %bits, {info.nmant}
  %rebiased = add {word} %exponent, {bias - 2}
  %odd = and {word} %rebiased, 1
  %fraction = and {word} %bits, {one - 1}
  %mantissa = or {word} %fraction, {one}
  %shift = add {word} %odd, 1
  %first = shl {word} %mantissa, %shift
  br label %digit
digit:
  %rest = phi {word} [%first, %start], [%next_rest, %digit]
  %root = phi {word} [0, %start], [%next_root, %digit]
  %bit = phi {word} [{2 * one}, %start], [%next_bit, %digit]
  %with_bit = add {word} %root, %bit
  %growth = add {word} %with_bit, %root
  %fits = icmp ule {word} %growth, %rest
  %taken = select i1 %fits, {word} %growth, {word} 0
  %left = sub {word} %rest, %taken
  %next_rest = shl {word} %left, 1
  %next_root = select i1 %fits, {word} %with_bit, {word} %root
  %next_bit = lshr {word} %bit, 1
  %last = icmp eq {word} %next_bit, 0
  br i1 %last, label %round, label %digit
round:
  ; The root has one bit to spare, and never lies exactly between two floats.
  %up = add {word} %next_root, 1
  %rounded = lshr {word} %up, 1
  %half = lshr {word} %rebiased, 1
  %scale = shl {word} %half, {info.nmant}
  %usual = add {word} %scale, %rounded
  br label %done
done:
  %result = phi {word} [%unusual, %special], [%usual, %round]
  %real = bitcast {word} %result to {real}
  ret {real} %real
}}
"""


# Arm's run-time ABI passes floats in integer registers, and gives a remainder in those after the quotient.

_DIVISION = """define internal i32 @__aeabi_{u}idiv(i32 %a, i32 %b) #0 {{
  ; A double is so much wider that its rounding never reaches the next whole number.
  %x = {sign}itofp i32 %a to double
  %y = {sign}itofp i32 %b to double
  %real = fdiv double %x, %y
  %quotient = fpto{sign}i double %real to i32
  ret i32 %quotient
}}

define internal {{ i32, i32 }} @__aeabi_{u}idivmod(i32 %a, i32 %b) #0 {{
  %quotient = call i32 @__aeabi_{u}idiv(i32 %a, i32 %b)
  %taken = mul i32 %quotient, %b
  %rest = sub i32 %a, %taken
  %first = insertvalue {{ i32, i32 }} poison, i32 %quotient, 0
  %both = insertvalue {{ i32, i32 }} %first, i32 %rest, 1
  ret {{ i32, i32 }} %both
}}
"""

_LONG_DIVISION = """define internal { i64, i64 } @__aeabi_uldivmod(i64 %a, i64 %b) #0 {
start:
  br label %digit
digit:
  %count = phi i32 [64, %start], [%next_count, %digit]
  %rest = phi i64 [0, %start], [%next_rest, %digit]
  %bits = phi i64 [%a, %start], [%next_bits, %digit]
  %top = lshr i64 %bits, 63
  %doubled = shl i64 %rest, 1
  %widened = or i64 %doubled, %top
  %fits = icmp uge i64 %widened, %b
  %taken = select i1 %fits, i64 %b, i64 0
  %next_rest = sub i64 %widened, %taken
  %shifted = shl i64 %bits, 1
  %bit = zext i1 %fits to i64
  %next_bits = or i64 %shifted, %bit
  %next_count = sub i32 %count, 1
  %last = icmp eq i32 %next_count, 0
  br i1 %last, label %done, label %digit
done:
  %first = insertvalue { i64, i64 } poison, i64 %next_bits, 0
  %both = insertvalue { i64, i64 } %first, i64 %next_rest, 1
  ret { i64, i64 } %both
}
"""

_SIGNED_LONG_DIVISION = """define internal { i64, i64 } @__aeabi_ldivmod(i64 %a, i64 %b) #0 {
  %x = call i64 @llvm.abs.i64(i64 %a, i1 false)
  %y = call i64 @llvm.abs.i64(i64 %b, i1 false)
  %unsigned = call { i64, i64 } @__aeabi_uldivmod(i64 %x, i64 %y)
  %magnitude = extractvalue { i64, i64 } %unsigned, 0
  %signs = xor i64 %a, %b
  %negative = icmp slt i64 %signs, 0
  %negated = sub i64 0, %magnitude
  %quotient = select i1 %negative, i64 %negated, i64 %magnitude
  %taken = mul i64 %quotient, %b
  %rest = sub i64 %a, %taken
  %first = insertvalue { i64, i64 } poison, i64 %quotient, 0
  %both = insertvalue { i64, i64 } %first, i64 %rest, 1
  ret { i64, i64 } %both
}
"""

_TO_UNSIGNED_LONG = f"""define internal i64 @__aeabi_d2ulz(i64 %bits) #0 {{
  %x = bitcast i64 %bits to double
  %scaled = fdiv double %x, {2**32}.0
  %high = fptoui double %scaled to i32
  %whole = uitofp i32 %high to double
  %taken = fmul double %whole, {2**32}.0
  %rest = fsub double %x, %taken
  %low = fptoui double %rest to i32
  %wide_high = zext i32 %high to i64
  %wide_low = zext i32 %low to i64
  %shifted = shl i64 %wide_high, 32
  %result = or i64 %shifted, %wide_low
  ret i64 %result
}}
"""

_TO_SIGNED_LONG = f"""define internal i64 @__aeabi_d2lz(i64 %bits) #0 {{
  %absolute = and i64 %bits, {2**63 - 1}
  %magnitude = call i64 @__aeabi_d2ulz(i64 %absolute)
  %negative = icmp slt i64 %bits, 0
  %negated = sub i64 0, %magnitude
  %result = select i1 %negative, i64 %negated, i64 %magnitude
  ret i64 %result
}}
"""

_FLOAT_TO_LONG = """define internal i64 @__aeabi_f2{result}(i32 %bits) #0 {{
  %x = bitcast i32 %bits to float
  %wide = fpext float %x to double
  %wide_bits = bitcast double %wide to i64
  %result = call i64 @__aeabi_d2{result}(i64 %wide_bits)
  ret i64 %result
}}
"""


def _from_long(u: str, sign: str) -> str:
    return f"""define internal i64 @__aeabi_{u}l2d(i64 %x) #0 {{
  %shifted = lshr i64 %x, 32
  %high = trunc i64 %shifted to i32
  %low = trunc i64 %x to i32
  %real_high = {sign}itofp i32 %high to double
  %real_low = uitofp i32 %low to double
  %scaled = fmul double %real_high, {2**32}.0
  %sum = fadd double %scaled, %real_low
  %bits = bitcast double %sum to i64
  ret i64 %bits
}}

define internal i32 @__aeabi_{u}l2f(i64 %x) #0 {{
  ; The bits that a double would lose are folded into the next, so that the value is rounded only once.
  %lifted = add i64 %x, {2**52 if sign == "s" else 0}
  %exact = icmp ult i64 %lifted, {2**53}
  %low = and i64 %x, 2047
  %carried = add i64 %low, 2047
  %marked = or i64 %x, %carried
  %sticky = and i64 %marked, -2048
  %kept = select i1 %exact, i64 %x, i64 %sticky
  %wide_bits = call i64 @__aeabi_{u}l2d(i64 %kept)
  %wide = bitcast i64 %wide_bits to double
  %narrow = fptrunc double %wide to float
  %bits = bitcast float %narrow to i32
  ret i32 %bits
}}
"""

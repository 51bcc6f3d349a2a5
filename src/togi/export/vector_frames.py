"""The stack that RISC-V code takes for spilled vectors, which LLVM leaves out of a frame's size."""

import re
from collections.abc import Callable
from functools import partial

# A register is as long as the CPU makes it. This is 1,024 bits.
LONGEST_VECTOR_BYTES = 128

_FUNCTION = re.compile(r"^(\w+):$(.*?)^\.Lfunc_end", re.MULTILINE | re.DOTALL)
_RESERVATION = re.compile(r"^\s*csrr\s+\w+, vlenb$.*?^\s*sub\s+sp, sp, (\w+)$", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"^\s*(\w+)\s+(\w+), (.*)$", re.MULTILINE)
# What LLVM multiplies by a constant with.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "csrr": lambda value: value,
    "li": lambda value: value,
    "mv": lambda value: value,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "slli": lambda a, b: a << b,
    **{f"sh{n}add": partial(lambda a, b, n: (a << n) + b, n=n) for n in (1, 2, 3)},
}


def spilled_vector_bytes(assembly: str) -> dict[str, int]:
    """By function: what its prologue takes from the stack pointer, given the longest vectors."""
    spilled = {}
    for name, body in _FUNCTION.findall(assembly):
        if reservation := _RESERVATION.search(body):
            registers = {"vlenb": LONGEST_VECTOR_BYTES}
            for op, result, arguments in _INSTRUCTION.findall(reservation[0]):
                operands = arguments.split(", ")
                if op in _ARITHMETIC and all(x in registers or x.isdecimal() for x in operands):
                    registers[result] = _ARITHMETIC[op](
                        *(registers[x] if x in registers else int(x) for x in operands)
                    )
            spilled[name] = registers[reservation[1]]
    return spilled

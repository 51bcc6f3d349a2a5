"""How types and constants are written in LLVM IR."""

import struct
from functools import cache

import numpy as np

from togi.codegen.loops.ir import Immediate, Type, Value
from togi.errors import UnsupportedError


@cache
def type_text(kind: Type) -> str:
    if kind.lanes > 1:
        return f"<{kind.lanes} x {type_text(kind.scalar)}>"
    dtype = kind.dtype
    if dtype.kind in "iu":
        return f"i{8 * dtype.itemsize}"
    if dtype in (np.float32, np.float64):
        return "float" if dtype == np.float32 else "double"
    if dtype.kind in "bO":
        return "i1" if dtype.kind == "b" else "ptr"
    raise UnsupportedError(f"generated code cannot hold {dtype} values; convert the model to float32")


def overload_suffix(kind: Type) -> str:
    """The part of an intrinsic's name that says which type it works on."""
    element = f"f{8 * kind.dtype.itemsize}" if kind.dtype.kind == "f" else type_text(kind.scalar)
    return f"v{kind.lanes}{element}" if kind.lanes > 1 else element


def value_text(value: Value) -> str:
    return _constant(value) if isinstance(value, Immediate) else f"%v{value.number}"


def _constant(value: Immediate) -> str:
    element = value.type.scalar
    if isinstance(value.value, tuple):
        return f"<{', '.join(f'{type_text(element)} {_number(lane, element)}' for lane in value.value)}>"
    number = _number(value.value, element)
    return number if value.type.lanes == 1 else f"splat ({type_text(element)} {number})"


def typed(value: Value) -> str:
    return f"{type_text(value.type)} {value_text(value)}"


def _number(value: float, kind: Type) -> str:
    if kind.dtype.kind == "f":
        # LLVM wants the bits of the double that equals the float.
        return "0x" + struct.pack(">d", float(kind.dtype.type(value))).hex()
    if kind.dtype.kind == "b":
        return "true" if value else "false"
    if kind.dtype.kind == "O":
        return "null"
    bits = 8 * kind.dtype.itemsize
    return str((int(value) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))

"""Adds one group of narrow products to a sum, with the target's instruction for it."""

import numpy as np

from togi.codegen.loops import Builder, Immediate, Type, Value
from togi.specs import DType
from togi.targets import DotProduct, Form

_INT32 = Type(np.dtype(np.int32))


def group_type(dot: DotProduct, dtype: DType, lanes: int) -> Type:
    """How a group of factors for each lane is held. A core with no vectors keeps it in a word."""
    return _INT32 if dot.form is Form.HALVES else Type(dtype, lanes * dot.group)


def filled_group(dot: DotProduct, value: Immediate, lanes: int) -> Immediate:
    kind = group_type(dot, value.type.dtype, lanes)
    if kind.lanes > 1:
        return Immediate(value.value, kind)
    return Immediate(np.full(dot.group, value.value, value.type.dtype).view(np.int32).item(), kind)


def add_products(builder: Builder, dot: DotProduct, total: Value, left: Value, right: Value) -> Value:
    def call(*operands: Value) -> Value:
        return builder.pure("call", total.type, *operands, detail=dot.intrinsic)

    if dot.form is Form.HALVES:
        for halves in zip(_halves(builder, left, dot.left), _halves(builder, right, dot.right), strict=True):
            total = call(*halves, total)
        return total
    if dot.form is Form.ACROSS:
        signed, adding, in_order = [Immediate(0, _INT32)] * 3
        return call(signed, adding, in_order, total, left, right)
    return (
        call(total, left, right)
        if dot.accumulates
        else builder.pure("add", total.type, total, call(left, right))
    )


def _halves(builder: Builder, word: Value, dtype: DType) -> list[Value]:
    """The even bytes and then the odd ones, widened to 16 bits. The rotation is part of the instruction."""
    rotated = builder.pure("call", _INT32, word, word, Immediate(8, _INT32), detail="llvm.fshr.i32")
    unpack = "llvm.arm.sxtb16" if dtype.kind == "i" else "llvm.arm.uxtb16"
    return [builder.pure("call", _INT32, part, detail=unpack) for part in (word, rotated)]

"""The arguments that convolutions, pools and padding share, and the two orders of an image's dimensions."""

import enum
from typing import Any

import onnx_ir as ir

from togi.frontends.caffe2.builder import Builder, imply_rank, rank_of, with_rank
from togi.frontends.caffe2.records import Operator
from togi.frontends.source import DamageError


class _LegacyPad(enum.IntEnum):
    NOT_SET = 0
    VALID = 1
    SAME = 2
    CAFFE_POOLING = 3


def channels_first(b: Builder, op: Operator, x: ir.Value, rank: int) -> ir.Value:
    """An image or a filter of the operator's order, in ONNX's."""
    return b.transposed(x, [0, rank - 1, *range(1, rank - 1)]) if op.channels_last else imply_rank(x, rank)


def in_own_order(b: Builder, op: Operator, y: ir.Value, rank: int) -> ir.Value:
    return b.transposed(y, [0, *range(2, rank), 1]) if op.channels_last else with_rank(y, rank)


def image_rank(op: Operator, x: ir.Value) -> int:
    """That of an image or a filter. Where nothing says, it has two sides."""
    rank = rank_of(x) or 2 + len(op.integers("kernels", [1, 1]))
    if rank < 2:
        raise DamageError(f"'{x.name}' has no channels")
    return rank


def per_side(op: Operator, name: str, sides: int, default: int | None = None, least: int = 1) -> list[int]:
    """An argument that is spelled `stride`, `stride_h` with `stride_w`, or `strides`."""
    if op.has(f"{name}_h") or op.has(f"{name}_w"):
        values = [op.integer(f"{name}_h", default), op.integer(f"{name}_w", default)]
    elif op.has(name) or not op.has(f"{name}s"):
        values = [op.integer(name, default)] * sides
    else:
        values = op.integers(f"{name}s")
    return _checked(name, values, sides, least)


def pads_of(op: Operator, sides: int, least: int = 0) -> list[int]:
    """The heads and then the tails."""
    names = [f"pad_{edge}" for edge in "tlbr"]
    if op.has("pad") or not any(map(op.has, ["pads", *names])):
        pads = [op.integer("pad", 0)] * (2 * sides)
    else:
        pads = op.integers("pads", [op.integer(name, 0) for name in names])
    return _checked("pad", pads, 2 * sides, least)


def window_attributes(op: Operator, kernel: list[int]) -> dict[str, Any]:
    """For a convolution or a pool."""
    sides = len(kernel)
    strides, dilations = per_side(op, "stride", sides, 1), per_side(op, "dilation", sides, 1)
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    match _legacy_pad(op):
        case _LegacyPad.VALID:
            return attributes
        case _LegacyPad.SAME:
            return {**attributes, "auto_pad": "SAME_UPPER"}
        case _LegacyPad.CAFFE_POOLING:
            # It rounds the output's size up, but starts no window beyond the image. So do these tails.
            heads = pads_of(op, sides)[:sides]
            tails = [min(h + s, k) - 1 for h, s, k in zip(heads, strides, kernel, strict=True)]
            return {**attributes, "pads": heads + tails}
    return {**attributes, "pads": pads_of(op, sides)}


def _legacy_pad(op: Operator) -> _LegacyPad:
    if (number := op.integer("legacy_pad", 0)) not in range(len(_LegacyPad)):
        raise DamageError(f"its legacy_pad is {number}, and must be from 0 to 3")
    return _LegacyPad(number)


def _checked(name: str, values: list[int], count: int, least: int) -> list[int]:
    if len(values) != count or min(values, default=least) < least:
        raise DamageError(f"its {name}s are {values}, and must be {count} numbers of at least {least}")
    return values

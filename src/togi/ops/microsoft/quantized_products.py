"""Matrix products with quantised factors and a float result."""

from typing import NamedTuple

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.microsoft.domain import BYTE, POSITION, REAL, Kind, microsoft, refuse_unless_default, standard
from togi.ops.microsoft.views import biased
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise, reshaped
from togi.ops.shapes import require_broadcast_to
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, literal

_PACKED = Kind("uint8", ("uint8",))
_PACKED_OR_REAL = Kind("uint8 or a float", ("uint8", "float32"))


class Quantized(NamedTuple):
    codes: Tensor
    scale: Tensor
    zero_point: Tensor | None


@microsoft("DynamicQuantizeMatMul", [REAL, BYTE, REAL, BYTE, REAL])
def dynamic_quantize_matmul(node: Node) -> Tensor:
    codes, scale, zero_point = standard(node, "DynamicQuantizeLinear", node.input(0))
    a, b = Quantized(codes, scale, zero_point), Quantized(node.input(1), node.input(2), node.optional(3))
    return biased(dequantized_product(node, a, b), node.optional(4))


@microsoft("MatMulIntegerToFloat", [BYTE, BYTE, REAL, REAL, BYTE, BYTE, REAL])
def matmul_integer_to_float(node: Node) -> Tensor:
    a, b = (Quantized(node.input(n), node.input(n + 2), node.optional(n + 4)) for n in (0, 1))
    return biased(dequantized_product(node, a, b), node.optional(6))


@microsoft(
    "MatMulNBits",
    [REAL, _PACKED, REAL, _PACKED_OR_REAL, POSITION, REAL],
    ["K", "N", "accuracy_level", "bits", "block_size", "weight_prepacked"],
)
def matmul_n_bits(node: Node) -> Tensor:
    """The weights are quantised in blocks along the sum. Constant ones are expanded at compile time."""
    refuse_unless_default(node, weight_prepacked=0)
    if node.optional(4) is not None:
        raise UnsupportedError("a g_idx, which reorders the blocks, is not supported")
    depth, width = node.integer("K"), node.integer("N")
    bits, block = node.integer("bits", 4), node.integer("block_size")
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"weights of {bits} bits are not supported")
    require(min(depth, width, block) > 0, "K, N and block_size must be positive")
    blocks = -(-depth // block)
    codes = _unpacked(node.input(1), width, blocks * block, bits)
    scales, zero_points = (
        _as_matrix(node.input(2), width, blocks),
        _block_zero_points(node, width, blocks, bits),
    )

    def weight(k: Index, column: Index) -> Expr:
        code, zero_point = (
            cast(x, scales.dtype) for x in (codes[column, k], zero_points[column, k // block])
        )
        return (code - zero_point) * scales[column, k // block]

    [y] = standard(node, "MatMul", node.input(0), compute((depth, width), weight))
    return biased(y, node.optional(5))


def dequantized_product(node: Node, a: Quantized, b: Quantized) -> Tensor:
    [sums] = standard(node, "MatMulInteger", a.codes, b.codes, a.zero_point, b.zero_point)
    scales = elementwise(Expr.__mul__, a.scale, b.scale)
    require_broadcast_to(scales.shape, sums.shape)
    return elementwise(lambda total, scale: cast(total, scale.dtype) * scale, sums, scales)


def _block_zero_points(node: Node, width: int, blocks: int, bits: int) -> Tensor:
    given = node.optional(3)
    if given is None:
        return compute((width, blocks), lambda *_: literal(1 << (bits - 1), np.dtype(np.uint8)))
    return (
        _as_matrix(given, width, blocks) if given.dtype.kind == "f" else _unpacked(given, width, blocks, bits)
    )


def _unpacked(packed: Tensor, rows: int, count: int, bits: int) -> Tensor:
    """Each row starts on a byte, and each byte with its low bits."""
    per_byte = 8 // bits
    stored = _as_matrix(packed, rows, -(-count // per_byte))
    shifts = constant(np.arange(0, 8, bits, dtype=packed.dtype), "shifts")
    mask = (1 << bits) - 1
    return compute((rows, count), lambda row, n: (stored[row, n // per_byte] >> shifts[n % per_byte]) & mask)


def _as_matrix(x: Tensor, rows: int, count: int) -> Tensor:
    """Files hold these flat or shaped, by their age."""
    require(x.size == rows * count, f"'{x.name}' is {list(x.shape)}, but must hold {rows}×{count} values")
    return reshaped(x, (rows, count))

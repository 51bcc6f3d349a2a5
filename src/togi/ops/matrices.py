"""Matrix products."""

from collections.abc import Callable
from typing import TypeVar

from togi.errors import UnsupportedError
from togi.ops.functions import is_integer
from togi.ops.node import Node, require
from togi.ops.patterns import Finish, broadcast, broadcast_indices
from togi.ops.registry import operator
from togi.ops.shapes import broadcast_shape, require_broadcast_to
from togi.tensor import Expr, Index, Tensor, compute, sum_over
from togi.tensor.extent import agree

_Item = TypeVar("_Item")


@operator("Gemm")
def gemm(node: Node) -> Tensor:
    a, b, addend = node.input(0), node.input(1), node.optional(2)
    require(b.rank == 2 and (a.rank == 2 or (a.rank > 0 and node.opset >= 29)), _mismatch(a, b))
    swap_a, swap_b = node.flag("transA"), node.flag("transB")
    *rows, depth = _swapped(a.shape, swap_a)
    b_depth, columns = _swapped(b.shape, swap_b)
    require(agree(depth, b_depth), _mismatch(a, b))
    if addend is not None:
        require_broadcast_to(addend.shape, (*rows, columns))
    alpha, beta = node.real("alpha", 1.0), node.real("beta", 1.0)
    if is_integer(a.dtype) and not {alpha, beta} <= {0, 1}:
        raise UnsupportedError("integers cannot be scaled by alpha or beta")

    def element(*at: Index) -> Expr:
        *row, column = at
        total = sum_over([depth], lambda k: a[_swapped((*row, k), swap_a)] * b[_swapped((k, column), swap_b)])
        if addend is None or beta == 0:
            return _scaled(total, alpha)
        return _scaled(total, alpha) + _scaled(broadcast(addend, at), beta)

    return compute((*rows, columns), element)


@operator("MatMul")
def matmul(node: Node) -> Tensor:
    return matrix_product(node.input(0), node.input(1), Expr.__mul__, lambda total, _: total)


def matrix_product(a: Tensor, b: Tensor, times: Callable[[Expr, Expr], Expr], finish: Finish) -> Tensor:
    """As in NumPy: leading dimensions broadcast, and a vector has no rows, or no columns."""
    require(a.rank > 0 and b.rank > 0 and agree(a.shape[-1], b.shape[-2:][0]), _mismatch(a, b))
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-2:][1:]

    def element(*at: Index) -> Expr:
        outer, inner = at[: len(batch)], at[len(batch) :]
        row, column = inner[: len(rows)], inner[len(rows) :]
        left, right = broadcast_indices(a.shape[:-2], outer), broadcast_indices(b.shape[:-2], outer)
        total = sum_over([a.shape[-1]], lambda k: times(a[(*left, *row, k)], b[(*right, k, *column)]))
        return finish(total, at)

    return compute((*batch, *rows, *columns), element)


def _swapped(items: tuple[_Item, ...], swap: bool) -> tuple[_Item, ...]:
    """A shape or indices, with the last two exchanged if `swap`."""
    return items[:-2] + items[-2:][::-1] if swap else items


def _scaled(value: Expr, factor: float) -> Expr:
    return value if factor == 1 else value * factor


def _mismatch(a: Tensor, b: Tensor) -> str:
    return f"cannot multiply {list(a.shape)} by {list(b.shape)}"

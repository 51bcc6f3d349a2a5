"""The determinant, by Gaussian elimination with partial pivoting."""

from togi.ops.functions import absolute, equal, negation
from togi.ops.node import Node, require
from togi.ops.ordering import is_above
from togi.ops.patterns import reshaped
from togi.ops.registry import operator
from togi.tensor import RoutineBuilder, Tensor
from togi.tensor.extent import agree, product


@operator("Det")
def determinant(node: Node) -> Tensor:
    x = node.input(0)
    require(x.rank >= 2 and agree(*x.shape[-2:]), f"it needs square matrices, not {list(x.shape)}")
    matrices, side = product(x.shape[:-2]), x.shape[-1]
    code = RoutineBuilder("determinant", steps=matrices)
    given, n = code.operand(reshaped(x, (matrices, side, side))), code.step
    results, a = code.result(x.shape[:-2], x.dtype), code.result(given.shape, x.dtype)
    with code.loop(side) as row, code.loop(side) as column:
        a[n, row, column] = given[n, row, column]

    results[n] = 1
    with code.loop(side) as k:
        largest = code.variable(k)
        with (
            code.loop(k + 1, side) as row,
            code.when(is_above(*(absolute(a[n, r, k]) for r in (row, largest)))),
        ):
            code.set(largest, row)
        with code.when(largest > k):
            results[n] = -results[n]
            with code.loop(k, side) as column:
                displaced = code.variable(a[n, k, column])
                a[n, k, column] = a[n, largest, column]
                a[n, largest, column] = displaced
        pivot = code.variable(a[n, k, k])
        results[n] *= pivot
        with code.when(negation(equal(pivot, 0))), code.loop(k + 1, side) as row:
            factor = code.variable(a[n, row, k] / pivot)
            with code.loop(k + 1, side) as column:
                a[n, row, column] -= factor * a[n, k, column]
    return code.finish(operations=x.size * side).results[0]

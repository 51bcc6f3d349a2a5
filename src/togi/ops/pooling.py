"""Pools, in any number of dimensions."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import absolute, power
from togi.ops.node import Node, require
from togi.ops.patterns import as_type, averaged, broadcast, elementwise, reduced
from togi.ops.registry import operator
from togi.ops.shapes import Shape
from togi.ops.window import Window, covered_counts, sliding_windows
from togi.tensor import (
    Constant,
    Expr,
    Index,
    Tensor,
    Within,
    compute,
    constant,
    guarded,
    literal,
    minimum,
    padded,
    position,
    reduce,
    select,
)
from togi.tensor.index import row_major_strides
from togi.tensor.primitives import identity


@operator("MaxPool")
def max_pool(node: Node) -> tuple[Tensor, ...]:
    x, windows = _input_and_windows(node)
    peaks = compute(_shape(x, windows), lambda *at: _pooled("max", x, windows, at))
    return (peaks,) if node.output_count == 1 else (peaks, _places_of(peaks, node, windows))


@operator("AveragePool")
def average_pool(node: Node) -> Tensor:
    x, windows = _input_and_windows(node)
    with_padding = node.flag("count_include_pad")
    # Without dilation, the frameworks that export this operator leave the overhang out. With it, there is no
    # such framework to follow, and ONNX's own tests count the overhang while ONNX Runtime does not.
    if with_padding and any(window.dilation > 1 and _hangs_over(window) for window in windows):
        raise UnsupportedError(
            "ONNX's tests and ONNX Runtime disagree on whether count_include_pad counts the part of a "
            "dilated window that ceil_mode lets hang past the padding; add that part to pads, or clear "
            "count_include_pad"
        )
    counts = covered_counts(windows, with_padding)
    if isinstance(counts, Constant):
        shares: Tensor = constant((1 / counts.values).astype(x.dtype), "shares")
    else:
        shares = elementwise(lambda count: 1 / count, as_type(counts, x.dtype))
    return compute(_shape(x, windows), lambda *at: _pooled("add", x, windows, at) * broadcast(shares, at))


@operator("LpPool")
def lp_pool(node: Node) -> Tensor:
    x, windows = _input_and_windows(node)
    order = node.integer("p", 2)
    require(order > 0, "p must be positive")

    def element(*at: Index) -> Expr:
        total = _pooled("add", x, windows, at, lambda value: power(absolute(value), literal(order, x.dtype)))
        return power(total, literal(1 / order, x.dtype))

    return compute(_shape(x, windows), element)


@operator("GlobalAveragePool")
def global_average_pool(node: Node) -> Tensor:
    x = node.input(0)
    return averaged(x.shape, range(2, x.rank), lambda at: x[at])


@operator("GlobalMaxPool")
def global_max_pool(node: Node) -> Tensor:
    x = node.input(0)
    return reduced("max", x.shape, range(2, x.rank), lambda at: x[at])


@operator("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    x, order = node.input(0), node.integer("p", 2)
    require(order > 0, "p must be positive")
    return reduced(
        "add",
        x.shape,
        range(2, x.rank),
        lambda at: power(absolute(x[at]), literal(order, x.dtype)),
        lambda total: power(total, literal(1 / order, x.dtype)),
    )


def _hangs_over(window: Window) -> bool:
    last = (window.count - 1) * window.stride + (window.size - 1) * window.dilation - window.pad_before
    return last >= window.extent + window.pad_after


def _places_of(peaks: Tensor, node: Node, windows: Sequence[Window]) -> Tensor:
    """Where in the flattened input each window first holds its peak."""
    x = node.input(0)
    strides = row_major_strides(x.shape)
    if node.flag("storage_order"):
        strides = (*strides[:2], *row_major_strides(x.shape[:1:-1])[::-1])
    offsets = [compute((n,), lambda i, s=s: position(i * s)) for n, s in zip(x.shape, strides, strict=True)]
    nowhere = identity("min", np.dtype(np.int64))

    def element(*at: Index) -> Expr:
        def candidate(*taps: Index) -> Expr:
            source = (*at[:2], *map(Window.position, windows, at[2:], taps))
            place = functools.reduce(Expr.__add__, map(Tensor.__getitem__, offsets, source))
            found = select(x[source] < peaks[at], nowhere, place)
            return guarded(map(Within, source, x.shape), found, nowhere)

        return minimum(reduce("min", [window.size for window in windows], candidate), position(x.size))

    return compute(peaks.shape, element)


def _input_and_windows(node: Node) -> tuple[Tensor, list[Window]]:
    x = node.input(0)
    return x, sliding_windows(node, x.shape[2:], node.integers("kernel_shape"))


def _shape(x: Tensor, windows: Sequence[Window]) -> Shape:
    return (*x.shape[:2], *(window.count for window in windows))


def _pooled(
    op: str,
    x: Tensor,
    windows: Sequence[Window],
    at: Sequence[Index],
    term: Callable[[Expr], Expr] = lambda value: value,
) -> Expr:
    def under(*taps: Index) -> Expr:
        source = (*at[:2], *map(Window.position, windows, at[2:], taps))
        return term(padded(x, source, identity(op, x.dtype)))

    return reduce(op, [window.size for window in windows], under)

"""MaxUnpool, which is a scatter into a flat tensor of zeros."""

import math
from dataclasses import replace

from togi.ops.node import Node, Typed, require
from togi.ops.patterns import reshaped
from togi.ops.registry import declare, operator
from togi.ops.shapes import checked_shape, same_shape
from togi.ops.window import transposed_windows
from togi.tensor import Tensor, compute, literal

_SCATTER_OPSET = 18


@operator("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x, places = node.input(0), node.input(1)
    require(same_shape(places.shape, x.shape), f"indices of {list(places.shape)} do not suit {list(x.shape)}")
    windows = transposed_windows(node, x.shape[2:], node.integers("kernel_shape"))
    shape = checked_shape(node.known_extents(2, (*x.shape[:2], *(window.extent for window in windows))))
    require(
        len(shape) == x.rank and same_shape(shape[:2], x.shape[:2]),
        f"an output of {list(shape)} does not suit {list(x.shape)}",
    )
    zeros = compute((math.prod(shape),), lambda _: literal(0, x.dtype))
    operands = tuple(map(Typed.of, (zeros, reshaped(places, (x.size,)), reshaped(x, (x.size,)))))
    (flat,) = declare(
        replace(node, operator="ScatterElements", opset=_SCATTER_OPSET, attributes={}, operands=operands)
    )
    return reshaped(flat.tensor, shape)

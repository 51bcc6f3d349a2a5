"""Operators that rearrange or repeat all of a tensor's elements. Each is a view: it changes indices alone."""

import math

from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, reshaped, transposed
from togi.ops.registry import operator
from togi.ops.shapes import broadcast_shape, checked_shape, dimensions_of
from togi.tensor import Tensor, compute


@operator("Identity")
def identity(node: Node) -> Tensor:
    return node.input(0)


@operator("Reshape")
def reshape(node: Node) -> Tensor:
    x, wanted = node.input(0), node.known_integers(1)
    mismatch = f"cannot reshape {list(x.shape)} to {list(wanted)}"
    shape = list(wanted)
    if not node.flag("allowzero"):
        require(0 not in wanted[x.rank :], mismatch)
        shape = [extent or x.shape[dimension] for dimension, extent in enumerate(wanted)]
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = x.size // -math.prod(shape)
    require(min(shape, default=0) >= 0 and math.prod(shape) == x.size, mismatch)
    return reshaped(x, shape)


@operator("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node.input(0), node.integer("axis", 1)
    require(abs(axis) <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node.input(0)
    units = [dimension for dimension, extent in enumerate(x.shape) if extent == 1]
    dropped = dimensions_of(node.moved_integers("axes", 1, since=13, default=units), x.rank)
    require(set(dropped) <= set(units), f"cannot squeeze axes {list(dropped)} of {list(x.shape)}")
    return reshaped(x, [extent for dimension, extent in enumerate(x.shape) if dimension not in dropped])


@operator("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    x, axes = node.input(0), node.moved_integers("axes", 1, since=13)
    shape = list(x.shape)
    for dimension in sorted(dimensions_of(axes, x.rank + len(axes))):
        shape.insert(dimension, 1)
    return reshaped(x, shape)


@operator("Transpose")
def transpose(node: Node) -> Tensor:
    x = node.input(0)
    permutation = node.integers("perm", range(x.rank)[::-1])
    require(sorted(permutation) == [*range(x.rank)], f"{list(permutation)} does not permute {x.rank} axes")
    return transposed(x, permutation)


@operator("Expand")
def expand(node: Node) -> Tensor:
    x = node.input(0)
    shape = broadcast_shape(x.shape, checked_shape(node.known_integers(1)))
    return compute(shape, lambda *at: broadcast(x, at))


@operator("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node.input(0), checked_shape(node.known_integers(1))
    require(len(repeats) == x.rank, f"{len(repeats)} repeats do not suit rank {x.rank}")
    return compute(
        [extent * times for extent, times in zip(x.shape, repeats, strict=True)],
        lambda *at: x[tuple(index % max(extent, 1) for index, extent in zip(at, x.shape, strict=True))],
    )


@operator("DepthToSpace")
def depth_to_space(node: Node) -> Tensor:
    x, block = _image_and_block(node)
    batch, depth, height, width = x.shape
    channels, rest = divmod(depth, block * block)
    require(rest == 0, f"{depth} channels do not fill blocks of {block}×{block}")
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = transposed(reshaped(x, (batch, block, block, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = transposed(reshaped(x, (batch, channels, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    return reshaped(blocks, (batch, channels, height * block, width * block))


@operator("SpaceToDepth")
def space_to_depth(node: Node) -> Tensor:
    x, block = _image_and_block(node)
    batch, channels, height, width = x.shape
    require(height % block == width % block == 0, f"blocks of {block} do not divide {height}×{width}")
    rows, columns = height // block, width // block
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = transposed(reshaped(x, (batch, channels, rows, block, columns, block)), order)
    return reshaped(blocks, (batch, channels * block * block, rows, columns))


def _image_and_block(node: Node) -> tuple[Tensor, int]:
    x, block = node.input(0), node.integer("blocksize")
    require(x.rank == 4, f"its input must have rank 4, not {x.rank}")
    require(block > 0, "blocksize must be positive")
    return x, block

"""Operators that rearrange or repeat all of a tensor's elements. Each is a view: it changes indices alone."""

from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, reshaped, transposed
from togi.ops.registry import operator
from togi.ops.shapes import broadcast_shape, checked_shape, dimensions_of, same_shape
from togi.tensor import Extent, Tensor, compute
from togi.tensor.extent import agree, exact_quotient, has_example, product


@operator("Identity")
def identity(node: Node) -> Tensor:
    return node.input(0)


@operator("Reshape")
def reshape(node: Node) -> Tensor:
    x, wanted = node.input(0), node.known_extents(1)
    mismatch = f"cannot reshape {list(x.shape)} to {list(wanted)}"
    # The values 0 and -1 are instructions, so a formula that has one of them is replaced by it.
    shape = [extent if extent >= 0 else int(extent) for extent in wanted]
    if not node.flag("allowzero"):
        for dimension, extent in enumerate(shape):
            if x.shape[dimension : dimension + 1] != (extent,) and _asks_for_a_copy(extent):
                require(dimension < x.rank, mismatch)
                shape[dimension] = x.shape[dimension]
    if shape.count(-1) == 1 and 0 not in shape:
        others = -product(shape)
        if (rest := exact_quotient(x.size, others)) is None:
            require(others > 0, mismatch)
            rest = x.size // others
        shape[shape.index(-1)] = rest
    require(all(extent >= 0 for extent in shape) and agree(product(shape), x.size), mismatch)
    return reshaped(x, shape)


@operator("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node.input(0), node.integer("axis", 1)
    require(abs(axis) <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@operator("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node.input(0)
    if "axes" in node.attributes or node.optional(1) is not None:
        dropped = dimensions_of(node.moved_integers("axes", 1, since=13), x.rank)
    else:
        dropped = tuple(dimension for dimension, extent in enumerate(x.shape) if agree(extent, 1))
    require(
        all(agree(x.shape[dimension], 1) for dimension in dropped),
        f"cannot squeeze axes {list(dropped)} of {list(x.shape)}",
    )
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
    shape = broadcast_shape(x.shape, checked_shape(node.known_extents(1)))
    return compute(shape, lambda *at: broadcast(x, at))


@operator("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node.input(0), checked_shape(node.known_extents(1))
    require(len(repeats) == x.rank, f"{len(repeats)} repeats do not suit rank {x.rank}")
    return compute(
        [extent * times for extent, times in zip(x.shape, repeats, strict=True)],
        lambda *at: x[tuple(index % (extent or 1) for index, extent in zip(at, x.shape, strict=True))],
    )


@operator("DepthToSpace")
def depth_to_space(node: Node) -> Tensor:
    x, block = _image_and_block(node)
    batch, depth, height, width = x.shape
    channels, rest = divmod(depth, block * block)
    require(agree(rest, 0), f"{depth} channels do not fill blocks of {block}×{block}")
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = transposed(reshaped(x, (batch, block, block, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = transposed(reshaped(x, (batch, channels, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    return reshaped(blocks, (batch, channels, height * block, width * block))


@operator("SpaceToDepth")
def space_to_depth(node: Node) -> Tensor:
    x, block = _image_and_block(node)
    batch, channels, height, width = x.shape
    require(
        same_shape((height % block, width % block), (0, 0)),
        f"blocks of {block} do not divide {height}×{width}",
    )
    rows, columns = height // block, width // block
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = transposed(reshaped(x, (batch, channels, rows, block, columns, block)), order)
    return reshaped(blocks, (batch, channels * block * block, rows, columns))


def _asks_for_a_copy(extent: Extent) -> bool:
    """A count that is found at run time stands for itself, or the shape would have no formula."""
    return has_example(extent) and extent >= 0 and extent < 1


def _image_and_block(node: Node) -> tuple[Tensor, int]:
    x, block = node.input(0), node.integer("blocksize")
    require(x.rank == 4, f"its input must have rank 4, not {x.rank}")
    require(block > 0, "blocksize must be positive")
    return x, block

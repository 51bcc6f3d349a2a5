"""Chooses the order in which each stored tensor's dimensions lie in memory.

No operator asks for a layout. A tensor follows the memory order of what it is computed from, and a dimension
that only its weights vary along goes innermost. Convolutions thus come out channels-last whatever the file
says, and the transposes between them become strides.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from togi.plan.buffers import OVERREAD_BYTES, Buffer, Layout, Region, Ring
from togi.plan.fusion import Fusion, Stage
from togi.tensor import Axis, Constant, Load, Tensor
from togi.tensor.index import row_major_strides
from togi.tensor.traversal import loads, reduction_of

_CACHE_LINE = 64
# Rows this far apart fall into the same few sets of a first-level cache, and a tile reads many rows at once.
_CONFLICTING_STRIDE = 1024


def assign_layouts(inputs: Sequence[Tensor], fusion: Fusion) -> dict[Tensor, Layout]:
    layouts: dict[Tensor, Layout] = {}
    for region, tensors in (Region.INPUT, inputs), (Region.OUTPUT, fusion.outputs):
        for position, tensor in enumerate(tensors):
            buffer = Buffer(tensor.name, (tensor.size,), tensor.dtype, region, position)
            layouts[tensor] = Layout(buffer, row_major_strides(tensor.shape))

    columns = dict(filter(None, map(_column_dimension, fusion.stages)))
    for stage in fusion.stages:
        nesting: list[Tensor] = [stage.output]
        while nesting[-1] not in layouts and nesting[-1] in fusion.slots:
            nesting.append(fusion.slots[nesting[-1]].whole)
        outermost = nesting.pop()
        if outermost not in layouts:
            last = stage.innermost or columns.get(outermost, ())
            order = [dimension for dimension in _preferred_order(stage, layouts) if dimension not in last]
            layouts[outermost] = _allocate(outermost, [*order, *last], Region.ARENA)
        for part in reversed(nesting):
            slot = fusion.slots[part]
            whole = layouts[slot.whole]
            layouts[part] = replace(
                whole, offset=whole.offset + slot.start * whole.strides[slot.whole.dimension]
            )
    return layouts


def memory_order(tensor: Tensor, layout: Layout) -> list[int]:
    """The dimensions that are longer than 1, outermost first."""
    return sorted((d for d in range(tensor.rank) if tensor.shape[d] > 1), key=lambda d: -layout.strides[d])


def laid_out_like(tensor: Tensor, model: Tensor, layout: Layout) -> Layout:
    """A buffer for `tensor` with its dimensions in the order that `layout` gives those of `model`."""
    return _allocate(tensor, memory_order(model, layout), Region.ARENA)


def as_ring(tensor: Tensor, layout: Layout, rows: int) -> Layout:
    """The layout that keeps only the latest `rows` of the outermost dimension, in a thread's scratch."""
    order = memory_order(tensor, layout)
    return _allocate(tensor, order, Region.SCRATCH, Ring(order[0], rows))


def _allocate(tensor: Tensor, order: Sequence[int], region: Region, ring: Ring | None = None) -> Layout:
    strides = [0] * tensor.rank
    size = 1
    for depth, dimension in enumerate(reversed(order)):
        if depth == 1 and size * tensor.dtype.itemsize % _CONFLICTING_STRIDE == 0:
            size += _CACHE_LINE // tensor.dtype.itemsize
        strides[dimension] = size
        size *= ring.rows if ring and ring.dimension == dimension else tensor.shape[dimension]
    if tensor.dtype.kind in "iu":
        size += OVERREAD_BYTES // tensor.dtype.itemsize
    return Layout(Buffer(tensor.name, (size,), tensor.dtype, region), tuple(strides), ring=ring)


def _matrices(stage: Stage) -> tuple[Load, Load] | None:
    """The factors of a product of two stored matrices, such as those of attention."""
    reduction = reduction_of(stage.body)
    reads = [load for load in loads(reduction) if not isinstance(load.tensor, Constant)] if reduction else []
    if (
        len(reads) == 2
        and reads[0].free_axes - reads[1].free_axes
        and reads[1].free_axes - reads[0].free_axes
    ):
        return reads[0], reads[1]
    return None


def _column_dimension(stage: Stage) -> tuple[Tensor, tuple[int, ...]] | None:
    """A right-hand matrix is read as vectors of columns, so whoever computes it should store it that way."""
    if not (matrices := _matrices(stage)):
        return None
    left, right = matrices
    columns = right.free_axes - left.free_axes
    return right.tensor, tuple(d for d, index in enumerate(right.indices) if index.axes & columns)[-1:]


def _preferred_order(stage: Stage, layouts: Mapping[Tensor, Layout]) -> list[int]:
    axes = stage.output.axes
    reduction = reduction_of(stage.body)
    reads = [load for load in loads(reduction or stage.body) if not isinstance(load.tensor, Constant)]
    if not reads:
        return list(range(len(axes)))
    leader = reads[0] if reduction else max(reads, key=lambda load: len(load.free_axes))
    distances = [_distance(leader, layouts[leader.tensor], axis) for axis in axes]
    matrices = _matrices(stage)
    batch = matrices[0].free_axes & matrices[1].free_axes if matrices else frozenset()
    return sorted(range(len(axes)), key=lambda d: (axes[d] not in batch, -distances[d]))


def _distance(load: Load, layout: Layout, axis: Axis) -> int:
    """The largest stride among the dimensions of `load` that move with `axis`."""
    pairs = zip(load.indices, layout.strides, strict=True)
    return max((stride for index, stride in pairs if axis in index.axes), default=0)

"""Chooses the order in which each stored tensor's dimensions lie in memory.

No operator asks for a layout. A tensor follows the memory order of what it is computed from, and a dimension
that only its weights vary along goes innermost. Convolutions thus come out channels-last whatever the file
says, and the transposes between them become strides.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from togi.plan.buffers import OVERREAD_BYTES, Buffer, Layout, Region, Ring
from togi.plan.fusion import Fusion, Stage
from togi.targets import Core
from togi.tensor import Axis, Constant, Load, Tensor
from togi.tensor.extent import Extent, typical
from togi.tensor.index import row_major_strides
from togi.tensor.traversal import loads, reduction_of

# Rows this far apart fall into the same few sets of a first-level cache, and a tile reads many rows at once.
_CONFLICTING_STRIDE = 1024


def dense_layout(tensor: Tensor, region: Region = Region.ARENA, position: int = 0) -> Layout:
    spare = OVERREAD_BYTES // tensor.dtype.itemsize if region is Region.ARENA else 0
    size, order = tensor.size + spare, tuple(range(tensor.rank))
    buffer = Buffer(tensor.name, (size,), tensor.dtype, region, position, spare, tensor.shape, order)
    return Layout(buffer, row_major_strides(tensor.shape))


def dense_layouts(tensors: Sequence[Tensor], region: Region) -> list[Layout]:
    return [dense_layout(tensor, region, position) for position, tensor in enumerate(tensors)]


def assign_layouts(given: Mapping[Tensor, Layout], fusion: Fusion, core: Core) -> dict[Tensor, Layout]:
    """`given` holds those of the inputs and the outputs."""
    layouts = {tensor: dense_layout(tensor) for tensor in fusion.dense} | dict(given)
    columns = dict(filter(None, map(_column_dimension, fusion.stages)))
    depths = dict(filter(None, map(_depth_dimensions, fusion.stages)))
    for stage in fusion.stages:
        nesting: list[Tensor] = [stage.output]
        while nesting[-1] not in layouts and nesting[-1] in fusion.slots:
            nesting.append(fusion.slots[nesting[-1]].whole)
        outermost = nesting.pop()
        if outermost not in layouts:
            preferred = _preferred_order(stage, layouts)
            last = stage.innermost or columns.get(outermost, ())
            if not last and matrices_of(stage) and depths.get(outermost, ())[-1:] == (*preferred[-1:],):
                last = depths.get(outermost, ())
            order = [dimension for dimension in preferred if dimension not in last]
            layouts[outermost] = _allocate(
                outermost, [*order, *last], Region.ARENA, core, staggered=stage.staggered
            )
        for part in reversed(nesting):
            slot = fusion.slots[part]
            whole = layouts[slot.whole]
            layouts[part] = replace(
                whole, offset=whole.offset + slot.start * whole.strides[slot.whole.dimension]
            )
    return layouts


def memory_order(tensor: Tensor, layout: Layout) -> list[int]:
    """The dimensions that are longer than 1, outermost first."""
    return sorted(
        (d for d in range(tensor.rank) if tensor.shape[d] != 1), key=lambda d: -typical(layout.strides[d])
    )


def laid_out_like(tensor: Tensor, model: Tensor, layout: Layout, core: Core) -> Layout:
    """A buffer for `tensor` with its dimensions in the order that `layout` gives those of `model`."""
    return _allocate(tensor, memory_order(model, layout), Region.ARENA, core)


def as_ring(tensor: Tensor, layout: Layout, rows: int, core: Core) -> Layout:
    """The layout that keeps only the latest `rows` of the outermost dimension, in a thread's scratch."""
    order = memory_order(tensor, layout)
    return _allocate(tensor, order, Region.SCRATCH, core, Ring(order[0], rows))


def as_block(tensor: Tensor, layout: Layout, starts: Mapping[int, tuple[Extent, int]], core: Core) -> Layout:
    """The layout that keeps only so many entries from a start along some dimensions, in scratch."""
    shape = tuple(starts[d][1] if d in starts else extent for d, extent in enumerate(tensor.shape))
    order = sorted(memory_order(tensor, layout), key=lambda dimension: dimension not in starts)
    block = _allocate(Tensor(tensor.name, shape, tensor.dtype), order, Region.SCRATCH, core)
    return replace(block, offset=-sum(start * block.strides[d] for d, (start, _) in starts.items()))


def _allocate(
    tensor: Tensor,
    order: Sequence[int],
    region: Region,
    core: Core,
    ring: Ring | None = None,
    staggered: int | None = None,
) -> Layout:
    strides: list[Extent] = [0] * tensor.rank
    size: Extent = 1
    for depth, dimension in enumerate(reversed(order)):
        if (depth == 1 or dimension == staggered) and size * tensor.dtype.itemsize % _CONFLICTING_STRIDE == 0:
            size += core.cache_line_bytes // tensor.dtype.itemsize
        strides[dimension] = size
        size *= ring.rows if ring and ring.dimension == dimension else tensor.shape[dimension]
    spare = OVERREAD_BYTES // tensor.dtype.itemsize if tensor.dtype.kind in "iu" else 0
    buffer = Buffer(tensor.name, (size + spare,), tensor.dtype, region, 0, spare, tensor.shape, tuple(order))
    return Layout(buffer, tuple(strides), ring=ring)


def matrices_of(stage: Stage) -> tuple[Load, Load] | None:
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
    if not (matrices := matrices_of(stage)):
        return None
    left, right = matrices
    columns = right.free_axes - left.free_axes
    return right.tensor, tuple(d for d, index in enumerate(right.indices) if index.axes & columns)[-1:]


def _depth_dimensions(stage: Stage) -> tuple[Tensor, tuple[int, ...]] | None:
    """The dimensions along which a product with weights sums its left factor, such as attention's heads.

    With those innermost, all of its other dimensions are one run of rows.
    """
    reduction = reduction_of(stage.body)
    match loads(reduction) if reduction else []:
        case [Load(tensor, indices), Load(Constant())] if reduction:
            return tensor, tuple(
                d for d, index in enumerate(indices) if index.axes.intersection(reduction.axes)
            )
    return None


def _preferred_order(stage: Stage, layouts: Mapping[Tensor, Layout]) -> list[int]:
    axes = stage.output.axes
    reduction = reduction_of(stage.body)
    reads = [load for load in loads(reduction or stage.body) if not isinstance(load.tensor, Constant)]
    if not reads:
        return list(range(len(axes)))
    leader = reads[0] if reduction else max(reads, key=lambda load: len(load.free_axes))
    distances = [_distance(leader, layouts[leader.tensor], axis) for axis in axes]
    matrices = matrices_of(stage)
    batch = matrices[0].free_axes & matrices[1].free_axes if matrices else frozenset()
    # Along an axis that nothing varies with, whole runs of the other axes repeat.
    repeating = {axis for axis in axes if axis.extent != 1} - stage.body.free_axes
    return sorted(
        range(len(axes)), key=lambda d: (axes[d] not in batch, axes[d] not in repeating, -distances[d])
    )


def _distance(load: Load, layout: Layout, axis: Axis) -> int:
    """The largest stride among the dimensions of `load` that move with `axis`."""
    pairs = zip(load.indices, layout.strides, strict=True)
    return max((typical(stride) for index, stride in pairs if axis in index.axes), default=0)

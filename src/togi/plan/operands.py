"""Another declaration of a product: an operand that it reads many times is first copied into a better order.

Weights are always packed, at compile time. This is for activations, above all a model's inputs, whose layout
is not togi's to choose.
"""

from dataclasses import replace

from togi.plan.algorithms import Algorithm, Algorithms
from togi.plan.fusion import Stage
from togi.plan.layout import matrices_of
from togi.targets import Target
from togi.tensor import Apply, Axis, Computed, Constant, Extent, Index, Load, Placeholder, Reduce, compute
from togi.tensor.extent import product, typical
from togi.tensor.traversal import loads, reduction_of, replaced

# A copy costs about as much as reading each element this many times.
_FEWEST_USES = 16


def packed_operands(stage: Stage, target: Target) -> Algorithms:
    reduction = reduction_of(stage.body)
    if reduction is None or reduction.dtype.kind != "f" or target.lanes == 1 or not target.core.has_caches:
        return
    if matrices := matrices_of(stage):
        yield from _panels(stage, reduction, *matrices, target)
    elif isinstance(reduction.term, Apply) and reduction.term.op == "mul":
        yield from _channels_last(stage, reduction, target)


def _panels(stage: Stage, reduction: Reduce, left: Load, right: Load, target: Target) -> Algorithms:
    """The right-hand matrix in strips as wide as a register tile, each one stretch of memory."""
    columns, rows = right.free_axes - left.free_axes, left.free_axes - right.free_axes
    uses = typical(product(axis.extent for axis in rows))
    unguarded = isinstance(reduction.term, Apply) and right in reduction.term.operands
    if len(columns) != 1 or uses < _FEWEST_USES or not unguarded or right.symbols:
        return
    (column,) = columns
    if column in reduction.axes or not isinstance(column.extent, int):
        return
    widths = (vectors * target.lanes for vectors in (target.vector_registers // 8, 3, 2))
    width = next((n for n in widths if column.extent % n == 0), column.extent)
    batch = [axis for axis in stage.output.axes if axis in right.free_axes and axis is not column]
    depth = [axis for axis in reduction.axes if axis in right.free_axes]

    def declare() -> list[Stage]:
        def element(*at: Index) -> Load:
            *outer, place = at
            values = dict(zip([*batch, column, *depth], outer, strict=True))
            values[column] = values[column] * width + place
            return replace(right, indices=tuple(index.substitute(values) for index in right.indices))

        shape = [*_extents(batch), column.length // width, *_extents(depth), width]
        packed = compute(shape, element, f"{right.tensor.name}/panels")
        at = (
            *(a.index for a in batch),
            column.index // width,
            *(a.index for a in depth),
            column.index % width,
        )
        return [
            _copying(packed, stage, tuple(range(packed.rank))),
            replace(stage, body=replaced(stage.body, right, packed[at])),
        ]

    # Unpacked, a strip is a few bytes from each of many rows, and takes up a fraction of the cache's sets.
    spans = typical(product(_extents([column, *depth]))) * right.dtype.itemsize
    across = isinstance(right.tensor, Placeholder) and right.indices[-1].stride(column) != 1
    yield Algorithm(
        "packed", declare, across or (spans > 4 * target.core.l1_bytes and uses >= 4 * _FEWEST_USES)
    )


def _channels_last(stage: Stage, reduction: Reduce, target: Target) -> Algorithms:
    """An input whose channels, which the weights vary along, lie far apart."""
    match loads(reduction):
        case [Load(Placeholder() as tensor) as source, Load(Constant()) as weight]:
            pass
        case _:
            return
    channels = [d for d, index in enumerate(source.indices) if index.axes and index.axes <= weight.free_axes]
    # A side that the window covers whole looks like channels too.
    channel = max(channels, key=lambda d: typical(tensor.shape[d]), default=None)
    if channel is None or typical(tensor.shape[channel]) < target.lanes:
        return
    if all(extent == 1 for extent in tensor.shape[channel + 1 :]):
        return

    def declare() -> list[Stage]:
        copy = compute(tensor.shape, lambda *at: tensor[at], f"{tensor.name}/channels last")
        return [
            _copying(copy, stage, (channel,)),
            replace(stage, body=replaced(stage.body, source, copy[source.indices])),
        ]

    yield Algorithm("packed", declare, favoured=False)


def _copying(copy: Computed, reader: Stage, innermost: tuple[int, ...]) -> Stage:
    return Stage(copy, copy.body, reader.fused, innermost)


def _extents(axes: list[Axis]) -> list[Extent]:
    return [axis.extent for axis in axes]

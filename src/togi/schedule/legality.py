"""What the lowering takes for granted about a schedule. One from a record or a user's rule is checked."""

import math
from collections.abc import Iterator

from togi.plan import Nest
from togi.schedule.dots import dot_product_for
from togi.schedule.schedule import Schedule
from togi.targets import Target
from togi.tensor import Axis, Constant

# Multiply-adds in one pass of the innermost loop. Each is an instruction, so this bounds the time to compile.
MOST_UNROLLED = 1024
_MOST_BLOCKS = 16


def fault_in(schedule: Schedule, nest: Nest, target: Target) -> str | None:
    return next(_faults(schedule, nest, target), None)


def can_mix(axis: Axis, nest: Nest) -> bool:
    """Weights are packed in tiles of one size, and the tiles of a free axis are chosen at run time."""
    weighted = any(isinstance(load.tensor, Constant) and axis in load.free_axes for load in nest.loads)
    return isinstance(axis.extent, int) and not weighted and axis not in nest.unrolled


def _faults(schedule: Schedule, nest: Nest, target: Target) -> Iterator[str]:
    """Each check relies on those before it."""
    outputs, reduced = ({axis.name: axis for axis in axes} for axes in (nest.axes, nest.reduce_axes))
    axes, order = outputs | reduced, [loop.axis for loop in schedule.loops]
    if sorted(order) != sorted(axes) or set(order[: len(outputs)]) != outputs.keys():
        yield f"its loops must be an order of ({' '.join(outputs)}) and then one of ({' '.join(reduced)})"
    for role, allowed in (("vector", axes), ("parallel", outputs), ("window", reduced), ("mixed", outputs)):
        if (name := getattr(schedule, role)) not in (None, *allowed):
            yield f"{role}({name}) must name one of {' '.join(allowed)}"
    vector = axes[schedule.vector] if schedule.vector else None
    fixed = nest.unrolled | ({nest.row: 1} if nest.row else {})
    for axis, step in fixed.items():
        if schedule.step(axis.name) != step or axis is vector:
            yield f"{axis} must have the step {step}, and cannot run along the lanes"
    if nest.row and schedule.parallel != nest.row.name:
        yield f"{nest.row}, the axis of a chain's rows, must be the parallel one"
    dot = dot_product_for(nest, vector, target) if schedule.group != 1 else None
    if schedule.group != 1 and not (dot and dot.group == schedule.group):
        yield f"no dot product takes {schedule.group} of its terms"
    if dot and schedule.step(nest.reduce_axes[-1].name) % dot.group:
        yield f"the step of {nest.reduce_axes[-1]} must be a multiple of {dot.group}"
    lanes = 1 if vector is None or (dot and dot.is_scalar) else target.lanes
    if schedule.step(schedule.vector) % lanes:
        yield f"the step of {vector} must be a multiple of {lanes}"
    if vector and vector.name in (schedule.window, schedule.mixed):
        yield f"{vector} runs along the lanes, and can have no other role"
    if schedule.mixed and not can_mix(outputs[schedule.mixed], nest):
        yield f"the tiles of {schedule.mixed} must have one size"
    if any(b.axis not in outputs or b.step % schedule.step(b.axis) for b in schedule.blocks):
        yield "a block must be a whole number of an output axis's tiles"
    if len(schedule.blocks) > _MOST_BLOCKS:
        yield f"it has more than {_MOST_BLOCKS} blocks"
    if math.prod(loop.step for loop in schedule.loops) > MOST_UNROLLED * lanes * schedule.group:
        yield f"its tile has more than {MOST_UNROLLED} terms"

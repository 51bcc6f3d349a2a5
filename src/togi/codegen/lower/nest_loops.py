"""The loops over a nest's output, from cache blocks down to the register tile."""

from collections.abc import Mapping, Sequence

from togi.codegen.loops import Function, Value, word
from togi.codegen.lower.frame import Frame
from togi.codegen.lower.packing import Packing
from togi.codegen.lower.tile import lower_tile
from togi.codegen.lower.tiling import each_tile
from togi.codegen.lower.values import Values
from togi.plan import Nest
from togi.schedule import Loop, Schedule
from togi.targets import Target

Limits = Mapping[str, tuple[Value, Value]]


def lower_nest(name: str, nest: Nest, schedule: Schedule, packing: Packing, target: Target) -> Function:
    """`name(*buffers, weights, begin, end, *symbols)`, which computes `begin:end` of the parallel axis.

    `begin` must be a whole number of steps.
    """
    frame = Frame(nest, schedule, packing, target)
    limits = {schedule.parallel: (frame.begin, frame.end)} if schedule.parallel else {}
    _blocks(frame, Values(frame), schedule.blocks, limits)
    return frame.builder.finish(name, disjoint_pointers=True)


def _blocks(frame: Frame, values: Values, blocks: Sequence[Loop], limits: Limits) -> None:
    if not blocks:
        _tiles(frame, values, frame.schedule.loops[: len(frame.nest.axes)], limits)
        return
    builder, block = frame.builder, blocks[0]
    begin, end = limits.get(block.axis) or (word(0), frame.value(frame.axes[block.axis].extent))
    with builder.loop(begin, end, block.step) as start:
        stop = builder.words("min", builder.words("add", start, block.step), end)
        _blocks(frame, values, blocks[1:], {**limits, block.axis: (start, stop)})


def _tiles(frame: Frame, values: Values, loops: Sequence[Loop], limits: Limits) -> None:
    if not loops:
        lower_tile(frame, values)
        return
    for _ in each_tile(frame, frame.axes[loops[0].axis], frame.nest.conditions, limits.get(loops[0].axis)):
        _tiles(frame, values, loops[1:], limits)

"""The analytic choice of a schedule: the cheapest register tile, then loops ordered round the caches."""

import math

from togi.plan import Nest
from togi.schedule.profile import Profile
from togi.schedule.schedule import Loop, Schedule
from togi.schedule.tiles import (
    LONGEST_UNROLLED_WINDOW,
    Tile,
    cycles,
    legal_tiles,
    mixes,
    registers_for,
    registers_needed,
)
from togi.targets import Target
from togi.tensor import Axis
from togi.tensor.extent import Symbolic, product, typical


def default_schedule(nest: Nest, target: Target) -> Schedule:
    profile = Profile(nest, target)
    target = profile.target
    tile = min(fitting_tiles(profile, target), key=lambda tile: cycles(tile, profile, target))
    return schedule_for(tile, profile, target)


def fitting_tiles(profile: Profile, target: Target) -> list[Tile]:
    return [
        tile
        for tile in legal_tiles(profile, target)
        if tile.vector is None or registers_needed(tile, profile, target) <= registers_for(profile, target)
    ]


def schedule_for(tile: Tile, profile: Profile, target: Target) -> Schedule:
    nest = profile.nest
    steps = _steps(tile, nest, profile.group(tile.vector), target)
    order = list(nest.axes)
    if tile.pixel and tile.vector in order:
        # The tile's own axes go innermost, so that their guards are decided inside all the other loops.
        order = [axis for axis in order if axis not in (tile.pixel, tile.vector)] + [tile.pixel, tile.vector]
    outer = [axis for axis in order if axis is not tile.vector]
    parallel = max(
        outer + [axis for axis in order if axis is tile.vector],
        key=lambda axis: _shareability(axis, steps),
        default=None,
    )
    blocks: tuple[Loop, ...] = ()
    prefetch = False

    # Weights are what the vector axis alone moves through; activations are read again for each of its steps.
    weights = sum(
        s.bytes for s in profile.term_streams if tile.vector in s.strides and tile.pixel not in s.strides
    )
    activations = sum(s.bytes for s in profile.term_streams if tile.vector not in s.strides)
    if (
        tile.vector in order
        and activations
        and target.core.has_caches
        and weights > target.core.l1_bytes * 3 // 4
    ):
        # One panel of weights then stays in the nearest cache while a block of activations passes by.
        grouped = [axis for axis in outer if axis is nest.row or _moves_weights(axis, tile, profile)]
        passing = [axis for axis in outer if axis not in grouped]
        order = [*grouped, tile.vector, *passing]
        prefetch = nest.row is None and bool(passing)
        per_group = activations // max(typical(product(axis.extent for axis in grouped)), 1)
        if passing and nest.row is None:
            blocks = _blocks(passing[0], steps[passing[0]], per_group / (target.core.l2_bytes // 2))
        if weights > activations + typical(nest.output.bytes):
            parallel = max([*grouped, tile.vector], key=lambda axis: _shareability(axis, steps))

    parallel = nest.row or parallel
    return Schedule(
        loops=tuple(Loop(axis.name, steps[axis]) for axis in (*order, *nest.reduce_axes)),
        vector=tile.vector.name if tile.vector else None,
        parallel=parallel.name if parallel else None,
        window=tile.window.name if tile.window else None,
        group=profile.group(tile.vector),
        blocks=blocks,
        prefetch=prefetch,
        mixed=tile.pixel.name if tile.pixel and mixes(tile, profile) else None,
    )


def _blocks(axis: Axis, step: int, fills: float) -> tuple[Loop, ...]:
    """Cuts an axis along which the activations would fill their share of the cache `fills` times."""
    if isinstance(axis.extent, Symbolic):
        return (Loop(axis.name, max(int(typical(axis.extent) / fills) // step, 1) * step),) if fills else ()
    tiles = -(-axis.extent // step)
    return (Loop(axis.name, -(-tiles // math.ceil(fills)) * step),) if fills > 1 else ()


def _steps(tile: Tile, nest: Nest, group: int, target: Target) -> dict[Axis, int]:
    steps = dict.fromkeys((*nest.axes, *nest.reduce_axes), 1) | nest.unrolled
    if tile.vector:
        steps[tile.vector] = tile.vectors * target.lanes
    if tile.pixel:
        steps[tile.pixel] = tile.pixels
    if tile.window:
        steps[tile.window] = tile.window.length
    guarded = {axis for condition in nest.conditions for axis in condition.index.axes}
    for innermost in set(nest.reduce_axes[-1:]) - {tile.vector, tile.window}:
        if innermost in guarded:
            if tile.pixel and innermost.length <= LONGEST_UNROLLED_WINDOW:
                steps[innermost] = innermost.length
            continue
        work = tile.vectors * tile.pixels * (tile.window.length if tile.window else 1)
        most = max(1, min(_operations_per_iteration(target) // work, 4 if target.lanes > 1 else 8))
        groups = -(-innermost.length // group)
        most = 1 if isinstance(innermost.extent, Symbolic) else most
        steps[innermost] = group * max(step for step in range(1, most + 1) if groups % step == 0)
    return steps


def _operations_per_iteration(target: Target) -> int:
    """Enough multiply-adds in a pass of the innermost loop to hide its counting. A narrow core hides none."""
    if target.core.has_caches:
        return 48 if target.core.issue_width > 3 else 128
    return 16 if target.integer_registers > 8 else 1  # Flash is scarce, and offsets need registers too.


def _moves_weights(axis: Axis, tile: Tile, profile: Profile) -> bool:
    return any(axis in stream.strides and tile.vector in stream.strides for stream in profile.term_streams)


def _shareability(axis: Axis, steps: dict[Axis, int]) -> float:
    """The first axis with plenty of tiles wins, since outer axes give each thread contiguous memory."""
    return min(math.ceil(typical(axis.extent) / steps[axis]), 8)

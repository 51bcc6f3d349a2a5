"""The register tiles that a nest allows, and the cycles that each would take."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from togi.schedule.profile import Profile, Stream, window_reads
from togi.schedule.schedule import tile_sizes
from togi.targets import Form, Target
from togi.tensor import Axis

_MOST_VECTORS = 8
_MOST_PIXELS = 14
# Two operands' pointers and the loop's end.
_ADDRESS_REGISTERS = 3
LONGEST_UNROLLED_WINDOW = 7
# Entering and leaving a tile's loops, in cycles.
_TILE_OVERHEAD = 8
# Loads are never quite free beside arithmetic; this breaks ties toward tiles that need fewer.
_FRICTION = 0.1
# A tile that runs down a column touches lines that lie far apart; measured at 1.05 to 1.4.
_OUTER_PIXEL_COST = 1.15
# Up to this many steps, the core starts on the next tile while the last sums of this one finish.
_OVERLAPPED_STEPS = 7
# The share of the load ports that a loop sustains: one load for each multiply-add ran at 45 to 70% of peak.
_LOAD_EFFICIENCY = 0.75
_L2_BYTES_PER_CYCLE = 28
_L3_BYTES_PER_CYCLE = 8


@dataclass(frozen=True)
class Tile:
    """`vectors` registers along one axis by `pixels` along another."""

    vector: Axis | None
    vectors: int = 1
    pixel: Axis | None = None
    pixels: int = 1
    window: Axis | None = None
    """A reduction axis that is unrolled whole, so that neighbouring pixels share their loads."""


def legal_tiles(profile: Profile, target: Target) -> Iterator[Tile]:
    nest = profile.nest
    free = [axis for axis in nest.axes if axis is not nest.row and axis not in nest.unrolled]
    streams = profile.term_streams + profile.epilogue_streams
    contiguous = [
        axis for axis in (*free, *nest.reduce_axes) if any(s.strides.get(axis) == 1 for s in streams)
    ]
    most = registers_for(profile, target) if nest.reduction else 1 if nest.unrolled else 4
    yield Tile(None)
    for vector in dict.fromkeys(free[-1:] + contiguous):
        if vector in nest.reduce_axes[: None if target.lanes == 1 else -1]:
            continue
        pixel_axes = [axis for axis in free if axis is not vector][-2:] if nest.reduction else []
        for vectors in range(1, min(_MOST_VECTORS, most, -(-vector.length // target.lanes)) + 1):
            yield Tile(vector, vectors)
            for pixel in pixel_axes:
                windows = [
                    tap
                    for tap in nest.reduce_axes
                    if tap is not vector
                    and not (vector in profile.dots and tap is nest.reduce_axes[-1])
                    and tap.length <= LONGEST_UNROLLED_WINDOW
                    and profile.slides(pixel, tap)
                ]
                sizes = range(2, min(pixel.length, most // vectors, _MOST_PIXELS) + 1)
                for pixels, window in itertools.product(sizes, [None, *windows]):
                    yield Tile(vector, vectors, pixel, pixels, window)


def registers_for(profile: Profile, target: Target) -> int:
    """Those that a tile may fill."""
    reduction = profile.nest.reduction
    floats = (reduction or profile.nest.body).dtype.kind == "f" and target.has_fpu
    if target.lanes > 1 or floats:
        return target.vector_registers
    if any(dot.form is Form.ACROSS for dot in profile.dots.values()):
        return target.integer_registers // 2  # Only even registers take such sums.
    return target.integer_registers - _ADDRESS_REGISTERS


def registers_needed(tile: Tile, profile: Profile, target: Target) -> int:
    """The sums, all values of the operands that have few, and one at a time of those that have most."""
    counts = [
        (_values(s, tile, tile.vectors, tile.pixels, profile), s.constant) for s in profile.term_streams
    ]
    operands = sum(1 if count == max(counts) else count[0] for count in counts)
    temporaries = max(profile.term_additions, int(_instructions_per_term(tile, profile, target) > 1))
    if _unpacks(tile, profile):
        operands, temporaries = 2 * operands, 0
    return tile.vectors * tile.pixels + operands + temporaries


def _unpacks(tile: Tile, profile: Profile) -> bool:
    return tile.vector in profile.dots and profile.dots[tile.vector].form is Form.HALVES


def _instructions_per_term(tile: Tile, profile: Profile, target: Target) -> int:
    if _unpacks(tile, profile):
        return 2
    if tile.vector in profile.dots:
        return profile.term_additions + (1 if profile.dots[tile.vector].accumulates else 2)
    fused = target.fused_multiply_add and profile.nest.reduction and profile.nest.reduction.dtype.kind == "f"
    if profile.widens and any(dot.form is Form.WIDENING for dot in target.dot_products):
        return 1
    if profile.widens and target.lanes == 1:
        return 2  # The loads do the widening.
    return profile.term_operations * (1 if fused else 2)


def cycles(tile: Tile, profile: Profile, target: Target) -> float:
    """For the whole nest on one core, with its data in the first-level cache."""
    nest = profile.nest
    tiles: float = math.prod(axis.length for axis in nest.axes if axis not in (tile.vector, tile.pixel))
    along_vector = [(1, tile.vectors)]
    if tile.vector in nest.axes:
        along_vector = tile_sizes(-(-tile.vector.length // target.lanes), tile.vectors)
    along_pixel = tile_sizes(tile.pixel.length, tile.pixels, mixes(tile, profile)) if tile.pixel else [(1, 1)]
    others = [axis for axis in nest.axes if axis is not tile.vector]
    if tile.pixel and tile.pixel is not others[-1]:
        tiles *= _OUTER_PIXEL_COST
    return tiles * sum(
        across * down * _tile_cycles(tile, vectors, pixels, profile, target)
        for across, vectors in along_vector
        for down, pixels in along_pixel
    )


def mixes(tile: Tile, profile: Profile) -> bool:
    """A last tile of very few pixels would wait on its own sums."""
    if tile.pixel is None or tile.pixel not in profile.mixable:
        return False
    extent = tile.pixel.length
    return tile_sizes(extent, tile.pixels, mixed=True) != tile_sizes(extent, tile.pixels)


def _tile_cycles(tile: Tile, vectors: int, pixels: int, profile: Profile, target: Target) -> float:
    nest, core = profile.nest, target.core

    def load_count(streams: list[Stream]) -> float:
        return sum(_values(s, tile, vectors, pixels, profile) * _load_cost(s, tile, target) for s in streams)

    sums = vectors * pixels
    taps = tile.window.length if tile.window else 1
    steps = math.prod(axis.length for axis in nest.reduce_axes) / taps if nest.reduction else 0
    steps /= profile.group(tile.vector)
    instructions = _instructions_per_term(tile, profile, target)
    arithmetic = sums * taps * instructions
    integers = nest.reduction is not None and nest.reduction.dtype.kind != "f"
    latency: float = 1 if integers and instructions > 1 else core.accumulate_latency
    if steps <= _OVERLAPPED_STEPS:
        latency *= 0.7
    loads = load_count(profile.term_streams) * (3 if _unpacks(tile, profile) else 1)
    refill = _refill_cycles(tile, vectors, pixels, profile, target)
    step = _FRICTION * (loads + refill) + max(
        refill,
        arithmetic / core.vector_ports,
        loads / (core.load_ports * _LOAD_EFFICIENCY),
        (arithmetic + loads + 1) / core.issue_width,
        taps * latency,
    )
    if tile.vector in nest.reduce_axes:
        steps *= -(-tile.vector.length // (vectors * target.lanes)) / tile.vector.length
        per_result = vectors + 2 * math.log2(target.lanes)
        sums = pixels
    else:
        scattered = tile.vector is not None and nest.address.stride(tile.vector) != 1
        per_result = 1.5 * target.lanes if scattered and target.lanes > 1 else 1
    epilogue = sums * (per_result + profile.epilogue_operations / core.vector_ports)
    return steps * step + epilogue + load_count(profile.epilogue_streams) / core.load_ports + _TILE_OVERHEAD


def _refill_cycles(tile: Tile, vectors: int, pixels: int, profile: Profile, target: Target) -> float:
    """The time for one step's weights to arrive, if they are too many to stay in the nearest cache."""
    total = 0.0
    depth = math.prod(axis.length for axis in profile.nest.reduce_axes)
    for stream in profile.term_streams:
        if tile.vector not in stream.strides or not stream.constant:
            continue
        reused = tile.pixel is not None and tile.pixel not in stream.strides
        live_bytes = (
            min(stream.bytes, vectors * target.vector_bytes * depth // profile.group(tile.vector))
            if reused
            else stream.bytes
        )
        if live_bytes > target.core.l1_bytes // 2 > 0:
            rate = _L2_BYTES_PER_CYCLE if live_bytes <= target.core.l2_bytes * 3 // 4 else _L3_BYTES_PER_CYCLE
            total += _values(stream, tile, vectors, pixels, profile) * target.vector_bytes / rate
    return total


def _values(stream: Stream, tile: Tile, vectors: int, pixels: int, profile: Profile) -> int:
    """The distinct values of a stream in one step of the tile."""
    across = vectors if tile.vector in stream.strides else 1
    down = pixels if tile.pixel in stream.strides else 1
    if tile.window is None or tile.pixel is None or tile.window not in stream.strides:
        return across * down
    if stream.constant or tile.pixel not in stream.strides:
        return across * down * tile.window.length
    return across * window_reads(profile.slides(tile.pixel, tile.window), pixels, tile.window.length)


def _load_cost(stream: Stream, tile: Tile, target: Target) -> float:
    stride = stream.strides.get(tile.vector, 0) if tile.vector else 1
    if target.lanes == 1:
        return 1
    if stride == 0:
        return 1 if target.broadcasts_from_memory else 2
    return 1 if stride == 1 else 2 * target.lanes

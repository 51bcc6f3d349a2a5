"""Fetches the next panel of weights a little at a time while the present one is in use.

The first tile to use a panel would otherwise wait for main memory, and the others would leave it idle.
"""

from collections.abc import Sequence

from togi.codegen.lower.frame import Frame, Point
from togi.tensor import Expr
from togi.tensor.extent import typical
from togi.tensor.traversal import loads

_CACHE_LINE = 64


def prefetch_next_panel(frame: Frame, term: Expr) -> None:
    builder, vector = frame.builder, frame.vector
    order = [frame.axes[loop.axis] for loop in frame.schedule.loops]
    for access in (frame.accesses[load] for load in loads(term)):
        if vector is None or not access.padded or vector not in access.inner:
            continue
        depth = order.index(vector) + 1
        strides = {axis: int(access.origin.stride(axis) or 0) * access.item_bytes for axis in order[:depth]}
        share = strides[vector] * frame.step(vector)
        pointer = builder.offset(access.base, share)
        # Each loop inside the vector axis's divides the panel among its iterations.
        for axis in order[depth:]:
            strides[axis] = -(-share // axis.length)
            share = strides[axis] * min(frame.step(axis), axis.length)
        for axis, stride in strides.items():
            if stride:
                pointer = builder.offset(pointer, frame.origins[axis], stride)
        for line in range(0, share, _CACHE_LINE):
            builder.do("prefetch", builder.offset(pointer, line))


def prefetch_epilogue(frame: Frame, points: Sequence[Point]) -> None:
    """Asks for the lines that the epilogue will touch, which lie too far apart for the core to foresee."""
    nest = frame.nest
    summed = loads(nest.reduction) if nest.reduction else []
    read = [frame.accesses[load] for load in nest.loads if load not in summed]
    for access in frame.output, *(access for access in read if not access.padded):
        lines = {
            typical(access.distance(point)) * access.item_bytes // _CACHE_LINE: point for point in points
        }
        for point in lines.values():
            frame.builder.do("prefetch", frame.pointer(access, point))

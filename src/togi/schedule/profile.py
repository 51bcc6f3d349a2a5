"""What rules and the cost model need to know about a nest, worked out once."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from togi.plan import Nest
from togi.plan.products import narrow_factors
from togi.schedule.dots import dot_product_for
from togi.schedule.legality import can_mix
from togi.targets import Target
from togi.tensor import Apply, Axis, Expr, Load
from togi.tensor.extent import Extent, exact_quotient, product, typical
from togi.tensor.traversal import loads, walk

_COSTLY_OPERATIONS = {"div": 8, "sqrt": 8, "exp": 14, "log": 22, "tanh": 30, "quantize": 5}


@dataclass(frozen=True)
class Stream:
    """One load of the nest."""

    strides: dict[Axis, Extent | None]
    """For the axes that it moves along. A constant's are 1 where it is packed to suit the schedule."""
    constant: bool
    bytes: int
    item_bytes: int

    @staticmethod
    def of(load: Load, nest: Nest) -> "Stream":
        index = nest.flat_index(load)
        strides = {axis: 1 if index is None else index.stride(axis) for axis in load.free_axes}
        elements = min(typical(load.tensor.size), typical(product(axis.extent for axis in strides)))
        return Stream(strides, index is None, elements * load.dtype.itemsize, load.dtype.itemsize)


class Profile:
    def __init__(self, nest: Nest, target: Target) -> None:
        self.nest = nest
        self.dots = {axis: dot for axis in nest.axes if (dot := dot_product_for(nest, axis, target))}
        """The dot product that each choice of vector axis would allow."""
        self.target = target.as_scalar if any(dot.is_scalar for dot in self.dots.values()) else target
        """As the nest's sums see it."""
        self.mixable = {axis for axis in nest.axes if can_mix(axis, nest)}
        reduced = set(walk(nest.reduction)) if nest.reduction else set()
        self.term_streams = (
            [Stream.of(load, nest) for load in loads(nest.reduction)] if nest.reduction else []
        )
        self.epilogue_streams = [Stream.of(load, nest) for load in nest.loads if load not in reduced]
        self.term_operations = max(1, _operations(reduced))
        self.widens = nest.reduction is not None and narrow_factors(nest.reduction.term) is not None
        self.term_additions = sum(isinstance(node, Apply) and node.op == "add" for node in reduced)
        self.epilogue_operations = _operations(node for node in walk(nest.body) if node not in reduced)

    @cached_property
    def output(self) -> Stream:
        return Stream.of(Load(self.nest.output, (self.nest.address,), self.nest.output.dtype), self.nest)

    def group(self, vector: Axis | None) -> int:
        return self.dots[vector].group if vector in self.dots else 1

    def slides(self, pixel: Axis, tap: Axis) -> Fraction:
        """The taps that one step of `pixel` moves a window by, or 0 if the two read no element in common.

        A dilated window moves by less than one.
        """
        for stream in self.term_streams:
            jump, step = stream.strides.get(pixel), stream.strides.get(tap)
            if stream.constant or not (jump and step):
                continue
            if isinstance(taps := exact_quotient(jump, step), int) and 0 < taps < tap.length:
                return Fraction(taps)
            if isinstance(pixels := exact_quotient(step, jump), int) and 1 < pixels < pixel.length:
                return Fraction(1, pixels)
        return Fraction(0)


def window_reads(slide: Fraction, pixels: int, taps: int) -> int:
    """The distinct elements under the windows of neighbouring pixels."""
    return min((pixels - 1) * slide.numerator + (taps - 1) * slide.denominator + 1, pixels * taps)


def _operations(nodes: Iterable[Expr]) -> int:
    return sum(_COSTLY_OPERATIONS.get(node.op, 1) for node in nodes if isinstance(node, Apply))

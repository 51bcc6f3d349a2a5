"""Where the lowering stands: the tile that the enclosing loops have reached, and addresses within it."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from togi.codegen.loops import POINTER, WORD, Builder, Type, Value
from togi.codegen.lower.extents import extent_value, in_order
from togi.codegen.lower.packing import Packing
from togi.codegen.lower.runs import Run
from togi.plan import Nest
from togi.schedule import Schedule
from togi.schedule.dots import dot_product_for
from togi.targets import Target
from togi.tensor import Axis, Constant, Extent, Index, Load, Symbolic, Tensor, Within, ravel
from togi.tensor.extent import larger, value_of
from togi.tensor.index import Atom, Lookup, Quotient, weighted_sum


@dataclass(frozen=True)
class Point:
    """A place in the tile. With `lanes` above zero it is that many places along the vector axis."""

    offsets: Mapping[Axis, int]
    lanes: int = 0
    group: int = 1
    """How many neighbours along the last reduction axis share each lane."""

    def __or__(self, other: "Point") -> "Point":
        return Point({**self.offsets, **other.offsets}, self.lanes or other.lanes)


@dataclass(frozen=True)
class Access:
    """How to reach the elements that one load or store touches."""

    base: Value
    item_bytes: int
    origin: Index
    """The element for the tile's first point."""
    inner: Mapping[Axis, Extent | None]
    """Strides within the tile; None where the address is not affine."""
    padded: bool = False
    """Whether a whole vector may be read where only some lanes are wanted."""

    def distance(self, point: Point) -> Extent:
        """From the origin, in elements, counting the affine axes."""
        return sum((stride or 0) * point.offsets.get(axis, 0) for axis, stride in self.inner.items())


class Frame:
    """The function takes the nest's buffers, its weights, a range of the parallel axis, and its symbols."""

    def __init__(self, nest: Nest, schedule: Schedule, packing: Packing, target: Target) -> None:
        self.nest, self.schedule = nest, schedule
        pointers = len(nest.buffers) + 1
        self.builder = Builder([POINTER] * pointers + [WORD] * (2 + len(nest.symbols)))
        *buffers, self._weights = self.builder.parameters[:pointers]
        self.begin, self.end, *symbols = self.builder.parameters[pointers:]
        self._symbols = dict(zip(in_order(nest.symbols), symbols, strict=True))
        self._extents: dict[Extent, Value] = {}
        self.mask: Value | None = None
        """The lanes that lie within the vector axis, in its last vector if that is not known to be whole."""
        self.axes = {axis.name: axis for axis in (*nest.axes, *nest.reduce_axes)}
        named = self.axes[schedule.vector] if schedule.vector else None
        self.dot = dot_product_for(nest, named, target) if schedule.group > 1 else None
        self.target = target.as_scalar if self.dot and self.dot.is_scalar else target
        self.vector = named if self.target.lanes > 1 else None
        """With one lane, the schedule's vector axis is one more axis of the tile."""
        self.runs: dict[Axis, Run] = {}
        self.origins: dict[Axis, Value] = {}
        self._tile_numbers = {
            axis: Axis(-(-axis.extent // self.step(axis)), axis.name) for axis in self.axes.values()
        }
        self._moved: dict[tuple[Index, frozenset[tuple[Axis, Run, int]]], Index] = {}
        self._packing = packing
        self._bases: dict[Tensor, Value] = dict(zip(nest.buffers, buffers, strict=True))
        self.accesses = {load: self._access(load) for load in nest.loads}
        self.output = _direct(self._bases[nest.output], nest.output.dtype.itemsize, nest.address)

    def step(self, axis: Axis) -> int:
        return self.schedule.step(axis.name)

    def value(self, extent: Extent) -> Value:
        if extent not in self._extents:
            self._extents[extent] = extent_value(self.builder, extent, self._symbols)
        return self._extents[extent]

    def verdict(self, condition: Within, point: Point | None = None) -> bool | None:
        """Whether it holds in the current runs, for the whole tile or one point; None if that varies."""
        return any(condition in run.settled for run in self.runs.values()) or condition.holds(
            self.ranges(point)
        )

    def is_uniform(self, condition: Within) -> bool:
        """Whether it guards a step of the reduction, and every point of a tile gives the same answer."""
        axes = condition.index.axes
        return not axes.isdisjoint(self.nest.reduce_axes) and all(self.step(axis) == 1 for axis in axes)

    def points(self, axes: Iterable[Axis]) -> Iterator[Point]:
        """The tile's points along `axes`, with the vector axis changing fastest."""
        axes = sorted(axes, key=lambda axis: axis is self.vector)
        lanes = self.target.lanes
        widths = dict.fromkeys(self.nest.reduce_axes[-1:], self.schedule.group) | {self.vector: lanes}
        places = [range(0, self.runs[axis].size, widths.get(axis, 1)) for axis in axes]
        for offsets in itertools.product(*places):
            vectorised = bool(axes) and axes[-1] is self.vector
            active = min(lanes, self.runs[axes[-1]].size - offsets[-1]) if vectorised else 0
            yield Point(dict(zip(axes, offsets, strict=True)), active)

    def lane(self, point: Point, lane: int) -> Point:
        assert self.vector is not None
        return Point({**point.offsets, self.vector: point.offsets[self.vector] + lane})

    def ranges(self, point: Point | None = None) -> dict[Axis, tuple[Extent, Extent]]:
        """The values that each entered axis takes in the current runs: in the whole tile, or at one point."""
        if point is None:
            return {axis: (run.first, run.last + run.size - 1) for axis, run in self.runs.items()}
        ranges = {}
        for axis, offset in point.offsets.items():
            run, width = self.runs[axis], point.lanes if axis is self.vector and point.lanes else 1
            ranges[axis] = run.first + offset, run.last + offset + width - 1
        return ranges

    def at(self, index: Index, offsets: Mapping[Axis, int]) -> Index:
        """`index` at offsets into the tile. Tiles start on whole steps, which often settles a division."""
        places = frozenset((axis, self.runs[axis], offsets[axis]) for axis in index.axes & offsets.keys())
        if (index, places) not in self._moved:
            values = {axis: self._start(index, axis) + offset for axis, _, offset in places}
            self._moved[index, places] = index.substitute(values)
        return self._moved[index, places]

    def _start(self, index: Index, axis: Axis) -> Index:
        run = self.runs[axis]
        if run.first == run.last:
            return Index.of(run.first)
        if index.stride(axis) is not None or not run.aligned:
            return axis.index
        return self._tile_numbers[axis].index * self.step(axis)

    def test(self, condition: Within, point: Point) -> Value:
        position = self.index(self.at(condition.index, point.offsets))
        builder = self.builder
        above, below = (
            builder.words("less_equal", 0, position),
            builder.words("less", position, self.value(condition.extent)),
        )
        return builder.pure("and", above.type, above, below, hoist=True)

    def pointer(self, access: Access, point: Point) -> Value:
        irregular = {axis: point.offsets[axis] for axis, stride in access.inner.items() if stride is None}
        origin = self.at(access.origin, irregular)
        pointer, distance = access.base, origin.offset + access.distance(point)
        if isinstance(distance, Symbolic):
            # The symbolic part comes first, so that each row of a tile keeps a pointer of its own.
            number = int(value_of(distance, lambda _: 0))
            pointer = self.builder.offset(pointer, self.value(distance - number), access.item_bytes)
            distance = number
        for value, weight in self._terms(origin):
            count = value if weight > 0 else self.builder.words("sub", 0, value)
            pointer = self.builder.offset(pointer, count, abs(weight) * access.item_bytes)
        return self.builder.offset(pointer, distance, access.item_bytes)

    def index(self, index: Index) -> Value:
        total = self.value(index.offset)
        for value, weight in self._terms(index):
            total = self.builder.words("add", self.builder.words("mul", value, weight), total)
        return total

    def _entry(self, table: Constant, position: Value) -> Value:
        """`table[position]`, with the position clamped to the table."""
        builder = self.builder
        position = builder.words("min", builder.words("max", position, 0), table.size - 1)
        return builder.pure(
            "load", Type(table.dtype), builder.offset(self._whole(table), position, table.dtype.itemsize)
        )

    def _terms(self, index: Index) -> list[tuple[Value, int]]:
        """Those of outer loops come first, so that their partial sums are hoisted."""
        terms = [
            (self.builder.words("mul", self._atom(atom), self.value(weight)), 1)
            if isinstance(weight, Symbolic)
            else (self._atom(atom), weight)
            for atom, weight in index.terms
        ]
        return sorted(terms, key=lambda term: term[0].depth)

    def _atom(self, atom: Atom) -> Value:
        builder = self.builder
        if isinstance(atom, Axis):
            axis = self.axes[atom.name]
            return (
                self.origins[axis]
                if atom is axis
                else builder.words("div", self.origins[axis], self.step(axis))
            )
        if isinstance(atom, Lookup):
            # A guard's own test may look up a position that only another guard keeps in range.
            return builder.pure("cast", WORD, self._entry(atom.table, self.index(atom.position)))
        # Division of words rounds toward zero, so lift the dividend clear of the negative numbers.
        divisor = builder.words("max", self.value(atom.divisor), 1)
        low = atom.dividend.bounds()[0]
        lift = larger(-low, 0) if isinstance(atom.divisor, Symbolic) else larger(-(low // atom.divisor), 0)
        dividend = self.index(atom.dividend + lift * atom.divisor)
        if isinstance(atom, Quotient):
            return builder.words("sub", builder.words("div", dividend, divisor), self.value(lift))
        return builder.words("rem", dividend, divisor)

    def _access(self, load: Load) -> Access:
        item_bytes = load.dtype.itemsize
        if tiled := self._packing.tiled.get(load):
            origin = weighted_sum((axis.index, stride) for axis, stride in tiled.origin_strides.items())
            base = self.builder.offset(self._weights, tiled.offset)
            return replace(_direct(base, item_bytes, origin), inner=tiled.inner_strides, padded=True)
        if isinstance(load.tensor, Constant):
            return _direct(self._whole(load.tensor), item_bytes, ravel(load.indices, load.tensor.shape))
        return _direct(self._bases[load.tensor], item_bytes, load.indices[0])

    def _whole(self, tensor: Constant) -> Value:
        return self.builder.offset(self._weights, self._packing.whole[tensor])


def _direct(base: Value, item_bytes: int, address: Index) -> Access:
    return Access(base, item_bytes, address, {axis: address.stride(axis) for axis in address.axes})

"""Writes the statements of one kernel, and computes each expression once in a scope."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from togi.gpu import spelling
from togi.gpu.spelling import Value, converted, index_text, stored_type, type_name
from togi.specs import DType
from togi.tensor import Apply, Axis, Choice, Expr, Guarded, Index, Literal, Load, Position, Take, Tensor

Locate = Callable[[Load], tuple[Tensor, Index]]
"""The flat array that a load reads, and where."""


@dataclass(frozen=True)
class Point:
    """An index in the kernel's own variables for some of the nest's axes. The others are variables too."""

    at: Mapping[Axis, Index]
    given: Mapping[Expr, Value] = field(default_factory=dict)

    def index(self, index: Index) -> Index:
        return index.substitute(self.at)


class Writer:
    def __init__(self, lanes: int, locate: Locate) -> None:
        self.lane = Axis(lanes, "lane")
        """A value is a vector at a point that holds this axis."""
        self.arrays: dict[Tensor, str] = {}
        """The kernel's parameters."""
        self.lines: list[str] = []
        self._locate = locate
        self._known: ChainMap[Hashable, Value] = ChainMap()
        self._numbers = itertools.count()

    def array(self, tensor: Tensor) -> str:
        return self.arrays.setdefault(tensor, f"p{len(self.arrays)}")

    def line(self, text: str) -> None:
        self.lines.append("    " * len(self._known.maps) + text)

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading} {{")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.line("}")

    def loop(self, axis: Axis) -> AbstractContextManager[None]:
        return self.block(f"for (int {axis} = 0; {axis} < {axis.extent}; {axis}++)")

    def integer(self, name: str, text: str, extent: int) -> Index:
        """A variable whose value is below `extent`."""
        axis = Axis(extent, f"{name}{next(self._numbers)}")
        if extent != 1:
            self.line(f"const int {axis} = {text};")
        return axis.index

    def variable(self, value: Value) -> Value:
        name = f"v{next(self._numbers)}"
        self.line(f"{value.type} {name} = {value};")
        return value.like(name)

    def text(self, index: Index) -> str:
        return index_text(index, self.array)

    def value(self, expr: Expr, point: Point) -> Value:
        if expr in point.given:
            return point.given[expr]
        if isinstance(expr, Literal):
            return spelling.literal(expr.value, expr.dtype)
        key = expr, frozenset((axis, point.at.get(axis)) for axis in expr.free_axes)
        if key not in self._known:
            value = self._compute(expr, point)
            self._known[key] = value if value.text.isidentifier() else self.variable(value)
        return self._known[key]

    def load(self, array: str, dtype: DType, address: Index, mask: str = "") -> Value:
        """By the stride along the lanes: 0 is a scalar, 1 a vector load, and anything else a gather."""
        stride, lanes = address.stride(self.lane), self.lane.length
        if stride == 0:
            return converted(Value(f"{array}[({self.text(address)}){mask}]", stored_type(dtype)), dtype)
        if stride == 1:
            start = self.text(self._in_lane(address, 0))
            return converted(
                Value(f"vload{lanes}(0, {array} + (({start}){mask}))", stored_type(dtype), lanes), dtype
            )
        return _vector([self.load(array, dtype, self._in_lane(address, n)) for n in range(lanes)])

    def store(self, array: str, address: Index, value: Value) -> None:
        stride, lanes = address.stride(self.lane), self.lane.length
        stored = converted(value, stored_type(value.dtype))
        if stride == 0:
            self.line(f"{array}[{self.text(address)}] = {stored.lane(0)};")
        elif stride == 1:
            start = self.text(self._in_lane(address, 0))
            self.line(f"vstore{lanes}({stored.spread(lanes)}, 0, {array} + ({start}));")
        else:
            for number in range(lanes):
                self.store(array, self._in_lane(address, number), value.lane(number))

    def _compute(self, expr: Expr, point: Point) -> Value:
        if isinstance(expr, Apply):
            return spelling.operation(expr.op, expr.dtype, *(self.value(x, point) for x in expr.operands))
        if isinstance(expr, Load):
            tensor, address = self._locate(expr)
            return self.load(self.array(tensor), expr.dtype, point.index(address))
        deciding = (
            expr.free_axes if isinstance(expr, Take) else {a for i in expr.indices_used for a in i.axes}
        )
        if self._has_lanes(deciding, point):
            return _vector(
                [self.value(expr, self._lane_of(point, n)).lane(0) for n in range(self.lane.length)]
            )
        match expr:
            case Position():
                return Value(f"((long)({self.text(point.index(expr.index))}))", expr.dtype)
            case Take():
                tensor, address = self._locate(expr.start)
                array = f"({self.array(tensor)} + {self.value(expr.offset, point).lane(0)})"
                return self.load(array, expr.dtype, point.index(address))
            case Choice():
                selector = self.text(point.index(expr.selector))
                arms = [(f"{selector} == {n}", option) for n, option in enumerate(expr.options)]
                return self._conditional(expr, point, 0, arms)
        assert isinstance(expr, Guarded), "a reduction's result is given"
        return self._guarded(expr, point)

    def _guarded(self, guard: Guarded, point: Point) -> Value:
        limits = ((self.text(point.index(c.index)), max(int(c.extent), 0)) for c in guard.conditions)
        test = " & ".join(f"((uint)({index}) < {extent}u)" for index, extent in limits)
        if isinstance(guard.value, Load):
            tensor, address = self._locate(guard.value)
            address = point.index(address)
            if address.stride(self.lane) in (0, 1) and int(tensor.size) >= self.lane.length:
                # Padding reads the array's start and drops it, which keeps branches out of the hot loop.
                inside = self.variable(Value(f"-({test})", spelling.BOOL))
                read = self.variable(self.load(self.array(tensor), guard.dtype, address, f" & {inside}"))
                return read.like(f"({inside} ? {read} : {self.value(guard.fill, point).spread(read.lanes)})")
        return self._conditional(guard, point, guard.fill.value, [(test, guard.value)])

    def _conditional(
        self, expr: Expr, point: Point, otherwise: float, arms: Sequence[tuple[str, Expr]]
    ) -> Value:
        lanes = self.lane.length if self._has_lanes(expr.free_axes, point) else 1
        result = self.variable(spelling.literal(otherwise, expr.dtype).spread(lanes))
        for test, option in arms:
            with self.block(f"if ({test})"):
                value = self.value(option, point)
                self.line(f"{result} = {value.spread(lanes) if lanes > 1 else value.lane(0)};")
        return result

    def _has_lanes(self, axes: Set[Axis], point: Point) -> bool:
        return any(self.lane in point.index(axis.index).axes for axis in axes)

    def _in_lane(self, index: Index, number: int) -> Index:
        return index.substitute({self.lane: Index.of(number)})

    def _lane_of(self, point: Point, number: int) -> Point:
        return Point(
            {axis: self._in_lane(index, number) for axis, index in point.at.items()},
            {expr: value.lane(number) for expr, value in point.given.items()},
        )


def _vector(scalars: Sequence[Value]) -> Value:
    dtype, lanes = scalars[0].dtype, len(scalars)
    return Value(f"(({type_name(dtype, lanes)})({', '.join(map(str, scalars))}))", dtype, lanes)

"""One register tile: its sums, the reduction loops that fill them, and the epilogue that stores them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from togi.codegen.loops import Immediate, Type, Value
from togi.codegen.loops.ir import Register
from togi.codegen.lower.frame import Frame, Point
from togi.codegen.lower.prefetch import prefetch_epilogue, prefetch_next_panel
from togi.codegen.lower.tiling import each_tile
from togi.codegen.lower.values import Known, Values
from togi.tensor import Apply, Axis, Expr, Guarded, Index, Literal, Load, Reduce, Within, guarded
from togi.tensor.extent import typical
from togi.tensor.primitives import identity
from togi.tensor.traversal import loads, rewrite, walk

_Key = tuple[int, int]
"""A sum's point, by number, and where the lanes run along the reduction its offset there."""


def lower_tile(frame: Frame, values: Values) -> None:
    nest = frame.nest
    points = list(frame.points(nest.axes))
    results: list[Known] = [{} for _ in points]
    if frame.schedule.prefetch:
        prefetch_epilogue(frame, points)
    if nest.reduction:
        results = _Sums(frame, values, nest.reduction, points).compute()
    for point, known in zip(points, results, strict=True):
        values.store(values.compute(nest.body, point, known), point)


class _Sums:
    def __init__(self, frame: Frame, values: Values, reduction: Reduce, points: list[Point]) -> None:
        self._frame, self._values, self._reduction, self._points = frame, values, reduction, points
        self._builder = frame.builder
        self._identity = Immediate(identity(reduction.op, reduction.dtype), Type(reduction.dtype))
        self._across_lanes = frame.vector in reduction.axes
        self._fills_registers = frame.schedule.vector is not None and reduction.dtype.itemsize == 4
        self._variables: dict[_Key, Register] = {}

    def compute(self) -> list[Known]:
        frame, values = self._frame, self._values
        biased, bias = (None, None) if self._across_lanes else _bias(frame.nest.body, self._reduction)
        offsets = [0]
        if frame.vector and self._across_lanes:
            step, extent = frame.step(frame.vector), frame.vector.extent
            offsets = list(
                range(0, min(step, extent) if isinstance(extent, int) else step, frame.target.lanes)
            )
        for number, point in enumerate(self._points):
            start = self._identity if bias is None else values.compute(bias, point, {})
            for offset in offsets:
                self._variables[number, offset] = self._builder.variable(
                    values.spread(start) if frame.vector else start
                )

        order = [frame.axes[loop.axis] for loop in frame.schedule.loops]
        self._loops(order[len(frame.nest.axes) :], self._reduction.term)

        result = self._reduction if biased is None else biased
        totals = [
            self._total([self._variables[n, offset] for offset in offsets]) for n in range(len(self._points))
        ]
        return [{result: total} for total in totals]

    def _loops(self, axes: Sequence[Axis], term: Expr) -> None:
        frame, builder = self._frame, self._builder
        if self._adds_nothing(term):
            return
        conditions = [c for node in walk(term) if isinstance(node, Guarded) for c in node.conditions]
        # A guard on untiled axes alone is tested once, outside the remaining loops. Copies of the whole tile
        # for the top and bottom rows would save a well-predicted branch and triple the code.
        for condition in filter(frame.is_uniform, conditions):
            if condition.index.axes.isdisjoint(axes) and frame.verdict(condition) is None:
                with builder.when(frame.test(condition, Point({}))):
                    self._loops(axes, _assuming(term, condition, True))
                with builder.otherwise():
                    self._loops(axes, _assuming(term, condition, False))
                return
        if not axes:
            self._accumulate(term)
            return
        for _ in each_tile(frame, axes[0], conditions):
            self._loops(axes[1:], term)

    def _accumulate(self, term: Expr) -> None:
        frame = self._frame
        if frame.schedule.prefetch:
            prefetch_next_panel(frame, term)
        totals = {key: self._builder.get(variable) for key, variable in self._variables.items()}
        for step in self._steps():
            self._builder.forget("load")
            for batch in self._sharing_a_load(term, step):
                keys = [self._add_term(totals, term, number, point) for number, point in batch]
                if len(batch) > 1 and self._fills_registers:
                    self._builder.do("finish", *(totals[key] for key in dict.fromkeys(keys)))
        for key, variable in self._variables.items():
            self._builder.set(variable, totals[key])

    def _add_term(self, totals: dict[_Key, Value], term: Expr, number: int, point: Point) -> _Key:
        frame, values, op = self._frame, self._values, self._reduction.op
        key = number, point.offsets[frame.vector] if frame.vector and self._across_lanes else 0
        if self._across_lanes and (frame.mask or point.lanes < frame.target.lanes):
            partial = values.blend(point.lanes, values.compute(term, point, {}), self._identity)
            totals[key] = values.operate(op, partial.type, totals[key], partial)
        else:
            totals[key] = values.accumulate(op, totals[key], term, point, {})
        return key

    def _steps(self) -> Iterable[list[Point]]:
        """The tile's points along the reduction, singly, but with those of a window together."""
        steps: dict[tuple[int, ...], list[Point]] = defaultdict(list)
        window = self._frame.schedule.window
        for point in self._frame.points(self._reduction.axes):
            steps[tuple(offset for axis, offset in point.offsets.items() if axis.name != window)].append(
                point
            )
        return steps.values()

    def _sharing_a_load(self, term: Expr, step: list[Point]) -> list[list[tuple[int, Point]]]:
        """A step's terms, grouped by the load with the most distinct values, which so needs one register."""
        terms = [(number, point | inner) for inner in step for number, point in enumerate(self._points)]
        places = [[self._frame.accesses[load].distance(point) for _, point in terms] for load in loads(term)]
        streamed = max(places, key=lambda distances: len(set(distances)), default=[0] * len(terms))
        batches = defaultdict(list)
        for distance, (number, point) in zip(streamed, terms, strict=True):
            if not self._adds_nothing(term, point):
                batches[distance].append((number, point))
        return [batches[distance] for distance in sorted(batches, key=typical)]

    def _adds_nothing(self, term: Expr, point: Point | None = None) -> bool:
        """Whether the term is padding that leaves the sum as it is."""
        if isinstance(term, Guarded):
            outside = any(self._frame.verdict(condition, point) is False for condition in term.conditions)
            return outside and self._adds_nothing(term.fill)
        if isinstance(term, Apply) and term.op in ("mul", "cast") and self._reduction.op == "add":
            return any(self._adds_nothing(factor, point) for factor in term.operands)
        return isinstance(term, Literal) and term.value == self._identity.value

    def _total(self, variables: list[Register]) -> Value:
        builder, op = self._builder, self._reduction.op
        total, *others = map(builder.get, variables)
        if not self._across_lanes:
            return total
        for other in others:
            total = builder.pure(op, total.type, total, other)
        lanes = width = total.type.lanes
        while width := width // 2:
            swapped = builder.pure(
                "shuffle", total.type, total, detail=tuple(lane ^ width for lane in range(lanes))
            )
            total = builder.pure(op, total.type, total, swapped)
        return builder.pure("extract", total.type.scalar, total, detail=0)


def _bias(body: Expr, reduction: Reduce) -> tuple[Expr, Expr] | tuple[None, None]:
    """`sum + bias` and `bias`, if the sum has no other use and so can start from the bias."""
    users = [node for node in walk(body) for child in node.children if child is reduction]
    if reduction.op == "add" and len(users) == 1 and isinstance(user := users[0], Apply) and user.op == "add":
        other = next(operand for operand in user.operands if operand is not reduction)
        if isinstance(other, Load | Literal):
            return user, other
    return None, None


def _assuming(term: Expr, condition: Within, holds: bool) -> Expr:
    def rule(node: Expr) -> Expr:
        if not isinstance(node, Guarded) or condition not in node.conditions:
            return node
        if holds:
            return guarded((c for c in node.conditions if c != condition), node.value, node.fill.value)
        # A bare literal would fold into the cast round it, and a dot product needs its factors narrow.
        return Guarded((Within(Index(), 0),), node.fill, node.fill, node.dtype)

    return rewrite(term, rule)

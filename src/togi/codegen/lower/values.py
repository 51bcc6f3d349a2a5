"""Computes an expression at one point of a tile, as a vector where it varies along the vector axis."""

from dataclasses import replace

import numpy as np

from togi.codegen.loops import BOOL, INT64, WORD, Immediate, Type, Value
from togi.codegen.lower.dots import add_products, filled_group, group_type
from togi.codegen.lower.elementary import expansion
from togi.codegen.lower.frame import Access, Frame, Point
from togi.plan.products import narrow_factors
from togi.specs import DType
from togi.targets import Form
from togi.tensor import Apply, Choice, Expr, Extent, Guarded, Index, Literal, Load, Position, Take, Within
from togi.tensor.traversal import walk

Known = dict[Expr, Value]


class Values:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._builder = frame.builder
        self._lanes = frame.target.lanes
        self._expansions: dict[Apply, Expr | None] = {}
        # An integer result must be the same on every target, so nothing that leads to one is contracted.
        quantizes = any(isinstance(node, Apply) and node.op == "quantize" for node in walk(frame.nest.body))
        self._contracts = frame.nest.output.dtype.kind == "f" and not quantizes
        self._dot = frame.dot
        self._widens = any(dot.form is Form.WIDENING for dot in frame.target.dot_products)

    def compute(self, expr: Expr, point: Point, known: Known) -> Value:
        """`known` holds the values already computed at this point, and grows."""
        if expr not in known:
            known[expr] = self._compute(expr, point, known)
        return known[expr]

    def operate(self, op: str, kind: Type, *operands: Value) -> Value:
        """Applies `op` lane by lane, with scalars spread over the lanes if any operand is a vector."""
        lanes = max(operand.type.lanes for operand in operands)
        return self._builder.pure(op, Type(kind.dtype, lanes), *(self.spread(x, lanes) for x in operands))

    def spread(self, value: Value, lanes: int | None = None) -> Value:
        kind = Type(value.type.dtype, lanes or self._lanes)
        if value.type == kind:
            return value
        if isinstance(value, Immediate):
            return Immediate(value.value, kind)
        return self._builder.pure("splat", kind, value)

    def blend(self, count: int, first: Value, rest: Value) -> Value:
        """`count` lanes of `first`, or as many as the frame's mask has, and then those of `rest`."""
        if self._frame.mask:
            return self.operate("select", first.type, self._frame.mask, first, rest)
        # Not a select: LLVM 22 drops one that would replace the 0 / 0 of a partial vector's spare lanes by 0.
        order = tuple(lane if lane < count else self._lanes + lane for lane in range(self._lanes))
        first, rest = self.spread(first), self.spread(rest)
        return self._builder.pure("shuffle", first.type, first, rest, detail=order)

    def accumulate(self, op: str, total: Value, term: Expr, point: Point, known: Known) -> Value:
        """`op(total, term)`, as one instruction where that is a multiply-add."""
        if op == "add" and self._dot and (narrow := narrow_factors(term)):
            grouped = replace(point, group=self._dot.group)
            left, right = (self._spread_at(grouped, self.compute(f, grouped, known)) for f in narrow)
            return add_products(self._builder, self._dot, total, left, right)
        if op == "add" and self._widens and point.lanes and (narrow := narrow_factors(term)):
            # A factor is spread before it is widened, which is the form in which LLVM sees one instruction.
            wide = [
                self.operate("cast", total.type, self.spread(self.compute(f, point, known))) for f in narrow
            ]
            return self.operate("add", total.type, total, self.operate("mul", total.type, *wide))
        if op == "add" and isinstance(term, Apply) and term.op == "mul" and term.dtype.kind == "f":
            factors = [self.compute(factor, point, known) for factor in term.operands]
            return self.operate("fma", total.type, *factors, total)
        return self.operate(op, total.type, total, self.compute(term, point, known))

    def store(self, value: Value, point: Point) -> None:
        frame, builder = self._frame, self._builder
        if not point.lanes:
            builder.do("store", frame.pointer(frame.output, point), value)
        elif self._stride(frame.output) == 1:
            pointer = frame.pointer(frame.output, point)
            builder.do("store", pointer, self.spread(value), *self._mask, detail=point.lanes)
        else:
            for lane in range(point.lanes):
                self.store(self._extract(value, lane), frame.lane(point, lane))

    def _compute(self, expr: Expr, point: Point, known: Known) -> Value:
        match expr:
            case Literal():
                return Immediate(expr.value, Type(expr.dtype))
            case Load():
                return self._load(self._frame.accesses[expr], expr.dtype, point)
            case Position():
                return self._position(expr.index, point)
            case Choice():
                selector = self._frame.at(expr.selector, point.offsets)
                assert not selector.terms, "the schedule must unroll the axes of a choice"
                return self.compute(expr.options[int(selector.offset)], point, known)
            case Take():
                return self._take(expr, self.compute(expr.offset, point, known), point)
            case Guarded():
                return self._guarded(expr, point, known)
        assert isinstance(expr, Apply), "a reduction's result is known before the expression round it"
        if expr not in self._expansions:
            self._expansions[expr] = expansion(expr, self._frame.target)
        if (instead := self._expansions[expr]) is not None:
            # The operand goes first, or a chain of such functions would recurse through all their expansions.
            self.compute(expr.operands[0], point, known)
            return self.compute(instead, point, known)
        if expr.op == "add" and any(map(self._is_fusable_product, expr.operands)):
            other, product = sorted(expr.operands, key=self._is_fusable_product)
            return self.accumulate("add", self.compute(other, point, known), product, point, known)
        operands = [self.compute(operand, point, known) for operand in expr.operands]
        return self.operate(expr.op, Type(expr.dtype), *operands)

    def _is_fusable_product(self, expr: Expr) -> bool:
        return self._contracts and isinstance(expr, Apply) and expr.op == "mul" and expr.dtype.kind == "f"

    def _load(self, access: Access, dtype: DType, point: Point) -> Value:
        """By the stride along the vector axis: 0 is a scalar, 1 a vector load, anything else a gather."""
        frame = self._frame
        stride = self._stride(access) if point.lanes else 0
        if self._dot and point.group > 1:
            parts = group_type(self._dot, dtype, self._lanes)
            if stride or self._dot.form is Form.ACROSS:
                return self._builder.pure("load", parts, frame.pointer(access, point))
            word = Type(np.dtype(np.int32))
            group = self._builder.pure(
                "load", word, frame.pointer(access, point), detail=None if access.padded else "unaligned"
            )
            return group if parts == word else self._builder.pure("reinterpret", parts, self.spread(group))
        if stride == 0:
            return self._builder.pure("load", Type(dtype), frame.pointer(access, point))
        if stride == 1:
            count = self._lanes if access.padded else point.lanes
            return self._builder.pure(
                "load", Type(dtype, self._lanes), frame.pointer(access, point), *self._mask, detail=count
            )
        return self._from_lanes([self._load(access, dtype, frame.lane(point, n)) for n in range(point.lanes)])

    def _position(self, index: Index, point: Point) -> Value:
        frame = self._frame
        stride = index.stride(frame.vector) if frame.vector and point.lanes else 0
        if not isinstance(stride, int):
            return self._from_lanes([self._position(index, frame.lane(point, n)) for n in range(point.lanes)])
        first = self._builder.convert(frame.index(frame.at(index, point.offsets)), INT64)
        steps = Immediate(tuple(lane * stride for lane in range(self._lanes)), Type(INT64.dtype, self._lanes))
        return self.operate("add", INT64, first, steps) if stride else first

    def _take(self, take: Take, offset: Value, point: Point) -> Value:
        if offset.type.lanes > 1:
            lanes = range(point.lanes)
            return self._from_lanes(
                [self._take(take, self._extract(offset, n), self._frame.lane(point, n)) for n in lanes]
            )
        access = self._frame.accesses[take.start]
        base = self._builder.offset(access.base, self._builder.pure("cast", WORD, offset), access.item_bytes)
        return self._load(replace(access, base=base), take.dtype, point)

    def _guarded(self, guard: Guarded, point: Point, known: Known) -> Value:
        frame, builder = self._frame, self._builder
        fill = self.compute(guard.fill, point, known)
        verdicts = {condition: frame.verdict(condition, point) for condition in guard.conditions}
        if False in verdicts.values():
            return fill
        undecided = [condition for condition, verdict in verdicts.items() if verdict is None]
        if not undecided:
            return self.compute(guard.value, point, known)
        if point.lanes and any(frame.vector in condition.index.axes for condition in undecided):
            if count := self._leading_lanes(undecided, point):
                return self.blend(
                    count, self.compute(guard.value, Point(point.offsets, count), dict(known)), fill
                )
            return self._lane_by_lane(guard, point, known)

        result = builder.variable(self._spread_at(point, fill))
        inside = frame.test(undecided[0], point)
        for condition in undecided[1:]:
            inside = builder.pure("and", BOOL, inside, frame.test(condition, point))
        with builder.when(inside):
            builder.set(result, self._spread_at(point, self.compute(guard.value, point, dict(known))))
        return builder.get(result)

    def _spread_at(self, point: Point, value: Value) -> Value:
        """The value in every lane of the point, and in every place of a dot product's group."""
        if self._dot is None or point.group == 1:
            return self.spread(value) if point.lanes else value
        if isinstance(value, Immediate) and value.type.dtype.itemsize < 4 and value.type.lanes == 1:
            return filled_group(self._dot, value, self._lanes)
        return self.spread(value, group_type(self._dot, value.type.dtype, self._lanes).lanes)

    def _leading_lanes(self, conditions: list[Within], point: Point) -> int:
        """How many lanes pass, if it is known that the first few do and the others do not."""
        ranges = [self._frame.ranges(self._frame.lane(point, lane)) for lane in range(point.lanes)]
        verdicts = [{condition.holds(lane) for condition in conditions} for lane in ranges]
        count = next((lane for lane, found in enumerate(verdicts) if found != {True}), 0)
        return count if all(False in found for found in verdicts[count:]) else 0

    def _lane_by_lane(self, expr: Expr, point: Point, known: Known) -> Value:
        scalars = []
        sums: Known = {node: value for node, value in known.items() if node is self._frame.nest.reduction}
        for lane in range(point.lanes):
            in_lane = {node: self._extract(value, lane) for node, value in sums.items()}
            scalars.append(self.compute(expr, self._frame.lane(point, lane), in_lane))
        return self._from_lanes(scalars)

    def _from_lanes(self, scalars: list[Value]) -> Value:
        result: Value = Immediate(0, Type(scalars[0].type.dtype, self._lanes))
        for lane, scalar in enumerate(scalars):
            result = self._builder.pure("insert", result.type, result, scalar, detail=lane)
        return result

    def _extract(self, value: Value, lane: int) -> Value:
        return (
            value
            if value.type.lanes == 1
            else self._builder.pure("extract", value.type.scalar, value, detail=lane)
        )

    @property
    def _mask(self) -> list[Value]:
        return [self._frame.mask] if self._frame.mask else []

    def _stride(self, access: Access) -> Extent | None:
        return access.inner.get(self._frame.vector, 0) if self._frame.vector else 0

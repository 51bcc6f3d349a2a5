"""One lowering for any nest and schedule. There is no convolution kernel and no matrix kernel here either.

A tile that hangs over the edge of the output is moved back inside, so its loads need no test. It then stores
only the rows and vectors that are its own, though the last vector may repeat some of its neighbour's lanes.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from togi.gpu.facts import Facts
from togi.gpu.schedule import GpuSchedule, Matrices
from togi.gpu.spelling import Value, literal, operation, stored_type, type_name
from togi.gpu.writer import Point, Writer
from togi.plan import Nest
from togi.tensor import Apply, Axis, Constant, Expr, Index, Load, Reduce, Tensor, constant, evaluate_over
from togi.tensor.index import ravel, unravel
from togi.tensor.primitives import identity

NAME = "togi_kernel"
"""It stands in a kernel's text for the name that the kernel will be given."""

_COMBINATIONS = {"max": "max_number", "min": "min_number"}
_At = Mapping[Axis, Index]


@dataclass(frozen=True)
class Lowered:
    text: str
    arrays: tuple[Tensor, ...]
    """The buffers and the constants that are its arguments."""
    items: tuple[int, ...]
    group: tuple[int, ...]


def lower(nest: Nest, schedule: GpuSchedule, facts: Facts) -> Lowered:
    return _Lowering(Matrices.all_of(nest)[schedule.column], schedule, facts).kernel()


@dataclass(frozen=True)
class _Place:
    """A row, or a vector of columns."""

    at: _At
    in_block: Index
    is_own: str | None
    """The test of whether it lies within the output, if it may not."""


class _Lowering:
    def __init__(self, matrices: Matrices, schedule: GpuSchedule, facts: Facts) -> None:
        self._matrices, self._nest, self._schedule, self._facts = matrices, matrices.nest, schedule, facts
        self._located: dict[Load, tuple[Tensor, Index]] = {}
        self._writer = writer = Writer(schedule.lanes, self._locate)
        self._output = writer.array(self._nest.output)
        self._shape = schedule.group_columns, schedule.group_rows, 1
        self._groups = matrices.groups(schedule)
        self._column_block, self._row_block, batch = (
            writer.integer("block", f"get_group_id({n})", count) for n, count in enumerate(self._groups)
        )
        self._across, self._down = (
            writer.integer("item", f"get_local_id({n})", self._shape[n]) for n in (0, 1)
        )
        self._batch = self._unravelled(batch, matrices.batch_axes)

    def kernel(self) -> Lowered:
        nest, schedule, writer = self._nest, self._schedule, self._writer
        rows = [self._row(self._down * schedule.rows + n) for n in range(schedule.rows)]
        # Neighbouring items take neighbouring vectors, which a GPU reads as one stretch of memory.
        columns = [self._column(self._across + n * schedule.group_columns) for n in range(schedule.vectors)]
        tile = [(row, column) for row in rows for column in columns]
        totals = self._reduce(nest.reduction, tile) if nest.reduction else [{}] * len(tile)
        for (row, column), given in zip(tile, totals, strict=True):
            point = Point(self._at(row, column), given)
            with self._only_if(row.is_own, column.is_own):
                writer.store(self._output, point.index(nest.address), writer.value(nest.body, point))
        parameters = ", ".join(
            f"global {'const ' * (x is not nest.output)}{type_name(stored_type(x.dtype))} *restrict {name}"
            for x, name in writer.arrays.items()
        )
        heading = f"kernel __attribute__((reqd_work_group_size{self._shape})) void {NAME}({parameters})"
        items = tuple(count * size for count, size in zip(self._groups, self._shape, strict=True))
        return Lowered("\n".join([heading, "{", *writer.lines, "}\n"]), (*writer.arrays,), items, self._shape)

    def _row(self, in_block: Index) -> _Place:
        row, is_own = self._kept_below(
            self._row_block * self._schedule.block_rows + in_block, self._matrices.rows, 1
        )
        return _Place(self._unravelled(row, self._matrices.row_axes), in_block, is_own)

    def _column(self, vector: Index) -> _Place:
        schedule, lane = self._schedule, self._writer.lane.index
        start = self._column_block * schedule.block_columns + vector * schedule.lanes
        start, is_own = self._kept_below(start, self._matrices.columns, schedule.lanes)
        return _Place({self._matrices.column: start + lane}, vector * schedule.lanes + lane, is_own)

    def _kept_below(self, start: Index, end: int, length: int) -> tuple[Index, str | None]:
        if int(start.bounds()[1]) + length <= end:
            return start, None
        text = self._writer.text(start)
        return self._writer.integer(
            "start", f"min({text}, {end - length})", end - length + 1
        ), f"{text} < {end}"

    def _unravelled(self, position: Index, axes: tuple[Axis, ...]) -> _At:
        indices = unravel(position, [axis.extent for axis in axes])
        return {
            axis: index
            if index.is_affine
            else self._writer.integer("at", self._writer.text(index), axis.length)
            for axis, index in zip(axes, indices, strict=True)
        }

    def _at(self, *places: _Place) -> dict[Axis, Index]:
        return {axis: index for at in (self._batch, *(p.at for p in places)) for axis, index in at.items()}

    @contextmanager
    def _only_if(self, *tests: str | None) -> Iterator[None]:
        if needed := " && ".join(filter(None, tests)):
            with self._writer.block(f"if ({needed})"):
                yield
        else:
            yield

    def _reduce(self, reduction: Reduce, tile: list[tuple[_Place, _Place]]) -> list[dict[Expr, Value]]:
        writer = self._writer
        start = literal(identity(reduction.op, reduction.dtype), reduction.dtype).spread(self._schedule.lanes)
        totals = [writer.variable(start) for _ in tile]
        with ExitStack() as loops:
            if self._schedule.depth:
                points = self._staged_points(reduction, tile, loops)
            else:
                for axis in reduction.axes:
                    loops.enter_context(writer.loop(axis))
                points = [Point(self._at(*places)) for places in tile]
            for total, point in zip(totals, points, strict=True):
                writer.line(f"{total} = {self._accumulated(reduction, total, point)};")
        return [{reduction: total} for total in totals]

    def _accumulated(self, reduction: Reduce, total: Value, point: Point) -> Value:
        term, value = reduction.term, self._writer.value
        is_product = reduction.op == "add" and isinstance(term, Apply) and term.op == "mul"
        if is_product and term.dtype.kind == "f" and self._facts.fused_multiply_add:
            left, right = (value(factor, point).spread(total.lanes) for factor in term.children)
            return total.like(f"fma({left}, {right}, {total})")
        return operation(_COMBINATIONS.get(reduction.op, reduction.op), term.dtype, total, value(term, point))

    def _staged_points(
        self, reduction: Reduce, tile: list[tuple[_Place, _Place]], loops: ExitStack
    ) -> list[Point]:
        """Opens the loops of the sum. For each run of terms, the group first fetches both factors."""
        schedule, writer = self._schedule, self._writer
        assert self._matrices.factors
        left, right = self._matrices.factors
        *outer, inner = reduction.axes
        run, term = Axis(inner.length // schedule.depth, "run"), Axis(schedule.depth, "term")
        left_stride, right_stride = schedule.local_strides
        for name, stride in ("left", left_stride), ("right", right_stride):
            writer.line(f"local {type_name(left.dtype)} {name}[{schedule.depth * stride}];")

        # A row's terms, and a term's columns, are neighbours in memory, and so go to neighbouring items.
        shares = [
            ("left", left, k, left_stride, self._row(row), is_own)
            for row, k, is_own in self._shares(schedule.block_rows, schedule.depth)
        ] + [
            ("right", right, k, right_stride, self._column(vector), is_own)
            for k, vector, is_own in self._shares(schedule.depth, right_stride // schedule.lanes)
        ]
        for axis in *outer, run:
            loops.enter_context(writer.loop(axis))
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
        for name, factor, k, stride, place, is_own in shares:
            with self._only_if(is_own):
                point = Point(self._at(place) | {inner: run.index * schedule.depth + k})
                writer.store(name, k * stride + place.in_block, writer.value(factor, point))
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);")

        writer.line("#pragma unroll")
        loops.enter_context(writer.loop(term))
        read: dict[tuple[str, Index], Value] = {}

        def staged(name: str, stride: int, place: _Place) -> Value:
            if (key := (name, place.in_block)) not in read:
                read[key] = writer.variable(
                    writer.load(name, left.dtype, term.index * stride + place.in_block)
                )
            return read[key]

        return [
            Point(
                self._at(row, column),
                {left: staged("left", left_stride, row), right: staged("right", right_stride, column)},
            )
            for row, column in tile
        ]

    def _shares(self, major: int, minor: int) -> Iterator[tuple[Index, Index, str | None]]:
        """The elements of a matrix that fall to this item, each with the test of whether there is one."""
        for first in range(0, major * minor, self._schedule.items):
            element = self._down * self._schedule.group_columns + self._across + first
            element, is_own = self._kept_below(element, major * minor, 1)
            yield element // minor, element % minor, is_own

    def _locate(self, load: Load) -> tuple[Tensor, Index]:
        if load not in self._located:
            address = self._nest.flat_index(load)
            self._located[load] = self._repacked(load) if address is None else (load.tensor, address)
        return self._located[load]

    def _repacked(self, load: Load) -> tuple[Constant, Index]:
        matrices, column = self._matrices, self._matrices.column
        ordered = (*matrices.batch_axes, *matrices.row_axes, *self._nest.reduce_axes, column)
        axes = [axis for axis in ordered if axis in load.free_axes]
        values, indices = evaluate_over(axes, load), [axis.index for axis in axes]
        if column in axes:
            panel = matrices.panel(self._schedule)
            values = np.moveaxis(values.reshape(*values.shape[:-1], -1, panel), -2, 0)
            indices = [column.index // panel, *indices[:-1], column.index % panel]
        return constant(np.ascontiguousarray(values).reshape(-1), load.tensor.name), ravel(
            indices, values.shape
        )

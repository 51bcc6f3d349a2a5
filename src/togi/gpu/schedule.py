"""How a nest's points are dealt to work items and work groups. A schedule is plain data.

Every nest is seen as a stack of matrices. One output axis is the *columns*. The axes along which the same
weights are used again are flattened into the *rows*, and the others into the *batch*. A work item keeps a
tile of rows by vectors of columns in registers, and a work group is a grid of those.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from togi.gpu.facts import Facts
from togi.plan import Nest
from togi.tensor import Apply, Axis, Expr
from togi.tensor.traversal import loads

VECTOR_LANES = (1, 2, 4, 8, 16)
_LARGEST_TILE = 1024
_TEXT = re.compile(r"columns\((\w+)\) tile\((\d+)x(\d+)x(\d+)\) group\((\d+)x(\d+)\)(?: local\((\d+)\))?")


@dataclass(frozen=True)
class GpuSchedule:
    column: str
    rows: int = 1
    vectors: int = 1
    lanes: int = 1
    group_rows: int = 1
    """Work items, as is `group_columns`."""
    group_columns: int = 1
    depth: int = 0
    """How many terms of both factors a group fetches into local memory at a time, if any."""

    @property
    def items(self) -> int:
        return self.group_rows * self.group_columns

    @property
    def block_rows(self) -> int:
        """Of the output that one work group computes, as is `block_columns`."""
        return self.group_rows * self.rows

    @property
    def block_columns(self) -> int:
        return self.group_columns * self.vectors * self.lanes

    @property
    def local_strides(self) -> tuple[int, int]:
        """Between the terms of each factor in local memory.

        An odd one keeps the items that write one row's terms out of each other's banks.
        """
        return self.block_rows | 1, self.block_columns

    def __str__(self) -> str:
        return (
            f"columns({self.column}) tile({self.rows}x{self.vectors}x{self.lanes}) "
            f"group({self.group_rows}x{self.group_columns})" + f" local({self.depth})" * bool(self.depth)
        )

    @staticmethod
    def parse(text: str) -> "GpuSchedule | None":
        match = _TEXT.fullmatch(text)
        return match and GpuSchedule(match[1], *(int(number) for number in match.groups("0")[1:]))


@dataclass(frozen=True)
class Matrices:
    """A nest's axes in their roles."""

    nest: Nest
    column: Axis

    @staticmethod
    def all_of(nest: Nest) -> dict[str, "Matrices"]:
        """By the name of the column axis."""
        return {axis.name: Matrices(nest, axis) for axis in nest.axes or [Axis(1, "none")]}

    @cached_property
    def batch_axes(self) -> tuple[Axis, ...]:
        reads = loads(self.nest.reduction) if self.nest.reduction else []
        right = [load for load in reads if self.column in load.free_axes]
        if len(right) == len(reads):
            return ()
        return tuple(
            a for a in self.nest.axes if a is not self.column and any(a in r.free_axes for r in right)
        )

    @cached_property
    def row_axes(self) -> tuple[Axis, ...]:
        return tuple(a for a in self.nest.axes if a is not self.column and a not in self.batch_axes)

    @cached_property
    def factors(self) -> tuple[Expr, Expr] | None:
        """Of a sum of products: the one that a row's columns share, and that which a column's rows do."""
        reduction = self.nest.reduction
        if not (reduction and isinstance(reduction.term, Apply) and reduction.term.op == "mul"):
            return None
        left, right = sorted(reduction.term.operands, key=lambda factor: self.column in factor.free_axes)
        shared = self.column not in left.free_axes and right.free_axes.isdisjoint(self.row_axes)
        return (left, right) if shared and left.dtype.kind != "b" else None

    @property
    def columns(self) -> int:
        return self.column.length

    @property
    def rows(self) -> int:
        return math.prod(axis.length for axis in self.row_axes)

    @property
    def batch(self) -> int:
        return math.prod(axis.length for axis in self.batch_axes)

    def panel(self, schedule: GpuSchedule) -> int:
        """How many columns of a constant lie side by side. A group reads its own straight through."""
        return self.columns if self.columns % schedule.block_columns else schedule.block_columns

    def groups(self, schedule: GpuSchedule) -> tuple[int, int, int]:
        """Along the columns, the rows and the batch."""
        return -(-self.columns // schedule.block_columns), -(-self.rows // schedule.block_rows), self.batch


def fault_in(schedule: GpuSchedule, matrices: Matrices | None, facts: Facts) -> str | None:
    """Why the schedule cannot be lowered, if it cannot."""
    if matrices is None:
        return f"there is no output axis {schedule.column}"
    if not 1 <= schedule.rows * schedule.vectors * schedule.lanes <= _LARGEST_TILE:
        return f"a tile must hold 1 to {_LARGEST_TILE} values"
    if schedule.lanes not in VECTOR_LANES or schedule.lanes > matrices.columns:
        return f"a vector cannot have {schedule.lanes} lanes"
    if not 1 <= schedule.items <= facts.most_items:
        return f"a work group must have 1 to {facts.most_items} items"
    if not schedule.depth:
        return None
    if not matrices.factors or matrices.nest.reduce_axes[-1].length % schedule.depth:
        return f"it is not a sum of products in runs of {schedule.depth}"
    staged = schedule.depth * sum(schedule.local_strides) * matrices.factors[0].dtype.itemsize
    return "the local memory is too small" if staged > facts.local_bytes else None

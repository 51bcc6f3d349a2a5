"""A stage in the form that schedules work on: the fewest loops, over flat buffers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from togi.plan.buffers import Buffer, Layout, Region
from togi.plan.fusion import Stage
from togi.plan.splitting import find_splits, split_axes
from togi.tensor import (
    Apply,
    Axis,
    Choice,
    Constant,
    Expr,
    Guarded,
    Index,
    Load,
    Position,
    Reduce,
    Tensor,
    Within,
    ravel,
)
from togi.tensor.extent import Extent, Symbol, product, symbols_of, typical
from togi.tensor.printer import format_expr
from togi.tensor.traversal import is_constant, loads, reduction_of, rewrite, substitute, taken_from, walk

_MOST_GROWTH = 4
_ALWAYS_REPACKED = 4096


@dataclass(frozen=True, eq=False)
class Nest:
    """`output[address] = body` at every point of `axes`. Constants keep their own indices until packed."""

    axes: tuple[Axis, ...]
    output: Buffer
    address: Index
    body: Expr
    row: Axis | None = None
    """The axis along which a chain steps this nest."""

    @cached_property
    def reduction(self) -> Reduce | None:
        return reduction_of(self.body)

    @property
    def reduce_axes(self) -> tuple[Axis, ...]:
        return self.reduction.axes if self.reduction else ()

    @cached_property
    def loads(self) -> list[Load]:
        return loads(self.body)

    @cached_property
    def conditions(self) -> list[Within]:
        guards = (node for node in walk(self.body) if isinstance(node, Guarded))
        return list(dict.fromkeys(condition for guard in guards for condition in guard.conditions))

    @cached_property
    def unrolled(self) -> dict[Axis, int]:
        """The axes that select among a `Choice`'s options, each with the step that decides the choice."""
        choices = (node for node in walk(self.body) if isinstance(node, Choice))
        return {axis: min(len(c.options), axis.length) for c in choices for axis in c.selector.axes}

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return self.body.symbols | self.address.symbols | symbols_of(*(axis.extent for axis in self.axes))

    @cached_property
    def buffers(self) -> list[Buffer]:
        """The output, then every other buffer in the order of first use."""
        read = (load.tensor for load in self.loads if isinstance(load.tensor, Buffer))
        return list(dict.fromkeys([self.output, *read]))

    @cached_property
    def _taken_from(self) -> set[Load]:
        return taken_from(self.body)

    def is_repacked(self, load: Load) -> bool:
        """Whether a constant is stored in the order of its reads. One under a sliding window would grow."""
        if not is_constant(load) or load in self._taken_from:
            return False
        return product(a.extent for a in load.free_axes) <= max(
            _MOST_GROWTH * load.tensor.size, _ALWAYS_REPACKED
        )

    def flat_index(self, load: Load) -> Index | None:
        """Where a load reads in memory, unless that is for the schedule to say."""
        return None if self.is_repacked(load) else ravel(load.indices, load.tensor.shape)

    @cached_property
    def operations(self) -> Extent:
        points = product(axis.extent for axis in self.axes)
        if self.reduction is None:
            per_tile = max(1, sum(isinstance(node, Apply) for node in walk(self.body)))
            return points * per_tile // math.prod(self.unrolled.values())
        per_term = 2 if isinstance(self.reduction.term, Apply) else 1
        return points * per_term * product(axis.extent for axis in self.reduce_axes)

    @cached_property
    def signature(self) -> str:
        """Equal for nests that differ only in which buffers and constants they use, and so share code."""
        numbers: dict[Tensor, int] = {}

        def name_of(tensor: Tensor) -> str:
            number = numbers.setdefault(tensor, len(numbers))
            return f"{type(tensor).__name__} {tensor.dtype}{tensor.shape}#{number}"

        owned = [buffer.region in (Region.ARENA, Region.SCRATCH) for buffer in self.buffers]
        # The text alone shows neither which equal loads are one node, which decides how constants are packed,
        # nor the tables within indices, whose entries are folded into the code where a position is known.
        reads = [format_expr(load, name_of) for load in self.loads]
        tables = [
            (name_of(table), table.values.tolist())
            for node in walk(self.body)
            for index in node.indices_used
            for table in index.tables
        ]
        symbols = sorted(self.symbols, key=lambda symbol: symbol.serial)
        namesakes = len({symbol.name for symbol in symbols}) < len(symbols)
        ranges = [(s.name, s.least, s.most) for s in symbols]
        return f"{self.format(name_of)} {owned} {reads} {tables} {ranges} {id(self) if namesakes else ''}"

    def format(self, name_of: Callable[[Tensor], str] = lambda tensor: tensor.name) -> str:
        ranges = ", ".join(f"{axis} < {axis.extent}{' by row' * (axis is self.row)}" for axis in self.axes)
        body = format_expr(self.body, name_of)
        return f"for {ranges or 'once'}: {name_of(self.output)}[{self.address}] = {body}"

    def substitute(
        self, values: Mapping[Axis, Index], axes: tuple[Axis, ...], reduced: tuple[Axis, ...]
    ) -> Nest:
        """The same computation over other axes."""

        def rebind(node: Expr) -> Expr:
            return Reduce(node.op, node.term, reduced, node.dtype) if isinstance(node, Reduce) else node

        body = rewrite(substitute(self.body, values), rebind)
        row = self.row and next(iter(self.row.index.substitute(values).axes))
        return Nest(axes, self.output, self.address.substitute(values), body, row)


@dataclass(frozen=True)
class Sweep:
    """A stage with its axes split until no division is left: `output[indices] = body` over `axes`."""

    output: Tensor
    axes: tuple[Axis, ...]
    indices: tuple[Index, ...]
    body: Expr

    @staticmethod
    def of(stage: Stage) -> Sweep:
        splits = find_splits(index for node in walk(stage.body) for index in node.indices_used)

        def rebind(node: Expr) -> Expr:
            return replace(node, axes=split_axes(node.axes, splits)) if isinstance(node, Reduce) else node

        indices = tuple(axis.index.substitute(splits) for axis in stage.output.axes)
        body = rewrite(substitute(stage.body, splits), rebind)
        return Sweep(stage.output, split_axes(stage.output.axes, splits), indices, body)

    def narrowed(self, values: Mapping[Axis, Index]) -> Sweep:
        """Part of the sweep. Each value is an offset, plus one shorter axis at most."""
        axes = tuple(new for axis in self.axes for new in values.get(axis, axis.index).axes)
        indices = tuple(index.substitute(values) for index in self.indices)
        return Sweep(self.output, axes, indices, substitute(self.body, values))


def build_nest(sweep: Sweep, layouts: Mapping[Tensor, Layout], row: Axis | None = None) -> Nest:
    def flatten(node: Expr) -> Expr:
        if isinstance(node, Load) and not isinstance(node.tensor, Constant):
            layout = layouts[node.tensor]
            return layout.buffer[layout.address(node.indices)]
        return node

    layout = layouts[sweep.output]
    address = layout.address(sweep.indices)
    nest = _sorted(Nest(sweep.axes, layout.buffer, address, rewrite(sweep.body, flatten), row))
    while merged := _merge_a_pair(nest):
        nest = merged
    return _renamed(nest)


def _sorted(nest: Nest) -> Nest:
    """Output axes in the output's memory order, and reduction axes in that of the first buffer they read."""
    axes = sorted(
        nest.axes, key=lambda axis: (axis is not nest.row, -abs(typical(nest.address.stride(axis) or 0)))
    )
    reduced = list(nest.reduce_axes)
    read = (
        [load for load in loads(nest.reduction) if isinstance(load.tensor, Buffer)] if nest.reduction else []
    )
    if read:
        strides = {axis: read[0].indices[0].stride(axis) for axis in reduced}
        reduced.sort(
            key=lambda axis: -math.inf if (stride := strides[axis]) is None else -abs(typical(stride))
        )
    return nest.substitute({}, tuple(axes), tuple(reduced))


def _merge_a_pair(nest: Nest) -> Nest | None:
    """Joins two neighbouring loops that every access walks as one, such as a 1×1 convolution's pixels."""
    constants = [load for load in nest.loads if is_constant(load)]
    indices = [nest.address, *(condition.index for condition in nest.conditions)]
    indices += [node.index for node in walk(nest.body) if isinstance(node, Position)]
    indices += [ravel(load.indices, load.tensor.shape) for load in nest.loads if load not in constants]

    def walked_as_one(outer: Axis, inner: Axis) -> bool:
        strides = [(index.stride(outer), index.stride(inner)) for index in indices]
        return (
            outer is not nest.row
            and nest.unrolled.keys().isdisjoint((outer, inner))
            and all(step is not None and jump == step * inner.extent for jump, step in strides)
            and all((outer in load.free_axes) == (inner in load.free_axes) for load in constants)
        )

    for outer, inner in [*itertools.pairwise(nest.axes), *itertools.pairwise(nest.reduce_axes)]:
        if walked_as_one(outer, inner):
            both = Axis(outer.extent * inner.extent, outer.name)
            axes, reduced = (
                tuple(both if axis is outer else axis for axis in group if axis is not inner)
                for group in (nest.axes, nest.reduce_axes)
            )
            values = {outer: both.index // inner.extent, inner: both.index % inner.extent}
            return nest.substitute(values, axes, reduced)
    return None


def _renamed(nest: Nest) -> Nest:
    """Names the axes by position, so that a schedule can refer to them."""
    axes = tuple(Axis(axis.extent, f"i{number}") for number, axis in enumerate(nest.axes))
    reduced = tuple(Axis(axis.extent, f"k{number}") for number, axis in enumerate(nest.reduce_axes))
    values = {old: new.index for old, new in zip(nest.axes + nest.reduce_axes, axes + reduced, strict=True)}
    return nest.substitute(values, axes, reduced)

"""Finds stages to compute together a block of rows at a time: layer norm, softmax and attention.

Their statistics and scores then stay in a thread's scratch, and threads meet once and not after each stage.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from togi.plan.buffers import Layout
from togi.plan.fusion import Fusion, Stage
from togi.plan.layout import as_block, memory_order
from togi.plan.nest import Nest, Sweep, build_nest
from togi.targets import Core
from togi.tensor import Axis, Choice, Constant, Guarded, Load, Tensor
from togi.tensor.extent import Extent, Symbol, Symbolic, count, product, typical
from togi.tensor.traversal import loads, reduction_of, taken_from, walk

# A whole number of the register tiles that products use: 3, 4, 6, 8 and 12 rows.
_ROWS = 24
_MOST_STAGES = 12
# Stages with no rows to share are joined only if threads would not have shared them either.
_MOST_UNSHARED_ELEMENTS = 4096


@dataclass(frozen=True)
class Blocking:
    """A step is one value of each cursor, and the `rows` that begin at `start`."""

    cursors: tuple[tuple[Symbol, Extent], ...]
    start: Symbol
    rows: Symbol
    extent: Extent
    size: int

    @property
    def blocks(self) -> Extent:
        return -(-self.extent // self.size)

    @property
    def steps(self) -> Extent:
        return product(extent for _, extent in self.cursors) * self.blocks

    @property
    def symbols(self) -> set[Symbol]:
        return {self.start, self.rows, *(cursor for cursor, _ in self.cursors)}


@dataclass(frozen=True)
class _Member:
    stage: Stage
    sweep: Sweep
    shared: tuple[Axis, ...]
    """Its own axis for each of those that the group shares."""


class Group:
    """A stage, and the earlier ones that only it and they read, each row by the same row."""

    def __init__(self, root: Stage) -> None:
        sweep = Sweep.of(root)
        self._members = [_Member(root, sweep, sweep.axes)]

    @property
    def stages(self) -> list[Stage]:
        return [member.stage for member in reversed(self._members)]

    def absorb(self, stage: Stage, layouts: Mapping[Tensor, Layout]) -> bool:
        """The first stage to join decides which axes are shared."""
        sweep = Sweep.of(stage)
        matches = [self._own_axis(sweep, number) for number in range(len(self._members[0].shared))]
        members = self._members
        if len(members) == 1:
            shared = tuple(axis for axis, match in zip(members[0].shared, matches, strict=True) if match)
            members = [_Member(members[0].stage, members[0].sweep, shared)]
        elif not all(matches):
            return False
        members = [*members, _Member(stage, sweep, tuple(filter(None, matches)))]
        if not all(_suits_rows(member, layouts) for member in (members[0], members[-1])):
            return False
        self._members = members
        return True

    def nests(self, layouts: dict[Tensor, Layout], core: Core) -> tuple[tuple[Nest, ...], Blocking]:
        """Also moves the stages' results, but for the last one's, into scratch."""
        shared = self._members[0].shared
        row = max(range(len(shared)), key=self._reuse, default=None)
        extent = 1 if row is None else shared[row].extent
        size = _ROWS * max(core.l1_bytes // 2 // (_ROWS * self._row_bytes()), 1)
        size = size if isinstance(extent, Symbolic) else min(size, extent)
        origins = [count(f"at{number}", axis.extent - 1) for number, axis in enumerate(shared)]
        blocking = Blocking(
            tuple((origins[n], axis.extent) for n, axis in enumerate(shared) if n != row),
            count("start", 0) if row is None else origins[row],
            count("rows", size, least=1),
            extent,
            size,
        )
        rows = size if extent % size == 0 else blocking.rows.extent
        nests = []
        for member in reversed(self._members):
            values, starts = {}, {}
            for number, (axis, origin) in enumerate(zip(member.shared, origins, strict=True)):
                values[axis] = Axis(rows if number == row else 1, axis.name).index + origin.extent
                if member is not self._members[0]:
                    starts[member.sweep.indices.index(axis.index)] = (
                        origin.extent,
                        size if number == row else 1,
                    )
            if member is not self._members[0]:
                output = member.stage.output
                layouts[output] = as_block(output, layouts[output], starts, core)
            nests.append(build_nest(member.sweep.narrowed(values), layouts))
        return tuple(nests), blocking

    def _own_axis(self, sweep: Sweep, number: int) -> Axis | None:
        """The axis of `sweep` that every read of its output indexes with that shared axis alone."""
        dimensions = set(range(sweep.output.rank))
        for member in self._members:
            for load in loads(member.sweep.body):
                if load.tensor is sweep.output:
                    dimensions &= {d for d, i in enumerate(load.indices) if i == member.shared[number].index}
        extent = self._members[0].shared[number].extent
        found = (
            a for a in sweep.axes for d in dimensions if sweep.indices[d] == a.index and a.extent == extent
        )
        return next(found, None)

    def _reuse(self, number: int) -> tuple[int, int]:
        """A block's rows run along the axis that lets a product use each of its operands most often."""
        invariant = sum(
            typical(load.tensor.size)
            for member in self._members
            if (reduction := reduction_of(member.sweep.body))
            for load in loads(reduction)
            if member.shared[number] not in load.free_axes
        )
        return invariant, typical(self._members[0].shared[number].extent)

    def _row_bytes(self) -> int:
        return (
            sum(
                typical(product(axis.extent for axis in member.sweep.axes if axis not in member.shared))
                * member.stage.output.dtype.itemsize
                for member in self._members
            )
            or 1
        )


def find_groups(fusion: Fusion, loose: Sequence[Stage], layouts: Mapping[Tensor, Layout]) -> list[Group]:
    """Groups of two or more of the `loose` stages, which belong to no chain."""
    readers: dict[Tensor, set[Tensor]] = defaultdict(set)
    whole = {*fusion.dense, *fusion.slots}
    for stage in fusion.stages:
        whole.update(load.tensor for load in taken_from(stage.body))
        for load in loads(stage.body):
            readers[load.tensor].add(stage.output)
    groups: dict[Tensor, Group] = {}
    for stage in filter(_may_join, reversed(loose)):
        group, *others = {groups.get(reader) for reader in readers[stage.output]} or {None}
        joins = (
            group is not None
            and not others
            and stage.output not in whole
            and len(group.stages) < _MOST_STAGES
            and any(reduction_of(member.body) for member in (stage, *group.stages))
            and group.absorb(stage, layouts)
        )
        groups[stage.output] = group if group and joins else Group(stage)
    return [group for group in dict.fromkeys(groups.values()) if len(group.stages) > 1]


def _may_join(stage: Stage) -> bool:
    """Not a product with weights, which would be read again for each block, nor a sliding window."""
    reduction = reduction_of(stage.body)
    return not any(isinstance(node, Choice) for node in walk(stage.body)) and not any(
        isinstance(node, Guarded) or (isinstance(node, Load) and isinstance(node.tensor, Constant))
        for node in (walk(reduction) if reduction else ())
    )


def _suits_rows(member: _Member, layouts: Mapping[Tensor, Layout]) -> bool:
    """Not where a shared axis is the innermost in memory, as channels are, since vectors run along that."""
    sweep, shared = member.sweep, set(member.shared)
    accesses = [(sweep.output, sweep.indices)]
    accesses += [(load.tensor, load.indices) for load in loads(sweep.body) if load.tensor in layouts]
    if not shared:
        return all(isinstance(t.size, int) and t.size <= _MOST_UNSHARED_ELEMENTS for t, _ in accesses)
    for tensor, indices in accesses:
        along = [indices[d].axes for d in memory_order(tensor, layouts[tensor]) if indices[d].axes]
        if any(axes - shared for axes in along) and along[-1] <= shared:
            return False
    return True

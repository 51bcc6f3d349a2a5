"""Decides which tensors are stored, and inlines every other one into the stage that uses it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from togi.plan.splitting import divisions_vanish
from togi.tensor import (
    Axis,
    Computed,
    Concatenation,
    Expr,
    Extent,
    Guarded,
    Index,
    Lengths,
    Literal,
    Load,
    Placeholder,
    Position,
    Procedure,
    Reduce,
    Result,
    Symbol,
    Tensor,
    compute,
)
from togi.tensor.extent import typical
from togi.tensor.traversal import (
    counts_of,
    loads,
    operands_of,
    post_order,
    reduction_of,
    rewrite,
    substitute,
    taken_from,
    topological_order,
    walk,
)

# Bounds the size of a kernel, and with it the work of compiling a long element-wise chain.
_MOST_FUSED_TENSORS = 48


@dataclass(frozen=True)
class Stage:
    """One stored tensor. `body` loads only inputs, constants and other stored tensors."""

    output: Computed
    body: Expr
    fused: tuple[Computed, ...]
    """The tensors that it computes, producers first."""
    innermost: tuple[int, ...] = ()
    """Dimensions of the output that its readers need last in memory, in this order."""
    largest: int | None = None
    """A bound on the magnitude of an integer output that is tighter than its type's."""
    staggered: int | None = None
    """A dimension of the output whose entries, though far apart, one register tile touches together."""


@dataclass(frozen=True)
class Slot:
    """The place of a part in a concatenation."""

    whole: Concatenation
    start: Extent


@dataclass(frozen=True)
class Fusion:
    stages: tuple[Stage, ...]
    outputs: tuple[Tensor, ...]
    """A distinct stored tensor for each output of the model."""
    slots: dict[Tensor, Slot]
    operands: dict[Procedure, tuple[Tensor, ...]]
    """For each procedure that is needed, the stored tensors that it reads."""
    counts: dict[Symbol, Tensor]
    """For each count that is needed, the stored tensor that holds it."""

    @cached_property
    def dense(self) -> dict[Tensor, None]:
        """The tensors that are read or written by other code than nests, and so are stored as they are."""
        exchanged = (t for procedure, read in self.operands.items() for t in (*read, *procedure.results))
        return dict.fromkeys([*self.outputs, *exchanged, *self.counts.values()])

    def procedures_before(self, stages: Sequence[Stage], called: set[Procedure]) -> Iterator[Procedure]:
        """A procedure runs just before its first reader. The stages that it reads come earlier than that."""

        def waiting(tensors: Iterable[Tensor]) -> list[Procedure]:
            return [t.procedure for t in tensors if isinstance(t, Result) and t.procedure not in called]

        read = (load.tensor for stage in stages for load in loads(stage.body))
        for procedure in post_order(waiting(read), lambda p: waiting(self.operands[p])):
            called.add(procedure)
            yield procedure


def fuse(
    outputs: Sequence[Tensor], counts: Mapping[Symbol, Tensor] | None = None, kept: Iterable[Tensor] = ()
) -> Fusion:
    """The tensors that are `kept` get buffers of their own, whatever reads them."""
    homes = _Homes(outputs, counts or {}, kept)
    groups: dict[Tensor, _Group] = {}
    uses: dict[Tensor, dict[_Use, None]] = defaultdict(dict)
    order = list(post_order(homes.outputs, homes.operands_of))
    # Consumers come first, so that all of a tensor's uses are known when it is met.
    for tensor in reversed(order):
        housed = tensor in homes.taken
        if not isinstance(tensor, Computed) or tensor.size == 0 or not (housed or uses[tensor]):
            continue
        sites = list(uses[tensor])
        if housed or not _inlines(tensor, sites):
            groups[tensor] = _Group(tensor)
            sites = [_Use(groups[tensor], tuple(axis.index for axis in tensor.axes), False, False)]
        for site in sites:
            site.group.absorb(tensor)
            for operand, use in _uses_within(tensor, site):
                uses[operand][use] = None
    stages = tuple(groups[tensor].stage() for tensor in order if tensor in groups)
    return Fusion(stages, homes.outputs, homes.slots, homes.operands, homes.counts)


class _Homes:
    """Gives whatever has a place of its own in memory a tensor that can be computed straight into it."""

    def __init__(
        self, outputs: Sequence[Tensor], counts: Mapping[Symbol, Tensor], kept: Iterable[Tensor]
    ) -> None:
        self.taken = set(kept)
        self.slots: dict[Tensor, Slot] = {}
        self._parts: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.outputs = tuple(map(self._claim, outputs))
        order = topological_order(self.outputs, counts)
        needed = set(order)
        self.counts = {symbol: self._dense(tensor) for symbol, tensor in counts.items() if tensor in needed}
        procedures = dict.fromkeys(tensor.procedure for tensor in order if isinstance(tensor, Result))
        self.operands = {p: tuple(map(self._dense, p.operands)) for p in procedures}
        for whole in order:
            if isinstance(whole, Concatenation):
                self._place_parts(whole)

    def operands_of(self, tensor: Tensor) -> list[Tensor]:
        whole = tensor
        counts = counts_of(whole, self.counts)
        while whole in self.slots:
            counts += counts_of(whole := self.slots[whole].whole, self.counts)
        if isinstance(tensor, Result):
            return [*counts, *self.operands[tensor.procedure]]
        return counts + (self._parts[tensor] if isinstance(tensor, Concatenation) else operands_of(tensor))

    def _place_parts(self, whole: Concatenation) -> None:
        # A part cannot be put in its place before the counts are known, and they may depend on that part.
        waits = bool(counts_of(whole, self.counts))
        start: Extent = 0
        for part in (self._claim(_copy(part) if waits else part) for part in whole.parts):
            self.slots[part] = Slot(whole, start)
            self._parts[whole].append(part)
            start += part.shape[whole.dimension]

    def _claim(self, tensor: Tensor) -> Tensor:
        free = isinstance(tensor, Computed | Concatenation) and tensor not in self.taken
        owner = tensor if free else _copy(tensor)
        self.taken.add(owner)
        return owner

    def _dense(self, tensor: Tensor) -> Tensor:
        """An output will not do: in the body of a loop it is an entry somewhere in a stack."""
        shared = isinstance(tensor, Placeholder | Result) or (
            tensor in self.taken and tensor not in self.outputs
        )
        return tensor if shared else self._claim(tensor)


def _copy(tensor: Tensor) -> Computed:
    return compute(tensor.shape, lambda *i: tensor[i], f"copy of {tensor.name}")


@dataclass(eq=False)
class _Group:
    root: Computed
    members: dict[Computed, None] = field(default_factory=dict)
    reduces: bool = False

    def absorb(self, tensor: Computed) -> None:
        self.members[tensor] = None
        self.reduces |= reduction_of(tensor.body) is not None

    def stage(self) -> Stage:
        inlined: dict[tuple[Tensor, tuple[Index, ...]], Expr] = {}

        def inline(node: Expr) -> Expr:
            if not (
                isinstance(node, Load) and isinstance(node.tensor, Computed) and node.tensor in self.members
            ):
                return node
            key = node.tensor, node.indices
            if key not in inlined:
                body = substitute(node.tensor.body, dict(zip(node.tensor.axes, node.indices, strict=True)))
                inlined[key] = rewrite(body, inline)
            return inlined[key]

        return Stage(self.root, rewrite(self.root.body, inline), tuple(reversed(self.members)))


@dataclass(frozen=True)
class _Use:
    """A read of a tensor, with indices in the axes of the stage that makes it."""

    group: _Group
    indices: tuple[Index, ...]
    in_reduction: bool
    under_guard: bool
    by_data: bool = False


def _uses_within(tensor: Computed, site: _Use) -> Iterator[tuple[Tensor, _Use]]:
    values: dict[Axis, Index] = dict(zip(tensor.axes, site.indices, strict=True))
    nodes = list(walk(tensor.body))
    reduced = {inner for node in nodes if isinstance(node, Reduce) for inner in walk(node)}
    guarded = {inner for node in nodes if isinstance(node, Guarded) for inner in walk(node)}
    taken = taken_from(tensor.body)
    for load in nodes:
        if isinstance(load, Load):
            indices = tuple(index.substitute(values) for index in load.indices)
            in_reduction = site.in_reduction or load in reduced
            yield (
                load.tensor,
                _Use(site.group, indices, in_reduction, site.under_guard or load in guarded, load in taken),
            )


def _inlines(tensor: Computed, sites: list[_Use]) -> bool:
    """A view goes into every user. Arithmetic goes into one user, and only if that does not repeat it."""
    if any(site.by_data or len(site.group.members) >= _MOST_FUSED_TENSORS for site in sites):
        return False
    if isinstance(tensor, Lengths) or _is_view(tensor.body):
        # A division in the innermost loop of a reduction costs more than a copy.
        return all(_stays_affine(tensor, site) for site in sites if site.in_reduction)
    site = sites[0]
    if len(sites) > 1 or site.in_reduction or _is_repeated(tensor, site):
        return False
    if reduction_of(tensor.body) is None:
        return True
    return not site.group.reduces and not site.under_guard and divisions_vanish(site.indices)


def _is_view(body: Expr) -> bool:
    return isinstance(body, Load | Position | Literal) or (isinstance(body, Guarded) and _is_view(body.value))


def _stays_affine(view: Computed, site: _Use) -> bool:
    return all(divisions_vanish(use.indices) for _, use in _uses_within(view, site))


def _is_repeated(tensor: Computed, site: _Use) -> bool:
    read_along = frozenset[Axis]().union(*(index.axes for index in site.indices))
    broadcast = any(axis.extent != 1 and axis not in read_along for axis in site.group.root.axes)
    return broadcast or (typical(site.group.root.size) > typical(tensor.size) and not site.under_guard)

"""If. A condition that is known picks its branch at compile time; any other makes a `Branch`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from togi.errors import ModelError, UnsupportedError
from togi.graph.control.site import Site, follows_from_small_inputs
from togi.ops import NotConstantError, Typed
from togi.ops.node import require
from togi.tensor import Check, Constant, Extent, Program, Tensor, constant, position
from togi.tensor.bodies import branch
from togi.tensor.extent import agree, has_example, larger, reserved, symbols_of

_Pair = tuple[Extent, Extent]
"""The extents of one dimension in the two branches."""


@dataclass(frozen=True)
class _Side:
    site: Site
    outputs: Sequence[Typed]

    def bound(self, extent: Extent) -> Extent:
        """A limit that holds outside the branch too, where its own counts have no value."""
        return extent if symbols_of(extent).isdisjoint(self.site.declarations.counts) else reserved(extent)

    def body(
        self, shapes: Sequence[Sequence[Extent]], extents: Sequence[Extent], checks: Sequence[Check]
    ) -> Program:
        """It gives the outputs, padded to `shapes`, then `extents`, and then whether each check failed."""
        site, own = self.site, self.site.declarations.checks
        outputs = [site.padded(x.tensor, shape) for x, shape in zip(self.outputs, shapes, strict=True)]
        outputs += [site.compute((), lambda extent=extent: position(extent)) for extent in extents]
        outputs += [check.failed if check in own else constant(False) for check in checks]
        return site.body((), outputs)


def conditional(site: Site) -> Mapping[int, Typed]:
    condition = site.scalar(site.node.operand(0), bool, "its condition")
    graphs = [site.graph(name, 0, site.node.output_count) for name in ("then_branch", "else_branch")]
    if isinstance(condition, Constant):
        outputs = site.call(graphs[0 if condition.values else 1], (), site.wanted)
    else:
        outputs = _either(site, condition, *(_side(site, condition, graph) for graph in graphs))
    return dict(zip(site.wanted, outputs, strict=True))


def _side(site: Site, condition: Tensor, graph: ir.Graph) -> _Side:
    inner = site.nested()
    try:
        return _Side(inner, inner.call(graph, (), site.wanted))
    except (ModelError, UnsupportedError) as error:
        if isinstance(error, NotConstantError) and not follows_from_small_inputs(condition):
            raise  # What the branch itself needs may be easier to come by.
        raise NotConstantError(
            f"its condition must be a constant, because one branch cannot be compiled: {error}", condition
        ) from None


def _either(site: Site, condition: Tensor, if_true: _Side, if_false: _Side) -> list[Typed]:
    """Where the branches' extents differ, both pad to the larger and say how much of it counts."""
    pairs = [_paired(condition, a, b) for a, b in zip(if_true.outputs, if_false.outputs, strict=True)]
    bounds = {
        pair: larger(if_true.bound(pair[0]), if_false.bound(pair[1]))
        for shape in pairs
        for pair in shape
        if not _is_same(*pair)
    }
    shapes = [tuple(bounds.get(pair, pair[0]) for pair in shape) for shape in pairs]
    checks = [*if_true.site.declarations.checks, *if_false.site.declarations.checks]
    bodies = [
        side.body(shapes, [pair[n] for pair in bounds], checks) for n, side in enumerate((if_true, if_false))
    ]
    results = iter(site.results(branch(site.name(), condition, *bodies)))
    wholes = [next(results) for _ in shapes]
    counts = {pair: site.count(next(results)[()], most, condition) for pair, most in bounds.items()}
    site.declarations.checks += [replace(check, failed=next(results)) for check in checks]
    return [
        Typed(site.cut(whole, [counts.get(pair, pair[0]) for pair in shape]), output.dtype)
        for whole, shape, output in zip(wholes, pairs, if_true.outputs, strict=True)
    ]


def _paired(condition: Tensor, a: Typed, b: Typed) -> list[_Pair]:
    require(a.dtype == b.dtype, f"its branches must give one type, not {a.dtype} and {b.dtype}")
    if a.tensor.rank != b.tensor.rank:
        shapes = f"{list(a.tensor.shape)} and {list(b.tensor.shape)}"
        raise NotConstantError(
            f"its condition must be a constant, because its branches give {shapes}", condition
        )
    return list(zip(a.tensor.shape, b.tensor.shape, strict=True))


def _is_same(a: Extent, b: Extent) -> bool:
    return agree(a, b) if has_example(a - b) else False

"""Lets a node combine lengths that depend on the data, by checking at run time that they are equal."""

from collections.abc import Callable, Set
from dataclasses import replace

from togi import ops
from togi.ops import Typed
from togi.ops.functions import equal
from togi.ops.shapes import UnprovenEqualityError
from togi.tensor import Extent, Symbol, compute, padded, position
from togi.tensor.extent import has_example, symbols_of


def declare_equating_counts(
    node: ops.Node, exempt: Set[Symbol], declare: Callable[[ops.Node], tuple[Typed, ...]]
) -> tuple[ops.Node, tuple[Typed, ...]]:
    """The node as it was declared in the end, and its outputs.

    A length in terms of `exempt` symbols is left to the caller, who has a way to make it known.
    """
    spare = {extent for x in node.inputs if x is not None for extent in x.shape if not has_example(extent)}
    while True:
        attempt = replace(node, checks=[*node.checks], counts={})
        try:
            return attempt, declare(attempt)
        except UnprovenEqualityError as error:
            kept, dropped = sorted(error.extents, key=spare.__contains__)
            if dropped not in spare or symbols_of(kept, dropped) & exempt:
                raise
            spare.remove(dropped)
            operands = tuple(x and _resized(x, dropped, kept) for x in node.operands)
            node = replace(node, operands=operands, checks=[*node.checks])
            _check_equal(node, dropped, kept)


def _resized(x: Typed, old: Extent, new: Extent) -> Typed:
    """It is padded, because the node runs whether or not the check holds."""
    if old not in x.tensor.shape:
        return x
    shape = [new if extent == old else extent for extent in x.tensor.shape]
    return replace(x, tensor=compute(shape, lambda *at: padded(x.tensor, at, 0), x.tensor.name))


def _check_equal(node: ops.Node, left: Extent, right: Extent) -> None:
    node.check(
        compute((), lambda: equal(position(left), position(right))),
        "its inputs differ in a length that depends on the data, which must be the same in each",
    )

"""What an operator with sub-graphs sees of its node, and of the declarations around it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import onnx_ir as ir

from togi import ops
from togi.errors import ModelError
from togi.ops import Typed
from togi.ops.node import require
from togi.specs import MOST_DECIDING_ELEMENTS, RANDOM_STATE, STATE_PREFIX
from togi.tensor import (
    Check,
    Constant,
    Expr,
    Extent,
    Index,
    Lengths,
    Origin,
    Placeholder,
    Procedure,
    Program,
    Symbol,
    Tensor,
    cast,
    clamp,
    compute,
    padded,
    position,
)
from togi.tensor.extent import count
from togi.tensor.traversal import operands_of, topological_order


class Declarations(Protocol):
    """Those of one program: the model, or a body."""

    origins: dict[Tensor, Origin]
    checks: list[Check]
    counts: dict[Symbol, Tensor]
    deciders: dict[Symbol, Tensor]
    """For some counts, a small tensor that would make them needless if it were known."""
    steps: list[Symbol]
    """Those of the loops that it is a body of, from the outermost in."""

    def add_check(self, check: Check, origin: Origin) -> None:
        """One that is known to hold is dropped."""

    def settle(self, names: Mapping[Tensor, str], given: set[Tensor], origin: Origin) -> list[Tensor]:
        """The final form of each tensor in `names`, once the constant part is folded."""


@dataclass(frozen=True)
class Site:
    node: ops.Node
    graphs: Mapping[str, ir.Graph]
    wanted: Sequence[int]
    """The positions of the outputs that something reads."""
    serials: Iterator[int]
    """Numbers for the names of its tensors."""
    declarations: Declarations
    call: Callable[[ir.Graph, Sequence[Typed], Sequence[int]], list[Typed]]
    """Declares a graph here for these inputs, and gives its outputs at these positions."""
    nested: Callable[[], "Site"]
    """The same node, with declarations that are kept apart to become a body."""

    def graph(self, name: str, inputs: int, outputs: int) -> ir.Graph:
        if name not in self.graphs:
            raise ModelError(f"attribute '{name}' must be a graph")
        graph = self.graphs[name]
        require(len(graph.inputs) == inputs, f"its {name} must take {inputs} inputs")
        require(len(graph.outputs) == outputs, f"its {name} must give {outputs} outputs")
        return graph

    def body(self, inputs: Sequence[Placeholder], outputs: Sequence[Tensor]) -> Program:
        """What was declared at a nested site, as an open body."""
        return Program((*inputs,), (*outputs,), self.declarations.origins, counts=self.declarations.counts)

    def name(self) -> str:
        return f"{self.node.origin.name}.{next(self.serials)}"

    def settled(self, tensor: Tensor) -> Tensor:
        """Declares a tensor whose operands are declared already."""
        return self.declarations.settle({tensor: self.name()}, {*operands_of(tensor)}, self.node.origin)[0]

    def compute(self, shape: Sequence[Extent], element: Callable[..., Expr]) -> Tensor:
        return self.settled(compute(shape, element))

    def cut(self, tensor: Tensor, shape: Sequence[Extent]) -> Tensor:
        """The leading corner of `tensor`."""
        return tensor if tensor.shape == tuple(shape) else self.compute(shape, lambda *at: tensor[at])

    def padded(self, tensor: Tensor, shape: Sequence[Extent]) -> Tensor:
        """`tensor`, with zeros after it."""
        return (
            tensor if tensor.shape == tuple(shape) else self.compute(shape, lambda *at: padded(tensor, at, 0))
        )

    def results(self, procedure: Procedure) -> list[Tensor]:
        names: dict[Tensor, str] = dict.fromkeys(procedure.results, procedure.name)
        return self.declarations.settle(names, {*procedure.operands}, self.node.origin)

    def scalar(self, value: Typed, dtype: type, description: str) -> Tensor:
        """The one element of a condition or a trip count, whatever its rank."""
        tensor = value.tensor
        require(value.dtype == dtype, f"{description} must be {np.dtype(dtype)}, not {value.dtype}")
        require(tensor.size == 1, f"{description} must hold one value, not {list(tensor.shape)}")
        return self.compute((), lambda: tensor[(Index(),) * tensor.rank]) if tensor.rank else tensor

    def check(self, holds: Tensor, otherwise: str) -> None:
        """As `Node.check`."""
        node = replace(self.node, checks=[])
        node.check(holds, otherwise)
        (failed,) = self.declarations.settle({node.checks[0].failed: self.name()}, {holds}, node.origin)
        self.declarations.add_check(Check(failed, otherwise), node.origin)

    def count(self, found: Expr, most: Extent, decider: Tensor | None = None) -> Extent:
        """The extent that `found` has once it is computed, kept within 0 and `most`."""
        bounded = self.compute((), lambda: clamp(cast(found, np.int64), 0, position(most)))
        if isinstance(bounded, Constant | Lengths):
            known: Extent = bounded.values.item()
            return known
        symbol = count(f"count{len(self.declarations.counts)}", most)
        self.declarations.counts[symbol] = bounded
        if decider is not None and follows_from_small_inputs(decider):
            self.declarations.deciders[symbol] = decider
        return symbol.extent


def follows_from_small_inputs(tensor: Tensor) -> bool:
    """Whether the model could be specialised so that `tensor` is known."""
    sources = [source for source in topological_order([tensor]) if isinstance(source, Placeholder)]
    return bool(sources) and all(
        isinstance(x.size, int)
        and x.size <= MOST_DECIDING_ELEMENTS
        and not x.name.startswith((RANDOM_STATE.name, STATE_PREFIX))
        for x in sources
    )

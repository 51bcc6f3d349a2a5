"""Builds loops and branches from open bodies, which read the tensors around them directly.

An open body is a `Program` whose `origins` name every tensor that was declared for it. Whatever else it
reads becomes an operand of the procedure, except constants and lengths, which it keeps for itself.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from togi.tensor.control import Branch, Repetition
from togi.tensor.expression import Constant, Lengths, Tensor
from togi.tensor.extent import Extent, Symbol, count, larger
from togi.tensor.folding import with_operands
from togi.tensor.language import placeholder
from togi.tensor.procedure import Procedure, Result
from togi.tensor.program import Program
from togi.tensor.traversal import counts_of, operands_of, post_order


def step_below(limit: Extent, loop: str) -> Symbol:
    return count(f"{loop}.step", larger(limit - 1, 0))


def repetition(name: str, body: Program, step: Symbol, limit: Extent, first: Sequence[Tensor]) -> Repetition:
    """`body.inputs` are what is carried, and `first` holds the first flag and their first values.

    What is the same at every step is left outside the loop. The caller keeps the origins of those tensors,
    and the counts that `varying_counts` does not name.
    """
    inside = _varying(body, step)
    captured = _captured(body, inside)
    return Repetition(
        name, (*first, *captured), _closed(body, inside, captured), step, limit, len(body.inputs)
    )


def varying_counts(body: Program, step: Symbol) -> set[Symbol]:
    """The counts of a loop's open body that may differ from step to step."""
    varying = set(_varying(replace(body, outputs=(*body.outputs, *body.counts.values())), step))
    return {symbol for symbol, tensor in body.counts.items() if tensor in varying}


def branch(name: str, condition: Tensor, if_true: Program, if_false: Program) -> Branch:
    """The bodies have no inputs, and their outputs have the same shapes and types."""
    sides = [(body, _declared(body)) for body in (if_true, if_false)]
    captured = list(dict.fromkeys(tensor for side in sides for tensor in _captured(*side)))
    return Branch(name, (condition, *captured), *(_closed(*side, captured) for side in sides))


def _sources(tensor: Tensor, body: Program) -> list[Tensor]:
    return counts_of(tensor, body.counts) + operands_of(tensor)


def _declared(body: Program) -> list[Tensor]:
    """The body's own tensors that its outputs need, each after its sources."""
    reached = post_order(body.outputs, lambda t: _sources(t, body) if t in body.origins else ())
    return [tensor for tensor in reached if tensor in body.origins]


def _varying(body: Program, step: Symbol) -> list[Tensor]:
    declared = _declared(body)
    varying: set[Tensor] = set(body.inputs)
    for tensor in declared:
        if step in tensor.symbols or not varying.isdisjoint(_sources(tensor, body)):
            varying.add(tensor)
    return [tensor for tensor in declared if tensor in varying]


def _captured(body: Program, inside: Sequence[Tensor]) -> list[Tensor]:
    own = {*inside, *body.inputs}
    return [t for t in _read(body, inside) if t not in own and not isinstance(t, Constant | Lengths)]


def _read(body: Program, inside: Iterable[Tensor]) -> Collection[Tensor]:
    return dict.fromkeys([*(operand for tensor in inside for operand in operands_of(tensor)), *body.outputs])


def _closed(body: Program, inside: Sequence[Tensor], captured: Sequence[Tensor]) -> Program:
    """The same body, reading a placeholder in the place of each captured tensor."""
    inputs = [placeholder(tensor.name, tensor.shape, tensor.dtype) for tensor in captured]
    twins: dict[Tensor, Tensor] = dict(zip(captured, inputs, strict=True))
    procedures: dict[Procedure, Procedure] = {}
    for tensor in inside:
        if isinstance(tensor, Result):
            if (procedure := tensor.procedure) not in procedures:
                operands = tuple(twins.get(operand, operand) for operand in procedure.operands)
                procedures[procedure] = replace(procedure, operands=operands)
            twins[tensor] = procedures[procedure].results[tensor.position]
        else:
            twins[tensor] = with_operands(tensor, twins, tensor.name)
    own = set(inside)
    return Program(
        (*body.inputs, *inputs),
        tuple(twins.get(tensor, tensor) for tensor in body.outputs),
        {twins[tensor]: body.origins[tensor] for tensor in inside},
        counts={symbol: twins[tensor] for symbol, tensor in body.counts.items() if tensor in own},
    )

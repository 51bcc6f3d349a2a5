"""Finds the catalogue's spellings in a graph, and puts one node in the place of each."""

import onnx_ir as ir

from togi.graph.editing import remove_unneeded_nodes, turn_into
from togi.graph.nodes import operator_name
from togi.graph.spellings.catalogue import LAST_OPERATORS, SPELLINGS, Call
from togi.graph.spellings.patterns import Match, declared_rank

# ONNX Runtime's own, which it writes in the default domain.
MISPLACED_OPERATORS = frozenset({"SimplifiedLayerNormalization"})

_FIRST_OPSET_WITH_LAYER_NORM = 17


def with_single_operators(model: ir.Model) -> ir.Model:
    """A copy in which long spellings are single operators, or `model` itself if it has none.

    A node that is newer than the model's opset names its own in `version`. A spelling stays as it is when:

    - another node, or the caller, needs one of its intermediate values;
    - its axes are not constant, not the same throughout, or not ones that the operator can take;
    - one of its constants might have a higher rank than its input.
    """
    opset = model.opset_imports.get("", 0)
    if not any(_is_misplaced(node, opset) or _spelling_ending_in(node) for node in model.graph.all_nodes()):
        return model
    model = model.clone()
    for node in list(model.graph.all_nodes()):
        if _is_misplaced(node, opset):
            _rehome(node)
        elif found := _spelling_ending_in(node):
            _replace(node, *found)
    remove_unneeded_nodes(model.graph)
    return model


def _is_misplaced(node: ir.Node, opset: int) -> bool:
    """ONNX Runtime also wrote LayerNormalization there before ONNX adopted it."""
    name = operator_name(node)
    is_early = name == "LayerNormalization" and opset < _FIRST_OPSET_WITH_LAYER_NORM
    return is_early or name in MISPLACED_OPERATORS


def _rehome(node: ir.Node) -> None:
    if node.op_type in MISPLACED_OPERATORS:
        node.domain = "com.microsoft"
    else:
        node.version = _FIRST_OPSET_WITH_LAYER_NORM


def _spelling_ending_in(last: ir.Node) -> tuple[Match, Call] | None:
    if last.op_type not in LAST_OPERATORS or len(last.outputs) != 1:
        return None
    for pattern, meaning in SPELLINGS:
        for match in pattern(last.outputs[0], Match()):
            keeps_rank = match.scalar_rank <= declared_rank(match.bound["x"])
            if keeps_rank and _is_sealed(match, last) and (call := meaning(match)):
                return match, call
    return None


def _is_sealed(match: Match, last: ir.Node) -> bool:
    """Whether the result of `last` is the only value that leaves the match."""
    inner = [node.outputs[0] for node in match.nodes - {last}]
    return all(
        not value.is_graph_output() and match.nodes.issuperset(use.node for use in value.uses())
        for value in inner
    )


def _replace(last: ir.Node, match: Match, call: Call) -> None:
    """The other nodes of the match fall away, since nothing uses them any more."""
    inputs = [match.bound["x"]]
    for position, array in enumerate(call.constants, 1):
        name = f"{last.outputs[0].name}/{call.operator}.{position}"
        inputs.append(ir.Value(name=name))
        last.prepend(ir.node("Constant", [], {"value": ir.Tensor(array)}, outputs=inputs[-1:], name=name))
    turn_into(last, call.operator, inputs, call.attributes)
    last.version = call.opset

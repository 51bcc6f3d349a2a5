"""Gives a model that draws random numbers one more input, from which they follow.

Generated code is then a function of its inputs like any other, and nothing can fold a draw.
"""

import onnx_ir as ir

from togi.frontends.state import own_inputs
from togi.specs import RANDOM_STATE

_RANDOM_OPERATORS = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


def with_random_state(model: ir.Model) -> ir.Model:
    """A copy with `RANDOM_STATE` after its own inputs, or `model` itself if it draws nothing or has that."""
    if random_state_of(model.graph) or not any(map(may_draw, model.graph.all_nodes())):
        return model
    extended = model.clone()
    extended.meta.update(model.meta)
    dtype = ir.DataType.from_numpy(RANDOM_STATE.dtype)
    state = ir.val(RANDOM_STATE.name, dtype, RANDOM_STATE.shape)
    extended.graph.inputs.insert(len(own_inputs(model.graph)), state)
    return extended


def random_state_of(graph: ir.Graph) -> ir.Value | None:
    return next((value for value in graph.inputs if value.name == RANDOM_STATE.name), None)


def may_draw(node: ir.Node) -> bool:
    if node.domain != "":
        return False
    if node.op_type != "Dropout":
        return node.op_type in _RANDOM_OPERATORS
    if len(node.inputs) < 3 or (training_mode := node.inputs[2]) is None:
        return False
    known = ir.convenience.get_const_tensor(training_mode)
    return known is None or bool(known.numpy().any())

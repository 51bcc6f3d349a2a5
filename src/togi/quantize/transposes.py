"""Moves transposes down the graph until they cancel.

A model that came from channels-last has a pair round each convolution, which parts it from its activation.
"""

import numpy as np
import onnx_ir as ir

from togi.interchange.dataflow import remove_unused
from togi.quantize.editing import Editor, constant_of, set_inputs, take_over

_ELEMENTWISE = frozenset(
    {
        "Add",
        "Clip",
        "Div",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Mul",
        "PRelu",
        "Relu",
        "Sigmoid",
        "Sub",
        "Tanh",
    }
)

_Permutation = tuple[int, ...]


def sink_transposes(graph: ir.Graph) -> None:
    editor = Editor(graph)
    for node in list(graph):
        if node.op_type == "Transpose":
            _cancel_with_previous(node)
        elif node.op_type in _ELEMENTWISE:
            _sink_through(node, editor)
    remove_unused(graph)


def _cancel_with_previous(node: ir.Node) -> None:
    """Not where the result is an output, which would lose its name."""
    result = node.outputs[0]
    first, second = _permutation_behind(node.inputs[0]), _permutation_behind(result)
    if first and second == _inverse(first) and not result.is_graph_output():
        result.replace_all_uses_with(_untransposed(node.inputs[0]))


def _sink_through(node: ir.Node, editor: Editor) -> None:
    """Only where each operand is either transposed in the same way, or a constant of no higher rank."""
    constants = {value: array for value in node.inputs if (array := constant_of(value)) is not None}
    permutations = {_permutation_behind(v) for v in node.inputs if v is not None and v not in constants}
    permutation = permutations.pop() if len(permutations) == 1 else None
    if not permutation or any(array.ndim > len(permutation) for array in constants.values()):
        return

    def moved(value: ir.Value | None) -> ir.Value | None:
        if value is None or (value in constants and constants[value].size == 1):
            return value
        if value not in constants:
            return _untransposed(value)
        array = np.array(constants[value], ndmin=len(permutation)).transpose(_inverse(permutation))
        return editor.constant(f"{value.name}_transposed", np.ascontiguousarray(array))

    set_inputs(node, [moved(value) for value in node.inputs])
    result = node.outputs[0]
    transpose = editor.node("Transpose", [], f"{result.name}_untransposed", {"perm": permutation})
    editor.graph.insert_after(node, transpose)
    take_over(result, transpose.outputs[0])
    set_inputs(transpose, [result])


def _permutation_behind(value: ir.Value | None) -> _Permutation | None:
    node = None if value is None else value.producer()
    if node is None or node.op_type != "Transpose":
        return None
    return tuple(node.attributes.get_ints("perm", ()))


def _untransposed(value: ir.Value | None) -> ir.Value:
    transpose = None if value is None else value.producer()
    assert transpose is not None and transpose.inputs[0] is not None
    return transpose.inputs[0]


def _inverse(permutation: _Permutation) -> _Permutation:
    return tuple(np.argsort(permutation).tolist())

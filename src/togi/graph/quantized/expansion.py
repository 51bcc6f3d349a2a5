"""Spells out each QLinear operator as a quantised group: dequantise, the float operator, quantise.

So one rewrite serves both of ONNX's notations, and a form that it declines still has a meaning. The groups
use the com.microsoft twins of QuantizeLinear and DequantizeLinear, which take an axis in every opset.
"""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from togi.errors import ModelError
from togi.graph.nodes import operator_name, optional_input, setting
from togi.graph.quantized.editor import Editor, Input

_Expansion = Callable[[Editor, ir.Node], None]


def expand(editor: Editor) -> None:
    for node in list(editor.graph.all_nodes()):
        if expansion := _EXPANSIONS.get(operator_name(node)):
            editor.place = node
            expansion(editor, node)


def _conv(editor: Editor, node: ir.Node) -> None:
    inputs = [_dequantized(editor, 0), _dequantized(editor, 3, axis=0), _bias(editor, 8)]
    _quantize(editor, _on_image(editor, "Conv", inputs), 6)


def _matmul(editor: Editor, node: ir.Node) -> None:
    inputs = [_dequantized(editor, 0, axis=-2), _dequantized(editor, 3, axis=-1)]
    _quantize(editor, _apply(editor, "MatMul", inputs), 6)


def _gemm(editor: Editor, node: ir.Node) -> None:
    """QGemm's alpha scales the bias too, and without an output scale its result is float."""
    weights = _dequantized(editor, 3, axis=0 if setting(node, "transB", 0) else 1)
    inputs = [_dequantized(editor, 0), weights, _bias(editor, 6)]
    attributes = {**node.attributes, "beta": setting(node, "alpha", 1.0)}
    if optional_input(node, 7) is None:
        editor.replace("Gemm", inputs, attributes)
    else:
        _quantize(editor, editor.add("Gemm", inputs, attributes).outputs[0], 7)


def _concat(editor: Editor, node: ir.Node) -> None:
    parts = [_dequantized(editor, first) for first in range(2, len(node.inputs), 3)]
    _quantize(editor, _apply(editor, "Concat", parts), 0)


def _where(editor: Editor, node: ir.Node) -> None:
    inputs = [_required(node, 0), _dequantized(editor, 1), _dequantized(editor, 4)]
    _quantize(editor, _apply(editor, "Where", inputs), 7)


def _unary(op_type: str) -> _Expansion:
    return lambda editor, _: _quantize(editor, _on_image(editor, op_type, [_dequantized(editor, 0)]), 3)


def _binary(op_type: str) -> _Expansion:
    def expansion(editor: Editor, node: ir.Node) -> None:
        _quantize(editor, _apply(editor, op_type, [_dequantized(editor, 0), _dequantized(editor, 3)]), 6)

    return expansion


def _dequantized(editor: Editor, first: int, axis: int = 1) -> ir.Value:
    """The inputs from `first` on are a tensor, its scale and its zero point."""
    node = editor.place
    inputs = [_required(node, first), _required(node, first + 1), optional_input(node, first + 2)]
    return editor.add("com.microsoft.DequantizeLinear", inputs, {"axis": axis}).outputs[0]


def _bias(editor: Editor, position: int) -> ir.Value | None:
    node = editor.place
    if (bias := optional_input(node, position)) is None:
        return None
    scale = editor.add("Mul", [_required(node, 1), _required(node, 4)], {}).outputs[0]
    return editor.add("com.microsoft.DequantizeLinear", [bias, scale], {"axis": -1}).outputs[0]


def _quantize(editor: Editor, real: ir.Value, first: int) -> None:
    """Without a zero point, the output has the type of the operands."""
    node = editor.place
    zero_point = optional_input(node, first + 1)
    dtypes = (value.dtype for value in node.inputs if value is not None)
    is_signed = zero_point is None and ir.DataType.INT8 in dtypes
    attributes = {"output_dtype": int(ir.DataType.INT8)} if is_signed else {}
    editor.replace("com.microsoft.QuantizeLinear", [real, _required(node, first), zero_point], attributes)


def _apply(editor: Editor, op_type: str, inputs: Sequence[Input]) -> ir.Value:
    own = ("channels_last", "opset")
    attributes = {name: value for name, value in editor.place.attributes.items() if name not in own}
    return editor.add(op_type, inputs, attributes).outputs[0]


def _on_image(editor: Editor, op_type: str, inputs: Sequence[Input]) -> ir.Value:
    node = editor.place
    if not setting(node, "channels_last", 0):
        return _apply(editor, op_type, inputs)
    shape = _required(node, 0).shape
    rank = len(shape) if shape is not None else len(setting(node, "kernel_shape", (1, 1))) + 2
    image = editor.add("Transpose", inputs[:1], {"perm": [0, rank - 1, *range(1, rank - 1)]}).outputs[0]
    result = _apply(editor, op_type, [image, *inputs[1:]])
    return editor.add("Transpose", [result], {"perm": [0, *range(2, rank), 1]}).outputs[0]


def _required(node: ir.Node, position: int) -> ir.Value:
    if (value := optional_input(node, position)) is None:
        raise ModelError(f"{operator_name(node)} node '{node.name}': input {position} is missing.")
    return value


_EXPANSIONS: dict[str, _Expansion] = {
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    "com.microsoft.QGemm": _gemm,
    "com.microsoft.QLinearAdd": _binary("Add"),
    "com.microsoft.QLinearAveragePool": _unary("AveragePool"),
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearConv": _conv,
    "com.microsoft.QLinearGlobalAveragePool": _unary("GlobalAveragePool"),
    "com.microsoft.QLinearLeakyRelu": _unary("LeakyRelu"),
    "com.microsoft.QLinearMul": _binary("Mul"),
    "com.microsoft.QLinearSigmoid": _unary("Sigmoid"),
    "com.microsoft.QLinearSoftmax": _unary("Softmax"),
    "com.microsoft.QLinearWhere": _where,
}
EXPANDED_OPERATORS = frozenset(_EXPANSIONS)

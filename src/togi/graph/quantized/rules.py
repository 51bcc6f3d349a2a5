"""For each float operator, the integer operator that does its work between quantised tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.graph.nodes import operator_name, optional_input, setting
from togi.graph.quantized.codings import Activation, Destination, Weights, input_attributes, weights_of
from togi.graph.quantized.editor import Editor, Input
from togi.graph.quantized.movement import is_crop
from togi.specs import Array

# Scales this close are one number that was rounded to float32 along different ways.
_SAME_SCALE = 1e-6
# The sums that requantisation can take have 48 bits.
_GREATEST_BIAS = 2**46


class NoIntegerFormError(Exception):
    """A rule does not fire. The message says why."""


@dataclass(frozen=True)
class Group:
    """A float node, whose result is wanted in quantised form."""

    editor: Editor
    activations: Mapping[ir.Value, Activation]
    node: ir.Node
    destination: Destination

    def activation(self, value: ir.Value | None) -> Activation:
        if value is None or value not in self.activations:
            raise NoIntegerFormError(f"'{value and value.name}' is not quantised with one constant scale")
        return self.activations[value]

    def emit(
        self,
        op_type: str,
        activations: Sequence[Activation],
        others: Sequence[Input],
        attributes: Mapping[str, Any],
    ) -> ir.Value:
        inputs = [*(activation.codes for activation in activations), *others]
        described = {**attributes, **input_attributes(*activations), **self.destination.attributes()}
        return self.editor.add(f"togi.{op_type}", inputs, described, like=self.node).outputs[0]


def integer_form(group: Group) -> ir.Value:
    if (rule := _RULES.get(operator_name(group.node))) is None:
        raise NoIntegerFormError("it has no integer form")
    return rule(group)


def sole_producer(value: ir.Value | None, operator: str) -> ir.Node | None:
    """The node that computes `value`, if it is this operator and nothing else needs its result."""
    if value is None or len(value.uses()) != 1 or value.is_graph_output():
        return None
    node = value.producer()
    return node if node is not None and operator_name(node) == operator else None


def _namesake(arity: int) -> Callable[[Group], ir.Value]:
    """The first `arity` inputs must be quantised; the rest and the attributes carry over."""

    def rule(group: Group) -> ir.Value:
        node = group.node
        activations = [group.activation(optional_input(node, position)) for position in range(arity)]
        return group.emit(node.op_type, activations, node.inputs[arity:], node.attributes)

    return rule


def _conv(group: Group) -> ir.Value:
    node = group.node
    x, weights = group.activation(optional_input(node, 0)), _weights(group, optional_input(node, 1))
    return _weighted_sum(group, "Conv", x, weights, 0, optional_input(node, 2), node.attributes)


def _conv_transpose(group: Group) -> ir.Value:
    node = group.node
    if setting(node, "group", 1) != 1:
        raise NoIntegerFormError("it has groups")
    x, weights = group.activation(optional_input(node, 0)), _weights(group, optional_input(node, 1))
    return _weighted_sum(group, "ConvTranspose", x, weights, 1, optional_input(node, 2), node.attributes)


def _gemm(group: Group) -> ir.Value:
    node = group.node
    if setting(node, "transA", 0) or (setting(node, "alpha", 1), setting(node, "beta", 1)) != (1, 1):
        raise NoIntegerFormError("it has transA, alpha or beta")
    return _fully_connected(group, node, optional_input(node, 2))


def _matmul(group: Group) -> ir.Value:
    weights = weights_of(group.editor, optional_input(group.node, 1))
    if weights is not None and weights.centred.ndim == 2:
        return _fully_connected(group, group.node, None)
    return _namesake(2)(group)


def _add(group: Group) -> ir.Value:
    """A constant that is added to an unquantised MatMul is its bias."""
    operands = [optional_input(group.node, 0), optional_input(group.node, 1)]
    for product, bias in (operands, operands[::-1]):
        matmul, values = sole_producer(product, "MatMul"), group.editor.known(bias)
        if matmul is not None and values is not None and values.ndim == 1:
            return _fully_connected(group, matmul, bias)
    return _namesake(2)(group)


def _softmax(group: Group) -> ir.Value:
    """A positive constant that multiplies the logits is TFLite's beta."""
    logits, beta = optional_input(group.node, 0), 1.0
    if scaling := sole_producer(logits, "Mul"):
        factor = group.editor.known(optional_input(scaling, 1))
        if factor is not None and factor.ndim == 0 and 0 < factor < np.inf:
            logits, beta = scaling.inputs[0], float(factor)
    return group.emit("Softmax", [group.activation(logits)], [], {**group.node.attributes, "beta": beta})


def _resize(group: Group) -> ir.Value:
    x = group.activation(optional_input(group.node, 0))
    if is_crop(group.node):
        raise NoIntegerFormError("it crops")
    if setting(group.node, "mode", "") != "linear" or x.coding.dtype != "uint8":
        raise NoIntegerFormError("only nearest resizing, and linear resizing of 8 bits, have integer forms")
    return _namesake(1)(group)


def _fully_connected(group: Group, product: ir.Node, bias: ir.Value | None) -> ir.Value:
    x, weights = group.activation(optional_input(product, 0)), _weights(group, optional_input(product, 1))
    if weights.centred.ndim != 2:
        raise NoIntegerFormError("its weights are not a matrix")
    if setting(product, "transB", 0):
        weights = weights.transposed((1, 0))
    return _weighted_sum(group, "FullyConnected", x, weights, 1, bias, {})


def _weights(group: Group, value: ir.Value | None) -> Weights:
    weights = weights_of(group.editor, value)
    if weights is None or weights.centred.ndim < 2 or weights.centred.itemsize > 4:
        raise NoIntegerFormError("its weights are not a constant of 8 or 16 bits, scaled whole or by channel")
    return weights


def _weighted_sum(
    group: Group,
    op_type: str,
    x: Activation,
    weights: Weights,
    output_dimension: int,
    bias: ir.Value | None,
    attributes: Mapping[str, Any],
) -> ir.Value:
    if not weights.varies_only_along(output_dimension):
        raise NoIntegerFormError("the scale of its weights varies along the sum")
    scales = weights.scales.reshape(-1)
    units = np.broadcast_to(
        scales.astype(np.float64) * x.coding.scale, weights.centred.shape[output_dimension]
    )
    inputs = [weights.centred, None if bias is None else _whole_bias(group.editor, bias, units)]
    return group.emit(op_type, [x], inputs, {**attributes, "weight_scales": ir.tensor(scales)})


def _whole_bias(editor: Editor, bias: ir.Value, units: Array) -> Array:
    """The bias in units of the sum. One that is float, or has some other scale, is rounded to them."""
    quantized = weights_of(editor, bias)
    values = editor.known(bias) if quantized is None else quantized.centred
    if values is None or values.shape not in ((), (1,), units.shape, (1, units.size)):
        raise NoIntegerFormError("its bias is not a constant with one entry for each channel")
    ratios = (1 if quantized is None else quantized.scales.reshape(-1)) / units
    whole = np.rint(values.reshape(-1) * np.where(abs(ratios - 1) < _SAME_SCALE, 1, ratios))
    if not np.all(abs(whole) < _GREATEST_BIAS):
        raise NoIntegerFormError("its bias is too large for the scale of its sum")
    return whole.astype(np.int64)


_RULES: dict[str, Callable[[Group], ir.Value]] = {
    "Add": _add,
    "AveragePool": _namesake(1),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "GlobalAveragePool": _namesake(1),
    "HardSigmoid": _namesake(1),
    "HardSwish": _namesake(1),
    "LeakyRelu": _namesake(1),
    "MatMul": _matmul,
    "Mul": _namesake(2),
    "ReduceMean": _namesake(1),
    "Resize": _resize,
    "Sigmoid": _namesake(1),
    "Softmax": _softmax,
    "Sub": _namesake(2),
    "Tanh": _namesake(1),
}

"""Folds batch normalisation and constant scales and shifts into the weights before them."""

import numpy as np
import onnx_ir as ir

from togi.quantize.editing import Editor, absorb, constant_of, sole_reader
from togi.quantize.weights import Weights, per_channel, set_weights, weights_of
from togi.specs import Array

_GainAndShift = tuple[Array, Array]


def fold_into_weights(graph: ir.Graph) -> None:
    """Not where anything else reads the unscaled result."""
    editor = Editor(graph)
    for node in graph:
        if (original := weights_of(node)) is None:
            continue
        weights = original
        while (reader := sole_reader(node.outputs[0])) and (affine := _as_affine(reader, node, weights)):
            weights = weights.followed_by(*affine)
            absorb(node, reader)
        if weights is not original:
            values = editor.constant(f"{node.name}_weights", weights.values)
            bias = None if weights.bias is None else editor.constant(f"{node.name}_bias", weights.bias)
            set_weights(node, node.inputs[0], values, bias)


def _as_affine(reader: ir.Node, producer: ir.Node, weights: Weights) -> _GainAndShift | None:
    """What `reader` does to each channel of the result of `producer`, if that can be folded."""
    is_matmul = producer.op_type == "MatMul"  # It has no bias, and its channels come last, at any rank.
    if reader.op_type == "BatchNormalization":
        return None if is_matmul else _batch_normalization(reader)
    if reader.op_type not in ("Add", "Sub", "Mul", "Div"):
        return None
    result_is_first = reader.inputs[0] is producer.outputs[0]
    rank, axis = (1, 0) if is_matmul else (weights.values.ndim, 1)
    other = per_channel(constant_of(reader.inputs[1 if result_is_first else 0]), weights.channels, rank, axis)
    if other is None or not np.isfinite(other).all():
        return None
    ones, zeros = np.ones(weights.channels), np.zeros(weights.channels)
    match reader.op_type:
        case "Mul":
            return other, zeros
        case "Div" if result_is_first and other.all():
            return ones / other, zeros
        case "Add" if not is_matmul:
            return ones, other
        case "Sub" if not is_matmul:
            return (ones, -other) if result_is_first else (-ones, other)
    return None


def _batch_normalization(node: ir.Node) -> _GainAndShift | None:
    parameters = [array for value in node.inputs[1:] if (array := constant_of(value)) is not None]
    if len(parameters) != 4:
        return None
    scale, bias, mean, variance = (array.astype(np.float64) for array in parameters)
    with np.errstate(all="ignore"):  # a negative variance gives NaN, which calibration reports
        gain = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return gain, bias - mean * gain

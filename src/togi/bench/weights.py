"""Gives an ONNX graph seeded random weights, so that its outputs are worth comparing.

Some files stand in for their weights with ConstantOfShape nodes. They give one answer for every input and
every class, so they can show neither a wrong index nor a wrong layout.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from togi.specs import Array

_FIRST_IR_WITH_TRUE_CONSTANTS = 4  # before it, every initializer had to be a graph input too


class _Use(NamedTuple):
    node: onnx.NodeProto
    position: int


class _Interval(NamedTuple):
    low: float
    high: float


_Uses = Mapping[str, Sequence[_Use]]

_OFFSET = _Interval(-0.1, 0.1)
_GAIN = _Interval(0.8, 1.2)


def with_seeded_weights(model: onnx.ModelProto, seed: int = 0) -> onnx.ModelProto:
    """A copy of the model with each weight drawn to suit its role, so that activations stay near 1.

    Stored weights are redrawn along with the ConstantOfShape ones: a trained variance of 50,000 that was
    left behind would silence the random filter before it.
    """
    seeded = onnx.ModelProto()
    seeded.CopyFrom(model)
    graph = seeded.graph
    uses = _uses_by_value(graph)
    random = np.random.default_rng(seed)

    drawn = {}
    for name, shape in _float_constants(graph):
        if interval := _interval_for(name, shape, uses):
            drawn[name] = _uniform(random, interval, shape)

    nodes = [node for node in graph.node if node.output[0] not in drawn]
    still_read = {name for node in nodes for name in node.input} - drawn.keys()
    kept = [tensor for tensor in graph.initializer if tensor.name in still_read]
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]

    del graph.node[:], graph.initializer[:], graph.input[:]
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    graph.initializer.extend(kept)
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in drawn.items())
    seeded.ir_version = max(seeded.ir_version, _FIRST_IR_WITH_TRUE_CONSTANTS)
    return seeded


def without_final_softmax(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model that gives logits, under the same output names.

    A softmax hides the errors in all but the largest few classes.
    """
    stripped = onnx.ModelProto()
    stripped.CopyFrom(model)
    outputs = {value.name for value in stripped.graph.output}
    for node in stripped.graph.node:
        if node.op_type == "Softmax" and node.output[0] in outputs:
            node.op_type = "Identity"
            del node.attribute[:]
    return stripped


def _uses_by_value(graph: onnx.GraphProto) -> _Uses:
    uses = defaultdict(list)
    for node in graph.node:
        for position, name in enumerate(node.input):
            uses[name].append(_Use(node, position))
    return uses


def _float_constants(graph: onnx.GraphProto) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name and shape of each float32 initializer, and of each float32 ConstantOfShape of one."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for tensor in stored.values():
        if tensor.data_type == onnx.TensorProto.FLOAT:
            yield tensor.name, tuple(tensor.dims)
    for node in graph.node:
        if node.op_type != "ConstantOfShape" or node.input[0] not in stored:
            continue
        if all(fill.t.data_type == onnx.TensorProto.FLOAT for fill in node.attribute):
            yield node.output[0], tuple(numpy_helper.to_array(stored[node.input[0]]).tolist())


def _interval_for(name: str, shape: tuple[int, ...], uses: _Uses) -> _Interval | None:
    """The range that suits the constant's first use, or None if it is not a weight (a Clip bound, say)."""
    if not uses[name]:
        return None
    node, position = uses[name][0]
    match node.op_type, position:
        case "Reshape" | "Unsqueeze", 0:
            return _interval_for(node.output[0], tuple(size for size in shape if size != 1), uses)
        case "Conv", 1:
            return _he_interval(fan_in=math.prod(shape[1:]))
        case "Gemm", 1:
            transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
            return _he_interval(fan_in=shape[-1] if transposed else shape[0])
        case "BatchNormalization", 1:
            return _gain_before({use.node.op_type for use in uses[node.output[0]]})
        case ("BatchNormalization", 4) | ("Mul", _):
            return _GAIN
        case ("Conv" | "Gemm", 2) | ("BatchNormalization", 2 | 3) | ("Add", _):
            return _OFFSET
    return None


def _gain_before(readers: set[str]) -> _Interval:
    """The scale of a batch norm, by the operators that read its result."""
    if "Conv" in readers:  # no ReLU takes back the factor of √2 in the filters
        return _Interval(0.6, 0.8)
    if readers & {"Add", "Sum"}:  # at full gain each residual block would double the variance
        return _Interval(0.3, 0.5)
    return _GAIN


def _he_interval(fan_in: int) -> _Interval:
    """A variance of 2 / fan_in makes up for the half of the signal that a ReLU removes (He et al., 2015)."""
    bound = math.sqrt(6 / fan_in)
    return _Interval(-bound, bound)


def _uniform(random: np.random.Generator, interval: _Interval, shape: tuple[int, ...]) -> Array:
    # In place and in float32: one layer of VGG has 103 million weights.
    values = random.random(shape, dtype=np.float32)
    values *= interval.high - interval.low
    values += interval.low
    return values

"""Builds MobileNetV2 (Sandler et al., 2018) with untrained weights, so that a benchmark needs no file."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from togi.bench.weights import with_seeded_weights

_CLASSES = 1000
_FEATURES = 1280


class _Stage(NamedTuple):
    expansion: int
    channels: int
    blocks: int
    stride: int


_STAGES = (
    _Stage(expansion=1, channels=16, blocks=1, stride=1),
    _Stage(expansion=6, channels=24, blocks=2, stride=2),
    _Stage(expansion=6, channels=32, blocks=3, stride=2),
    _Stage(expansion=6, channels=64, blocks=4, stride=2),
    _Stage(expansion=6, channels=96, blocks=3, stride=1),
    _Stage(expansion=6, channels=160, blocks=3, stride=2),
    _Stage(expansion=6, channels=320, blocks=1, stride=1),
)


class _FeatureMap(NamedTuple):
    name: str
    channels: int


def mobilenet_v2(seed: int = 0) -> onnx.ModelProto:
    """The full-width network from `input`, float32 [1, 3, 224, 224], to `logits`, float32 [1, 1000]."""
    net = _Network()
    x = net.relu6(net.conv_norm("stem", _FeatureMap("input", 3), 32, size=3, stride=2))
    for number, stage in enumerate(_STAGES, 1):
        for block in range(stage.blocks):
            stride = stage.stride if block == 0 else 1
            x = _inverted_residual(net, f"stage{number}/block{block + 1}", x, stage, stride)
    x = net.relu6(net.conv_norm("head", x, _FEATURES))
    features = net.node("Flatten", "flatten", [net.node("GlobalAveragePool", "pool", [x.name])])
    classifier = [net.weight("logits/weight", _CLASSES, _FEATURES), net.weight("logits/bias", _CLASSES)]
    net.node("Gemm", "logits", [features, *classifier], transB=1)

    graph = helper.make_graph(
        net.nodes,
        "mobilenet_v2",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, (1, 3, 224, 224))],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, (1, _CLASSES))],
        net.constants,
    )
    # Versions that every peer reads, rather than the newest that the onnx package knows.
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return with_seeded_weights(model, seed)


class _Network:
    """Collects nodes. Each is named after its one output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = [
            numpy_helper.from_array(np.array(0, np.float32), "zero"),
            numpy_helper.from_array(np.array(6, np.float32), "six"),
        ]

    def node(self, operator: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(self, name: str, *shape: int) -> str:
        """A placeholder, which `with_seeded_weights` fills."""
        self.constants.append(numpy_helper.from_array(np.array(shape, np.int64), f"{name}/shape"))
        return self.node("ConstantOfShape", name, [f"{name}/shape"])

    def conv_norm(
        self, name: str, x: _FeatureMap, channels: int, size: int = 1, stride: int = 1, groups: int = 1
    ) -> _FeatureMap:
        filters = self.weight(f"{name}/weight", channels, x.channels // groups, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        convolved = self.node("Conv", name, [x.name, filters], group=groups, **window)
        norm = [self.weight(f"{name}/{role}", channels) for role in ("scale", "bias", "mean", "variance")]
        return _FeatureMap(self.node("BatchNormalization", f"{name}/norm", [convolved, *norm]), channels)

    def relu6(self, x: _FeatureMap) -> _FeatureMap:
        return _FeatureMap(self.node("Clip", f"{x.name}/relu6", [x.name, "zero", "six"]), x.channels)


def _inverted_residual(net: _Network, name: str, x: _FeatureMap, stage: _Stage, stride: int) -> _FeatureMap:
    width = x.channels * stage.expansion
    y = net.relu6(net.conv_norm(f"{name}/expand", x, width)) if stage.expansion > 1 else x
    y = net.relu6(net.conv_norm(f"{name}/depthwise", y, width, size=3, stride=stride, groups=width))
    y = net.conv_norm(f"{name}/project", y, stage.channels)
    if stride > 1 or x.channels != y.channels:
        return y
    return _FeatureMap(net.node("Add", f"{name}/add", [x.name, y.name]), y.channels)

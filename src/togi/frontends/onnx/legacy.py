"""Rewrites a model of an opset before 7 in opset 7, which is the oldest that later stages know."""

from collections.abc import Callable, Mapping
from typing import NoReturn

import numpy as np
import onnx
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.names import UniqueNames
from togi.frontends.onnx.inference import inferred_types

OLDEST_OPSET = 7

# These allowed something, or gave a hint, and had no part in the result.
_HINTS = ("broadcast", "consumed_inputs", "output_sequence")
_BINARY = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
# For each operator whose first form was replaced outright, the opset that did so.
_REPLACED_IN = {"GlobalLpPool": 2, "LpPool": 2, "Pad": 2, "Tile": 6, "Upsample": 7}


def upgrade_legacy_opset(model: ir.Model) -> None:
    if model.opset_imports.get("", OLDEST_OPSET) >= OLDEST_OPSET:
        return
    opset = model.opset_imports[""]
    # Most operators got their shape inference in opset 6, which still broadcasts in the old way.
    model.opset_imports[""] = OLDEST_OPSET - 1
    upgrade = _Upgrade(opset, inferred_types(model))
    for node in list(model.graph.all_nodes()):
        if node.domain == "":
            upgrade.visit(node)
    model.opset_imports[""] = OLDEST_OPSET


class _Upgrade:
    def __init__(self, opset: int, types: Mapping[ir.Value, onnx.TypeProto]) -> None:
        self._opset, self._types = opset, types
        self._names = UniqueNames(value.name or "" for value in self._types)
        self._rules: Mapping[str, Callable[[ir.Node], None]] = {
            **dict.fromkeys(_BINARY, self._binary),
            "BatchNormalization": self._batch_normalization,
            "Cast": self._cast,
            "Concat": self._concat,
            "Dropout": self._dropout,
            "PRelu": self._prelu,
            "Reshape": self._reshape,
            "Selu": self._selu,
            "Split": self._split,
        }

    def visit(self, node: ir.Node) -> None:
        if self._opset < _REPLACED_IN.get(node.op_type, 0):
            self._refuse(node, f"is in a form that opset {_REPLACED_IN[node.op_type]} replaced")
        if rule := self._rules.get(node.op_type):
            rule(node)
        for hint in _HINTS:
            node.attributes.pop(hint, None)

    def _binary(self, node: ir.Node) -> None:
        axis = node.attributes.pop("axis", None)
        if axis is not None and (flag := node.attributes.get("broadcast")) and flag.as_int():
            self._align(node, axis.as_int())

    def _prelu(self, node: ir.Node) -> None:
        """A vector of slopes had one for each channel."""
        if self._rank(node, 1) == 1 and self._rank(node, 0) > 1:
            self._align(node, 1)

    def _batch_normalization(self, node: ir.Node) -> None:
        """Without `is_test`, the number of its outputs says whether it trains, as it has since."""
        flag = node.attributes.pop("is_test", None)
        if flag is not None and not flag.as_int():
            self._refuse(node, "is in training mode")

    def _dropout(self, node: ir.Node) -> None:
        if not node.attributes.get_int("is_test", 0):
            self._refuse(node, "is in training mode")
        del node.attributes["is_test"]

    def _cast(self, node: ir.Node) -> None:
        if self._opset < 6 and "to" in node.attributes:
            name = node.attributes["to"].as_string()
            node.attributes["to"] = ir.AttrInt64("to", onnx.TensorProto.DataType.Value(name.upper()))

    def _concat(self, node: ir.Node) -> None:
        if self._opset < 4:
            node.attributes.setdefault("axis", ir.AttrInt64("axis", 1))

    def _reshape(self, node: ir.Node) -> None:
        if self._opset < 5 and "shape" in node.attributes:
            shape = ir.tensor(np.array(node.attributes.pop("shape").as_ints(), np.int64))
            node.resize_inputs(2)
            node.replace_input_with(1, self._before(node, "Constant", [], ir.AttrTensor("value", shape)))

    def _selu(self, node: ir.Node) -> None:
        if self._opset < 6:  # Its defaults had fewer digits.
            for name, value in ("alpha", 1.6732), ("gamma", 1.0507):
                node.attributes.setdefault(name, ir.AttrFloat32(name, value))

    def _split(self, node: ir.Node) -> None:
        if len(node.inputs) > 1:
            self._refuse(node, "takes its sizes as an input")

    def _align(self, node: ir.Node, axis: int) -> None:
        """Makes the second input start at `axis` of the first under NumPy's rules, which align their ends."""
        whole, part = self._rank(node, 0), self._rank(node, 1)
        span = -axis if axis < 0 else whole - axis
        if span > whole or span < part:
            raise ValueError(f"{_label(node)} cannot broadcast rank {part} from axis {axis} of rank {whole}")
        if span > part:
            axes = ir.AttrInt64s("axes", range(part, span))
            node.replace_input_with(1, self._before(node, "Unsqueeze", [node.inputs[1]], axes))

    def _rank(self, node: ir.Node, position: int) -> int:
        value = node.inputs[position]
        if value is not None and value.const_value is not None:
            return len(value.const_value.shape)
        if value is None or value not in self._types or not self._types[value].tensor_type.HasField("shape"):
            self._refuse(node, f"broadcasts by the rank of its input {position}, which cannot be inferred")
        return len(self._types[value].tensor_type.shape.dim)

    def _before(
        self, node: ir.Node, op_type: str, inputs: list[ir.Value | None], setting: ir.Attr
    ) -> ir.Value:
        output = ir.Value(name=self._names.claim(f"{node.outputs[0].name}/{op_type}"))
        node.prepend(ir.Node("", op_type, inputs, [setting], outputs=[output]))
        return output

    def _refuse(self, node: ir.Node, cause: str) -> NoReturn:
        raise UnsupportedError(
            f"{_label(node)} of opset {self._opset} {cause}. Export the model with a later opset."
        )


def _label(node: ir.Node) -> str:
    return f"the {node.op_type} node '{node.name or node.outputs[0].name}'"

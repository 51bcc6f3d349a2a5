"""Adds nodes to a graph, and reads the values in it that are known at compile time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from togi import ops
from togi.errors import TogiError
from togi.frontends.names import UniqueNames
from togi.graph.editing import turn_into
from togi.graph.nodes import defined_in, operator_name
from togi.graph.values import array_of, attribute_value
from togi.limits import Allowance
from togi.specs import Array
from togi.tensor import Constant, constant
from togi.tensor.folding import fold_constants
from togi.tensor.traversal import post_order

Input = ir.Value | Array | None


class Editor:
    """New nodes go before `place`, which may be in a body, and their outputs are named after its own."""

    def __init__(self, model: ir.Model) -> None:
        self.graph = model.graph
        self.place = self.graph[0]
        self._opset = model.opset_imports.get("", 0)
        graphs = list(model.graphs())
        inputs = [value for graph in graphs for value in graph.inputs]
        weights = [value for graph in graphs for value in graph.initializers.values()]
        self._names = UniqueNames(value.name or "" for graph in graphs for value in defined_in(graph))
        self._known: dict[ir.Value, Array | None] = {}
        self._allowance = Allowance(sum(x.const_value.nbytes for x in weights if x.const_value is not None))
        self._varying = set(inputs)
        for node in self.graph.all_nodes():
            self._note(node)

    def add(
        self,
        operator: str,
        inputs: Sequence[Input],
        attributes: Mapping[str, Any],
        like: ir.Node | None = None,
    ) -> ir.Node:
        """The node takes its name and its count of outputs from `like`, so that profiles know its source."""
        domain, _, op_type = operator.rpartition(".")
        stem = f"{self.place.outputs[0].name}/{op_type}"
        outputs = [
            ir.Value(name=value.name and self._names.claim(stem)) for value in (like or self.place).outputs
        ]
        operands = [self._value(operand, stem) for operand in inputs]
        node = ir.node(
            op_type, operands, attributes, domain=domain, outputs=outputs, name=(like or self.place).name
        )
        self.place.prepend(node)
        self._note(node)
        return node

    def replace(self, operator: str, inputs: Sequence[Input], attributes: Mapping[str, Any]) -> None:
        """Makes another node of `place`, with the same outputs."""
        stem = f"{self.place.outputs[0].name}"
        turn_into(self.place, operator, [self._value(operand, stem) for operand in inputs], attributes)

    def known(self, value: ir.Value | None) -> Array | None:
        """None for a value that is absent, depends on an input, or will fail when it is declared."""
        if value is None or value in self._varying:
            return None
        for source in post_order([value], self._unknown_operands):
            if source not in self._known:
                try:
                    self._known[source] = self._evaluated(source)
                except TogiError:
                    self._known[source] = None
        return self._known[value]

    def _unknown_operands(self, value: ir.Value) -> list[ir.Value]:
        node = None if value in self._known else value.producer()
        return [x for x in node.inputs if x is not None and x not in self._varying] if node else []

    def _evaluated(self, value: ir.Value) -> Array | None:
        if (node := value.producer()) is None:
            return None if value.const_value is None else array_of(value.const_value)
        arrays = {operand: self.known(operand) for operand in node.inputs if operand is not None}
        inputs = {
            operand: ops.Typed.of(constant(array)) for operand, array in arrays.items() if array is not None
        }
        if len(inputs) < len(arrays) or operator_name(node) not in ops.supported_operators():
            return None
        attributes = {name: attribute_value(attribute) for name, attribute in node.attributes.items()}
        operands = tuple(None if operand is None else inputs[operand] for operand in node.inputs)
        results = ops.declare(
            ops.Node(operator_name(node), self._opset, attributes, operands, len(node.outputs))
        )
        result = dict(zip(node.outputs, results, strict=False)).get(value)
        if result is None:
            return None
        given = {operand.tensor for operand in inputs.values()}
        folded = fold_constants({result.tensor: ""}, given, "", self._allowance).get(
            result.tensor, result.tensor
        )
        return folded.values.astype(result.dtype, copy=False) if isinstance(folded, Constant) else None

    def _note(self, node: ir.Node) -> None:
        if not self._varying.isdisjoint(node.inputs):
            self._varying.update(node.outputs)

    def _value(self, operand: Input, stem: str) -> ir.Value | None:
        if not isinstance(operand, np.ndarray):
            return operand
        name = self._names.claim(f"{stem}/constant")
        value = ir.val(name, const_value=ir.Tensor(operand, name=name))
        self.graph.register_initializer(value)
        return value

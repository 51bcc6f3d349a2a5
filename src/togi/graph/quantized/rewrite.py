"""Finds quantised groups, which are float nodes between DequantizeLinear and QuantizeLinear.

Dequantised values are followed forwards through whatever only moves them. Each QuantizeLinear is then pushed
backwards through movement, Relu and Clip, until it meets such a value or a node that has an integer form.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from togi.frontends.marks import REFERENCE_ROUNDING, STANDALONE_QUANTIZER
from togi.graph.editing import remove_unneeded_nodes
from togi.graph.nodes import bodies_of, operator_name, optional_input, setting
from togi.graph.quantized.codings import (
    DEQUANTIZERS,
    QUANTIZERS,
    Activation,
    Coding,
    Destination,
    coding_of,
    input_attributes,
)
from togi.graph.quantized.editor import Editor
from togi.graph.quantized.expansion import EXPANDED_OPERATORS, expand
from togi.graph.quantized.movement import move_codes, moved_inputs
from togi.graph.quantized.rules import Group, NoIntegerFormError, integer_form
from togi.specs import Rounding

# The key in `ir.Node.meta` of the reason why a node's result is computed in float and then quantised.
STAYS_FLOAT = "togi.stays_float"

_QUANTIZED_OPERATORS = EXPANDED_OPERATORS.union(QUANTIZERS, DEQUANTIZERS)


def with_integer_operators(model: ir.Model, rounding: Rounding | None) -> ir.Model:
    """A copy in which quantised groups are integer operators, or `model` itself if nothing is quantised.

    A node stays in float, with the reason under `STAYS_FLOAT`, when:

    - its operator, or this form of it, has no integer form;
    - an input is float, or is quantised by channel, by block, or with parameters that come at run time;
    - another node, or the caller, needs its unquantised result;
    - it lies outside the branch or the loop in which its result is quantised.

    With no `rounding`, every node stays in float, and QLinearConv and its like are only spelled out.
    """
    if _QUANTIZED_OPERATORS.isdisjoint(map(operator_name, model.graph.all_nodes())):
        return model
    model = model.clone()
    remove_unneeded_nodes(model.graph)
    if len(model.graph):
        editor = Editor(model)
        expand(editor)
        if rounding:
            _Rewrite(editor, rounding).run(model.graph)
        remove_unneeded_nodes(model.graph)
        model.opset_imports["togi"] = 1
    return model


class _Rewrite:
    """It adds integer nodes beside the float ones, which fall away once nothing needs them."""

    def __init__(self, editor: Editor, rounding: Rounding) -> None:
        self._editor = editor
        self._rounding: Rounding = rounding
        self._activations: dict[ir.Value, Activation] = {}  # What each float value was dequantised from.
        self._held: dict[ir.Value, tuple[ir.Value, ir.DataType]] = {}  # Codes as held here, by the file's.
        self._quantized: dict[tuple[ir.Value, Destination], ir.Value] = {}
        # Noted now, since the rewrite changes who uses what.
        self._shared = {
            value for node in editor.graph.all_nodes() for value in node.outputs if _is_shared(value)
        }

    def run(self, graph: ir.Graph) -> None:
        for node in list(graph):
            for body in bodies_of(node):
                self._nested().run(body)
            self._editor.place = node
            if len(node.outputs) == 1 and (source := optional_input(node, 0)) is not None:
                if operator_name(node) in QUANTIZERS:
                    self._visit_quantizer(node, source)
                    continue
                if operator_name(node) in DEQUANTIZERS:
                    self._visit_dequantizer(node, source)
            if moved := moved_inputs(node):
                self._visit_movement(node, moved)

    def _nested(self) -> "_Rewrite":
        """A body reads the codes around it, but those that it makes are out of everyone else's scope."""
        inner = copy.copy(self)
        inner._activations, inner._held = dict(self._activations), dict(self._held)
        inner._quantized = dict(self._quantized)
        return inner

    def _visit_quantizer(self, node: ir.Node, real: ir.Value) -> None:
        code = setting(node, "output_dtype", 0) or ir.DataType.UINT8
        coding = coding_of(self._editor, node, next((dtype for dtype in ir.DataType if dtype == code), None))
        if coding is None or setting(node, "output_dtype", 0) not in (0, _file_type(coding)):
            return
        rounding = "reference" if REFERENCE_ROUNDING in node.metadata_props else self._rounding
        destination = Destination.unclamped(coding, rounding)
        if STANDALONE_QUANTIZER in node.metadata_props:
            codes = self._from_float(real, destination, "even" if rounding == "fast" else "away")
        else:
            codes = self._quantize(real, destination)
        self._held[node.outputs[0]] = codes, _file_type(coding)
        if coding.signed:
            self._editor.replace("togi.FlipSign", [codes], {"to": "int8"})
        else:
            self._editor.replace("Identity", [codes], {})

    def _visit_dequantizer(self, node: ir.Node, stored: ir.Value) -> None:
        codes, dtype = self._held.get(stored, (None, stored.dtype))
        coding = coding_of(self._editor, node, dtype)
        if coding is None or dtype not in (None, _file_type(coding)):
            return
        if codes is None:
            codes = stored
            if coding.signed:
                codes = self._editor.add("togi.FlipSign", [stored], {"to": "uint8"}).outputs[0]
            self._held[stored] = codes, _file_type(coding)
        activation = self._activations[node.outputs[0]] = Activation(codes, coding)
        if self._editor.known(stored) is None:  # A constant may yet be read as weights.
            self._editor.replace("togi.Dequantize", [codes], input_attributes(activation))

    def _visit_movement(self, node: ir.Node, moved: Sequence[ir.Value | None]) -> None:
        activations = [self._activations[value] for value in moved if value in self._activations]
        held = [self._held[value] for value in moved if value in self._held]
        if len(activations) == len(moved) and len({each.coding for each in activations}) == 1:
            twins = move_codes(self._editor, node, [each.codes for each in activations])
            for value, codes in zip(node.outputs, twins, strict=True):
                self._activations[value] = Activation(codes, activations[0].coding)
        elif len(held) == len(moved) and len({dtype for _, dtype in held}) == 1:
            twins = move_codes(self._editor, node, [codes for codes, _ in held])
            for value, codes in zip(node.outputs, twins, strict=True):
                self._held[value] = codes, held[0][1]

    def _quantize(self, real: ir.Value, destination: Destination) -> ir.Value:
        """The codes of a float value."""
        key = real, destination
        if key not in self._quantized:
            if real in self._activations:
                self._quantized[key] = self._requantize(self._activations[real], destination)
            else:
                self._quantized[key] = self._from_producer(real, destination)
        return self._quantized[key]

    def _requantize(self, x: Activation, destination: Destination, **settings: int) -> ir.Value:
        if x.coding.holds_same_codes(destination.coding) and not destination.is_clamped:
            return x.codes
        attributes = input_attributes(x) | destination.attributes() | settings
        return self._editor.add("togi.Requantize", [x.codes], attributes).outputs[0]

    def _from_producer(self, real: ir.Value, destination: Destination) -> ir.Value:
        node = real.producer()
        if node is not None and self._editor.known(real) is None:
            try:
                if node.graph is not self._editor.place.graph:
                    raise NoIntegerFormError("it is quantised inside a branch or a loop")
                if real in self._shared or len(node.outputs) > 1:
                    raise NoIntegerFormError("its float result has another use")
                return self._through(node, destination)
            except NoIntegerFormError as reason:
                node.meta[STAYS_FLOAT] = str(reason)
        return self._from_float(real, destination)

    def _through(self, node: ir.Node, destination: Destination) -> ir.Value:
        editor, name, first = self._editor, operator_name(node), optional_input(node, 0)
        if (moved := moved_inputs(node)) and None not in moved:
            codes = [
                self._requantize(self._activations[value], destination, once=1)
                if name == "Concat" and destination.rounding == "reference" and value in self._activations
                else self._quantize(value, destination)
                for value in moved
                if value is not None
            ]
            return move_codes(editor, node, codes)[0]
        if first is not None and name in ("Relu", "Clip"):
            low = 0 if name == "Relu" else self._scalar(node, "min", 1, -math.inf)
            return self._quantize(first, destination.after_clip(low, self._scalar(node, "max", 2, math.inf)))
        if first is not None and name == "Pad":
            fill = np.array(destination.code_of(self._scalar(node, "value", 2, 0)), destination.coding.dtype)
            return move_codes(
                editor, node, [self._quantize(first, destination), optional_input(node, 1), fill]
            )[0]
        return integer_form(Group(editor, self._activations, node, destination))

    def _from_float(self, real: ir.Value, destination: Destination, ties: str = "even") -> ir.Value:
        return self._editor.add("togi.Quantize", [real], destination.attributes() | {"ties": ties}).outputs[0]

    def _scalar(self, node: ir.Node, attribute: str, position: int, default: float) -> float:
        """A number that is an attribute in old opsets and an input in new ones."""
        value = optional_input(node, position)
        array = np.array(setting(node, attribute, default)) if value is None else self._editor.known(value)
        if array is None or array.size != 1 or array.dtype.kind not in "if" or np.isnan(array):
            raise NoIntegerFormError(f"its {attribute} is not a constant number")
        return float(array.item())


def _file_type(coding: Coding) -> ir.DataType:
    return ir.DataType.INT8 if coding.signed else ir.DataType[coding.dtype.upper()]


def _is_shared(value: ir.Value) -> bool:
    """Whether its elements have several readers.

    Several quantisers do not count: some exporters write a pair for each consumer.
    """
    users = [use.node for use in value.uses() if operator_name(use.node) not in ("Shape", "Size")]
    only_quantizers = all(operator_name(user) in QUANTIZERS for user in users)
    return value.is_graph_output() or (len(users) > 1 and not only_quantizers)

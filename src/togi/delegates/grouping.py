"""Gathers the nodes that must stay together, so that a quantised model is cut only at its integers.

A DequantizeLinear, with whatever only moves its result, is repeated for each reader. A QuantizeLinear takes
the float nodes between those and itself, as `graph/quantized/` does when it makes them one integer operator.
"""

from collections import defaultdict
from dataclasses import dataclass

import onnx_ir as ir

from togi.delegates.nodes import used_outputs
from togi.delegates.survey import Survey
from togi.graph.nodes import operator_name, values_in
from togi.graph.quantized.codings import DEQUANTIZERS, QUANTIZERS
from togi.graph.quantized.movement import moved_inputs

# A product and its bias, or a scaling and its softmax. A longer stretch is float arithmetic in its own right.
_MOST_COMPUTING_NODES = 2
_CLAMPS_AND_PADS = ("Relu", "Clip", "Pad")


@dataclass(frozen=True)
class Group:
    nodes: list[ir.Node]
    """Those that it shares with other groups come last."""
    reads: list[ir.Value]
    """Not the constants."""
    writes: list[ir.Value]


class Grouping:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        graph = survey.model.graph
        self._readers: defaultdict[ir.Value, set[ir.Node]] = defaultdict(set)
        needed = []
        for node in reversed(graph):
            if node not in survey.constant and any(
                y.is_graph_output() or self._readers[y] for y in node.outputs
            ):
                needed.append(node)
                for value in values_in(node):
                    self._readers[value].add(node)

        self.dequantizing: set[ir.Node | None] = set()
        """The nodes that go with every reader, be it of weights or of activations."""
        for node in graph:
            if node not in survey.unsized and self._dequantizes(node):
                self.dequantizing.add(node)

        self.groups: list[Group] = []
        grouped: set[ir.Node] = set()
        for node in needed:
            is_repeated = node in self.dequantizing and not any(y.is_graph_output() for y in node.outputs)
            if node not in grouped and not is_repeated:
                ends, inner = self._quantized_group(node) or ([node], [])
                grouped.update(ends, inner)
                self.groups.insert(0, self._group(ends, inner))

    def _dequantizes(self, node: ir.Node) -> bool:
        if operator_name(node) in DEQUANTIZERS:
            return all(value is node.inputs[0] for value in _varying(node))
        moved = moved_inputs(node)
        return (
            bool(moved)
            and all(value is not None and value.producer() in self.dequantizing for value in moved)
            and all(value in moved for value in _varying(node))
        )

    def _quantized_group(self, node: ir.Node) -> tuple[list[ir.Node], list[ir.Node]] | None:
        """Its quantisers, of which some exporters write one for each reader, and its float nodes."""
        if not _quantizes(node) or node in self._survey.unsized:
            return None
        (real,) = _varying(node)
        if real.is_graph_output() or not all(map(_quantizes, self._readers[real])):
            return None
        inner = self._leading_to(real, _MOST_COMPUTING_NODES)
        return (sorted(self._readers[real], key=lambda each: each.name or ""), inner) if inner else None

    def _leading_to(self, value: ir.Value, computing: int) -> list[ir.Node] | None:
        """The nodes between dequantised values and this one. None if it does not come from such."""
        node = value.producer()
        if node in self.dequantizing:
            return []
        if node is None or len(used_outputs(node)) > 1 or operator_name(node) in QUANTIZERS:
            return None
        passes = bool(moved_inputs(node)) or operator_name(node) in _CLAMPS_AND_PADS
        if not (passes or computing):
            return None
        ways = [
            self._leading_to(operand, computing - (not passes)) if self._is_private(operand) else None
            for operand in _varying(node)
        ]
        found = [way for way in ways if way is not None]
        if not found or (len(found) < len(ways) and not passes):
            return None
        return [node, *(each for way in found for each in way)]

    def _is_private(self, value: ir.Value) -> bool:
        """Whether its reader may have its producer. Otherwise a path might leave the group and come back."""
        is_alone = len(self._readers[value]) == 1 and not value.is_graph_output()
        return is_alone or value.producer() in self.dequantizing

    def _group(self, ends: list[ir.Node], inner: list[ir.Node]) -> Group:
        nodes = [*inner, *ends]
        reads: dict[ir.Value, None] = {}
        for node in nodes:  # It grows.
            for value in _varying(node):
                if (producer := value.producer()) in nodes:
                    continue
                if producer is not None and producer in self.dequantizing:
                    nodes.append(producer)
                else:
                    reads[value] = None
        return Group(nodes, list(reads), [value for node in ends for value in used_outputs(node)])


def _varying(node: ir.Node) -> list[ir.Value]:
    return [value for value in dict.fromkeys(values_in(node)) if value.const_value is None]


def _quantizes(node: ir.Node) -> bool:
    return operator_name(node) in QUANTIZERS and _varying(node) == [node.inputs[0]]

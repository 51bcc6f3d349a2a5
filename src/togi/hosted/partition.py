"""Cuts a graph into host steps and as few native segments as their dependencies allow.

Each node goes into the first round in which its inputs are ready. A round runs its host steps and then one
segment, so no path leaves a segment and comes back to it.

What follows from constants and shapes alone is repeated in every segment that reads it. There it is folded,
where an input from an earlier segment could not be.
"""

from collections import defaultdict
from collections.abc import Callable, Set

import onnx
import onnx_ir as ir

from togi.graph.nodes import named_bodies, names_of, operator_name, values_in
from togi.graph.outside import node_reason
from togi.graph.support import check_operators
from togi.hosted.operators import host_function, is_host_operator
from togi.hosted.segments import segment_model
from togi.hosted.steps import Block, HostStep, NativeSegment, Step
from togi.hosted.values import stored_array
from togi.interchange.dataflow import is_repeatable
from togi.model import Model

Compiler = Callable[[onnx.ModelProto], Model]
_OrderedSet = dict[ir.Value, None]  # A segment's bytes are its key in the cache, so their order must repeat.


def partition(model: ir.Model, compiler: Compiler, cuts: Set[str]) -> Block:
    """`model` has been through `prepare`.

    `cuts` names nodes whose shapes depend on computed values. One that the host does not take begins a
    segment, which is compiled for those values.
    """
    return _Partitioner(model, compiler, cuts).block(model.graph)[0]


class _Partitioner:
    def __init__(self, model: ir.Model, compiler: Compiler, cuts: Set[str]) -> None:
        self._model, self._compiler, self._cuts = model, compiler, cuts
        nodes = [node for node in model.graph.all_nodes() if not any(map(_is_stored, node.outputs))]
        self._positions = {node: position for position, node in enumerate(nodes)}
        self._reasons = {node: reason for node in nodes if (reason := node_reason(node, cuts))}
        check_operators(
            native=[node for node in nodes if node not in self._reasons],
            lacking_on_host=[node for node in self._reasons if not is_host_operator(node)],
        )
        self._static: set[ir.Node | None] = set()
        for node in nodes:
            if node not in self._reasons and self._follows_from_shapes(node):
                self._static.add(node)

    def block(self, graph: ir.Graph) -> tuple[Block, list[ir.Value]]:
        """The block, and the values that it reads from the graphs around it."""
        wanted: _OrderedSet = dict.fromkeys(graph.outputs)
        steps: list[Step] = []
        # Backwards, because a segment gives only what later steps take.
        for on_host, native in reversed(self._rounds(graph)):
            if results := [value for node in native for value in node.outputs if value in wanted]:
                steps.append(self._segment(native, results, wanted))
            steps += [self._host_step(node, wanted) for node in reversed(on_host)]
        constants = {value.name or "": stored_array(value) for value in wanted if _is_stored(value)}
        captured = [value for value in wanted if value.graph is not graph and not _is_stored(value)]
        return Block(
            names_of(graph.inputs), constants, tuple(reversed(steps)), names_of(graph.outputs)
        ), captured

    def _rounds(self, graph: ir.Graph) -> list[tuple[list[ir.Node], list[ir.Node]]]:
        """The host's nodes and the native ones of each round."""
        rounds: defaultdict[int, tuple[list[ir.Node], list[ir.Node]]] = defaultdict(lambda: ([], []))
        ready: dict[ir.Node | None, int] = {}
        for node in filter(self._positions.__contains__, graph):
            on_host = node in self._reasons
            sources = ready.keys() & {value.producer() for value in values_in(node)}
            waits = on_host or node.name in self._cuts
            ready[node] = max((ready[n] + (waits and n not in self._reasons) for n in sources), default=0)
            rounds[ready[node]][0 if on_host else 1].append(node)
        return [rounds[number] for number in sorted(rounds)]

    def _segment(self, native: list[ir.Node], results: list[ir.Value], wanted: _OrderedSet) -> NativeSegment:
        own, nodes, pending = set(native), set(), list(results)
        given: _OrderedSet = {}
        while pending:
            producer = (value := pending.pop()).producer()
            if producer is None or not (producer in own or producer in self._static):
                given[value] = None
            elif producer not in nodes:
                nodes.add(producer)
                pending += values_in(producer)
        ordered = sorted(nodes, key=self._positions.__getitem__)
        inputs = [value for value in given if not _is_stored(value)]
        wanted.update(dict.fromkeys(inputs))
        proto = segment_model(self._model, ordered, inputs, [*filter(_is_stored, given)], results)
        return NativeSegment(names_of(ordered), names_of(inputs), self._compiler(proto))

    def _host_step(self, node: ir.Node, wanted: _OrderedSet) -> HostStep:
        function, bodies = host_function(node, self._model), {}
        for name, graph in named_bodies(node).items():
            bodies[name], captured = self.block(graph)
            wanted.update(dict.fromkeys(captured))
        wanted.update(dict.fromkeys(filter(None, node.inputs)))
        inputs = tuple(value.name if value else None for value in node.inputs)
        reason, outputs = self._reasons[node], names_of(node.outputs)
        return HostStep(node.name or "", operator_name(node), reason, function, inputs, outputs, bodies)

    def _follows_from_shapes(self, node: ir.Node) -> bool:
        return operator_name(node) in ("Shape", "Size") or (
            all(_is_stored(value) or value.producer() in self._static for value in values_in(node))
            and is_repeatable(node, self._model)
        )


def _is_stored(value: ir.Value) -> bool:
    return value.const_value is not None

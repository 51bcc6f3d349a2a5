"""Asks the delegates about a model's nodes, has it cut, and writes each part as a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from togi.delegates.cutting import Candidate, Cut, Dataflow, Part, Unit
from togi.delegates.failures import cause_of, report_failure
from togi.delegates.grouping import Group, Grouping
from togi.delegates.interface import Delegate
from togi.delegates.partition import CPU, Partition, Placement, Segment, Subgraph
from togi.delegates.policy import Policy
from togi.delegates.survey import Survey, size_of
from togi.graph.nodes import names_of, operator_name, values_in
from togi.graph.values import is_fixed
from togi.hosted.segments import segment_model
from togi.hosted.signature import spec_of
from togi.hosted.values import stored_array
from togi.specialization.shapes import Shape

_UNSIZED = "its shapes depend on the data"
_CONSTANT = "it follows from constants and shapes alone"


def partition(
    model: ir.Model, shapes: Mapping[str, Shape], delegates: Sequence[Delegate], policy: Policy
) -> Partition:
    """`model` has been through `hosted.prepare`, and `shapes` has each input that is a tensor."""
    return _Partitioner(model, shapes, delegates, policy).partition()


class _Answers:
    """One delegate's."""

    def __init__(self, delegate: Delegate, survey: Survey, strict: bool) -> None:
        self.delegate, self._survey, self._strict = delegate, survey, strict
        self._refusals: dict[ir.Node, str | None] = {}
        self._has_failed = False

    def refusal(self, node: ir.Node) -> str | None:
        if node not in self._refusals:
            self._refusals[node] = self._survey.obstacles.get(node) or self._ask(node)
        return self._refusals[node]

    def culprit(self, group: Group) -> tuple[ir.Node, str] | None:
        for node in group.nodes:
            is_hidden = node in self._survey.unsized and node not in self._survey.obstacles
            if reason := _UNSIZED if is_hidden else self.refusal(node):
                return node, reason
        return None

    def _ask(self, node: ir.Node) -> str | None:
        try:
            refusal = self.delegate.refusal(node)
        except Exception as error:
            if not self._has_failed:
                failure = f"{self.delegate.name} failed to judge node '{node.name}': {cause_of(error)}"
                report_failure(failure, error, self._strict)
            self._has_failed = True
            return f"it failed to judge the node: {cause_of(error)}"
        return None if refusal is None else str(refusal).removesuffix(".") or "it gives no reason"


class _Partitioner:
    def __init__(
        self, model: ir.Model, shapes: Mapping[str, Shape], delegates: Sequence[Delegate], policy: Policy
    ) -> None:
        self._original, self._policy = model, policy
        self._survey = survey = Survey(model, shapes)
        self._graph = survey.model.graph
        self._grouping = Grouping(survey)
        self._groups = self._grouping.groups
        self._answers = [_Answers(delegate, survey, policy.strict) for delegate in delegates]
        self._positions = {node: position for position, node in enumerate(self._graph)}
        self._values = {v.name or "": v for group in self._groups for v in (*group.reads, *group.writes)}

    def partition(self) -> Partition:
        cut = self._cut()
        owners = [part.owner for part in cut.parts if part.owner is not None]
        for answers in self._answers[: min(owners) + 1 if owners else None]:
            if self._runs_whole_for_all_shapes(answers):
                subgraph = Subgraph(**vars(self._whole()), number=1, delegate=answers.delegate)
                places = {node: _placed(node, subgraph, None) for node in self._graph}
                return self._finished([subgraph], places, serves_all_shapes=True)
        segments: list[Segment] = []
        places = {}
        for part in cut.parts:
            # Left as it is, a model that the CPU keeps is compiled once for all shapes.
            segment = self._segment(part) if owners else self._whole()
            if part.owner is not None:
                number = 1 + sum(isinstance(each, Subgraph) for each in segments)
                segment = Subgraph(
                    **vars(segment), number=number, delegate=self._answers[part.owner].delegate
                )
            segments.append(segment)
            for unit in sorted(part.members):
                for node in self._groups[unit].nodes:
                    reason = self._reason(node, unit, cut) if part.owner is None else None
                    places.setdefault(node, _placed(node, segment, reason))
        return self._finished(segments, places, serves_all_shapes=False)

    def _cut(self) -> Cut:
        units = [
            Unit(
                frozenset(names_of(group.nodes)),
                names_of(group.reads),
                names_of(group.writes),
                sum(self._survey.work.get(node, 0) for node in group.nodes),
            )
            for group in self._groups
        ]
        candidates = [
            Candidate(
                {unit for unit, group in enumerate(self._groups) if not answers.culprit(group)},
                answers.delegate.transfer_cost,
            )
            for answers in self._answers
        ]
        sizes = {name: size_of(value) for name, value in self._values.items()}
        dataflow = Dataflow(units, sizes, set(names_of(self._graph.outputs)))
        return dataflow.cut(candidates, self._policy.most_subgraphs, self._policy.least_nodes)

    def _runs_whole_for_all_shapes(self, answers: _Answers) -> bool:
        """With fixed shapes throughout, it is better off with an ordinary subgraph, which is folded."""
        graph, policy = self._original.graph, self._policy
        is_free = any(value.shape is None or not all(map(is_fixed, value.shape)) for value in graph.inputs)
        computed = (twin for node, twin in zip(graph, self._graph, strict=True) if not _is_stored(node))
        return (
            answers.delegate.takes_free_dimensions
            and bool(is_free or self._survey.unsized)
            and policy.most_subgraphs != 0
            and len({node for group in self._groups for node in group.nodes}) >= max(policy.least_nodes, 1)
            and not any(map(answers.refusal, computed))
        )

    def _whole(self) -> Segment:
        """With its free dimensions, and nothing folded."""
        graph = self._original.graph
        nodes = [node for node in graph if not _is_stored(node)]
        read = dict.fromkeys(value for node in nodes for value in values_in(node))
        inputs = [value for value in graph.inputs if value in read]
        outputs = [v for v in dict.fromkeys(graph.outputs) if v.producer() and v.const_value is None]
        weights = [value for value in read if value.const_value is not None]
        model = segment_model(self._original, nodes, inputs, weights, outputs)
        return Segment(names_of(nodes), names_of(inputs), names_of(outputs), model)

    def _segment(self, part: Part) -> Segment:
        """Constants are folded, but for dequantised weights, which say that a layer is quantised."""
        nodes = {node for unit in part.members for node in self._groups[unit].nodes}
        weights: dict[ir.Value, None] = {}
        pending = self._in_order(nodes)
        for node in pending:  # It grows.
            for value in values_in(node):
                if value.const_value is None or (producer := value.producer()) in nodes:
                    continue
                if producer and self._keeps(producer, part):
                    nodes.add(producer)
                    pending.append(producer)
                else:
                    weights[value] = None
        ordered = self._in_order(nodes)
        inputs, outputs = ([self._values[name] for name in names] for names in (part.inputs, part.outputs))
        model = segment_model(self._survey.model, ordered, inputs, list(weights), outputs, shaped=True)
        return Segment(names_of(ordered), part.inputs, part.outputs, model)

    def _keeps(self, node: ir.Node, part: Part) -> bool:
        return node in self._grouping.dequantizing and (
            part.owner is None or not self._answers[part.owner].refusal(node)
        )

    def _reason(self, node: ir.Node, unit: int, cut: Cut) -> str:
        if obstacle := self._survey.obstacles.get(node):
            return obstacle
        if node in self._survey.unsized:
            return _UNSIZED
        reasons = []
        for owner, answers in enumerate(self._answers):
            reason = cut.declined.get((owner, unit))
            if found := answers.culprit(self._groups[unit]):
                culprit = f"{operator_name(found[0])} node '{found[0].name}'"
                reason = found[1] if found[0] is node else f"it goes with {culprit}: {found[1]}"
            reasons.append(f"{answers.delegate.name}: {reason}")
        return "; ".join(reasons) or "there is no delegate"

    def _finished(
        self, segments: Sequence[Segment], places: dict[ir.Node, Placement], serves_all_shapes: bool
    ) -> Partition:
        subgraphs = {each.number: each for each in segments if isinstance(each, Subgraph)}
        homes: dict[ir.Value, Subgraph | None] = {}
        for node in reversed(self._graph):  # What is folded counts with its first reader.
            if node not in places:
                home = next((homes[value] for value in node.outputs if value in homes), None)
                places[node] = _placed(node, home, None if home else _CONSTANT)
            homes |= dict.fromkeys(values_in(node), subgraphs.get(places[node].subgraph or 0))
        given = {name for segment in segments for name in segment.outputs}
        outputs = self._graph.outputs
        return Partition(
            tuple(segments),
            names_of(self._graph.inputs),
            tuple(replace(spec_of(value, "Output"), name=value.name or "") for value in outputs),
            {
                v.name or "": stored_array(v)
                for v in outputs
                if v.const_value is not None and v.name not in given
            },
            tuple(places[node] for node in self._graph),
            serves_all_shapes,
        )

    def _in_order(self, nodes: Iterable[ir.Node]) -> list[ir.Node]:
        return sorted(nodes, key=self._positions.__getitem__)


def _placed(node: ir.Node, segment: Segment | None, reason: str | None) -> Placement:
    device, number = (segment.delegate.name, segment.number) if isinstance(segment, Subgraph) else (CPU, None)
    return Placement(node.name or "", operator_name(node), node.outputs[0].name or "", device, number, reason)


def _is_stored(node: ir.Node) -> bool:
    return node.outputs[0].const_value is not None

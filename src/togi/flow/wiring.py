"""Checks a flow's nodes against each other, and turns them into steps."""

import difflib
import graphlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from togi.errors import InputError
from togi.flow.kinds import Kind
from togi.flow.nodes import INPUT, Level, Node, Operand, Role, Step
from togi.flow.ports import Interface, interface_of
from togi.model import has_state


def wire(nodes: Mapping[str, Node]) -> list[Step]:
    if not nodes:
        raise InputError(f"The flow has no nodes. Add one with flow.add(NAME, MODEL, '{INPUT}').")
    _check_names(nodes)
    _check_states(nodes)
    wiring = _Wiring()
    for name in _in_order(nodes):
        wiring.add(nodes[name])
    return wiring.finish()


def _check_names(nodes: Mapping[str, Node]) -> None:
    known = [INPUT, *nodes]
    for node in nodes.values():
        for source in node.sources:
            if source.node not in known:
                near = difflib.get_close_matches(source.node, known, n=1)
                advice = f"Did you mean '{near[0]}'?" if near else f"It can read {_listed(known)}."
                raise InputError(f"'{node.name}' reads '{source.node}', but no node has that name. {advice}")


def _check_states(nodes: Mapping[str, Node]) -> None:
    users: dict[int, str] = {}
    for node in nodes.values():
        if node.model and has_state(node.model):
            first = users.setdefault(id(node.model), node.name)
            if first != node.name:
                raise InputError(
                    f"'{first}' and '{node.name}' run the same model, which has state, so their calls would "
                    "change each other's results. Give each a model of its own."
                )


def _in_order(nodes: Mapping[str, Node]) -> list[str]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(nodes, ()))
    for node in nodes.values():
        sorter.add(node.name, *(source.node for source in node.sources if source.node != INPUT))
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        raise InputError(
            f"The flow has a cycle: {' -> '.join(map(repr, error.args[1]))}. To carry a value from one frame "
            "to the next, keep it in a function with concurrency=1."
        ) from None


class _Wiring:
    """Takes each node after those that it reads."""

    def __init__(self) -> None:
        self._steps = [Step(0, INPUT, Role.CALL, tuple, (), (), None, False, ())]
        self._numbers = {INPUT: 0}
        self._interfaces = [Interface(tuple, (), Kind())]
        self._levels: list[Level] = [()]
        """Of each step's values."""

    def add(self, node: Node) -> None:
        operands, given = self._operands(node)
        with _explained(f"'{node.name}' cannot take {_listed(node.sources)}."):
            interface = interface_of(node, given)
        for source, kind, port in zip(node.sources, given, interface.ports, strict=True):
            if not port.kind.accepts(kind):
                raise InputError(
                    f"'{source}' gives {kind}, but '{node.name}' takes {port.kind} as '{port.name}'. "
                    + self._advice(source.node, source.part, node.name)
                )
        number, level, gathered = len(self._steps), self._level(node, operands), None
        if node.role is Role.GATHER:
            if not level:
                raise InputError(f"'{node.name}' gathers '{node.sources[0]}', which comes from no split.")
            level, gathered = level[:-1], level[-1]
        model = node.model
        concurrency = 1 if model and has_state(model) else node.concurrency
        self._steps.append(
            Step(
                number,
                node.name,
                node.role,
                interface.call,
                operands,
                level,
                concurrency,
                is_model=model is not None,
                readers=(),
                gathered=gathered,
            )
        )
        self._numbers[node.name] = number
        self._interfaces.append(interface)
        self._levels.append((*level, number) if node.role is Role.SPLIT else level)

    def finish(self) -> list[Step]:
        readers: list[dict[int, None]] = [{} for _ in self._steps]
        for step in self._steps:
            for operand in step.operands:
                readers[operand.step][step.number] = None
        for step, level in zip(self._steps, self._levels, strict=True):
            if level and not readers[step.number]:
                raise InputError(
                    f"'{step.name}' gives a value for each item of '{self._steps[level[-1]].name}', and no "
                    f"node reads them. Collect them with flow.gather(NAME, '{step.name}')."
                )
        return [replace(step, readers=tuple(readers[step.number])) for step in self._steps]

    def _operands(self, node: Node) -> tuple[tuple[Operand, ...], list[Kind]]:
        operands, kinds = [], []
        for source in node.sources:
            number = self._numbers[source.node]
            with _explained(f"'{node.name}' reads '{source}', which does not exist."):
                kind, pick = self._interfaces[number].part(source)
            operands.append(Operand(number, len(self._levels[number]), pick))
            kinds.append(kind)
        return tuple(operands), kinds

    def _level(self, node: Node, operands: Sequence[Operand]) -> Level:
        """The deepest of its operands' levels. The others' values are repeated for each of its items."""
        deepest = max(operands, key=lambda operand: operand.depth).step
        level = self._levels[deepest]
        for operand in operands:
            if self._levels[operand.step] != level[: operand.depth]:
                names = (self._steps[number].name for number in (deepest, operand.step))
                raise InputError(
                    f"'{node.name}' joins {_listed(list(names))}, whose items come from different splits. "
                    "Gather one of them first."
                )
        return level

    def _advice(self, source: str, part: str | None, reader: str) -> str:
        outputs = self._interfaces[self._numbers[source]].output_names
        if part is None and len(outputs) > 1:
            return f"Name one output: {_listed([f'{source}.{output}' for output in outputs])}."
        return f"Put a function between '{source}' and '{reader}' that converts it."


@contextmanager
def _explained(context: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{context} {error}") from None


def _listed(names: Sequence[object]) -> str:
    return ", ".join(repr(str(name)) for name in names)

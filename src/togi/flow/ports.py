"""What a node's body takes and gives."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

from togi.errors import InputError
from togi.flow.kinds import Kind, annotations
from togi.flow.nodes import Body, Node, Role, Source
from togi.model import Model, declared_specs
from togi.specialization.shapes import check_names


@dataclass(frozen=True)
class Port:
    name: str
    kind: Kind


@dataclass(frozen=True)
class Interface:
    call: Body
    """Takes a value for each of the node's sources, in their order."""
    ports: tuple[Port, ...]
    """One for each source."""
    result: Kind
    output_names: tuple[str, ...] = ()
    """A model's. They name the parts of its result, although that is an array or a tuple."""

    def part(self, source: Source) -> tuple[Kind, Callable[[Any], Any] | None]:
        """What a reader of `source` gets, and the function that takes it out of the result."""
        parts = self.result.parts
        if source.part is None or self.output_names == (source.part,):
            return self.result, None
        if parts and source.part in self.output_names:
            position = self.output_names.index(source.part)
            return parts[str(position)], itemgetter(position)
        if parts is None and not self.output_names and not self.result.has_no_parts:
            return Kind(), source.pick
        if parts and source.part in parts:
            return parts[source.part], source.pick
        known = ", ".join(map(repr, self.output_names or parts or ()))
        raise InputError(f"'{source.node}' gives {known or f'{self.result}, which has no parts'}.")


def interface_of(node: Node, given: Sequence[Kind]) -> Interface:
    """Raises an `InputError` if the sources do not fit the body's parameters, in number or by name."""
    if node.role is Role.GATHER:
        return Interface(node.body, (Port("items", Kind()),), Kind(list, item=given[0]))
    if isinstance(node.body, Model):
        return _of_model(node.body, node)
    interface = _of_function(node)
    if model := node.model:
        outputs = {spec.name: Kind.of_spec(spec) for spec in declared_specs(model)[1]}
        is_run = node.body == model.run
        return replace(interface, result=Kind(dict, parts=outputs)) if is_run else interface
    if node.role is Role.SPLIT:
        return replace(interface, result=interface.result.item or Kind())
    return interface


def _of_model(model: Model, node: Node) -> Interface:
    specs, output_specs = declared_specs(model)
    call: Body = model
    if node.keywords is not None:
        check_names(specs, node.keywords, complete=True)
        call = partial(_reordered, model, [node.keywords.index(spec.name) for spec in specs])
        by_name = {spec.name: spec for spec in specs}
        specs = [by_name[name] for name in node.keywords]
    elif len(specs) != len(node.sources):
        names = ", ".join(repr(spec.name) for spec in specs)
        raise InputError(f"The model takes {len(specs)} input(s): {names}.")
    ports = tuple(Port(spec.name, replace(Kind.of_spec(spec), converts=True)) for spec in specs)
    outputs = {str(position): Kind.of_spec(spec) for position, spec in enumerate(output_specs)}
    result = outputs["0"] if len(outputs) == 1 else Kind(tuple, parts=outputs)
    return Interface(call, ports, result, tuple(spec.name for spec in output_specs))


def _of_function(node: Node) -> Interface:
    body, keywords = node.body, node.keywords
    call = body if keywords is None else partial(_by_keyword, body, keywords)
    ports = [Port(name, Kind()) for name in keywords or map(str, range(len(node.sources)))]
    try:
        signature = inspect.signature(body)
    except (ValueError, TypeError):  # as for many functions that are written in C
        return Interface(call, tuple(ports), Kind())
    positions = range(len(ports))
    try:
        bound = (
            signature.bind(*positions) if keywords is None else signature.bind(**_named(keywords, positions))
        )
    except TypeError as error:
        raise InputError(f"The function takes ({', '.join(signature.parameters)}): {error}.") from None
    hints = annotations(_function_behind(body))
    for name, position in bound.arguments.items():
        if isinstance(position, int):  # and not those of *args or **kwargs
            ports[position] = Port(name, Kind.of_annotation(hints.get(name, Any)))
    result = body if isinstance(body, type) else hints.get("return", Any)
    return Interface(call, tuple(ports), Kind.of_annotation(result))


def _function_behind(body: Any) -> Any:
    while isinstance(body, partial):
        body = body.func
    if isinstance(body, type):
        return inspect.getattr_static(body, "__init__")
    return body if inspect.isroutine(body) else body.__call__


def _named(keywords: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(keywords, values, strict=True))


def _by_keyword(body: Body, keywords: Sequence[str], *values: Any) -> Any:
    return body(**_named(keywords, values))


def _reordered(body: Body, order: Sequence[int], *values: Any) -> Any:
    return body(*(values[position] for position in order))

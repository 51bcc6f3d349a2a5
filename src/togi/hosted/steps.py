"""A partitioned graph, as it runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from togi.errors import InputError
from togi.model import Model

Value = Any
"""An array (of objects for strings), a list for a sequence, a dict for a map, or None for an absent optional.

Steps share values, so none changes one in place.
"""
Values = dict[str, Value]
"""By names, which are unique across a model's graphs."""


@dataclass(frozen=True)
class NativeSegment:
    nodes: tuple[str, ...]
    inputs: tuple[str, ...]
    model: Model

    def run(self, values: Values) -> None:
        values.update(self.model.run({name: values[name] for name in self.inputs}))


@dataclass(frozen=True)
class HostStep:
    """One node. Its `function` takes the inputs by position, and the `bodies`, as functions, by name."""

    node: str
    operator: str
    reason: str
    function: Callable[..., Value | tuple[Value, ...]]
    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    bodies: Mapping[str, "Block"]

    def run(self, values: Values) -> None:
        operands = [None if name is None else values[name] for name in self.inputs]
        bodies = {name: partial(body.run, values) for name, body in self.bodies.items()}
        try:
            results = self.function(*operands, **bodies)
        except (ValueError, IndexError, OverflowError) as error:
            raise InputError(f"{self.operator} node '{self.node}': {str(error).rstrip('.')}.") from None
        values.update(zip(self.outputs, results if isinstance(results, tuple) else (results,), strict=False))


@dataclass(frozen=True)
class DelegatedStep:
    subgraph: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    function: Callable[[Sequence[Value]], Sequence[Value]]

    def run(self, values: Values) -> None:
        values.update(zip(self.outputs, self.function([values[name] for name in self.inputs]), strict=True))


Step = NativeSegment | HostStep | DelegatedStep


@dataclass(frozen=True)
class Block:
    """The model's graph, a branch or a loop's body."""

    inputs: tuple[str, ...]
    constants: Values
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    def run(self, values: Values, arguments: Sequence[Value] = ()) -> tuple[Value, ...]:
        """`values` holds those of the graphs around this one, and takes its own."""
        values.update(self.constants)
        values.update(zip(self.inputs, arguments, strict=True))
        for step in self.steps:
            step.run(values)
        return tuple(values[name] for name in self.outputs)

    def all_steps(self) -> Iterator[Step]:
        """With those of branches and bodies."""
        for step in self.steps:
            yield step
            if isinstance(step, HostStep):
                for body in step.bodies.values():
                    yield from body.all_steps()

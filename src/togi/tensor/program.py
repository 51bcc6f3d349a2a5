"""A whole model as declarations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from togi.tensor.expression import Placeholder, Tensor
from togi.tensor.extent import Symbol, has_example
from togi.tensor.language import compute, position


@dataclass(frozen=True)
class Origin:
    """The node of the source model for which a tensor was declared."""

    name: str
    operator: str


@dataclass(frozen=True)
class Check:
    """Something that the inputs' values must satisfy. Breaking it must never make a read go astray."""

    failed: Tensor
    """A boolean scalar."""
    message: str


@dataclass(frozen=True)
class Program:
    inputs: tuple[Placeholder, ...]
    outputs: tuple[Tensor, ...]
    origins: Mapping[Tensor, Origin] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    counts: Mapping[Symbol, Tensor] = field(default_factory=dict)
    """The symbols that are found at run time, each with the int64 scalar that holds it, within its range."""
    dimensions: tuple[Symbol, ...] = ()
    """The free ones. The program holds only where they meet their assumptions."""

    @cached_property
    def counted(self) -> dict[tuple[int, int], Tensor]:
        """For each output and axis whose extent depends on the data, that extent."""
        return {
            (number, axis): compute((), partial(position, extent), f"{output.name}.shape[{axis}]")
            for number, output in enumerate(self.outputs)
            for axis, extent in enumerate(output.shape)
            if not has_example(extent)
        }

    def origins_of(self, tensors: Iterable[Tensor]) -> tuple[Origin, ...]:
        return tuple(dict.fromkeys(filter(None, map(self.origins.get, tensors))))

    @property
    def results(self) -> tuple[Tensor, ...]:
        """The outputs, whether each check failed, and the extents that were counted."""
        return (*self.outputs, *(check.failed for check in self.checks), *self.counted.values())

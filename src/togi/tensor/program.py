"""A whole model as declarations."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from togi.tensor.expression import Placeholder, Tensor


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

    @property
    def results(self) -> tuple[Tensor, ...]:
        """The outputs, and then whether each check failed."""
        return (*self.outputs, *(check.failed for check in self.checks))

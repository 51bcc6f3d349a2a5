"""What a delegate is. Importing this needs neither onnx nor any driver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

from togi.errors import TogiError
from togi.specs import Array, Rounding

if TYPE_CHECKING:
    import onnx
    import onnx_ir as ir


class DelegateError(TogiError):
    """A delegate is unknown or unavailable, or it failed."""


@dataclass(frozen=True)
class Device:
    name: str
    kind: Literal["cpu", "gpu", "npu"]
    vendor: str
    driver: str
    """Its version. A verdict on the device holds until this changes."""


@dataclass(frozen=True)
class CompileOptions:
    """Wishes for one subgraph. A delegate follows those that mean something to it."""

    threads: int | None = None
    rounding: Rounding = "fast"
    opt_level: int = 3
    """From 0, for the plainest code, to 3."""
    prefetch: bool = True
    """Whether weights go to the device when it is compiled, and not at its first run."""
    preassign: bool = True
    """Whether the device's buffers are allocated then too."""
    concat_in_place: bool = True
    """Whether the parts of a concatenation are computed straight into its buffer."""
    quantized_in_float: bool = False
    """Whether quantised groups run as the float operators between their QuantizeLinear nodes."""
    cache: bool = True
    """Whether compiled code may be read from the disk, and kept there."""


Runner = Callable[[Sequence[Array]], Sequence[Array]]
"""Takes a subgraph's inputs in order, and returns new arrays for its outputs. Calls never overlap."""


class Delegate(ABC):
    """Its constructor takes the user's settings by name, and raises `DelegateError` if it cannot be used.

    Settings from a command line are strings. It is pickled as the call that made it.
    """

    device: Device
    name: str
    """The one by which it was created, or else its class's."""
    transfer_cost: float = 2.0
    """The time that a byte takes to the device or back, over the time that the CPU takes to read it."""
    takes_free_dimensions: bool = False
    """If so, a model that it can run whole is compiled once for all shapes, even data-dependent ones."""
    _creation: Callable[[], "Delegate"]

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        delegate = super().__new__(cls)
        delegate.name = getattr(cls, "name", cls.__name__)
        delegate._creation = partial(cls, *arguments, **settings)
        return delegate

    def __reduce__(self) -> tuple[Any, ...]:
        return self._creation, (), {"name": self.name}

    @classmethod
    @abstractmethod
    def devices(cls) -> list[Device]:
        """All that it could use here. It raises `DelegateError`, saying what to install, if there is none."""

    @classmethod
    def candidates(cls) -> list[dict[str, Any]]:
        """The settings that select each of the devices that `delegates="auto"` should try."""
        return [{}]

    @abstractmethod
    def refusal(self, node: "ir.Node") -> str | None:
        """Why it cannot run the node, or None if it can. The node's values have the types that are known."""

    @abstractmethod
    def compile(self, subgraph: "onnx.ModelProto", options: CompileOptions) -> Runner:
        """The subgraph holds only nodes that it has not refused, and its inputs have fixed shapes."""

"""The unit of the task graph."""

from dataclasses import dataclass
from functools import cached_property

from togi.plan.buffers import Buffer
from togi.plan.chains import RowWindow
from togi.plan.nest import Nest
from togi.tensor import Origin


@dataclass(frozen=True, eq=False)
class Kernel:
    """One nest, or a chain of them that hand rows to each other through ring buffers."""

    nests: tuple[Nest, ...]
    windows: tuple[RowWindow, ...]
    origins: tuple[Origin, ...]

    @property
    def output(self) -> Buffer:
        return self.nests[-1].output

    @cached_property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for nest in self.nests for buffer in nest.buffers))

    @property
    def buffers_read(self) -> set[Buffer]:
        return {load.tensor for nest in self.nests for load in nest.loads if isinstance(load.tensor, Buffer)}

    @property
    def operations(self) -> int:
        return sum(nest.operations for nest in self.nests)

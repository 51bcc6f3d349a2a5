"""What schedules may know about an OpenCL device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Facts:
    compute_units: int
    lanes: int
    """The floats in one instruction of a work item. It is 1 on a GPU, whose lanes are work items."""
    most_items: int
    """In a work group."""
    local_bytes: int
    """0 where local memory is only a part of global memory."""
    has_doubles: bool = True
    fused_multiply_add: bool = True

    @property
    def is_cpu(self) -> bool:
        """Whether the items of a work group take turns on one core."""
        return self.lanes > 1 and not self.local_bytes

    @property
    def registers(self) -> int:
        """Those that a tile may fill. A GPU's items get more, but then fewer of them run at once."""
        return (32 if self.lanes >= 16 else 16) if self.is_cpu else 96

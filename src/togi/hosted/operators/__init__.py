"""What the host does for a node. It moves data, handles text and drives control flow, but computes nothing.

An operator reads its node's attributes once, and returns the function that runs:

    @host_operator("Flatten")
    def flatten(node: ir.Node) -> Function:
        axis = node.attributes.get_int("axis", 1)
        return lambda x: ...

That function states what is wrong with its inputs as a ValueError or an IndexError, as NumPy does.
"""

from togi.hosted.operators import (  # noqa: F401 (importing a family registers its operators)
    containers,
    control,
    dictionaries,
    images,
    movement,
    text,
)
from togi.hosted.operators.registry import host_function, is_host_operator

__all__ = ["host_function", "is_host_operator"]

"""What the compiler takes for granted in togi's own declarations, and must check in a user's."""

from togi.errors import ModelError
from togi.tensor import Apply, Computed, Guarded, Index, Load, Reduce, Take, Tensor
from togi.tensor.traversal import walk

_KINDS_TAKEN = {
    **dict.fromkeys(("add", "sub", "mul", "div", "neg", "abs"), "iuf"),
    **dict.fromkeys(("and", "or", "xor"), "biu"),
    **dict.fromkeys(("shift_left", "shift_right"), "iu"),
}


def check_element(tensor: Computed) -> None:
    nodes = list(walk(tensor.body))
    if sum(isinstance(node, Reduce) for node in nodes) > 1:
        raise ModelError("an element holds one sum_over or max_over at most; compute a tensor for each")
    if not tensor.body.free_axes <= set(tensor.axes):
        raise ModelError("an element uses an index that belongs to another compute, sum_over or max_over")
    for node in nodes:
        if isinstance(node, Apply) and node.dtype.kind not in _KINDS_TAKEN.get(node.op, node.dtype.kind):
            raise ModelError(f"'{node.op}' is not defined for {node.dtype}; cast() its operands")
    if tensor.size == 0:
        return
    protected = {node.value for node in nodes if isinstance(node, Guarded)}
    protected |= {node.start for node in nodes if isinstance(node, Take)}
    for node in nodes:
        if isinstance(node, Load) and node not in protected:
            for dimension, index in enumerate(node.indices):
                check_within(node.tensor, dimension, index)


def check_within(tensor: Tensor, dimension: int, index: Index) -> None:
    """With free dimensions, the answer becomes an assumption that every call is checked against."""
    if any(axis.extent == 0 for axis in index.axes):
        return
    low, high = index.bounds()
    if not (low >= 0 and high < tensor.shape[dimension]):
        raise ModelError(
            f"it reads {tensor!r} from {low} to {high} along dimension {dimension}. "
            "Correct the index, or read with padded()"
        )

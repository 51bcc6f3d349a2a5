"""Says how a kernel's output may lie over a buffer that the kernel is the last to read."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from togi.plan.buffers import OVERREAD_BYTES, Buffer
from togi.plan.kernel import NestKernel
from togi.plan.nest import Nest
from togi.tensor import Index
from togi.tensor.traversal import loads, taken_from

_Bytes = tuple[int, int]
"""The first, and the one after the last."""


@dataclass(frozen=True)
class Leeway:
    """The output may start `below` bytes or more before the operand, or `above` bytes or more after it."""

    below: int
    above: int
    in_place: bool = False
    """Whether it may also start at the same byte."""


def find_leeways(kernel: NestKernel, spent: Sequence[Buffer]) -> dict[Buffer, Leeway]:
    """For those of the `spent` operands that the output may overlap."""
    (output,) = kernel.outputs
    leeways = {
        operand: Leeway(int(output.needed_bytes), int(operand.needed_bytes), in_place=True)
        for operand in spent
        if _is_read_in_place(operand, kernel)
    }
    others = [operand for operand in spent if operand not in leeways and _is_read_by_rows(operand, kernel)]
    if kernel.serial and others:
        # One operand at most, because it decides in which direction the rows run.
        operand = max(others, key=lambda buffer: int(buffer.needed_bytes))
        leeways[operand] = Leeway(
            _lead(operand, kernel, descending=False), _lead(operand, kernel, descending=True)
        )
    return leeways


def overread_buffers(nest: Nest) -> Iterator[Buffer]:
    """Those in which a dot product's last group may run past the end."""
    if nest.reduction is None or not nest.reduce_axes:
        return
    channel = nest.reduce_axes[-1]
    for load in loads(nest.reduction):
        ragged = load.dtype.kind in "iu" and channel.extent * load.dtype.itemsize % OVERREAD_BYTES != 0
        if ragged and isinstance(load.tensor, Buffer) and load.indices[0].stride(channel) == 1:
            yield load.tensor


def _is_read_in_place(operand: Buffer, kernel: NestKernel) -> bool:
    """Whether each element is read only for the result that replaces it. Then no order or thread matters."""
    *earlier, nest = kernel.nests
    return (
        operand.dtype.itemsize == nest.output.dtype.itemsize
        and not any(operand in other.buffers for other in earlier)
        and not any(load.tensor is operand for load in taken_from(nest.body))
        and all(load.indices[0] == nest.address for load in nest.loads if load.tensor is operand)
    )


def _is_read_by_rows(operand: Buffer, kernel: NestKernel) -> bool:
    taken = (load.tensor for nest in kernel.nests for load in taken_from(nest.body))
    return not kernel.symbols and operand not in taken


def _lead(operand: Buffer, kernel: NestKernel, descending: bool) -> int:
    """How far the output must stay behind, so that no row lands on a byte that is yet to be read.

    Descending is ascending in a mirror: rows count from the last, and addresses are negated.
    """

    def in_order(nest: Nest, buffer: Buffer, address: Index) -> list[_Bytes]:
        spans = list(_bytes_by_row(nest, buffer, address))
        return [(-end, -start) for start, end in reversed(spans)] if descending else spans

    last = kernel.nests[-1]
    ends = [end for _, end in in_order(last, last.output, last.address)]
    # For each row of the output, the first row of a nest that is not yet complete when that is written.
    pending = list(range(len(ends)))
    gaps = []
    for nest, window in zip(
        reversed(kernel.nests), [None, *reversed(kernel.windows_when(descending))], strict=True
    ):
        if window:
            latest = pending if nest is kernel.nests[-2] else [row - 1 for row in pending]
            pending = [max(row * window.stride + window.last + 1, 0) if row >= 0 else 0 for row in latest]
        for load in nest.loads:
            if load.tensor is operand:
                starts = [start for start, _ in in_order(nest, operand, load.indices[0])]
                lowest = list(itertools.accumulate(reversed(starts), min))[::-1]
                gaps += [
                    end - lowest[row] for end, row in zip(ends, pending, strict=True) if row < len(lowest)
                ]
    return max([0, *gaps])


def _bytes_by_row(nest: Nest, buffer: Buffer, address: Index) -> Iterator[_Bytes]:
    """Addresses beyond the buffer are padding, which is not read."""
    assert nest.row is not None
    for row in range(int(nest.row.extent)):
        low, high = (int(bound) * buffer.dtype.itemsize for bound in address.bounds({nest.row: (row, row)}))
        yield max(low, 0), min(high + buffer.dtype.itemsize, int(buffer.needed_bytes))

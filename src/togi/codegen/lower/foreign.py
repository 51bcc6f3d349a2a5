"""The call of a user's C function. Its arguments are all pointers, so one signature suits every ABI."""

from collections.abc import Sequence

import numpy as np

from togi.codegen.loops import INT64, POINTER, Builder, Immediate, Type, Value
from togi.plan.buffers import aligned
from togi.specs import Array

_STATUS = Type(np.dtype(np.int32))
_ITEM_BYTES = 8


class Verbatim:
    """A block of weights that holds an array as it is."""

    def __init__(self, values: Array) -> None:
        self._content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        self.bytes = aligned(values.nbytes)

    def fill(self, block: Array) -> None:
        block[: self._content.size] = self._content


def call_foreign(
    builder: Builder,
    symbol: str,
    inputs: Sequence[Value],
    results: Sequence[Value],
    sizes: Sequence[Value],
    parameters: Value,
) -> None:
    """`results` are the outputs, the status and the scratch."""
    *outputs, status, scratch = results
    tables = (
        _table(builder, inputs, None),
        _table(builder, outputs, None),
        _table(builder, [builder.convert(size, INT64) for size in sizes], _ITEM_BYTES),
    )
    builder.do(
        "store", status, builder.observe("call_c", _STATUS, *tables, parameters, scratch, detail=symbol)
    )


def _table(builder: Builder, items: Sequence[Value], bytes_each: int | None) -> Value:
    if not items:
        return Immediate(0, POINTER)
    table = builder.observe("stack", POINTER, detail=_ITEM_BYTES * len(items))
    for position, item in enumerate(items):
        builder.do("store", builder.offset(table, position, bytes_each), item)
    return table

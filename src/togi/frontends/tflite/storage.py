"""Turns a tensor's buffer into a dense array, from however the file packs it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from togi.frontends.source import DamageError
from togi.frontends.tflite.tables import integers, tables
from togi.limits import Allowance
from togi.specs import Array, DType

# Types of less than a byte, which are widened to one. The first element has the lowest bits.
PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def stored_array(
    buffer: Array,
    dtype: DType,
    bits: int | None,
    shape: Sequence[int],
    sparsity: Any | None,
    allowance: Allowance,
) -> Array | None:
    """None for a tensor that has no data. A dense array of whole bytes is a view of `buffer`."""
    size = math.prod(shape)
    if buffer.size == 0 and size != 0 and sparsity is None:
        return None
    if min(shape, default=0) < 0:
        raise DamageError(f"has data, but the shape {shape}")
    if bits or sparsity is not None:
        allowance.spend(size * dtype.itemsize)
    if sparsity is None:
        return _elements(buffer, dtype, bits, size).reshape(shape)
    places = _sparse_places(sparsity, shape)
    dense = np.zeros(size, dtype)
    dense[places] = _elements(buffer, dtype, bits, places.size)
    return dense.reshape(shape)


def _elements(buffer: Array, dtype: DType, bits: int | None, count: int) -> Array:
    if buffer.size * 8 < count * (bits or 8 * dtype.itemsize):
        raise DamageError(f"has {buffer.size} bytes, which do not fit its {count} elements")
    if bits is None:
        return np.frombuffer(buffer, dtype, count)
    # Each element goes to the top of a byte, from where a shift extends its sign.
    raised = buffer[: -(-count * bits // 8), None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return raised.view(dtype).ravel()[:count] >> (8 - bits)


def _sparse_places(sparsity: Any, shape: Sequence[int]) -> Array:
    """Where each stored element lies in the flattened dense array.

    The elements are the leaves of a tree with a level for each axis, and one more for each axis that is cut
    into blocks. A level is dense, or lists each node's children as compressed rows do.
    """
    order, blocked = integers(sparsity.TraversalOrderAsNumpy()), integers(sparsity.BlockMapAsNumpy())
    levels, rank = tables(sparsity, "DimMetadata"), len(shape)
    if not (
        sorted(order) == list(range(rank + len(blocked)))
        and len(levels) == len(order)
        and len(set(blocked).intersection(range(rank))) == len(blocked)
    ):
        raise DamageError(f"is sparse in the order {order}, which does not fit its shape {shape}")
    extents, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].DenseSize()
        if block < 1 or shape[axis] % block:
            raise DamageError(f"has sparse blocks of {block} along an axis of {shape[axis]}")
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] //= block
        strides[axis] *= block

    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.Format() == tflite.DimensionType.DENSE:
            # The file has an element or a segment for each node, and the narrowest element takes two bits.
            if places.size * extents[axis] > 4 * len(sparsity._tab.Bytes):
                raise DamageError(f"has too few elements for the dense axes of its shape {shape}")
            places = (places[:, None] + np.arange(extents[axis]) * strides[axis]).ravel()
            continue
        counts = np.diff(_index_vector(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _index_vector(level.ArrayIndicesType(), level.ArrayIndices())
        if (
            (counts.size, counts.sum()) != (places.size, indices.size)
            or ((counts < 0) | (counts > extents[axis])).any()
            or ((indices < 0) | (indices >= extents[axis])).any()
        ):
            raise DamageError(f"has sparse indices that do not fit its shape {shape}")
        places = np.repeat(places, counts) + indices * strides[axis]
    return places


def _index_vector(kind: int, table: Any) -> Array:
    if table is None or kind not in _INDEX_VECTORS:
        raise DamageError("is sparse, but lacks its indices")
    vector = _INDEX_VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(integers(vector.ValuesAsNumpy()), np.int64)

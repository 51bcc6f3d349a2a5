"""The operators that rearrange a tensor, for tensors of strings."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.hosted.operators.registry import Function, host_operator
from togi.limits import check_shape
from togi.specs import Array


@host_operator("Identity")
def identity(node: ir.Node) -> Function:
    return lambda value: value


@host_operator("Shape")
def shape(node: ir.Node) -> Function:
    part = slice(node.attributes.get_int("start", 0), node.attributes.get_int("end"))
    return lambda x: np.array(x.shape[part], np.int64)


@host_operator("Size")
def size(node: ir.Node) -> Function:
    return lambda x: np.array(x.size, np.int64)


@host_operator("Reshape")
def reshape(node: ir.Node) -> Function:
    allows_zero = node.attributes.get_int("allowzero", 0)
    return lambda x, shape: x.reshape(
        [n if n or allows_zero else x.shape[d] for d, n in enumerate(shape.flat)]
    )


@host_operator("Flatten")
def flatten(node: ir.Node) -> Function:
    axis = node.attributes.get_int("axis", 1)
    return lambda x: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@host_operator("Squeeze")
def squeeze(node: ir.Node) -> Function:
    stated = _stated(node, "axes")
    return lambda x, axes=stated: x.squeeze(None if axes is None else tuple(axes.flat))


@host_operator("Unsqueeze")
def unsqueeze(node: ir.Node) -> Function:
    stated = _stated(node, "axes")
    return lambda x, axes=stated: np.expand_dims(x, tuple(axes.flat))


@host_operator("Transpose")
def transpose(node: ir.Node) -> Function:
    permutation = node.attributes.get_ints("perm")
    return lambda x: x.transpose(permutation)


@host_operator("Expand")
def expand(node: ir.Node) -> Function:
    def expanded(x: Array, shape: Array) -> Array:
        view = np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.flat)))
        check_shape(view.shape, "The result of an Expand")
        return view

    return expanded


@host_operator("Tile")
def tile(node: ir.Node) -> Function:
    def tiled(x: Array, repeats: Array) -> Array:
        shape = [extent * int(times) for extent, times in zip(x.shape, repeats.flat, strict=True)]
        check_shape(shape, "The result of a Tile")
        return np.tile(x, tuple(repeats.flat))

    return tiled


@host_operator("Concat")
def concatenate(node: ir.Node) -> Function:
    axis = node.attributes["axis"].as_int()
    return lambda *tensors: np.concatenate(tensors, axis)


@host_operator("Split")
def split(node: ir.Node) -> Function:
    axis, count, stated = node.attributes.get_int("axis", 0), len(node.outputs), _stated(node, "split")

    def parts(x: Array, lengths: Array | None = stated) -> tuple[Array, ...]:
        results = cut(x, axis, -(-x.shape[axis] // count) if lengths is None else lengths.tolist())
        if len(results) != count:
            raise ValueError(f"it makes {len(results)} parts for {count} outputs")
        return tuple(results)

    return parts


@host_operator("Slice")
def slice_(node: ir.Node) -> Function:
    stated_starts, stated_ends, stated_axes = (_stated(node, name) for name in ("starts", "ends", "axes"))

    def sliced(
        x: Array,
        starts: Array | None = stated_starts,
        ends: Array | None = stated_ends,
        axes: Array | None = stated_axes,
        steps: Array | None = None,
    ) -> Array:
        assert starts is not None and ends is not None
        axes = np.arange(starts.size) if axes is None else axes
        steps = np.ones_like(starts) if steps is None else steps
        ranges: list[Any] = [slice(None)] * x.ndim
        for axis, start, end, step in zip(axes.flat, starts.flat, ends.flat, steps.flat, strict=True):
            # Going backwards from before the first element, ONNX still takes that element.
            ranges[axis] = slice(max(start, -x.shape[axis]), end, step)
        return x[(*ranges, ...)]

    return sliced


@host_operator("Gather")
def gather(node: ir.Node) -> Function:
    axis = node.attributes.get_int("axis", 0)
    return lambda x, indices: np.asarray(x.take(indices, axis), object)


@host_operator("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(node: ir.Node) -> Function:
    return lambda x, indices: np.atleast_2d(x).take(indices.ravel(), -1)


@host_operator("Compress")
def compress(node: ir.Node) -> Function:
    axis = node.attributes.get_int("axis")
    return lambda x, condition: x.compress(condition, axis)


@host_operator("Where")
def where(node: ir.Node) -> Function:
    return np.where


def cut(x: Array, axis: int, lengths: int | list[int]) -> list[Array]:
    """Into parts of the listed lengths, or all of one length but for the last."""
    extent = x.shape[axis]
    if isinstance(lengths, int):
        if lengths < 1:
            raise ValueError(f"parts cannot have the length {lengths}")
        lengths = [min(lengths, extent - start) for start in range(0, extent, lengths)]
    if sum(lengths) != extent or min(lengths, default=0) < 0:
        raise ValueError(f"parts of {lengths} do not make up an axis of {extent}")
    return np.split(x, np.cumsum(lengths, dtype=np.int64), axis)[:-1]


def _stated(node: ir.Node, name: str) -> Array | None:
    """An attribute that later opsets made an input."""
    values = node.attributes.get_ints(name)
    return None if values is None else np.array(values, np.int64)

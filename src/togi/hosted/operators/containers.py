"""Sequences and optional values."""

import numpy as np
import onnx_ir as ir

from togi.hosted.operators.movement import cut
from togi.hosted.operators.registry import Function, host_operator
from togi.hosted.steps import Value
from togi.specs import Array


@host_operator("SequenceConstruct", "SequenceEmpty")
def construct(node: ir.Node) -> Function:
    return lambda *tensors: list(tensors)


@host_operator("SequenceLength")
def length(node: ir.Node) -> Function:
    return lambda sequence: np.array(len(sequence), np.int64)


@host_operator("SequenceAt")
def item(node: ir.Node) -> Function:
    return lambda sequence, position: sequence[_from_the_front(position, sequence, len(sequence) - 1)]


@host_operator("SequenceInsert")
def insert(node: ir.Node) -> Function:
    def inserted(sequence: list[Array], tensor: Array, position: Array | None = None) -> list[Array]:
        at = _from_the_front(position, sequence, len(sequence))
        return [*sequence[:at], tensor, *sequence[at:]]

    return inserted


@host_operator("SequenceErase")
def erase(node: ir.Node) -> Function:
    def erased(sequence: list[Array], position: Array | None = None) -> list[Array]:
        at = _from_the_front(position, sequence, len(sequence) - 1)
        return sequence[:at] + sequence[at + 1 :]

    return erased


@host_operator("SplitToSequence")
def split(node: ir.Node) -> Function:
    axis, keeps_axis = node.attributes.get_int("axis", 0), node.attributes.get_int("keepdims", 1)

    def parts(x: Array, lengths: Array | None = None) -> list[Array]:
        if lengths is None:
            return [part if keeps_axis else part.squeeze(axis) for part in cut(x, axis, 1)]
        if lengths.ndim > 1:
            raise ValueError(f"the lengths must be a number or a list, and have the shape {lengths.shape}")
        return cut(x, axis, lengths.tolist())

    return parts


@host_operator("ConcatFromSequence")
def concatenate(node: ir.Node) -> Function:
    axis, stacks = node.attributes["axis"].as_int(), node.attributes.get_int("new_axis", 0)
    return lambda sequence: np.stack(sequence, axis) if stacks else np.concatenate(sequence, axis)


@host_operator("Optional")
def optional(node: ir.Node) -> Function:
    return lambda value=None: value


@host_operator("OptionalHasElement")
def has_element(node: ir.Node) -> Function:
    return lambda value=None: np.array(value is not None)


@host_operator("OptionalGetElement")
def get_element(node: ir.Node) -> Function:
    def element(value: Value) -> Value:
        if value is None:
            raise ValueError("its optional input is absent")
        return value

    return element


def _from_the_front(position: Array | None, sequence: list[Array], last: int) -> int:
    at = last if position is None else int(position.item())
    if not -len(sequence) <= at <= last:
        raise IndexError(f"position {at} is out of range for a sequence of {len(sequence)}")
    return at + len(sequence) if at < 0 else at

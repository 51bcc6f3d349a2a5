"""Control flow that the host drives. Each body is partitioned as the model is."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from togi.graph import interface_type
from togi.hosted.operators.registry import Function, host_operator
from togi.hosted.steps import Value
from togi.limits import check_shape
from togi.ops.node import require
from togi.specs import Array

_Body = Callable[[Sequence[Value]], tuple[Value, ...]]


@host_operator("If")
def branch(node: ir.Node) -> Function:
    for name in ("then_branch", "else_branch"):
        _checked_body(node, name, 0, len(node.outputs))
    return lambda condition, then_branch, else_branch: (then_branch if condition.item() else else_branch)(())


@host_operator("Loop")
def loop(node: ir.Node) -> Function:
    carried = len(node.inputs[2:])
    require(carried <= len(node.outputs), f"it must give the {carried} values that it carries")
    graph = _checked_body(node, "body", 2 + carried, 1 + len(node.outputs))
    empty_scans = [_empty_scan(value) for value in graph.outputs[1 + carried :]]

    def iterate(
        trip_count: Array | None = None, condition: Array | None = None, *state: Value, body: _Body
    ) -> tuple[Value, ...]:
        going = np.array(True) if condition is None else condition
        scans: list[list[Array]] = [[] for _ in empty_scans]
        for turn in itertools.count() if trip_count is None else range(trip_count.item()):
            if not going.item():
                break
            going, *results = body((np.array(turn, np.int64), going, *state))
            state = tuple(results[:carried])
            for scan, result in zip(scans, results[carried:], strict=True):
                scan.append(result)
        return (*state, *(np.stack(s) if s else empty for s, empty in zip(scans, empty_scans, strict=True)))

    return iterate


@host_operator("SequenceMap")
def map_sequences(node: ir.Node) -> Function:
    _checked_body(node, "body", len(node.inputs), len(node.outputs))
    output_count = len(node.outputs)

    def mapped(*inputs: Value, body: _Body) -> tuple[list[Value], ...]:
        lengths = {len(x) for x in inputs if isinstance(x, list)}
        if len(lengths) != 1:
            raise ValueError(f"its sequences must have one length, not {sorted(lengths)}")
        rows = [body([x[n] if isinstance(x, list) else x for x in inputs]) for n in range(lengths.pop())]
        return tuple([row[column] for row in rows] for column in range(output_count))

    return mapped


def _checked_body(node: ir.Node, name: str, inputs: int, outputs: int) -> ir.Graph:
    graph = node.attributes[name].as_graph()
    require(
        (len(graph.inputs), len(graph.outputs)) == (inputs, outputs),
        f"its {name} must take {inputs} inputs and give {outputs} outputs",
    )
    return graph


def _empty_scan(item: ir.Value) -> Array:
    """What a loop that never turns collects. A dimension that the body leaves free is 0."""
    shape = [max(extent, 0) if isinstance(extent, int) else 0 for extent in item.shape or ()]
    return np.empty((0, *shape), interface_type((item.dtype or ir.DataType.FLOAT).numpy()))


@host_operator("Range")
def range_(node: ir.Node) -> Function:
    def numbers(*bounds: Array) -> Array:
        start, limit, step = (bound.item() for bound in bounds)
        if not (step and math.isfinite((limit - start) / step)):
            raise ValueError("the range has no end")
        count = -((start - limit) // step) if isinstance(step, int) else math.ceil((limit - start) / step)
        check_shape([count], "The result of a Range")
        return (start + np.arange(max(count, 0)) * step).astype(bounds[0].dtype)

    return numbers

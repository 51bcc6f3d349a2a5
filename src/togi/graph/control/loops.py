"""Loop."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from togi.graph.control.iteration import Iteration, Progress, iterate
from togi.graph.control.site import Site
from togi.graph.nodes import operator_name
from togi.ops import Typed
from togi.ops.node import require
from togi.tensor import Expr, Extent, Lengths, Tensor, constant, literal, position
from togi.tensor.control import ENDLESS
from togi.tensor.extent import larger


def loop(site: Site) -> Mapping[int, Typed]:
    trips, condition = (*site.node.operands, None, None)[:2]
    initial = [site.node.operand(n) for n in range(2, len(site.node.operands))]
    require(site.node.output_count >= len(initial), f"it must give the {len(initial)} values that it carries")
    body = site.graph("body", 2 + len(initial), 1 + site.node.output_count)
    # What the body only hands on is read directly, so that a constant stays one.
    changing = [n for n in range(len(initial)) if _source(body.outputs[1 + n]) is not body.inputs[2 + n]]
    yielded = [n for n in site.wanted if n >= len(initial)]

    def with_changes(carried: Sequence[Typed]) -> dict[int, Typed]:
        return dict(enumerate(initial)) | dict(zip(changing, carried, strict=True))

    def advance(at: Site, step: Extent, carried: Sequence[Typed]) -> Progress:
        number = _argument(at, body.inputs[0], position(step))
        running = _argument(at, body.inputs[1], literal(True, np.dtype(bool)))
        inputs = [number, running, *with_changes(carried).values()]
        flag, *outputs = at.call(body, inputs, [0, *(1 + n for n in changing + yielded)])
        return Progress(
            at.scalar(flag, bool, "its condition"), outputs[: len(changing)], outputs[len(changing) :]
        )

    flag = constant(True) if condition is None else site.scalar(condition, bool, "its condition")
    trip_count = None if trips is None else site.scalar(trips, np.int64, "its trip count")
    start = Progress(flag, [initial[n] for n in changing])
    limit = _limit(site, trip_count)
    carried, stacks = iterate(site, Iteration(advance, start, limit, bool(yielded), trip_count))
    return with_changes(carried) | dict(zip(yielded, stacks, strict=True))


def _limit(site: Site, trip_count: Tensor | None) -> Extent:
    if trip_count is None:
        return ENDLESS
    if isinstance(trip_count, Lengths):
        return larger(trip_count.values.item(), 0)
    return site.count(trip_count[()], ENDLESS)


def _argument(site: Site, parameter: ir.Value, value: Expr) -> Typed:
    """The step and the condition are scalars, unless the body declares them as vectors."""
    shape = (1,) if parameter.shape is not None and len(parameter.shape) == 1 else ()
    return Typed.of(site.compute(shape, lambda *_: value))


def _source(value: ir.Value | None) -> ir.Value | None:
    while (
        value is not None and (node := value.producer()) and operator_name(node) == "Identity" and node.inputs
    ):
        value = node.inputs[0]
    return value

"""Non-maximum suppression. The results have room for the most boxes allowed, and end in zeros."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.integers import Integers, filled
from togi.frontends.tflite.operators.padding import scalar
from togi.frontends.tflite.records import Operator

_ZERO, _GONE = np.array(0, np.float32), np.array(-np.inf, np.float32)
# A product with this is the float32 just below.
_JUST_UNDER_ONE = np.array(1 - 2**-24, np.float32)


def suppress(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    chosen, is_found = _survivors(builder, operator)
    return _listed(builder, chosen, is_found)


def suppress_with_scores(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    sigma = operator.input(5)
    if builder.is_constant(sigma) and not builder.constant(sigma).any():
        chosen, is_found = _survivors(builder, operator)
        # The spare score is for the zeros, where there are no boxes at all.
        scores = builder.emit("Gather", builder.emit("Pad", operator.input(1), int64s([0, 1])), chosen)
    else:
        chosen, is_found, scores = _soft_survivors(builder, operator)
    indices, count = _listed(builder, chosen, is_found)
    return indices, builder.emit("Where", is_found, scores, _ZERO), count


def _listed(builder: Builder, chosen: ir.Value, is_found: Operand) -> tuple[ir.Value, ir.Value]:
    indices = builder.emit("Cast", builder.emit("Where", is_found, chosen, int64s(0)), to=ir.DataType.INT32)
    return indices, builder.emit(
        "ReduceSum", builder.emit("Cast", is_found, to=ir.DataType.INT32), keepdims=0
    )


def _survivors(builder: Builder, operator: Operator) -> tuple[ir.Value, Operand]:
    emit, (boxes, scores, _, overlap, least_score) = builder.emit, map(operator.input, range(5))
    most = Integers.of(builder, operator.input(2)).reshaped(1)
    # LiteRT drops a box whose overlap equals the threshold, and ONNX keeps it. At zero, one box drops all.
    limit = emit("Where", emit("Greater", overlap, _ZERO), most.operand, most.at_most(1).operand)
    triples = emit(
        "NonMaxSuppression",
        emit("Unsqueeze", boxes, int64s([0])),
        emit("Unsqueeze", scores, int64s([0, 1])),
        limit,
        emit("Mul", overlap, _JUST_UNDER_ONE),
        least_score,
    )
    found = Integers(builder, emit("Gather", triples, int64s(2), axis=1))
    chosen = Integers.joined(builder, found, Integers(builder, filled(builder, most, int64s(-1))))[
        most[0].counted()
    ]
    return emit("Identity", chosen.operand), (-chosen < 1).operand


def _soft_survivors(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """Each step takes the best box, and lowers the scores of the others by how much they overlap it."""
    emit, boxes = builder.emit, operator.input(0)
    most_overlap, least_score, sigma = (scalar(builder, operator.input(i)) for i in (3, 4, 5))
    rate = emit("Where", emit("Greater", sigma, _ZERO), emit("Div", np.array(-0.5, np.float32), sigma), _ZERO)
    corners = builder.emit_many("Split", 2, boxes, axis=1, num_outputs=2)
    lows, highs = emit("Min", *corners), emit("Max", *corners)
    numbers = Integers.shape_of(builder, boxes)[0].counted().operand
    step, running, scores = (
        ir.val("step", ir.DataType.INT64, []),
        ir.val("running", ir.DataType.BOOL, []),
        ir.val("scores", ir.DataType.FLOAT, [None]),
    )

    def one_step() -> Sequence[ir.Value]:
        best = emit("ArgMax", scores, keepdims=0)
        score, overlaps = emit("Gather", scores, best), _overlaps(builder, lows, highs, best)
        lowered = emit("Mul", scores, emit("Exp", emit("Mul", emit("Mul", overlaps, rate), overlaps)))
        is_dropped = emit("Or", emit("GreaterOrEqual", overlaps, most_overlap), emit("Equal", numbers, best))
        stays = emit("And", emit("Not", is_dropped), emit("Greater", scores, least_score))
        remaining = emit("Where", stays, lowered, _GONE)
        return emit("Identity", running), remaining, best, emit("Greater", score, least_score), score

    body = ir.AttrGraph("body", builder.body([step, running, scores], one_step))
    steps = Integers.of(builder, operator.input(2)).reshaped().operand
    return builder.emit_many("Loop", 4, steps, np.array(True), operator.input(1), body=body)[1:]


def _overlaps(builder: Builder, lows: ir.Value, highs: ir.Value, chosen: ir.Value) -> ir.Value:
    """The intersection over the union of each box and the chosen one."""
    emit = builder.emit

    def area(low: ir.Value, high: ir.Value) -> ir.Value:
        return emit("ReduceProd", emit("Relu", emit("Sub", high, low)), int64s([-1]), keepdims=0)

    low, high = emit("Gather", lows, chosen), emit("Gather", highs, chosen)
    common = area(emit("Max", lows, low), emit("Min", highs, high))
    union = emit("Sub", emit("Add", area(lows, highs), area(low, high)), common)
    return emit("Where", emit("Greater", common, _ZERO), emit("Div", common, union), _ZERO)


CONVERTERS: dict[str, Converter] = {
    "NON_MAX_SUPPRESSION_V4": suppress,
    "NON_MAX_SUPPRESSION_V5": suppress_with_scores,
}

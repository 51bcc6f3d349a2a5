"""TFLite_Detection_PostProcess: decodes an SSD's boxes, and keeps the best of those that overlap.

Suppression works on the scores as they are stored, as far as it can, and only the survivors' are gathered.
Every output has a fixed length, and is zero past the last detection.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s, verbatim
from togi.frontends.tflite.flexbuffer import decode_options
from togi.frontends.tflite.records import Operator, Tensor
from togi.specs import Array


@dataclass(frozen=True)
class _Options:
    classes: int
    detections: int
    classes_per_detection: int
    detections_per_class: int
    is_regular: bool
    least_score: float
    most_overlap: float
    scales: Array  # Of y, x, height and width.

    @staticmethod
    def of(operator: Operator) -> "_Options":
        given = decode_options(operator.custom_options)
        options = _Options(
            int(given.get("num_classes", 0)),
            int(given.get("max_detections", 0)),
            int(given.get("max_classes_per_detection", 0)),
            int(given.get("detections_per_class", 100)),
            bool(given.get("use_regular_nms", False)),
            float(given.get("nms_score_threshold", 0)),
            float(given.get("nms_iou_threshold", 0)),
            np.array([given.get(f"{side}_scale", 0) for side in "yxhw"], np.float32),
        )
        per_class = options.detections_per_class if options.is_regular else 1
        if min(options.classes, options.detections, options.classes_per_detection, per_class) < 1:
            raise DamageError("its numbers of classes and detections are not all positive")
        if not 0 < options.most_overlap <= 1:
            raise DamageError(f"its nms_iou_threshold is {options.most_overlap:g}, not above 0 and at most 1")
        return options


@dataclass(frozen=True)
class _Detections:
    """Each value has a row for each of `max_detections`, and a column for each class that a row reports."""

    found: ir.Value
    anchors: ir.Value
    classes: ir.Value
    scores: ir.Value
    columns: int


@verbatim
def detection_post_process(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    options, scores = _Options.of(operator), operator.input(1)
    if scores.rank != 3 or (columns := scores.extent(2)) is None:
        raise UnsupportedError("with scores of unknown shape")
    if columns - options.classes not in (0, 1):
        raise DamageError(f"it has {columns} scores a box for {options.classes} classes")
    foreground = _sliced(builder, _only_image(builder, scores), columns - options.classes, columns)
    boxes = _decoded_boxes(builder, operator, options)
    select = _best_of_each_class if options.is_regular else _best_of_each_anchor
    return _outputs(builder, options, boxes, select(builder, options, boxes, foreground, scores))


def _decoded_boxes(builder: Builder, operator: Operator, options: _Options) -> ir.Value:
    """[anchors, 4], as top, left, bottom and right. Key points may follow the four numbers of an encoding."""
    emit, encodings, anchors = builder.emit, operator.input(0), operator.input(2)
    offsets = builder.dequantized(_sliced(builder, _only_image(builder, encodings), 0, 4), encodings)
    shift, growth = _halves(builder, emit("Div", offsets, options.scales))
    anchor_centre, anchor_size = _halves(builder, builder.dequantized(anchors, anchors))
    centre = emit("Add", emit("Mul", shift, anchor_size), anchor_centre)
    reach = emit("Mul", emit("Exp", growth), emit("Mul", anchor_size, np.array(0.5, np.float32)))
    return emit("Concat", emit("Sub", centre, reach), emit("Add", centre, reach), axis=1)


def _best_of_each_anchor(
    builder: Builder, options: _Options, boxes: ir.Value, scores: ir.Value, coding: Tensor
) -> _Detections:
    """Fast suppression: an anchor competes with its best score, whatever the class."""
    emit = builder.emit
    best = builder.dequantized(emit("ReduceMax", scores, int64s([1])), coding)
    anchors = emit(
        "Gather", _survivors(builder, options, boxes, best, options.detections), int64s([1]), axis=1
    )
    found = emit("GreaterOrEqual", anchors, int64s(0))
    rows = builder.dequantized(emit("GatherND", scores, anchors), coding)
    columns = min(options.classes_per_detection, options.classes)
    top_scores, classes = builder.emit_many("TopK", 2, rows, int64s([columns]))
    return _Detections(found, anchors, classes, top_scores, columns)


def _best_of_each_class(
    builder: Builder, options: _Options, boxes: ir.Value, scores: ir.Value, coding: Tensor
) -> _Detections:
    """Regular suppression: the classes do not compete until the end, when a tie goes to the first."""
    emit, per_class = builder.emit, min(options.detections_per_class, options.detections)
    real = builder.dequantized(scores, coding)
    pairs = _survivors(builder, options, boxes, real, per_class, options.classes)
    classes, anchors = _sliced(builder, pairs, 0, 1), _sliced(builder, pairs, 1, 2)
    found = emit("GreaterOrEqual", anchors, int64s(0))
    theirs = builder.dequantized(emit("GatherND", scores, emit("Concat", anchors, classes, axis=1)), coding)
    ranked = emit("Where", found, emit("Unsqueeze", theirs, int64s([1])), np.array(-np.inf, np.float32))
    top_scores, order = builder.emit_many("TopK", 2, ranked, int64s([options.detections]), axis=0)
    found, anchors, classes = (emit("GatherND", column, order) for column in (found, anchors, classes))
    return _Detections(found, anchors, classes, top_scores, 1)


def _survivors(
    builder: Builder, options: _Options, boxes: ir.Value, scores: ir.Value, per_class: int, classes: int = 1
) -> ir.Value:
    """Rows of a column of `scores` and an anchor, and then rows of -1 up to a fixed length."""
    emit, rows = builder.emit, max(per_class * classes, options.detections)
    triples = emit(
        "NonMaxSuppression",
        emit("Unsqueeze", boxes, int64s([0])),
        emit("Unsqueeze", emit("Transpose", scores), int64s([0])),
        int64s([per_class]),
        np.array([options.most_overlap], np.float32),
        np.array([_just_below(options.least_score)], np.float32),
    )
    filler = emit("Expand", int64s(-1), int64s([rows, 2]))
    padded = emit("Concat", _sliced(builder, triples, 1, 3), filler, axis=0)
    return emit("Gather", padded, emit("Range", *map(int64s, (0, rows, 1))))


def _outputs(builder: Builder, options: _Options, boxes: ir.Value, chosen: _Detections) -> list[ir.Value]:
    """Fast suppression leaves room for classes after each detection, and regular suppression at the end."""
    emit, spare = builder.emit, options.classes_per_detection - chosen.columns

    def listed(values: ir.Value, *item: int) -> ir.Value:
        cells = emit("Reshape", values, int64s([options.detections, -1, *(item or [1])]))
        kept = emit("Where", emit("Unsqueeze", chosen.found, int64s([2])), cells, np.array(0, np.float32))
        kept = emit("Expand", kept, int64s([1, chosen.columns, 1]))
        after = [spare * options.detections, 0] if options.is_regular else [0, spare]
        return emit("Reshape", emit("Pad", kept, int64s([0, 0, 0, *after, 0])), int64s([1, -1, *item]))

    return [
        listed(emit("GatherND", boxes, chosen.anchors), 4),
        listed(emit("Cast", chosen.classes, to=ir.DataType.FLOAT)),
        listed(chosen.scores),
        emit("ReduceSum", emit("Cast", chosen.found, to=ir.DataType.FLOAT), int64s([0]), keepdims=0),
    ]


def _just_below(threshold: float) -> float:
    """LiteRT keeps a score that equals its threshold, and ONNX does not. Subnormals may count as zero."""
    below, tiny = np.nextafter(np.float32(threshold), np.float32(-np.inf)), np.finfo(np.float32).tiny
    return float(below if abs(below) >= tiny else -tiny)


def _only_image(builder: Builder, batch: Tensor) -> ir.Value:
    return builder.emit("Squeeze", batch, int64s([0]))


def _sliced(builder: Builder, matrix: Operand, start: int, end: int) -> ir.Value:
    return builder.emit("Slice", matrix, int64s([start]), int64s([end]), int64s([1]))


def _halves(builder: Builder, matrix: Operand) -> tuple[ir.Value, ir.Value]:
    return _sliced(builder, matrix, 0, 2), _sliced(builder, matrix, 2, 4)


CONVERTERS: dict[str, Converter] = {"CUSTOM TFLite_Detection_PostProcess": detection_post_process}

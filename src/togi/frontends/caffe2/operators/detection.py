"""The operators of Faster and Mask R-CNN, in standard ONNX. How many boxes they give depends on the data."""

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, extents_of, imply_rank, with_rank
from togi.frontends.caffe2.operators.boxes import EXCLUDED, Geometry, image_size, images_and_boxes
from togi.frontends.caffe2.operators.windows import channels_first, in_own_order
from togi.frontends.caffe2.workspace import Call, Converter
from togi.frontends.source import DamageError


def _roi_align(b: Builder, op: Call) -> ir.Value:
    x = channels_first(b, op, op.input(0), 4)
    images, boxes = images_and_boxes(b, op.input(1))
    y = b.emit(
        "RoiAlign",
        *(x, boxes, images),
        output_height=op.integer("pooled_h", 1),
        output_width=op.integer("pooled_w", 1),
        sampling_ratio=max(op.integer("sampling_ratio", 0), 0),
        spatial_scale=op.real("spatial_scale", 1),
        coordinate_transformation_mode="half_pixel" if op.flag("aligned") else "output_half_pixel",
    )
    return in_own_order(b, op, y, 4)


def _generate_proposals(b: Builder, op: Call) -> list[ir.Value]:
    geometry = Geometry.of(b, op)
    scores, deltas, info = op.input(0), op.input(1), b.emit("Unsqueeze", imply_rank(op.feed(2), 2), [1])
    images, anchors = b.shape(scores, 0, 1), _anchors_everywhere(b, op, scores)
    deltas = b.transposed(b.reshape(deltas, b.shape(scores, 0, 2), 4, b.shape(scores, 2)), [0, 1, 3, 4, 2])
    deltas, scores = b.reshape(deltas, images, -1, 4), b.emit("Flatten", scores)

    count = b.shape(scores, 1)
    if (most := op.integer("pre_nms_topN", 6000)) > 0:
        count = b.emit("Min", count, most)
    scores, best = b.emit_many("TopK", 2, scores, count)
    deltas = b.emit("GatherND", deltas, b.emit("Unsqueeze", best, [2]), batch_dims=1)
    size = image_size(b, info)
    boxes = geometry.moved(b.emit("Gather", anchors, best), deltas, b.emit("Floor", size))

    sides, centres = geometry.sizes_and_centres(boxes)
    least = b.emit("Mul", b.columns(info, 2, 3), op.real("min_size", 16))
    fits = b.emit("And", b.emit("GreaterOrEqual", sides, least), b.emit("Less", centres, size))
    fits = b.emit("Squeeze", b.emit("And", b.columns(fits, 0, 1), b.columns(fits, 1, 2)), [2])
    running = b.emit("Where", fits, scores, EXCLUDED)
    kept = geometry.survivors(boxes, running, op.integer("post_nms_topN", 300), op.real("nms_thresh", 0.7))
    numbers = b.cast(b.columns(kept, 0, 1), np.float32)
    regions = b.emit("Concat", numbers, b.emit("GatherND", boxes, kept), axis=1)
    return [with_rank(regions, 2), with_rank(b.emit("GatherND", scores, kept), 1)]


def _anchors_everywhere(b: Builder, op: Call, scores: ir.Value) -> ir.Value:
    """A box for each of an image's scores, which go by anchor, row and column."""
    anchors = op.weights(3)
    if extents_of(anchors, 1) == [5]:
        raise UnsupportedError("on rotated boxes")
    if (scale := op.real("spatial_scale", 1 / 16)) <= 0:
        raise DamageError(f"its spatial_scale is {scale:g}")
    anchors = b.emit("Unsqueeze", anchors, [1, 2])
    for axis, coordinates in ((2, [0, 1, 0, 1]), (3, [1, 0, 1, 0])):
        places = b.cast(b.positions(b.shape(scores, axis, axis + 1)), np.float32)
        strides = np.array(coordinates, np.float32) / np.float32(scale)
        anchors = b.emit("Add", anchors, b.emit("Mul", b.reshape(places, -1, *[1] * (4 - axis)), strides))
    return b.reshape(anchors, -1, 4)


def _bbox_transform(b: Builder, op: Call) -> list[ir.Value]:
    geometry = Geometry.of(b, op)
    (images, boxes), deltas, infos = images_and_boxes(b, op.input(0)), op.input(1), imply_rank(op.feed(2), 2)
    if (weights := op.numbers("weights", [1, 1, 1, 1]).astype(np.float32)).size != 4:
        raise DamageError(f"it has {weights.size} weights instead of 4")
    info = b.emit("Unsqueeze", b.emit("Gather", infos, images), [1])
    scale = b.columns(info, 2, 3)
    size = b.emit("Floor", b.emit("Add", b.emit("Div", image_size(b, info), scale), 0.5))
    boxes = b.emit("Div", b.emit("Unsqueeze", boxes, [1]), scale)
    moved = geometry.moved(boxes, b.emit("Div", _by_class(b, deltas), weights), size)
    if op.flag("apply_scale", True):
        moved = b.emit("Mul", moved, scale)
    return [b.emit("Flatten", moved), b.cast(_tally(b, images, b.shape(infos, 0, 1)), np.float32)]


def _box_with_nms_limit(b: Builder, op: Call) -> list[ir.Value]:
    """Each pair of an image and a class is a row of one suppression. Results go by row, and then by score."""
    if op.flag("soft_nms_enabled"):
        raise UnsupportedError("with soft suppression")
    geometry, most = Geometry.of(b, op), op.integer("detections_per_im", 100)
    scores, boxes = b.emit("Flatten", op.input(0)), _by_class(b, b.emit("Flatten", op.input(1)))
    regions, has_background = b.shape(scores, 0, 1), op.flag("input_boxes_include_bg_cls", True)
    scores = b.transposed(b.columns(scores, 1 if has_background else 0, _LAST), [1, 0])
    if has_background and not op.flag("cls_agnostic_bbox_reg"):
        boxes = b.emit("Slice", boxes, [1], [_LAST], [1])
    if not has_background:
        scores = b.emit("Slice", scores, [0], [-1], [0])
    classes = b.shape(scores, 0, 1)

    splits = b.cast(op.input(2), np.int64) if len(op.inputs) > 2 else regions
    images, ends = b.shape(splits), b.emit("CumSum", splits, 0)
    starts = b.emit("Sub", ends, splits)
    running = b.emit("Greater", scores, op.real("score_thresh", 0.05))
    if len(op.inputs) > 2:
        region, first, last = b.positions(regions), b.reshape(starts, -1, 1, 1), b.reshape(ends, -1, 1, 1)
        is_own = b.emit("And", b.emit("GreaterOrEqual", region, first), b.emit("Less", region, last))
        running = b.emit("And", running, is_own)
    rows = b.emit("Mul", images, classes)
    scores = b.reshape(b.emit("Where", running, scores, EXCLUDED), rows, regions)
    boxes = b.emit("Expand", b.transposed(boxes, [1, 0, 2]), b.joined(images, classes, regions, 4))
    boxes = b.reshape(boxes, rows, regions, 4)

    kept = geometry.survivors(boxes, scores, most, op.real("nms", 0.3))
    if most > 0:
        owners = b.emit("Div", _column(b, kept, 0), classes)
        kept = b.emit("Gather", kept, _best(b, b.emit("GatherND", scores, kept), owners, images, most))
    row = _column(b, kept, 0)
    owners = b.emit("Div", row, classes)
    labels = b.emit("Add", b.emit("Mod", row, classes), int(op.flag("output_classes_include_bg_cls", True)))
    return [
        with_rank(b.emit("GatherND", scores, kept), 1),
        with_rank(b.emit("GatherND", boxes, kept), 2),
        b.cast(labels, np.float32),
        b.cast(_tally(b, owners, images), np.float32),
        b.cast(b.emit("Sub", _column(b, kept, 1), b.emit("Gather", starts, owners)), np.int32),
        b.cast(b.emit("Pad", b.reshape(_tally(b, row, rows), images, classes), [0, 1, 0, 0]), np.int32),
    ]


def _best(b: Builder, scores: ir.Value, owners: ir.Value, images: ir.Value, most: int) -> ir.Value:
    """The places of each image's `most` highest scores, in their order."""
    is_own = b.emit("Equal", b.emit("Unsqueeze", b.positions(images), [1]), owners)
    # The padding gives TopK enough to choose from.
    padded = b.emit("Pad", b.emit("Where", is_own, scores, EXCLUDED), [0, 0, 0, most], EXCLUDED)
    chosen, places = b.emit_many("TopK", 2, padded, [most])
    places, order = b.emit_many("TopK", 2, places, [most], largest=0)
    is_real = b.emit("Greater", b.emit("GatherElements", chosen, order, axis=1), EXCLUDED)
    return b.emit("Compress", b.reshape(places, -1), b.reshape(is_real, -1), axis=0)


def _by_class(b: Builder, rows: ir.Value) -> ir.Value:
    return b.reshape(rows, b.shape(rows, 0, 1), b.emit("Div", b.shape(rows, 1, 2), 4), 4)


def _column(b: Builder, pairs: ir.Value, number: int) -> ir.Value:
    return b.emit("Gather", pairs, number, axis=1)


def _tally(b: Builder, numbers: ir.Value, count: ir.Value) -> ir.Value:
    """How often each of the numbers below `count` occurs."""
    matches = b.emit("Equal", b.emit("Unsqueeze", b.positions(count), [1]), numbers)
    return b.emit("ReduceSum", b.cast(matches, np.int32), [1], keepdims=0)


_LAST = np.iinfo(np.int32).max

CONVERTERS: dict[str, Converter] = {
    "BBoxTransform": _bbox_transform,
    "BoxWithNMSLimit": _box_with_nms_limit,
    "GenerateProposals": _generate_proposals,
    "GenerateProposalsCPP": _generate_proposals,
    "RoIAlign": _roi_align,
}
